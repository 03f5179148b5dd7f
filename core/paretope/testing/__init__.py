"""The conformance kit: checks that any plugin of the six kinds should pass.

```python
@parametrize_with_checks([MyOptimizer()])
def test_conformance(plugin, check):
    check(plugin)
```
"""

from collections.abc import Iterable
from typing import Any
from unittest import SkipTest

import pandas as pd

from paretope.plugins import Plugin
from paretope.testing._cases import example, planted
from paretope.testing._checks import checks_for

__all__ = ["check_plugin", "checks_for", "example", "parametrize_with_checks", "planted"]


def check_plugin(plugin: Plugin | type[Plugin]) -> pd.DataFrame:
    """Run every check, and return its name, `passed`, `failed` or `skipped`, and the reason.

    A class is configured with its `example_parameters`.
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
    """Return a pytest mark that gives a test each `plugin` with each `check` for it."""
    import pytest

    instances = [example(plugin) if isinstance(plugin, type) else plugin for plugin in plugins]
    cases = [
        pytest.param(plugin, check, id=f"{plugin.kind}-{type(plugin).__name__}-{check.__name__}")
        for plugin in instances
        for check in checks_for(plugin)
    ]
    return pytest.mark.parametrize(("plugin", "check"), cases)
