"""The plugin in a real viewer."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from scipy import sparse

import paretope as pt
from paretope_plugins.readers.vendors.xenium import Xenium
from paretope_widgets.cli import main

napari = pytest.importorskip("napari")


@pytest.fixture(scope="module")
def section():
    adata = pt.simulate.tissue(600, 200, 3)
    pt.preprocess(adata)
    pt.fit(adata, 3)
    return adata


def expected_colours(adata):
    fit = pt.get_fit(adata)
    return np.array([to_rgb(each) for each in pt.pl.colors(fit.n_archetypes)])[fit.dominant.codes]


def test_a_known_spot_lands_on_its_pixel_of_a_visium_picture(viewer, section):
    adata, picture = section.copy(), np.zeros((400, 400, 3), np.uint8)
    x, y = (adata.obsm["spatial"][17] / 10).astype(int)
    picture[y, x] = 255
    adata.uns["spatial"]["simulated"]["images"]["hires"] = picture
    viewer.open(adata)
    np.testing.assert_allclose(
        viewer.colours_at(adata.obsm["spatial"]), expected_colours(adata), atol=0.02
    )
    viewer.viewer.layers["cells"].visible = False
    viewer.viewer.scene.camera.update({"center": (0, *adata.obsm["spatial"][17, ::-1]), "zoom": 4})
    middle = 10 * np.array([x, y]) + 4.5
    seen = viewer.colours_at(
        middle + np.array([[4, 4], [-4, -4], [6, 0], [-6, 0], [0, 6], [0, -6]])
    )
    assert (seen[:, 0] > 0.5).tolist() == [True, True, False, False, False, False]


@pytest.mark.parametrize("region", ["circles", "masks"])
def test_a_known_cell_lands_on_its_pixel_under_a_transform(viewer, spatial_store, region):
    dock = viewer.open(spatial_store(region))
    adata = dock.scene.analysis.adata
    dock.view.colour.setCurrentText("obs: id")
    seen = viewer.colours_at(adata.obsm["spatial"])
    np.testing.assert_allclose(seen, dock.scene.colouring.rgba(np.arange(30))[:, :3], atol=0.02)
    assert ("segmentation" in viewer.viewer.layers) == (region == "masks")
    dock.view.threshold.setValue(100)  # hides all but the highest id
    brightness = viewer.colours_at(adata.obsm["spatial"])[:, 2] * (adata.obs["id"] < 30)
    assert adata.obs["id"][brightness.idxmax()] == 7


def test_many_cells_are_a_raster_from_afar_and_points_up_close(viewer):
    places = np.indices((300, 300)).reshape(2, -1).T * 5.0 + [1000, -300]
    adata = ad.AnnData(sparse.csr_matrix((90_000, 0)), obsm={"spatial": places, "X_pca": places})
    pt.fit(adata, 4)
    dock, layers = viewer.open(adata), viewer.viewer.layers
    assert layers["cells from afar"].multiscale and len(layers["cells"].data) == 0
    clear = np.flatnonzero(pt.get_fit(adata).usage.max(axis=1) > 0.6)
    clear = clear[((places[clear] > places.min(0)) & (places[clear] < places.max(0))).all(axis=1)]
    np.testing.assert_allclose(
        viewer.colours_at(places[clear]), expected_colours(adata)[clear], atol=0.02
    )
    viewer.viewer.scene.camera.update({"center": (0, *places[45_150, ::-1]), "zoom": 5})
    assert not layers["cells from afar"].visible and 0 < len(layers["cells"].data) < 15_000
    dock.view.colour.setCurrentText("A2")
    near = [45_150, 45_160, 42_140]
    np.testing.assert_allclose(
        viewer.colours_at(places[near]), dock.scene.colouring.rgba(near)[:, :3], atol=0.02
    )
    dock.scene.frame()
    assert layers["cells from afar"].visible and len(layers["cells"].data) == 0
    viewer.viewer.scene.camera.zoom /= 4  # to the coarsest level, which napari keeps
    dock.view.colour.setCurrentText("A3")
    np.testing.assert_allclose(
        viewer.colours_at(places[near]), dock.scene.colouring.rgba(near)[:, :3], atol=0.04
    )


def test_colours_legend_threshold_section_and_hover(viewer, section):
    from qtpy.QtCore import QPoint
    from qtpy.QtTest import QTest

    both = ad.concat(
        {"a": section, "b": section[:100]},
        label="section",
        index_unique="-",
        merge="same",
        uns_merge="first",
    )
    pt.rename(both, {"A1": "<i>x</i>"})
    dock = viewer.open(both)
    view, cells = dock.view, viewer.viewer.layers["cells"]
    assert "&lt;i&gt;x" in view.legend.text()
    view.colour.setCurrentText("A2")
    view.threshold.setValue(50)
    usage = pt.get_fit(both).usage[:600]
    np.testing.assert_array_equal(cells.face_color[:, 3] > 0, usage[:, 1] >= 0.5)
    view.colour.setCurrentText("blend of archetypes")
    np.testing.assert_allclose(
        cells.face_color[:, :3], usage @ list(map(to_rgb, pt.pl.colors(3))), atol=0.01
    )
    view.colour.setCurrentText("a gene…")
    QTest.keyClicks(view.gene, "gene7")
    view.gene.returnPressed.emit()
    assert "gene7" in view.legend.text()
    view.gene.completer().popup().hide()
    view.section.setCurrentText("b")
    assert len(viewer.viewer.layers["cells"].data) == 100
    viewer.settle()
    native = viewer.viewer.window._qt_viewer.canvas.native
    for shift in (3, 0):
        QTest.mouseMove(
            native, QPoint(*(viewer.on_screen(section.obsm["spatial"][5])[0] + shift).tolist())
        )
        viewer.settle()
    assert (
        view.hover.text().startswith("cell5-b: ") and f"{usage[5].max():.0%}" in view.hover.text()
    )


def test_selections_link_both_ways_and_are_saved(viewer, section, tmp_path):
    pt.write(section, path := tmp_path / "a.zarr")
    dock, fit = viewer.open(path), pt.get_fit(section)
    view, x = dock.view, section.obsm["spatial"][:, 0]
    view.draw_region.click()
    corners = np.array([[100, 100], [100, 3900], [1500, 3900], [1500, 100], [120, 100]])
    viewer.drag(viewer.viewer.window._qt_viewer.canvas.native, viewer.on_screen(corners))
    assert np.mean(dock.scene.selection == (x < 1500)) > 0.99
    assert f"{fit.usage[dock.scene.selection].mean(axis=0).max():.0%}" in view.summary.text()
    assert (
        view.plot.ax.collections[0].get_facecolor()[:, 3] == 1
    ).sum() == dock.scene.selection.sum()

    (left, right), (low, high) = view.plot.ax.get_xlim(), view.plot.ax.get_ylim()
    box = 0.97 * np.array([[0, low], [right, low], [right, high], [0, high], [0, low]])
    pixels = view.plot.ax.transData.transform(box) * [1, -1] + [0, view.canvas.height()]
    viewer.drag(view.canvas, pixels)
    chosen = dock.scene.selection
    assert left < 0 and np.mean(chosen == (fit.embedding[:, 0] > 0)) > 0.97
    np.testing.assert_array_equal(viewer.viewer.layers["cells"].face_color[:, 3] == 1, chosen)
    view.keep.click()
    dock.save.click()
    viewer.finish()
    np.testing.assert_array_equal(ad.read_zarr(path).obs["selection"], chosen)


def test_plugins_run_from_their_forms_and_results_are_saved(viewer, section, tmp_path):
    pt.write(section, tmp_path / "reference.h5ad")
    pt.save_reference(section, tmp_path / "saved.h5ad")
    pt.characterize(section.copy()).wide().to_csv(tmp_path / "profiles.csv")
    pt.write(pt.simulate.tissue(300, 200, 3), path := tmp_path / "a.zarr")
    dock = viewer.open(path)
    runner = dock.runner

    def run(action, kind, name):
        runner.action.setCurrentIndex(action)
        runner.plugins[kind].menu.setCurrentText(name)
        runner.run.click()
        viewer.finish()

    for reference, mapper, space in (
        ("profiles.csv", "ulm", "scores"),
        ("reference.h5ad", "simplex", "simplex"),
        ("saved.h5ad", "mixture", "simplex"),
    ):
        runner.reference.setText(str(tmp_path / reference))
        run(1, "mapper", mapper)
        assert dock.scene.placed.key == f"archetypes_{mapper}" and dock.view.view.value[0] == space
        assert (dock.view.colour.findText("blend of archetypes") >= 0) == (space == "simplex")
    run(2, "characterizer", "spatial_structure")
    assert dock.findings.isVisible() and dock.findings.table.rowCount() == 3
    runner.fit.k.controls["n_archetypes"].setText("2")
    run(0, "optimizer", "pcha")
    dock.save.click()
    viewer.finish()
    back = ad.read_zarr(path)
    assert len(pt.get_keys(back)) == 4 and pt.get_fit(back).record["optimizer"]["name"] == "pcha"


def test_a_job_shows_progress_can_be_cancelled_and_errors_are_notifications(
    viewer, section, endless
):
    dock = viewer.open(section.copy())
    dock.runner.plugins["optimizer"].menu.setCurrentText("endless")
    dock.runner.fit.k.controls["n_archetypes"].setText("4")
    dock.runner.run.click()
    dock.runner.run.click()  # takes the key that is offered
    assert endless.wait(30)
    viewer.settle()
    assert dock.progress.value() > 0 and not dock.runner.run.isEnabled()
    dock.cancel.click()
    viewer.finish()
    assert dock.status.text() == "Cancelled." and dock.scene.placed.n_archetypes == 3
    dock.runner.fit.k.controls["n_archetypes"].setText("many")
    dock.runner.run.click()
    dock.runner.run.click()
    viewer.finish()
    assert "n_archetypes must be a whole number" in viewer.errors.pop()


def test_the_reader_and_the_sample_open_from_naparis_menus(viewer, section, tmp_path):
    from paretope_widgets.napari.reader import get_reader

    pt.write(section, tmp_path / "a.h5ad")
    viewer.viewer.open(tmp_path / "a.h5ad", plugin="paretope")
    viewer.settle()
    assert viewer.dock.scene.analysis.adata.n_obs == 600 and get_reader(str(tmp_path)) is None
    viewer.viewer.open_sample("paretope", "tissue")
    viewer.settle()
    assert viewer.dock.scene.placed.n_archetypes == 4


def test_the_command_opens_a_viewer_or_names_what_is_missing(
    screen, section, counts, tmp_path, monkeypatch, capsys
):
    pt.write(section, tmp_path / "a.zarr")
    pt.write(counts, tmp_path / "b.zarr")
    shown = []
    monkeypatch.setattr(napari, "run", lambda: shown.append(napari.current_viewer()))
    assert main(["view", str(tmp_path / "a.zarr")]) == 0
    assert [layer.name for layer in shown[0].layers] == ["image (hires)", "cells"]
    shown[0].close()
    assert main(["view", str(tmp_path / "a.zarr"), "--reader=zarr", "--set=zarr.lazy=false"]) == 0
    assert [layer.name for layer in shown[1].layers] == ["image (hires)", "cells"]
    shown[1].close()
    assert (
        main(["view", str(tmp_path / "b.zarr")]) == 1 and "no positions" in capsys.readouterr().err
    )


def test_layers_are_removed_in_the_opengl_context_that_drew_them(viewer, section):
    from qtpy.QtGui import QOffscreenSurface, QOpenGLContext

    both = ad.concat({"a": section, "b": section[:100]}, label="section", index_unique="-")
    view, contexts = viewer.open(both).view, []
    viewer.viewer.layers.events.removed.connect(
        lambda _: contexts.append(QOpenGLContext.currentContext())
    )
    # Qt leaves the window's own context current whenever it has painted a menu.
    other, surface = QOpenGLContext(), QOffscreenSurface()
    surface.create()
    assert other.create() and other.makeCurrent(surface)
    view.section.setCurrentText("b")
    view.colour.setCurrentText("obs: program0")
    assert set(contexts) == {viewer.viewer.window._qt_viewer.canvas.native.context()}
    np.testing.assert_allclose(
        viewer.colours_at(section.obsm["spatial"][:100]),
        viewer.dock.scene.colouring.rgba(np.arange(600, 700))[:, :3],
        atol=0.02,
    )


def test_an_earlier_tissue_keeps_its_map_and_is_controlled_when_selected(viewer, section, tmp_path):
    pt.write(section, tmp_path / "reference.h5ad")
    dock = viewer.open(first := pt.simulate.tissue(300, 200, 3))
    cells = dock.scene.layers["cells"]
    dock.runner.action.choose("mapper")
    dock.runner.reference.setText(str(tmp_path / "reference.h5ad"))
    dock.runner.run.click()
    viewer.finish()
    assert viewer.open(pt.simulate.tissue(200, 200, 3)).scene.placed is None
    with pytest.raises(pt.errors.InputError, match="no positions"):
        viewer.open(pt.simulate.counts(50, 50, 2))
    viewer.viewer.layers.selection.active = cells
    viewer.settle()
    assert dock.scene.analysis.adata is first and dock.scene.placed.key == "archetypes_mixture"


def test_outlines_are_drawn_up_close_and_a_cell_without_one_is_a_disc(viewer, tmp_path):
    places = np.indices((130, 130)).reshape(2, -1).T * 10.0
    adata = ad.AnnData(sparse.csr_matrix(np.ones((len(places), 1))), obsm={"spatial": places})
    Xenium.write_example(adata, tmp_path)
    ell = np.array([[-4, -4], [4, -4], [4, 1], [1, 1], [1, 4], [-4, 4]])
    corners = pd.DataFrame((places[:, None] + ell).reshape(-1, 2), columns=["vertex_x", "vertex_y"])
    corners["cell_id"] = adata.obs_names.repeat(len(ell))
    corners[corners["cell_id"] != "8516"][::-1].to_parquet(tmp_path / "cell_boundaries.parquet")
    adata = pt.read(tmp_path)
    adata.obsm["X_pca"] = places - places.mean(axis=0)
    pt.fit(adata, 4)
    dock = viewer.open(adata)
    assert "_polygons" not in vars(dock.scene._rasters["outlines"])  # they are not read from afar
    viewer.viewer.scene.camera.update({"center": (0, *places[8515, ::-1]), "zoom": 12})
    dock.view.colour.setCurrentText("A2")
    seen = viewer.colours_at(places[8515] + [[-3, 3], [3, -3], [3, 3], [0, 10], [-3, 13]])
    colours = dock.scene.colouring.rgba([8515, 8515, 8515, 8516, 8516])[:, :3]
    np.testing.assert_allclose(seen, colours * np.c_[[1, 1, 0, 1, 0]], atol=0.02)
    features = viewer.viewer.layers["cells"].features.set_index("cell")
    np.testing.assert_array_equal(features.loc["8515", "A1":], pt.get_fit(adata).usage[8515])


def test_regions_span_sections_and_are_there_after_saving(viewer, section, tmp_path):
    both = ad.concat({"a": section, "b": section[:300]}, label="section", index_unique="-")
    both.uns = section.uns
    pt.write(both, path := tmp_path / "a.zarr")
    dock, layers = viewer.open(path), viewer.viewer.layers
    x, usage = both.obsm["spatial"][:, 0], pt.get_fit(both).usage
    left = {"a": 1000.5, "b": 2000.5}
    chosen = x < both.obs["section"].map(left).to_numpy(float)
    for name, edge in left.items():
        dock.view.section.setCurrentText(name)
        dock.view.draw_region.click()
        layers["region"].add_rectangles(np.array([[-500, -500], [5000, edge]]))
    dock.view.section.setCurrentText("a")
    np.testing.assert_array_equal(dock.scene.selection, chosen)
    np.testing.assert_array_equal(layers["cells"].face_color[:, 3] == 1, chosen[:600])
    np.testing.assert_allclose(layers["cells"].features[["A1", "A2", "A3"]], usage[:600])
    assert layers["region"].features["n_cells"].tolist() == [chosen[:600].sum()]
    dock.view.column.setText("left")
    dock.save.click()
    viewer.finish()
    np.testing.assert_array_equal(ad.read_zarr(path).obs["left"], chosen)
    layers.clear()
    viewer.open(path, section="b")
    kept = layers["kept regions"]
    assert kept.data[0][:, 1].max() == 2000.5 and kept.features["region"].tolist() == ["left"]
    means = usage[600:][chosen[600:]].mean(axis=0)
    np.testing.assert_allclose(kept.features.loc[0, ["A1", "A2", "A3"]].tolist(), means, atol=1e-6)


def test_a_run_asks_for_a_key_before_it_replaces_a_result(viewer, section):
    runner = viewer.open(adata := section.copy()).runner
    runner.fit.k.controls["n_archetypes"].setText("2")
    for typed, button, sizes in ((None, "Run", [3, 2]), ("archetypes", "Run and replace", [2, 2])):
        runner.run.click()
        assert not viewer.dock.scene.analysis.busy and "'archetypes'" in runner.question.text()
        runner.key.setText(typed or runner.key.text())
        assert runner.run.text() == button
        runner.run.click()
        viewer.finish()
        assert [pt.get_fit(adata, key).n_archetypes for key in pt.get_keys(adata)] == sizes
