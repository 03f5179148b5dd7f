"""Over a series of clicks nothing is lost, and nothing old is shown as new."""

import subprocess
import sys
from types import SimpleNamespace

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import paretope as pt
from paretope.errors import InputError
from paretope.plugins import hookimpl, hooks

pytest.importorskip("ipympl")

RIGHT_HALF = [(0, -99), (99, -99), (99, 99), (0, 99)]


def cells(n_cells=300, fitted=False):
    adata = pt.simulate.tissue(n_cells, 200, 3)
    if fitted:
        pt.preprocess(adata)
        pt.fit(adata, 3)
    return adata


class Jupyter:
    def __init__(self, source, **options):
        self.explorer = pt.widgets.explore(source, **options)
        self.analysis, self.status = self.explorer.analysis, self.explorer.status
        self.undo, self.cancel = self.status.undo, self.status.cancel

    def __getitem__(self, title):
        self.explorer.tabs.selected_index = list(self.explorer.panels).index(title)
        return self.explorer.panels[title]

    def finish(self):
        self.analysis.wait()

    def press(self, button):
        button.click()
        self.finish()
        assert self.error() is None

    def error(self):
        return self.analysis.error

    def enter(self, control, text):
        control.value = text

    def fill(self, k=None, genes=None, optimizer=None):
        forms = self.forms
        if k is not None:
            self.enter(forms.k.controls["n_archetypes"], str(k))
        if genes is not None:
            self.enter(forms.embedder.form.controls["n_top_genes"], str(genes))
        if optimizer is not None:
            forms.plugins["optimizer"].show_plugin(optimizer, {})
        return self.run

    def fit(self, **settings):
        self.press(self.fill(**settings))
        return pt.get_fit(self.analysis.adata)

    def lasso(self, column="selection"):
        self["Space"].column.value = column
        self["Space"].plot._finish(RIGHT_HALF)

    def rename(self, name):
        self["Archetype"].name.value = name
        self.press(self["Archetype"].rename)

    def map(self, path):
        self["Tissue"].path.value = str(path)
        self["Tissue"].map.click()
        self.finish()

    forms = property(lambda self: self["Fit"])
    run = property(lambda self: self["Fit"].run)
    save = property(lambda self: self["Export"].save)
    said = property(lambda self: " ".join(self.analysis.notes))
    summary = property(lambda self: self["Space"].summary.value)


class Napari(Jupyter):
    def __init__(self, viewer, source):
        self.viewer, self.dock = viewer, viewer.open(source)
        self.analysis = self.dock.scene.analysis
        self.undo, self.cancel = self.dock.undo, self.dock.cancel

    def finish(self):
        self.viewer.finish()

    def error(self):
        return self.viewer.errors.pop() if self.viewer.errors else None

    def enter(self, control, text):
        control.setText(text)

    def lasso(self, column="selection"):
        self.dock.view.column.setText(column)
        self.dock.view.plot._finish(RIGHT_HALF)
        self.dock.view.keep.click()
        self.finish()

    def rename(self, name):
        pt.rename(self.analysis.adata, {"A1": name})
        self.finish()

    def replace(self):
        runner = self.dock.runner
        runner.run.click()
        if runner.key.isVisibleTo(runner):
            runner.key.setText("archetypes")
            runner.run.click()

    forms = property(lambda self: self.dock.runner.fit)
    run = property(lambda self: SimpleNamespace(click=self.replace))
    save = property(lambda self: self.dock.save)
    said = property(lambda self: self.dock.status.text())
    summary = property(lambda self: self.dock.view.summary.text())


@pytest.fixture(params=["jupyter", "napari"])
def start(request):
    if request.param == "jupyter":
        return Jupyter
    viewer = request.getfixturevalue("viewer")
    return lambda source: Napari(viewer, source)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def state(analysis):
    adata = analysis.adata
    held = {(p, k): id(v) for p in ("obsm", "varm", "uns") for k, v in getattr(adata, p).items()}
    return held, adata.obs.to_csv(), adata.var.to_csv(), list(analysis.variables), analysis.script()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def report(folder, adata, **options):
    pt.widgets.report(adata, folder / "page.html", **options)
    return (folder / "page.html").read_text(encoding="utf-8")


