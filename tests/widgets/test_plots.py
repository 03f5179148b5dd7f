import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist

import paretope as pt
from paretope.errors import InputError


@pytest.fixture
def ax():
    ax = Figure().subplots()
    yield ax
    ax.figure.draw_without_rendering()


def test_archetypes_lie_at_their_positions_in_their_colours(fitted, ax):
    assert pt.pl.archetypes(fitted, dims=(1, 2), ax=ax) is ax
    cells, _, corners = ax.collections
    np.testing.assert_allclose(corners.get_offsets(), pt.get_fit(fitted).positions[:, 1:3])
    assert [to_hex(shade) for shade in corners.get_facecolor()] == pt.pl.colors(3)
    assert len(cells.get_offsets()) == fitted.n_obs


@pytest.mark.parametrize("color", ["A2", "gene5", "program0"])
def test_cells_take_the_colour_of_a_usage_gene_or_column(fitted, ax, color):
    drawn = pt.pl.simplex(fitted, color, ax=ax).collections[0].get_array()
    np.testing.assert_allclose(np.sort(drawn), np.sort(pt.get_values(fitted, color)))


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
    pt.select(fitted, [2, 3, 5])
    assert len(pt.pl.splits(fitted, ax=ax).texts) == 10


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
