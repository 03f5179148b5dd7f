"""Views: how they are found, what a failure costs, and that every interface shows them."""

import ast
import re
import subprocess
import sys
from dataclasses import dataclass
from html import unescape
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import paretope as pt
import paretope_widgets
from paretope.errors import PluginError
from paretope.plugins import Characterizer, Findings, Page, Plot, View
from paretope_widgets import pictures, results
from paretope_widgets.cli import main
from paretope_widgets.cli.options import parser

EVIL = r"<script>$\nonsense$</script>"
EXAMPLES = [offer for offer in pt.plugins.offers() if offer.provider == "paretope-example"]
needs_examples = pytest.mark.skipif(not EXAMPLES, reason="needs docs/example_plugin")


@dataclass(frozen=True)
class Lookalike(Characterizer):
    """Uses the names that built-in plugins give their tables and columns."""

    contract = 1
    whole_fit: bool = False

    def characterize(self, subject, context):
        context.check()
        context.note("A note of my own.")
        names = [None] * 3 if self.whole_fit else subject.names
        table = pd.DataFrame({"archetype": names, "feature": EVIL, "score": 1.0})
        table = table.assign(ligand="l", receptor="r", receiver=subject.names, enriched=0.5)
        kinds = ("curves", "neighbours", "sample_means", "samples")
        details = {name: pd.DataFrame({"mine": [f"in {name}"]}) for name in kinds}
        return Findings(table, details, per_cell={"purity": subject.usage.max(axis=1)})


def view_that(show, shows="characterizer"):
    members = {"contract": 1, "shows": (shows,), "show": lambda _, result: show(result)}
    return dataclass(frozen=True)(type("Mine", (View,), members))


def report(adata, folder, **options):
    pt.widgets.report(adata, folder / "report.html", **options)
    return (folder / "report.html").read_text(encoding="utf-8")


def texts(widget):
    own = widget.value if isinstance(getattr(widget, "value", None), str) else ""
    return unescape(own) + "".join(map(texts, getattr(widget, "children", ())))


def images(widget):
    own = isinstance(getattr(widget, "value", None), bytes | memoryview)
    return own + sum(map(images, getattr(widget, "children", ())))


def opened(explorer, title):
    explorer.tabs.selected_index = list(explorer.panels).index(title)
    return explorer.panels[title]


def press(panel, button):
    button.click()
    panel.analysis.wait()
    assert panel.analysis.error is None


@pytest.fixture
def flat(fitted):
    del fitted.obsm["spatial"]
    return fitted


def test_names_of_tables_and_keys_choose_no_view(flat, tmp_path):
    pt.characterize(flat, Lookalike(), key_added="conditions")
    pt.characterize(flat, Lookalike(whole_fit=True), key_added="shape")
    page = report(flat, tmp_path, strict=True)
    assert all(f"in {name}" in page for name in ("curves", "neighbours", "sample_means"))
    assert "<script" not in page and "<h2>Conditions" not in page and "<h2>Crosstalk" not in page
    assert "was not tested" in page and "A note of my own." in page
    pt.characterize(flat, "shape", key_added="other")
    opening = report(flat, tmp_path).partition("<h2>")[0]
    assert pt.get_findings(flat)["other"].notes[0] in opening and "was not tested" not in opening


def test_a_view_is_found_by_provider_and_kind(flat, register):
    register(view_that(lambda _: Page("For a namesake")), "profiles")
    register(view_that(lambda _: Page("For a mapper"), "mapper"), "paretope:profiles")
    pt.characterize(flat, "paretope:profiles", key_added="genes")
    result = pt.widgets.get_results(flat)[-1]
    assert results.show(result).page.title == "genes"
    register(view_that(lambda _: Page("For theirs")), "paretope:profiles")
    assert results.show(result).page.title == "For theirs"