def test_cancelling_after_the_preprocessing_leaves_everything_as_it_was(start, endless):
    panels = start(cells(fitted=True))
    before = state(panels.analysis)
    panels.fill(genes=50, optimizer="endless").click()
    assert endless.wait(60) and state(panels.analysis) == before
    panels.press(panels.cancel)
    assert panels.said == "Cancelled." and state(panels.analysis) == before


def test_cancelling_just_as_a_fit_ends_or_a_failure_leaves_everything_as_it_was(start):
    panels = start(cells(fitted=True))
    before = state(panels.analysis)

    class TooLate:
        @hookimpl
        def paretope_stored(self, key):
            if key == "archetypes":
                panels.analysis.cancel()

    hooks.register(late := TooLate())
    try:
        panels.fit(k=4, genes=50)
    finally:
        hooks.unregister(late)
    assert panels.said == "Cancelled." and state(panels.analysis) == before
    panels.fill(k=99).click()
    panels.finish()
    assert "from 1 to 60" in panels.error() and state(panels.analysis) == before


def test_a_step_that_nobody_asked_for_does_not_cost_the_fit(monkeypatch):
    def refuse(*_, **__):
        raise InputError("Not today.")

    monkeypatch.setattr(pt, "characterize", refuse, raising=False)
    panels = Jupyter(cells())
    assert panels.fit(k=3).n_archetypes == 3
    assert "Not today" in panels.said and "characterize" not in panels.analysis.script()


def test_an_identical_refit_keeps_all_and_another_is_announced_and_can_be_undone(start):
    adata = cells(fitted=True)
    pt.select(adata, range(2, 6), criteria=["variance_explained", "bootstrap"])
    pt.rename(adata, {"A1": "stem"})
    pt.characterize(adata, "quantile")
    pt.project(adata, adata, "ulm")
    panels = start(adata)
    for k in (None, ""):
        assert panels.fit(k=k).names[0] == "stem" and "quantile" in pt.get_findings(adata)
        assert "ellipsoids" in pt.get_selection(adata).details
        assert "Dropped" not in panels.said and "Replaced" not in panels.said
    before = state(panels.analysis)
    assert panels.fit(k="", optimizer="pcha").names[0] == "A1"
    for lost in ("the fit", "the comparison", "names", "'quantile'", "the map 'archetypes_ulm'"):
        assert lost in panels.said
    panels.press(panels.undo)
    assert state(panels.analysis) == before
    assert panels.forms.plugins["optimizer"].menu.value == "active_set"


def test_undo_goes_back_step_by_step_but_never_over_the_users_own_call(start):
    panels = start(adata := cells())
    states = [state(panels.analysis)]
    for action in (lambda: panels.fit(k=3), panels.lasso, lambda: panels.fit(k=4, genes=50)):
        action()
        states.append(state(panels.analysis))
    for expected in states[-2::-1]:
        panels.press(panels.undo)
        assert state(panels.analysis) == expected
    panels.fit(k=3)
    pt.characterize(adata, "quantile")
    panels.undo.click()
    assert "changed since" in panels.error() and "quantile" in pt.get_findings(adata)


def test_the_lassos_line_follows_a_rename_and_a_refit(start):
    panels = start(adata := cells(fitted=True))
    panels.lasso()
    panels.rename("stem")
    assert "stem" in panels.summary and "A1" not in panels.summary
    usage = panels.fit(k=4).usage[adata.obs["selection"]].mean(axis=0)
    assert f"A4\u00a0{usage[3]:.0%}" in panels.summary and "stem" not in panels.summary


def test_an_outline_around_an_earlier_fits_cells_is_not_kept_as_a_new_ones(viewer):
    panels = Napari(viewer, adata := cells(fitted=True))
    panels.dock.view.plot._finish(RIGHT_HALF)
    panels.fit(genes=20)
    panels.dock.view.keep.click()
    assert "earlier fit" in panels.error() and "selection" not in adata.obs


def test_the_forms_show_what_is_stored(start, folder):
    pt.write(cells(), "cells.zarr")
    panels = start("cells.zarr")
    panels.enter(panels.forms.options.controls["n_dims"], "4")
    panels.enter(panels.forms.options.controls["delta"], "0.1")
    panels.forms.plugins["optimizer"].show_plugin("pcha", {"tolerance": 1e-5})
    first = panels.fit(k=3, genes=100)
    panels.press(panels.save)
    panels = start("cells.zarr")
    forms = panels.forms
    assert forms.embedder.parameters == {"n_top_genes": 100}
    assert (forms.k.values, forms.options.values) == (
        {"n_archetypes": 3},
        {"n_dims": 4, "delta": 0.1},
    )
    assert forms.plugins["optimizer"].parameters == {"tolerance": 1e-5}
    assert panels.fit().record["id"] == first.record["id"]
    rep = panels.fit(genes=2000).record["use_rep"]
    assert pt.get_preprocessing(panels.analysis.adata, rep).record["n_variable"] > 100


