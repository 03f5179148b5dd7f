"""The Jupyter panels: from Python, and with a real mouse in JupyterLab."""

import importlib.util
import threading
import time
from pathlib import Path

import anndata as ad
import matplotlib
import numpy as np
import pandas as pd
import pytest

import paretope as pt

pytest.importorskip("ipympl")

spec = importlib.util.spec_from_file_location("lab", Path(__file__).with_name("lab.py"))
spec.loader.exec_module(lab := importlib.util.module_from_spec(spec))


def press(panel, button):
    button.click()
    panel.analysis.wait()
    assert panel.analysis.error is None


def opened(explorer, title):
    explorer.tabs.selected_index = list(explorer.panels).index(title)
    return explorer.panels[title]


def raw():
    planted = pt.testing.planted()
    return ad.AnnData(planted.X, planted.obs[["donor", "condition"]], planted.var[[]])


def test_the_history_is_a_script_that_gives_the_same_result(tmp_path):
    explorer = pt.widgets.explore(raw(), tissue=pt.simulate.tissue(200, 300, 3))
    fit = opened(explorer, "Fit")
    fit.embedder.form.controls["n_top_genes"].value = "200"
    fit.options.controls["delta"].value = "0.05"
    fit.plugins["optimizer"].form.controls["tolerance"].value = "1e-7"
    press(choose := opened(explorer, "Choose K"), choose.run)
    press(choose, choose.adopt[4])
    opened(explorer, "Space").plot._finish([(0, -99), (99, -99), (99, 99), (0, 99)])
    archetype = opened(explorer, "Archetype")
    archetype.characterizer.form.controls["sample_key"].value = "donor"
    press(archetype, archetype.run)
    press(tissue := opened(explorer, "Tissue"), tissue.map)
    opened(explorer, "Archetype").name.value = 'it\'s "odd"\\n'
    press(archetype, archetype.rename)
    assert pt.get_placement(explorer.analysis.variables["tissue"]).names[0] == 'it\'s "odd"\\n'

    again = {"adata": raw(), "tissue": pt.simulate.tissue(200, 300, 3)}
    exec(explorer.script(), again)
    first, second = (pt.get_fit(each) for each in (explorer.adata, again["adata"]))
    assert (
        first.record == second.record
        and first.record["optimizer"]["parameters"]["tolerance"] == 1e-7
    )
    assert (
        first.n_archetypes == 4 and pt.get_preprocessing(again["adata"]).record["n_variable"] == 200
    )
    pd.testing.assert_frame_equal(explorer.adata.obs, again["adata"].obs)
    np.testing.assert_array_equal(explorer.selection, first.embedding[:, 0] > 0)
    for name, found in pt.get_findings(explorer.adata).items():
        pd.testing.assert_frame_equal(pt.get_findings(again["adata"])[name].table, found.table)


@pytest.mark.parametrize(
    "name", ["Fit", "ChooseK", "Space", "Archetype", "Conditions", "Crosstalk", "Tissue"]
)
def test_each_panel_works_alone_before_and_after_a_fit(name):
    adata, backend = raw(), matplotlib.get_backend()
    panel = getattr(pt.widgets, f"{name}Panel")(adata)
    assert ("Fit archetypes first" in panel._notice.value) == (
        name in ("Space", "Archetype", "Conditions", "Crosstalk")
    )
    pt.preprocess(adata)
    pt.fit(adata, 3)
    assert panel._notice.value == "" and matplotlib.get_backend() == backend


def test_a_rename_reaches_other_panels_and_tables_are_searched_as_text(fitted):
    fitted.var_names = ["<img>(1)", *fitted.var_names[1:]]
    pt.characterize(fitted)
    space, archetype = pt.widgets.SpacePanel(fitted), pt.widgets.ArchetypePanel(fitted)
    archetype.name.value = "<b>x</b>"
    press(archetype, archetype.rename)
    assert "<b>x</b>" in [text.get_text() for text in space.plot.ax.texts]
    archetype.table.search.value = "<IMG>("
    assert "1 of 1 rows" in archetype.table.view.value and "<img>" not in archetype.table.view.value


def test_a_lasso_never_replaces_a_column_of_the_users(fitted):
    fitted.obs["selection"] = "mine"
    space = pt.widgets.SpacePanel(fitted)
    assert space.column.value == "selection_2"
    space.column.value = "selection"
    space.plot._finish([(0, 0), (9, 0), (9, 9)])
    assert (
        "Choose another name" in space.analysis.error and (fitted.obs["selection"] == "mine").all()
    )


def test_a_selection_is_offered_in_other_panels_which_keep_their_choices(fitted):
    explorer = pt.widgets.explore(fitted)
    batches = opened(explorer, "Fit").embedder.form.controls["batch_key"]
    condition = opened(explorer, "Conditions").form.form.controls["condition"]
    batches.value, condition.value = "donor", "condition"
    opened(explorer, "Space").plot._finish([(0, 0), (9, 0), (9, 9)])
    assert opened(explorer, "Fit").embedder.parameters["batch_key"] == "donor"
    form = opened(explorer, "Conditions").form.form
    # The browser may be sending a choice to the control that it shows, so that one must stay.
    assert form.controls["condition"] is condition and form.values == {"condition": "condition"}
    assert ("selection", "selection") in condition.options