@pytest.mark.parametrize(
    "show",
    [
        lambda _: 1 / 0,
        lambda _: "a page",
        lambda _: Page("Mine", "one string"),
        lambda _: Page("Mine", plots=[print]),
        lambda _: Page("Mine", table=[1]),
    ],
)
def test_a_view_that_fails_gives_way_to_the_generic_one(flat, register, show):
    register(Lookalike), register(view_that(show), "lookalike")
    pt.characterize(flat, "lookalike")
    shown = results.show(pt.widgets.get_results(flat)[-1])
    assert shown.problem.startswith("The view of lookalike failed.")
    assert len(shown.page.table) == 3 and "A note of my own." in shown.page.sentences


def test_a_failure_costs_only_its_own_place(flat, register, tmp_path, monkeypatch):
    pytest.importorskip("ipympl")
    plots = [Plot("Bad.", lambda ax: 1 / 0), Plot(EVIL, lambda ax: ax.bar([EVIL], 1))]
    register(view_that(lambda r: Page(EVIL, [EVIL], plots, r.rows, verdict=EVIL)), "lookalike")
    register(view_that(lambda _: {}["key"]), "paretope:profiles"), register(Lookalike)
    pt.characterize(flat, "profiles"), pt.characterize(flat, "lookalike")
    monkeypatch.setattr("paretope_widgets.plots.cells.simplex", lambda *_, **__: [][0])
    page = report(flat, tmp_path)
    assert page.count("<img") == 2 and "<script" not in page and "<h2>Methods" in page
    assert all(name in page for name in ("ZeroDivisionError", "KeyError", "IndexError"))
    with pytest.raises(PluginError, match="IndexError"):
        report(flat, tmp_path, strict=True)
    panel = pt.widgets.ArchetypePanel(flat)
    assert "The view of profiles failed" in texts(panel) and images(panel) == 1
    panel.findings.value = "lookalike"
    assert "ZeroDivisionError" in texts(panel) and images(panel) == 1
    assert not any("<script" in str(getattr(each, "value", "")) for each in panel.page.children)


def test_numbers_on_a_logarithmic_axis_stay_mathematics():
    ax = pictures._drawn(Plot("", lambda ax: (ax.semilogy([1, 1000]), ax.set_title("$a$"))))
    assert not ax.title.get_parse_math()
    assert all(label.get_parse_math() for label in ax.get_yticklabels())


def test_criteria_and_mappers_bring_views(fitted, register, tmp_path):
    pytest.importorskip("ipympl")
    best = view_that(
        lambda r: Page(f"Best is {r.findings.record['recommended']}", ["."]), "criterion"
    )
    register(best, "paretope:variance_explained")
    register(view_that(lambda r: Page(f"Placed {len(r.placement.rows)}"), "mapper"), "paretope:ulm")
    k = pt.select(fitted, range(2, 5), criteria="variance_explained").recommended
    pt.project(fitted, tissue := pt.simulate.tissue(100, 300, 3), "ulm")
    page = report(fitted, tmp_path, tissue=tissue)
    explorer = pt.widgets.explore(fitted, tissue=tissue)
    for text, title in ((f"Best is {k}", "Choose K"), ("Placed 100", "Tissue")):
        assert text in page and text in texts(opened(explorer, title))


@pytest.mark.parametrize(
    ("show", "check"),
    [
        (lambda _: Page("Mine", plots=[Plot("", lambda ax: 1 / 0)]), "renders_in_report"),
        (lambda r: Page({None: "Mine"}[r.archetype]), "shows_each_archetype"),
        (lambda r: Page(r.findings.table.pop("score").name), "leaves_the_result_untouched"),
    ],
)
def test_the_conformance_kit_fails_broken_views(register, show, check):
    register(Lookalike)
    view = register(view_that(show), "lookalike")()
    (check,) = (each for each in pt.testing.checks_for(view) if each.__name__ == check)
    with pytest.raises((AssertionError, KeyError, PluginError)):
        check(view)


