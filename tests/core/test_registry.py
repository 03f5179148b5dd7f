import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest
from pydantic import Field

import paretope as pt
from paretope.errors import InputError, PluginError
from paretope.plugins import Initializer, ObsColumn, Optimizer, Solution, create, hookimpl, hooks
from paretope.toolkit.threads import parallel_map


@dataclass(frozen=True)
class First(Initializer):
    """Start from the first cells."""

    contract = 1
    offset: Annotated[int, Field(ge=0, description="Skip these.")] = 0
    column: ObsColumn | None = None

    def initialize(self, cells, n_archetypes, context):
        return self.offset + np.arange(n_archetypes)


def python(code, path=""):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(path)}, text=True)


def test_importing_and_listing_load_nothing_else():
    python("""
        import sys, paretope as pt
        assert "numpy" not in sys.modules
        assert set(pt.plugins.available()["status"]) == {"unchecked"}
        assert "paretope_plugins" not in sys.modules
    """)


def test_every_public_name_exists():
    assert all(getattr(pt, name) for name in dir(pt))


def test_broken_installed_plugins_harm_nothing_else(tmp_path):
    info = tmp_path / "shaky-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: shaky\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[paretope.optimizers]\ncrash = crash:X\nlack = lack:X\nexits = exits:X\n"
    )
    (tmp_path / "crash.py").write_text("1 / 0")
    (tmp_path / "lack.py").write_text("import no_such_package")
    (tmp_path / "exits.py").write_text("raise SystemExit(3)")
    code = """
        import paretope as pt
        print(pt.plugins.available("optimizer", check=True).set_index("name")["status"].to_dict())
        print(pt.Archetypes().fit(pt.simulate.points(99).cells).archetypes_.shape)
    """
    output = python(code, tmp_path)
    for expected in (
        "'active_set': 'ok'",
        "ZeroDivisionError",
        "pip install no_such_package",
        "SystemExit",
        "(3, 10)",
    ):
        assert expected in output


def test_a_registered_plugin_runs_by_name_and_is_recorded(fitted, register):
    register(First)
    record = pt.fit(fitted, 3, initializer=create(Initializer, "first", offset=np.int32(5))).record
    assert record["initializer"]["parameters"] == {"offset": 5, "column": None}
    assert (record["initializer"]["provider"], record["optimizer"]["provider"]) == (
        "local",
        "paretope",
    )


def test_two_providers_of_one_name_must_be_told_apart(register):
    register(First, "aa++")
    with pytest.raises(InputError, match=r"'local:aa\+\+' or 'paretope:aa\+\+'"):
        create(Initializer, "aa++")
    assert isinstance(create(Initializer, "local:aa++"), First)


def test_another_package_with_a_default_plugins_name_changes_nothing(fitted, register):
    register(First, "aa++")
    assert pt.fit(fitted, 3).record["initializer"]["provider"] == "paretope"
    assert pt.select(fitted, [2, 3]).record["initializer"]["provider"] == "paretope"
    assert pt.Archetypes().fit(fitted.obsm["X_pca"]).r2_ > 0


def test_parameters_come_from_the_annotations(register):
    with pytest.raises(InputError, match="'offset': .* greater than or equal to 0; got -1"):
        First(offset=-1)
    with pytest.raises(InputError, match="'ofset'. Choose from 'offset', 'column'"):
        create(Initializer, First(), ofset=1)
    fields = First.schema()["properties"]
    assert (fields["offset"]["description"], fields["offset"]["default"]) == ("Skip these.", 0)
    assert fields["column"]["anyOf"][0]["refers_to"] == "obs"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"contract": 0}, "declares contract = 0"),
        ({"requires": {"no_such_package": "pip install it"}}, "Install it with: pip install it"),
    ],
)
def test_declarations_are_enforced(register, changes, message):
    with pytest.raises(PluginError, match=message):
        register(dataclass(frozen=True)(type("Changed", (First,), changes)))


def test_a_missing_capability_is_refused(fitted):
    with pytest.raises(InputError, match="'first' does not support weights"):
        pt.fit(fitted, 3, initializer=First(), coreset="standard")
    with pytest.raises(InputError, match="'min_volume' does not support delta"):
        pt.fit(fitted, 3, optimizer="min_volume", delta=0.1)


def test_an_error_in_a_plugins_thread_names_the_plugin(fitted):
    @dataclass(frozen=True)
    class Divides(Optimizer):
        contract = 1

        def optimize(self, problem, context):
            parallel_map(lambda n: 1 / n, range(9, -1, -1))

    with pytest.raises(PluginError, match="optimizer 'divides' failed: ZeroDivisionError"):
        pt.fit(fitted, 3, optimizer=Divides())


def test_listeners_hear_progress_and_results(fitted):
    class Listener:
        def __init__(self):
            self.heard = []

        @hookimpl
        def paretope_progress(self, task):
            self.heard.append((task.label, task.done, task.total))

        @hookimpl
        def paretope_stored(self, key):
            self.heard.append(key)

    hooks.register(listener := Listener())
    pt.select(fitted, [2, 3, 4], criteria="variance_explained", key="mine")
    hooks.unregister(listener)
    assert listener.heard[0] == ("Fitting each K", 0, 3)
    assert listener.heard[-2:] == [("Fitting each K", 3, 3), "mine"]


@dataclass(frozen=True)
class Multinomial(Optimizer):
    """A model of counts, to exercise that half of the optimizer contract."""

    contract = 1
    supports = ("counts",)

    def optimize(self, problem, context):
        values = np.vstack(list(problem.counts.map(lambda block: block.raw.toarray())))
        programs, usage = values[problem.start] + 1, np.ones((len(values), problem.n_archetypes))
        for _ in range(200):
            context.check()
            ratios = values / (usage @ programs)
            usage, programs = usage * (ratios @ programs.T), programs * (usage.T @ ratios)
            usage, programs = (m / m.sum(axis=1, keepdims=True) for m in (usage, programs))
        return Solution(
            usage=usage,
            programs=programs,
            state={"layer/0": programs[:, :4]},
            metrics={"steps": 200},
        )


@pt.testing.parametrize_with_checks([Multinomial()])
def test_an_optimizer_of_counts_conforms(plugin, check):
    check(plugin)


def test_gene_programs_get_positions_in_the_embedding(fitted):
    linear, fit = pt.get_fit(fitted), pt.fit(fitted, 3, optimizer=Multinomial())
    assert fit.r2 == pytest.approx(linear.r2, abs=0.15)
    assert fit.rss == pytest.approx(np.square(fit.embedding - fit.usage @ fit.positions).sum())
    np.testing.assert_array_equal(fit.state["layer/0"][fit.state["order"]], fit.programs[:, :4])
    fitted.layers.update(raw=fitted.X, roots=fitted.X.sqrt())
    fitted.X = fitted.X.log1p()
    with pytest.raises(InputError, match="needs raw counts.*layer=.*'raw'"):
        pt.fit(fitted, 3, optimizer=Multinomial(), layer="roots")
    assert pt.fit(fitted, 3, optimizer=Multinomial()).r2 == fit.r2
    assert pt.fit(fitted, 3, optimizer=Multinomial(), layer="raw").r2 == fit.r2
