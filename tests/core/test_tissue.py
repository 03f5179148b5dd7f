import anndata as ad
import numpy as np
import pandas as pd
import pytest
import zarr
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist

import paretope as pt
from paretope.errors import InputError


@pytest.fixture(scope="module")
def section():
    adata = pt.simulate.tissue(900, 200, 3)
    pt.preprocess(adata)
    pt.fit(adata, 3)
    return adata


def zonation(adata):
    return pt.get_values(adata, "Cyp2e1") - pt.get_values(adata, "Cyp2f2")


@pytest.mark.parametrize("mapper", ["ulm", "simplex"])
def test_archetypes_of_one_liver_recover_the_zonation_of_another(data, mapper):
    first, second = (pt.read(data / f"spatial/liver_{n}.h5ad") for n in (1, 2))
    pt.preprocess(first)
    pt.fit(first, 3)
    correlations = pt.project(first, second, mapper).corrwith(zonation(second), method="spearman")
    assert correlations.max() > 0.75 and correlations.min() < -0.75


@pytest.mark.parametrize("region", ["masks", "circles"])
def test_a_table_is_joined_to_its_elements_by_id_and_placed_by_their_transforms(
    spatial_store, region
):
    adata = pt.read(spatial_store(region))
    seventh = adata.obsm["spatial"][adata.obs["id"] == 7][0]
    np.testing.assert_allclose(seventh, [1120, -110])
    (section,) = pt.get_sections(adata)
    (image,) = section.images
    row, column, _ = np.linalg.solve(image.affine, [*seventh[::-1], 1])
    assert (row, column) == pytest.approx((29.5, 9.5)) and image.levels[0][29, 9] == 220
    assert len(image.levels) == 2 and not isinstance(image.levels[0], np.ndarray)
    assert (section.segmentation is None) == (region == "circles")


def test_the_static_map_puts_the_picture_under_its_cell(spatial_store):
    adata, canvas = pt.read(spatial_store("circles")), FigureCanvasAgg(Figure())
    ax = pt.pl.spatial(adata, "id", threshold=99, ax=canvas.figure.subplots())
    canvas.draw()
    x, y = ax.transData.transform(adata.obsm["spatial"]).astype(int).T
    darkest = np.asarray(canvas.buffer_rgba())[::-1][y, x, 0].argmin()
    assert adata.obs["id"].iloc[darkest] == 7 and ax.yaxis_inverted()


def test_results_are_added_to_a_spatial_data_store_that_still_opens(spatial_store):
    import spatialdata

    path = spatial_store("masks")
    adata = pt.read(path, lazy=True)
    pt.preprocess(adata, n_dims=2)
    usage = pt.fit(adata, 2).usage
    pt.save(adata, path)
    table = spatialdata.read_zarr(path)["table"]
    np.testing.assert_array_equal(pt.get_fit(table).usage, usage)
    assert "spatial" not in table.obsm and "paretope_origin" not in table.uns
    assert "archetypes" in zarr.open_consolidated(path)["tables/table/obsm"]


def test_the_old_format_of_spatial_data_keeps_its_own_listing(data, tmp_path):
    import shutil

    spatialdata = pytest.importorskip("spatialdata")
    path = shutil.copytree(data / "spatial/merfish_spatialdata.zarr", tmp_path / "m.zarr")
    adata = pt.read(path)
    pt.preprocess(adata, n_dims=4)
    pt.save(adata, path)
    assert "X_pca" in spatialdata.read_zarr(path)["table"].obsm
    assert "X_pca" in (path / "zmetadata").read_text()


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("visium_spaceranger1", (100, 100)),
        ("vizgen_mouse_liver", (100, 385)),
        ("xenium", (526, 30)),
    ],
)
def test_instruments_output_has_a_position_for_every_cell(data, name, shape):
    adata = pt.read(data / "vendor" / name)
    (section,) = pt.get_sections(adata)
    assert adata.shape == shape and len(section.rows) == shape[0]
    assert len(section.images) == name.startswith("visium")


@pytest.mark.parametrize("version", [2, 3])
def test_an_ome_zarr_image_is_placed_by_its_scale_and_translation(tmp_path, version):
    pytest.importorskip("dask")
    group = zarr.open_group(tmp_path / "i.ome.zarr", mode="w", zarr_format=version)
    for level in (0, 1):
        group[str(level)] = np.zeros((1, 2, 64 >> level, 32 >> level), np.uint16)
    steps = [{"scale": [1, 1, 0.5, 2]}, {"translation": [0, 0, 10, 20]}]
    datasets = [{"path": "0", "coordinateTransformations": steps}, {"path": "1"}]
    pyramid = {"multiscales": [{"axes": [{"name": a} for a in "tcyx"], "datasets": datasets}]}
    group.attrs.update(pyramid if version == 2 else {"ome": pyramid})
    first, _ = pt.read_image(tmp_path / "i.ome.zarr")
    np.testing.assert_allclose(first.affine @ [4, 3, 1], [12, 26, 1])
    assert [level.shape for level in first.levels] == [(64, 32), (32, 16)]
    with pytest.raises(InputError, match="not an OME-Zarr"):
        pt.read_image(tmp_path)


def test_sections_are_found_with_their_own_pictures(section):
    both = ad.concat({"a": section, "b": section}, label="which", index_unique="-")
    library = section.uns["spatial"]["simulated"]
    both.uns["spatial"] = {"a": library, "b": {**library, "images": {}}}
    first, second = pt.get_sections(both)
    assert (*first.columns, len(first.images), len(second.images)) == ("which", 1, 0)
    assert len(pt.get_sections(both, None)) == 1
    with pytest.raises(InputError, match="Choose from 'a', 'b'"):
        pt.pl.spatial(both, "region", section="c")