def test_values_for_each_cell_reach_the_tables_and_the_colours(counts, register, tmp_path):
    pytest.importorskip("ipympl")
    register(Lookalike)
    counts.write_h5ad(path := tmp_path / "cells.h5ad")
    assert main(["run", str(path), f"-o={tmp_path}/out", "-k=3", "--characterize=lookalike"]) == 0
    adata = pt.read(tmp_path / "out/result.zarr")
    table = pd.read_csv(tmp_path / "out/tables/lookalike.cells.csv", index_col="cell")
    np.testing.assert_allclose(table["purity"][adata.obs_names], adata.obsm["archetypes"].max(1))
    space = pt.widgets.SpacePanel(adata)
    space.colour.menu.label = "obs: archetypes_lookalike_purity"
    np.testing.assert_allclose(space._colouring.strength, table["purity"])


@pytest.fixture
def namesakes(register):
    """Offer a plugin that cannot work under the name of each built-in one."""
    for offer in pt.plugins.offers():
        if offer.provider == "paretope" and offer.kind != "reader":
            base = getattr(pt.plugins, offer.kind.capitalize())
            members = {"contract": 1, **dict.fromkeys(base.__abstractmethods__, lambda *_: 1 / 0)}
            register(dataclass(frozen=True)(type("Namesake", (base,), members)), offer.name)


def test_namesakes_change_nothing_on_the_command_line(
    namesakes, fitted, register, tmp_path, capsys
):
    register(Lookalike, "profiles")
    ad.AnnData(fitted.X, fitted.obs, obsm={"spatial": fitted.obsm["spatial"]}).write_h5ad(
        path := tmp_path / "cells.h5ad"
    )
    options = (
        f"--spatial {path} --sample-key donor --condition condition --characterize local:profiles"
    )
    assert main(["run", str(path), "-o", str(tmp_path / "out"), *options.split()]) == 0
    said = capsys.readouterr().err
    assert "ZeroDivisionError" not in said and "Several packages" not in said
    found = pt.get_findings(pt.read(tmp_path / "out/result.zarr"))
    assert {"profiles", "local_profiles", "conditions"} <= set(found)


def test_namesakes_change_nothing_in_the_explorer(namesakes, fitted):
    pytest.importorskip("ipympl")
    explorer = pt.widgets.explore(
        ad.AnnData(fitted.X, fitted.obs, fitted.var[[]]), tissue=pt.simulate.tissue(100, 300, 3)
    )
    opened(explorer, "Conditions")
    for title, button in (("Fit", "run"), ("Choose K", "run"), ("Fit", "run"), ("Tissue", "map")):
        press(panel := opened(explorer, title), getattr(panel, button))
        assert not [note for note in explorer.analysis.notes if "Skipped" in note]
    panel = opened(explorer, "Conditions")
    panel.form.form.show_values({"condition": "condition", "sample_key": "donor"})
    press(panel, panel.run)
    assert "samples shift toward" in texts(panel) and images(panel) == 2
    assert opened(explorer, "Archetype").characterizer.menu.value == pt.defaults.MARKERS
    assert "optimizer=" not in explorer.script()


def test_namesakes_change_nothing_in_napari(namesakes, viewer):
    dock = viewer.open(adata := pt.simulate.tissue(300, 200, 3))
    for action in (0, 2):
        dock.runner.action.setCurrentIndex(action)
        dock.runner.run.click()
        viewer.finish()
    assert results.maker(pt.widgets.get_results(adata)[-1]) == pt.defaults.CHARACTERIZER


@needs_examples
def test_the_table_of_defaults_alone_chooses_the_plugins(tmp_path):
    pytest.importorskip("ipympl")
    swaps = {"EMBEDDER": "embedder", "OPTIMIZER": "optimizer", "MARKERS": "characterizer"}
    lines = [
        f"defaults.{name} = 'paretope-example:{example(kind)}'" for name, kind in swaps.items()
    ]
    script = f"""if True:
        import paretope as pt
        from paretope import defaults
        {"; ".join(lines)}
        from paretope_widgets.cli import main
        pt.simulate.counts(300, 200, 3).write_h5ad("cells.h5ad")
        main(["run", "cells.h5ad", "-k", "3", "-o", "out"])
        explorer = pt.widgets.explore("cells.h5ad")
        for _ in range(2):
            explorer.panels["Fit"].run.click()
            explorer.analysis.wait()
        print(explorer.analysis.error, explorer.script().count("pt.preprocess(adata)"))
        print(explorer.panels["Archetype"].characterizer.menu.value, list(explorer.adata.obsm))
    """
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert f"None 1\n{example('characterizer')} " in said and "X_pca" not in said
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert all(f"<td>{example(kind)}</td>" in page for kind in swaps.values())


