"""The conformance kit, with the checks that a plugin of any kind should pass."""

from collections.abc import Iterable
from typing import Any
from unittest import SkipTest

import pandas as pd

from paretope.plugins import Plugin
from paretope.testing._cases import example, planted
from paretope.testing._checks import checks_for

__all__ = ["check_plugin", "checks_for", "example", "parametrize_with_checks", "planted"]


def check_plugin(plugin: Plugin | type[Plugin]) -> pd.DataFrame:
    """Run every check that applies to a plugin.

    Args:
        plugin: A configured plugin, or a class, which gets its `example_parameters`.

    Returns:
        A row for each `check`, with its `outcome` and the `reason` for it. The outcome is `passed`,
        `failed` or `skipped`.

    Example:
        >>> plugin = pt.plugins.create(pt.plugins.Initializer, "uniform")
        >>> pt.testing.check_plugin(plugin).set_index("check").loc["deterministic", "outcome"]
        'passed'
    """
    plugin = example(plugin) if isinstance(plugin, type) else plugin
    rows = []
    for check in checks_for(plugin):
        try:
            check(plugin)
            outcome = "passed", ""
        except SkipTest as reason:
            outcome = "skipped", str(reason)
        except Exception as error:
            outcome = "failed", str(error) or type(error).__name__
        rows.append((check.__name__, *outcome))
    return pd.DataFrame(rows, columns=["check", "outcome", "reason"])


def parametrize_with_checks(plugins: Iterable[Plugin | type[Plugin]]) -> Any:
    """Make a pytest test run once for each plugin and each check that applies to it.

    Args:
        plugins: Configured plugins, or classes, which get their `example_parameters`.

    Returns:
        A mark for a test that takes the arguments `plugin` and `check`.

    Example:
        >>> plugin = pt.plugins.create(pt.plugins.Initializer, "uniform")
        >>> @pt.testing.parametrize_with_checks([plugin])
        ... def test_conformance(plugin, check):
        ...     check(plugin)
    """
    import pytest

    instances = [example(plugin) if isinstance(plugin, type) else plugin for plugin in plugins]
    cases = [
        pytest.param(plugin, check, id=f"{plugin.kind}-{type(plugin).__name__}-{check.__name__}")
        for plugin in instances
        for check in checks_for(plugin)
    ]
    return pytest.mark.parametrize(("plugin", "check"), cases)
