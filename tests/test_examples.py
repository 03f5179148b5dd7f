"""Every example in a docstring runs, with the names that docs/reference/api.md takes as given."""

import doctest
import os
import sys
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import paretope as pt

ROOT = Path(__file__).parents[1]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
EXTRAS = {
    "paretope_plugins.optimizers.scaanet": ("jax", "optax"),
    "paretope_widgets.jupyter": ("ipympl", "ipywidgets"),
    "paretope_widgets.napari": ("napari", "spatialdata"),
}


def modules_with_examples():
    """Find them by their text, so that collecting imports nothing."""
    for folder in ("core", "plugins", "widgets"):
        for path in sorted((ROOT / folder).rglob("*.py")):
            if ">>> " in path.read_text(encoding="utf-8"):
                parts = path.relative_to(ROOT / folder).with_suffix("").parts
                yield ".".join(parts).removesuffix(".__init__")


@pytest.fixture(scope="module")
def given():
    """What a characterizer is given for the planted cells."""
    seen = {}

    @dataclass(frozen=True)
    class Spy(pt.plugins.Characterizer):
        contract = 1

        def characterize(self, subject, context):
            seen.update(subject=subject, context=context)
            return pt.Findings(pd.DataFrame({"archetype": ["A1"], "feature": "", "score": 0}))

    pt.characterize(pt.testing.planted(), Spy())
    return seen


@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_the_examples_run(name, given, tmp_path, monkeypatch):
    for package, extras in EXTRAS.items():
        for extra in extras if name.startswith(package) else ():
            pytest.importorskip(extra)
    if ".napari" in name and sys.platform == "linux" and not os.environ.get("DISPLAY"):
        pytest.skip("there is no screen")
    matplotlib.use("agg")
    module, names = import_module(name), {"np": np, "pd": pd, "pt": pt}
    if name.startswith("paretope.toolkit."):
        names |= given | {each: getattr(module, each) for each in getattr(module, "__all__", ())}
    found = [each for each in doctest.DocTestFinder().find(module, globs=names) if each.examples]
    assert found, "doctest finds none of this module's examples"
    runner, report = doctest.DocTestRunner(verbose=False, optionflags=FLAGS), []
    for each in found:
        (tmp_path / each.name).mkdir()
        monkeypatch.chdir(tmp_path / each.name)
        runner.run(each, out=report.append)
        pyplot.close("all")
    if report:
        pytest.fail("".join(report), pytrace=False)