def test_an_embedding_from_the_first_format_has_its_methods_and_its_form(tmp_path):
    pytest.importorskip("ipympl")
    adata = ad.read_h5ad(Path(__file__).parents[1] / "core/format_1.h5ad")
    page = report(adata, tmp_path, strict=True)
    assert "<td>pca</td>" in page and "Principal components were computed" in page
    panel = pt.widgets.FitPanel(adata)
    assert panel.embedder.menu.value == "pca"
    assert panel.analysis.settings().preparing(adata)[0] == []


def example_file(folder):
    reader = pt.plugins.create(pt.plugins.Reader, example("reader"))
    return reader.write_example(pt.simulate.tissue(300, 200, 3), folder)


def example(kind):
    return next(offer.name for offer in EXAMPLES if offer.kind == kind)


@needs_examples
def test_the_example_package_reaches_the_command_line_and_the_report(tmp_path, capsys):
    path = example_file(tmp_path)
    steps = [offer for offer in EXAMPLES if offer.kind not in ("reader", "view")]
    options = [
        f"--{each.kind.replace('characterizer', 'characterize')}={each.name}" for each in steps
    ]
    options += ["-k=3", f"--spatial={path}", f"--set={example('embedder')}.n_dims=4"]
    assert main(["run", str(path), "-o", str(tmp_path / "out"), *options]) == 0
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    for offer in steps:
        assert re.search(rf"<td>{offer.kind}</td>\s*<td>{offer.name}</td>", page)
    assert "<h2>Genes that specialists switch on" in page and "to 4 dimensions" in page
    assert "square roots" in page and 'class="flag">Th' not in page
    (table,) = (tmp_path / "out/tables").glob(f"tissue_*_{example('mapper')}.csv")
    assert list(pd.read_csv(table))[-2:] == ["dominant", "confidence"]
    assert main(["plugins"]) == 0
    listed = capsys.readouterr().out
    assert all(re.search(rf"{each.kind} +{each.name} .* ok", listed) for each in EXAMPLES)
    refused = [f"--embedder={example('embedder')}", "--batch-key=batch", f"-o={tmp_path}/other"]
    adata = pt.read(path)
    adata.obs["batch"] = "one"
    adata.write_h5ad(path := tmp_path / "cells.h5ad")
    assert main(["run", str(path), *refused]) == 1
    assert "cannot merge batches" in capsys.readouterr().err


def choose_examples(forms):
    forms.embedder.show_plugin(example("embedder"), {"n_dims": 4})
    for kind, form in forms.plugins.items():
        form.show_plugin(example(kind), {})
    forms.k.show_values({"n_archetypes": 3})


def assert_fitted_by_examples(adata):
    record = {**pt.get_preprocessing(adata).record, **pt.get_fit(adata).record}
    for kind in ("embedder", "initializer", "coreset", "optimizer"):
        assert record[kind]["name"] == example(kind)
    assert len(record["dims"]) == 4