def test_a_subset_is_preprocessed_anew(start):
    panels = start(part := cells(600, fitted=True)[:300].copy())
    assert pt.get_preprocessing(part, panels.fit().record["use_rep"]).same_cells


def test_a_name_that_cannot_be_saved_is_refused_as_it_is_typed(start, folder):
    pt.write(cells(fitted=True), "cells.zarr")
    panels = start("cells.zarr")
    if isinstance(panels, Napari):
        panels.dock.view.column.setText("alpha/beta")
        assert "cannot hold '/'" in panels.dock.view.refusal.text()
    else:
        panels["Space"].column.value = "alpha/beta"
        assert "cannot hold '/'" in panels.error()
    panels.lasso("alpha/beta")
    panels.lasso("alpha")
    panels.press(panels.save)
    assert (
        "alpha" in ad.read_zarr("cells.zarr").obs and "alpha/beta" not in panels.analysis.adata.obs
    )


def test_comparing_with_other_preprocessing_leaves_the_fit_usable(folder):
    panels = Jupyter(adata := cells())
    first = panels.fit(k=3)
    for genes in (50, 60, 70):
        panels.fill(genes=genes)
        panels.press(panels["Choose K"].run)
    assert pt.get_fit(adata).record == first.record and pt.outdated(adata) == {}
    assert [name for name in adata.obsm if name.startswith("X_pca")] == ["X_pca", "X_pca_2"]
    assert "not made with the settings" in panels["Choose K"].result.children[1].value
    page = report(folder, adata)
    assert "is recommended" not in page and "archetypes/selection" in page
    assert "from 70 variable genes" not in page
    panels.press(panels["Choose K"].adopt[3])
    assert "preprocess" not in str(panels.analysis.latest)
    page = report(folder, adata)
    assert "is recommended" in page and "from 70 variable genes" in page


def test_only_a_fits_own_ellipses_are_drawn(folder):
    adata = cells(fitted=True)
    pt.select(adata, 3, criteria="bootstrap")
    panels = Jupyter(adata)
    with_ellipses = len(panels["Space"].plot.ax.patches)
    assert not panels["Space"].ellipses.disabled and "Ellipses hold" in report(folder, adata)
    panels.fit(optimizer="min_volume")
    assert panels["Space"].ellipses.disabled and "Ellipses hold" not in report(folder, adata)
    assert len(panels["Space"].plot.ax.patches) == with_ellipses - 3


def test_a_map_is_made_anew_with_a_refit_and_follows_its_names():
    panels = Jupyter(cells(fitted=True), tissue=(tissue := cells(200)))
    panels.press(panels["Tissue"].map)
    old = pt.get_placement(tissue).record
    fit = panels.fit(k=4)
    assert "In tissue: Replaced the map" in panels.said
    panels.rename("stem")
    placed = pt.get_placement(tissue)
    assert placed.record["fit"] == fit.record["id"] and placed.names == ("stem", "A2", "A3", "A4")
    panels.press(panels.undo)
    panels.press(panels.undo)
    assert pt.get_placement(tissue).record == old


def test_a_map_is_shown_only_with_its_own_fit_and_under_that_fits_names(folder):
    adata, tissue = cells(fitted=True), cells(200)
    pt.project(adata, tissue, "ulm")
    panels = Jupyter(adata, tissue=tissue)
    pt.rename(adata, {"A1": "stem"})
    assert "Score of stem" in report(folder, adata, tissue=tissue)
    assert "stem" in dict(panels["Tissue"].colour.menu.options)
    assert pt.get_placement(tissue).names[0] == "A1"
    pt.fit(adata, 3, delta=0.2)
    page = report(folder, adata, tissue=tissue)
    assert "mapped by ulm" not in page and "Tissue: archetypes_ulm" in page
    assert "archetypes_ulm is not shown" in panels["Tissue"]._left_out.children[0].value
    assert panels["Tissue"]._controls.layout.display == "none"


