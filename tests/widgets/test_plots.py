import re

import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist, pdist

import paretope as pt
from paretope.errors import InputError
from paretope.plugins import Characterizer, Criterion, create


@pytest.fixture
def ax():
    ax = Figure().subplots()
    yield ax
    ax.figure.draw_without_rendering()


def test_archetypes_lie_at_their_positions_in_their_colours(fitted, ax):
    assert pt.pl.archetypes(fitted, dims=(1, 2), ax=ax) is ax
    cells, corners = ax.collections
    np.testing.assert_allclose(corners.get_offsets(), pt.get_fit(fitted).positions[:, 1:3])
    assert [to_hex(shade) for shade in corners.get_facecolor()] == pt.pl.colors(3)
    assert len(cells.get_offsets()) == fitted.n_obs


@pytest.mark.parametrize("color", ["A2", "gene5", "program0"])
def test_cells_take_the_colour_of_a_usage_gene_or_column(fitted, ax, color):
    dots = pt.pl.archetypes(fitted, color, ax=ax).collections[0]
    rows = cdist(dots.get_offsets(), pt.get_fit(fitted).embedding[:, :2]).argmin(axis=1)
    low, high = ax.figure.axes[1].get_ylim()
    expected = colormaps["viridis"]((pt.get_values(fitted, color).iloc[rows] - low) / (high - low))
    np.testing.assert_allclose(dots.get_facecolor(), expected, atol=0.02)


def test_names_are_drawn_as_text(fitted, ax):
    pt.rename(fitted, ["$^$", "_b", "<c>"])
    fitted.obs["$_$"] = np.where(fitted.obs["program0"] > 0.5, "_low", "$^$")
    pt.pl.archetypes(fitted, "$_$", ax=ax)
    assert len(ax.get_legend().get_texts()) == 2