@needs_examples
def test_the_example_package_reaches_the_explorer(tmp_path):
    pytest.importorskip("ipympl")
    adata, tissue = pt.simulate.counts(300, 200, 3), example_file(tmp_path)
    adata.obsp["graph"] = np.eye(300)
    explorer = pt.widgets.explore(adata, tissue=tissue)
    choose_examples(fit := opened(explorer, "Fit"))
    assert ("graph", "graph") in fit.plugins["optimizer"].form.controls["graph"].options
    press(fit, fit.run)
    assert_fitted_by_examples(adata)
    assert pt.widgets.FitPanel(adata).embedder.parameters == {"n_dims": 4}
    choose = opened(explorer, "Choose K")
    choose.criteria.value, choose.span.value = [example("criterion")], (2, 3)
    press(choose, choose.run)
    assert images(choose) == 1 and "preprocess" not in str(explorer.analysis.latest)
    panel = opened(explorer, "Archetype")
    panel.characterizer.show_plugin(example("characterizer"), {})
    press(panel, panel.run)
    assert "Genes that specialists switch on" in texts(panel) and images(panel) == 1
    panel = opened(explorer, "Tissue")
    panel.mapper.show_plugin(example("mapper"), {})
    press(panel, panel.map)
    assert any(label.endswith("confidence") for label, _ in panel.colour.menu.options)


@needs_examples
def test_the_example_package_reaches_napari(viewer, tmp_path):
    dock = viewer.open(example_file(tmp_path))
    adata, runner, findings = dock.scene.analysis.adata, dock.runner, dock.findings

    def run(action, kind=None, **parameters):
        runner.action.setCurrentIndex(action)
        if kind is not None:
            runner.plugins[kind].show_plugin(example(kind), parameters)
        runner.run.click()
        viewer.finish()

    choose_examples(runner.fit)
    runner.criterion.show_plugin(example("criterion"), {})
    run(0)
    assert_fitted_by_examples(adata)
    assert pt.get_selection(adata).record["criteria"][0]["name"] == example("criterion")
    run(2, "characterizer", min_usage=0.45)
    assert findings.isVisible() and findings.title.text() == "Genes that specialists switch on"
    assert not findings.figures.itemAt(0).widget().pixmap().isNull()
    findings.archetype.choose("A2")
    assert {findings.table.item(n, 0).text() for n in range(findings.table.rowCount())} == {"A2"}
    pt.write(adata, tmp_path / "reference.h5ad")
    runner.reference.setText(str(tmp_path / "reference.h5ad"))
    run(1, "mapper")
    assert dock.view.colour.findText(f"obs: archetypes_{example('mapper')}_confidence") >= 0


def test_only_their_own_views_name_built_in_plugins_and_their_tables():
    built_in = (o for o in pt.plugins.offers() if o.provider == "paretope" and o.kind != "reader")
    words = {name for offer in built_in for name in (offer.name, offer.full_name)}
    words |= {"curves", "neighbours", "sample_means", "ligand", "receptor", "tested_variance"}
    words |= {"n_top_genes", "dimension_rule", "ellipsoids"}
    words -= {"simplex", "verdicts"}  # they are also the names of a layout and of a fit's own table
    home, found = Path(paretope_widgets.__file__).parent, []
    for path in home.rglob("*.py"):
        # `plots/__init__.py` lists the public plots, some of which have their plugin's name.
        is_view = path.parent.name == "views" and path.name != "generic.py"
        if not is_view and path != home / "plots/__init__.py":
            nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            constants = {node.value for node in nodes if isinstance(node, ast.Constant)}
            found += [(path.name, word) for word in words & constants]
    assert found == []


PUBLIC = [*(f"pl.{n}" for n in dir(pt.pl)), *(f"widgets.{n}" for n in dir(pt.widgets))]


@pytest.mark.parametrize("name", PUBLIC)
def test_each_public_call_is_described(name):
    module, call = name.split(".")
    if call == "explore" or call.endswith("Panel"):
        pytest.importorskip("ipympl")
    text = getattr(getattr(pt, module), call).__doc__
    assert all(f"{heading}:\n" in text for heading in ("Args", "Returns", "Example"))


def test_each_help_text_is_a_sentence():
    (commands,) = (each for each in parser()._actions if each.dest == "command")
    actions = [action for each in commands.choices.values() for action in each._actions]
    texts = [each.help for each in actions if each.dest not in ("help", "action")]
    assert [text for text in texts if not re.fullmatch(r"[A-Z].* .*\.", text or "")] == []