def test_serial_sections_of_several_donors_are_all_apart(section):
    adata = section.copy()
    adata.obs["donor"], adata.obs["slice"] = (
        np.arange(900) % 3,
        np.where(np.arange(900) % 2, "a", "b"),
    )
    adata.obs["batch"] = adata.obs["donor"] > 0
    sections = pt.get_sections(adata)
    assert [each.name for each in sections][:3] == ["0, a", "0, b", "1, a"]
    assert [len(each.rows) for each in sections] == [150] * 6


def test_cells_without_positions_get_a_clear_error(counts):
    with pytest.raises(InputError, match=r"obsm\['spatial'\]"):
        pt.get_sections(counts)


def test_a_neighbourhood_is_the_nearest_cells_of_its_own_section(section):
    other = section.copy()
    other.obs["region"] = "elsewhere"
    both = ad.concat([section, other], label="section", index_unique="-")
    fit = pt.niches(both, 4, by="region", n_neighbors=8)
    nearest = cdist(section.obsm["spatial"], section.obsm["spatial"]).argsort(axis=1)[:, :8]
    expected = pd.get_dummies(section.obs["region"]).to_numpy()[nearest].mean(axis=1)
    np.testing.assert_allclose(fit.embedding[:900, 1:], expected, atol=1e-6)
    assert (fit.embedding[:900, 0] == 0).all()
    assert sorted(fit.traits.idxmax(axis=1)) == sorted(fit.traits.columns)


@pytest.mark.parametrize("by", [None, "archetypes"])
def test_niches_of_expression_or_usages_recover_the_planted_patches(section, by, tmp_path):
    adata = section.copy()
    pt.niches(adata, 3, by=by)
    pt.write(adata, tmp_path / "a.h5ad")
    usage = pt.get_fit(pt.read(tmp_path / "a.h5ad"), "niches").usage
    assert pt.simulate.recovery(usage, adata.obsm["true_usage"]).min() > 0.85


def test_niches_of_unknown_number_average_every_dimension_above_noise():
    tissue = pt.simulate.tissue(1500, 300, 6)
    pt.preprocess(tissue)
    n_signal = len(pt.get_preprocessing(tissue).record["dims"])
    assert pt.niches(tissue).positions.shape[1] == n_signal > 3


def test_a_radius_holds_all_cells_within_it(section):
    adata, points = section.copy(), section.obsm["spatial"]
    near = cdist(points, points) <= 300
    expected = (
        near @ pd.get_dummies(adata.obs["region"]).to_numpy(float) / near.sum(axis=1)[:, None]
    )
    fit = pt.niches(adata, 3, by="region", radius=300)
    np.testing.assert_allclose(fit.embedding, expected, atol=1e-6)
    for wrong in ({"radius": 0.1}, {"radius": "wide"}, {"radius": 300, "n_neighbors": 5}):
        with pytest.raises(InputError, match="radius"):
            pt.niches(adata, 3, by="region", **wrong)


def test_niches_are_named_after_what_they_hold(section):
    adata = section.copy()
    fit = pt.niches(adata, 3, by="archetypes")
    assert list(fit.names) == [f"{name} niche" for name in fit.traits.idxmax(axis=1)]
    pt.rename(adata, {"A1": "Crypt"})
    assert sorted(pt.get_fit(adata, "niches").names) == ["A2 niche", "A3 niche", "Crypt niche"]
    pt.rename(adata, {"A2 niche": "Mine"}, key="niches")
    assert "Mine" in pt.niches(adata, 3, by="archetypes").names
    fit = pt.niches(adata, 3)
    genes = [name.split()[0] for name in fit.names]
    planted = np.argmax(fit.usage.T**4 @ adata.obsm["true_usage"], axis=1)
    assert list(adata.var.loc[genes, "marker_of"]) == list(planted)


def test_sections_stand_side_by_side_on_one_scale_and_niches_get_a_chapter(section, tmp_path):
    adata = section.copy()
    adata.obs["section"], adata.obs["level"] = np.arange(900) // 300, np.arange(900) // 300 * 1.0
    ax = pt.pl.spatial(adata, "level", ax=Figure().subplots())
    assert [panel.get_title() for panel in ax.child_axes] == ["0", "1", "2"]
    shades = [np.unique(panel.collections[0].get_facecolor(), axis=0) for panel in ax.child_axes]
    np.testing.assert_allclose(
        np.concatenate(shades), colormaps["viridis"]([0, 0.5, 1.0]), atol=0.01
    )
    assert len(ax.figure.axes) == 2  # one colour bar
    assert len(pt.pl.spatial(adata, section=[2, 0], ax=Figure().subplots()).child_axes) == 2
    pt.niches(adata, 3, by="region", radius=300)
    pt.widgets.report(adata, tmp_path / "report.html", strict=True)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    chapter = page.partition("<h2>Niches</h2>")[2].partition("<h2>")[0]
    assert all(text in chapter for text in ("region 2 niche", "radius of 300", "in 3 sections"))


def test_failed_niches_change_nothing(section):
    adata = section.copy()
    with pytest.raises(InputError, match="n_archetypes"):
        pt.niches(adata, 99, by="region")
    assert list(adata.obsm) == list(section.obsm)