def test_the_report_lists_the_findings_that_it_left_out(fitted, folder):
    pt.characterize(fitted, "quantile")
    page = report(folder, fitted[:400].copy())
    assert "archetypes/findings/quantile" in page and "<h4>quantile</h4>" not in page


def test_maps_are_kept_and_only_the_files_that_a_button_names_change(folder):
    for name, adata in (("cells", cells(fitted=True)), ("a", cells(200)), ("b", cells(150))):
        pt.write(adata, f"{name}.zarr")
    pt.write(pt.simulate.counts(100, 200, 3), "loose.zarr")
    panels, untouched = Jupyter("cells.zarr"), contents(folder / "a.zarr")
    panels.map("a.zarr")
    panels.map("b.zarr")
    before = state(panels.analysis)
    panels.map("loose.zarr")
    assert "no positions" in panels.error() and state(panels.analysis) == before
    with pytest.raises(InputError, match="no positions"):
        Jupyter("cells.zarr", tissue="loose.zarr")
    export = panels["Export"]
    for button in (export.save, export.store, export.report, export.save_tissue["tissue_2"]):
        panels.press(button)
    assert contents(folder / "a.zarr") == untouched
    for path, n_cells in (("result_tissue", 200), ("result_tissue_2", 150), ("b", 150)):
        assert pt.get_placement(pt.read(f"{path}.zarr")).values.shape == (n_cells, 3)
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "(a.zarr), mapped by mixture" in page and "(b.zarr), mapped by mixture" in page


def test_a_reference_saved_in_one_explorer_is_mapped_in_another(folder):
    first = Jupyter(cells(fitted=True))
    first.press(first["Export"].reference)
    for target in (cells(150), pt.simulate.counts(100, 200, 3)):  # with and without positions
        second = Jupyter(target)
        second["Tissue"].reference.value = "reference.h5ad"
        second.map("")
        assert second["Tissue"].key.value == "archetypes_mixture"
        expected = pt.project(first.analysis.adata, target.copy())
        np.testing.assert_array_equal(second.analysis.adata.obsm["archetypes_mixture"], expected)
        assert len(second["Tissue"].result.children) == 2  # the map, and how well it fits


def repeated(panels, folder, *arguments):
    """Write a store and the script, run that, and return the store that it wrote."""
    for button in (panels["Export"].store, panels["Export"].script):
        panels.press(button)
    before = contents(folder)
    subprocess.run([sys.executable, "analysis.py", *arguments], check=True, cwd=folder)
    assert before.items() <= contents(folder).items()
    (store,) = folder.glob("repeat_*/result.zarr")
    again, first = pt.read(store), panels.analysis.adata
    np.testing.assert_array_equal(pt.get_fit(again).usage, pt.get_fit(first).usage)
    pd.testing.assert_series_equal(
        again.obs["archetypes_dominant"], first.obs["archetypes_dominant"]
    )
    return again


@pytest.mark.parametrize("refit", [False, True])
def test_the_script_repeats_an_analysis_that_changed_its_input_and_harms_nothing(folder, refit):
    pt.write(cells(fitted=True), "cells.zarr")
    panels = Jupyter("cells.zarr")
    panels.rename("stem")
    panels.lasso()
    if refit:
        panels.fit(k=4, genes=50)
    panels.press(panels["Export"].report)
    panels.press(panels.save)
    assert repeated(panels, folder).obs["selection"].equals(panels.analysis.adata.obs["selection"])
    assert len(list(folder.glob("repeat_*/report.html"))) == 1


def test_the_script_takes_a_file_for_an_anndata_that_was_given_in_memory(folder):
    pt.write(cells(), "mine.h5ad")
    panels = Jupyter(cells())
    panels.fit(k=3)
    repeated(panels, folder, "mine.h5ad")
    bare = subprocess.run([sys.executable, "analysis.py"], capture_output=True, text=True)
    assert "arguments are required: adata" in bare.stderr


def test_a_fit_whose_counts_were_replaced_is_not_shown_and_fit_renews_it(start):
    adata = cells(fitted=True)
    adata.X = adata.X[::-1]
    panels = start(adata)
    if isinstance(panels, Napari):
        assert panels.dock.scene.placed is None
    else:
        assert "out of date" in panels["Space"]._notice.value
    assert panels.fit(k=3).n_archetypes == 3 and pt.outdated(adata) == {}