@pytest.mark.parametrize(("k", "n_dims"), [(1, 1), (2, 1), (1, 3), (2, 2), (14, 4)])
def test_a_report_can_be_made_for_any_k(fitted, k, n_dims, tmp_path):
    pt.fit(fitted, k, n_dims=n_dims)
    pt.characterize(fitted)
    pt.widgets.report(fitted, tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count('class="card"') == k


def test_ellipses_surround_their_own_archetypes(fitted, ax):
    pt.select(fitted, [3, 4], n_dims=5)
    with pytest.raises(InputError, match="criteria='bootstrap'"):
        pt.pl.archetypes(fitted, ellipses=True, ax=Figure().subplots())
    pt.select(fitted, [3], criteria="bootstrap", n_dims=5)
    pt.pl.archetypes(fitted, ellipses=True, ax=ax)
    for patch, position in zip(ax.patches, pt.get_fit(fitted).positions, strict=True):
        assert patch.get_path().contains_point(position[:2])


def test_splits_show_every_archetype_of_every_k(fitted, ax):
    pt.select(fitted, [2, 3, 5], criteria="variance_explained")
    assert len(pt.pl.splits(fitted, ax=ax).texts) == 10


def test_splits_say_why_one_level_that_replicates_is_too_few(fitted, ax):
    assert pt.select(fitted, [3, 5]).table["replicates"].tolist() == [True, False]
    with pytest.raises(InputError, match="only those that replicate"):
        pt.pl.splits(fitted, ax=ax)


def test_bars_and_heatmap_show_the_top_scores(fitted, ax):
    found = pt.characterize(fitted)
    scores = found.wide()
    widths = [bar.get_width() for bar in pt.pl.bars(found, "A2", n=4, ax=ax).patches]
    np.testing.assert_allclose(widths, scores.loc["A2"].nlargest(4))
    heatmap = pt.pl.heatmap(found, n=1, ax=Figure().subplots())
    np.testing.assert_allclose(heatmap.images[0].get_array(), scores[scores.idxmax(axis=1)])


def test_mds_keeps_the_distances_of_three_archetypes(fitted, ax):
    corners = pt.pl.mds(fitted, ax=ax).collections[-1].get_offsets()
    np.testing.assert_allclose(
        pdist(corners),
        pdist(pt.get_fit(fitted).positions)
        / pdist(pt.get_fit(fitted).positions).max()
        * pdist(corners).max(),
    )


def test_mds_keeps_archetypes_apart_that_differ_only_on_later_axes(embedded, ax):
    adata = embedded(pt.simulate.points(600, 5, 5, noise=0).usage * [3, 2.5, 1, 1.1, 1.2])
    positions = pt.fit(adata, 5).positions
    drawn, true = pdist(pt.pl.mds(adata, ax=ax).collections[-1].get_offsets()), pdist(positions)
    assert (drawn / drawn.max() > 0.4 * true / true.max()).all()


def test_three_dimensions_have_ellipsoids_and_need_solid_axes(fitted, ax):
    pt.select(fitted, [3], criteria="bootstrap", n_dims=5)
    solid = Figure().add_subplot(projection="3d")
    pt.pl.archetypes(
        fitted, dims=(0, 1, 2), ellipses=True, ax=solid
    ).figure.draw_without_rendering()
    assert len(solid.collections) == 2 + 3
    with pytest.raises(InputError, match="projection='3d'"):
        pt.pl.archetypes(fitted, dims=(0, 1, 2), ax=ax)


def test_long_names_do_not_cover_each_other(embedded, ax):
    corners = np.array([[0, 0, 0], [0.05, 0, 1], [1, 0, 0], [0.5, 1, 0]])
    adata = embedded(np.random.default_rng(0).dirichlet([0.3] * 4, 600) @ corners)
    pt.fit(adata, 4)
    pt.rename(adata, [f"Interferon response {n}" for n in range(4)])
    pt.pl.archetypes(adata, ax=ax).figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 4


def test_many_cells_are_painted_where_they_lie_and_none_is_dropped(embedded):
    cells = pt.simulate.points(60_000, 2, 3, noise=0.02).cells
    cells[-1] = cells.min(axis=0) - 0.5
    adata = embedded(cells)
    pt.fit(adata, 3, robust="bisquare")
    adata.obs["rare"] = np.arange(60_000) == 59_999
    canvas = FigureCanvasAgg(Figure())
    ax = pt.pl.archetypes(adata, "rare", ax=canvas.figure.subplots())
    canvas.draw()
    x, y = ax.transData.transform(cells[-1]).astype(int)
    around = np.asarray(canvas.buffer_rgba())[::-1][y - 2 : y + 3, x - 2 : x + 3].reshape(-1, 4)
    assert ax.get_legend().legend_handles[1].get_color() in {to_hex(p / 255) for p in around}


def test_an_embedding_marks_each_archetype_among_its_own_cells(fitted, ax):
    fitted.obsm["X_umap"] = fitted.obsm["spatial"]
    corners = pt.pl.embedding(fitted, ax=ax).collections[-1].get_offsets()
    rows = cdist(corners, fitted.obsm["X_umap"]).argmin(axis=1)
    assert (np.diag(pt.get_fit(fitted).usage[rows]) > 0.9).all()


def test_weights_are_highest_at_their_archetype(fitted, ax):
    dots = pt.pl.weights(fitted, "A3", ax=ax).collections[0]
    brightest = dots.get_offsets()[dots.get_facecolor()[:, 1].argmax()]
    assert cdist([brightest], pt.get_fit(fitted).positions[:, :2]).argmin() == 2


def test_usage_by_group_shows_the_groups_means(fitted, ax):
    means = fitted.obs.assign(u=pt.get_fit(fitted).usage[:, 1]).groupby("donor", observed=True)["u"]
    np.testing.assert_allclose(
        pt.pl.usage(fitted, "donor", ax=ax).images[0].get_array()[1], means.mean()
    )
    cells = pt.pl.usage(fitted, "condition", per_cell=True, ax=Figure().subplots())
    np.testing.assert_allclose(cells.images[0].get_array().sum(axis=0), 1)


def test_markers_rise_with_usage_and_fall_with_distance(fitted, ax):
    found = pt.characterize(fitted, "quantile", sample_key=None)
    gene = found.top(1)["feature"][0]
    along = pt.pl.expression(fitted, "A1", gene, ax=ax).lines[0].get_ydata()
    away = pt.pl.enrichment(found, "A1", [gene], ax=Figure().subplots()).lines[0].get_ydata()
    assert along[-1] > along[0] + 1 and away[0] > away[-1] + 1


def test_consensus_shows_one_block_for_each_archetype(fitted, ax):
    criteria = [create(Criterion, f"{n}_stability", n_seeds=3) for n in ("usage", "archetype")]
    with pytest.raises(InputError, match="select"):
        pt.pl.consensus(fitted, ax=ax)
    pt.select(fitted, [3], criteria=criteria)
    agreement = pt.pl.consensus(fitted, ax=ax).images[0].get_array()
    assert len(np.unique(agreement.round(), axis=0)) == 3
    gaps = pt.pl.consensus(fitted, of="archetypes", ax=Figure().subplots()).images[0].get_array()
    np.testing.assert_array_equal(gaps < 0.1, np.kron(np.eye(3), np.ones((3, 3))))


def test_samples_and_their_distances_are_those_of_the_test(fitted, ax):
    found = pt.characterize(fitted, "conditions", condition="condition", sample_key="donor")
    control = pt.pl.samples(fitted, ax=ax).collections[-2].get_offsets()
    expected = [fitted.obsm["X_pca"][fitted.obs["donor"] == f"d{n}", :2].mean(0) for n in range(4)]
    np.testing.assert_allclose(control, expected, atol=1e-4)
    boxes = pt.pl.distances(found, ax=Figure().subplots())
    drawn = np.concatenate([each.get_offsets()[:, 1] for each in boxes.collections])
    np.testing.assert_allclose(np.sort(drawn), np.sort(100 * found.details["samples"]["usage"]))
    assert boxes.get_ylabel() == "Mean usage, %"


def test_crosstalk_counts_each_edge(fitted, ax):
    plugin = pt.testing.example(type(create(Characterizer, "crosstalk")))
    found = pt.characterize(fitted, plugin)
    numbers = [int(t.get_text()) for t in pt.pl.crosstalk(found, ax=ax).texts[:-3]]
    assert sorted(numbers) == sorted(found.details["network"]["n_pairs"])


def test_the_report_has_each_chapter_in_order_and_names_stay_text(fitted, tmp_path):
    evil = "<script>x</script>"
    pt.rename(fitted, {"A1": evil})
    fitted.obs["condition"] = fitted.obs["condition"].cat.rename_categories({"treated": evil})
    pt.characterize(fitted, "conditions", condition="condition", sample_key="donor")
    pt.characterize(fitted, pt.testing.example(type(create(Characterizer, "crosstalk"))))
    tissue = fitted[:200].copy()
    tissue.obs["section"] = evil
    pt.project(fitted, tissue, "ulm")
    pt.widgets.report(fitted, tmp_path / "report.html", tissue=tissue, title=evil)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page and 'src="http' not in page
    assert re.findall("<h2>(.*?)</h2>", page) == [
        "The archetypes",
        "Conditions",
        "Crosstalk",
        "Tissue",
        "Tissue, mapped by ulm",
        "Methods",
    ]
    assert "samples shift toward" in page and "was not tested" in page