def test_a_choice_made_during_a_refresh_is_not_lost(fitted):
    space, refreshing = pt.widgets.SpacePanel(fitted), threading.Event()
    refresh = space.refresh
    space.refresh = lambda: (refresh(), refreshing.set(), time.sleep(0.2))
    other = threading.Thread(target=space.analysis.announce, args=("data",))
    other.start()
    assert refreshing.wait(30)
    space.colour.menu.label = "A2"
    other.join()
    assert "color='A2'" in str(space.analysis.latest[0])


def test_a_job_can_be_cancelled_and_a_mistake_is_shown(fitted, endless):
    panel = pt.widgets.FitPanel(fitted)
    panel.plugins["optimizer"].menu.value = "endless"
    panel.run.click()
    assert endless.wait(30) and panel.run.disabled
    panel.children[-1].cancel.click()
    panel.analysis.wait()
    assert panel.analysis.history == [] and pt.get_fit(fitted).n_archetypes == 3
    panel.k.controls["n_archetypes"].value = "99"
    panel.run.click()
    panel.analysis.wait()
    assert "from 1 to 60" in panel.children[-1].messages.value and not panel.run.disabled


@pytest.mark.skipif(lab.BROWSER is None, reason="needs Chromium")
def test_a_whole_analysis_with_the_mouse_in_jupyterlab(tmp_path):
    pytest.importorskip("playwright")
    pt.write(raw(), tmp_path / "cells.zarr")
    cells = [
        "import paretope as pt\nexplorer = pt.widgets.explore('cells.zarr')\nexplorer",
        "print('busy:', explorer.analysis.busy)",
        "print(f'in Python: {explorer.selection.sum()} cells selected')",
    ]
    with lab.notebook(tmp_path, cells) as (page, outside):

        def visible(locator):
            return locator.locator("visible=true").first

        def see(text):
            visible(page.get_by_text(text)).wait_for()

        def click(name):
            visible(page.get_by_role("button", name=name, exact=True)).click()

        def choose(label, option):
            visible(page.get_by_label(label, exact=True)).select_option(label=option)

        def tab(title):
            page.locator(".jupyter-widget-tab .lm-TabBar-tab", has_text=title).click()

        lab.run_cell(page, 0)
        tab("Choose K")
        choose("criteria", "bootstrap")
        visible(page.get_by_label("n replicates")).fill("20000")
        click("Compare")
        see("Bootstrap…")
        lab.run_cell(page, 1)
        see("busy: True")
        click("Cancel")
        see("Cancelled.")
        visible(page.get_by_label("n replicates")).fill("5")
        click("Compare")
        click("K = 3")
        see("pt.characterize(adata, 'shape')")

        tab("Space")
        choose("Colour", "A2")
        see("pt.pl.archetypes(adata, color='A2', dims=(0, 1), ellipses=True)")
        page.wait_for_timeout(1000)
        lab.lasso(
            page,
            page.locator(".jupyter-matplotlib canvas").last,
            [(0.45, 0.03), (0.8, 0.03), (0.8, 0.88), (0.45, 0.88)],
        )
        page.mouse.up()
        shown = visible(page.get_by_text("Mean usages")).inner_text().partition(".")[0]
        lab.run_cell(page, 2)
        see(f"in Python: {shown}")

        tab("Archetype")
        page.get_by_placeholder("a new name").fill("<b>first</b>")
        click("Rename")
        see("<b>first</b> is dominant")
        tab("Conditions")
        choose("condition", "condition")
        choose("sample key", "donor")
        click("Run")
        visible(page.get_by_role("cell", name="<b>first</b>")).wait_for()
        tab("Export")
        click("Add results to the input")
        see("obs=['selection'])")
    saved = ad.read_zarr(tmp_path / "cells.zarr")
    x, chosen = pt.get_fit(saved).embedding[:, 0], saved.obs["selection"]
    assert outside == [] and shown == f"{chosen.sum()} cells selected"
    assert 50 < chosen.sum() < 550 and x[chosen].min() > np.quantile(x[~chosen], 0.98)


def test_a_table_of_traits_shows_its_own_units_and_nearest_rows(tmp_path):
    table = pd.DataFrame(pt.simulate.points(80, 4, 3).cells, [f"bird {n}" for n in range(80)])
    table.add_prefix("beak ").to_csv(tmp_path / "birds.csv")
    explorer = pt.widgets.explore(tmp_path / "birds.csv")
    press(fit := explorer.panels["Fit"], fit.run)
    assert "beak 3" in fit.result.children[-2].view.value
    explorer.tabs.selected_index = 3
    assert "Nearest: bird" in explorer.panels["Archetype"]._about.children[1].value
