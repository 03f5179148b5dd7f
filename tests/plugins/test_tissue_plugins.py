import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import paretope as pt
from paretope.errors import InputError, OutOfDateError
from paretope.toolkit.neighbours import means_within, nearest_others
from paretope_plugins.characterizers.region_distance.trend import trend


def waves(points, size, n, rng):
    """Return independent smooth fields of variance 1, with patches of about this size."""
    angles = np.einsum(
        "cd,fdw->fcw", points, rng.normal(size=(n, 2, 20)) / np.reshape(size, (-1, 1))
    )
    return np.cos(angles + rng.uniform(0, 7, (n, 1, 20))).sum(axis=2).T / np.sqrt(10)


def of_types(types, points, n_genes=120, seed=0):
    k = types.max() + 1
    adata = pt.simulate.counts(len(types), n_genes, k, usage=np.eye(k)[types], random_state=seed)
    adata.obsm["spatial"] = points
    adata.obs["type"] = pd.Categorical(types.astype(str))
    return adata


def shuffled(adata):
    adata = adata.copy()
    adata.obsm["spatial"] = np.random.default_rng(1).permutation(adata.obsm["spatial"])
    return adata


@pytest.fixture(scope="module")
def layers():
    """Three layers. Half of each one's cells are of its own type, and half of two common types."""
    rng = np.random.default_rng(0)
    points = rng.random((2000, 2))
    layer = (3 * points[:, 1]).astype(int)
    adata = of_types(np.where(rng.random(2000) < 0.5, layer, rng.integers(3, 5, 2000)), points)
    adata.obs["layer"] = layer
    return adata


@pytest.mark.parametrize("n_dims", [2, 3])
def test_means_within_a_radius_are_those_of_all_pairs(n_dims):
    rng = np.random.default_rng(0)
    points, members = rng.integers(80 // n_dims, size=(2, 300, n_dims)) - 1e6
    values, apart = rng.random((300, 2)), cdist(points, members)
    for tapered, weights in {
        False: apart <= 2,
        True: (apart <= 2) * np.exp(-4.5 * apart**2 / 4),
    }.items():
        means, sizes = means_within(points, members, values, 2, tapered=tapered)
        np.testing.assert_allclose(sizes, weights.sum(axis=1), rtol=1e-5)
        assert np.isnan(means[sizes == 0]).all() and (sizes == 0).any()
        np.testing.assert_allclose(
            np.nan_to_num(means) * sizes[:, None], weights @ values, rtol=1e-4
        )


def test_cells_in_one_place_are_not_their_own_neighbours():
    rows = np.arange(30)
    assert (nearest_others(np.zeros((30, 2)), rows, 5)[1] != rows[:, None]).all()


def test_compartments_are_mixtures_of_types_and_their_number_is_found(layers):
    adata = layers.copy()
    pt.preprocess(adata, "spatial_pca")
    fit = pt.fit(adata)
    assert fit.n_archetypes == 3
    assert adjusted_rand_score(adata.obs["layer"], fit.dominant) > 0.85
    top = pt.characterize(adata, "markers").top(100)
    strong = adata.var.loc[top["feature"][top["score"] > 1], "marker_of"]
    assert sorted(strong) == [0] * 6 + [1] * 6 + [2] * 6  # none of the common types
    adata.obsm["spatial"] = adata.obsm["spatial"][::-1].copy()
    with pytest.raises(OutOfDateError):
        pt.get_fit(adata)


def test_shuffled_cells_have_no_compartments_even_if_their_sections_differ(layers):
    adata = shuffled(layers)
    adata.obs["section"] = np.where(adata.obs["type"].isin(["0", "3"]), "a", "b")
    pt.preprocess(adata, "spatial_pca", radius=0.1)
    assert pt.get_preprocessing(adata).record["dims"] == []
    assert pt.fit(adata).n_archetypes == 1


@pytest.mark.parametrize("by", [None, "type"])
def test_shuffled_cells_have_no_niches(layers, by):
    adata = shuffled(layers)
    pt.preprocess(adata)
    assert pt.niches(adata, by=by).n_archetypes == 1
    adata.obsm["spatial"] = layers.obsm["spatial"]
    assert pt.niches(adata, by=by).n_archetypes >= 3


def test_smoothed_noise_has_no_markers_and_no_reliable_compartment(layers):
    rng = np.random.default_rng(0)
    noise = rng.poisson(rng.lognormal(0, 0.3, (layers.n_obs, 1)) * rng.lognormal(0, 1, 200))
    adata = ad.AnnData(noise.astype(np.float32), obsm={"spatial": layers.obsm["spatial"]})
    pt.preprocess(adata, "spatial_pca", radius=0.1)
    assert set(pt.fit(adata, 3).verdicts["verdict"]) == {"doubtful"}
    assert (pt.characterize(adata, "markers").table["p_value"] < 0.05).mean() < 0.07


def test_zones_two_spots_wide_are_not_smoothed_away():
    points = np.indices((24, 24)).reshape(2, -1).T
    adata = of_types(points[:, 0] // 2 % 2, points)
    pt.preprocess(adata, "spatial_pca")
    assert pt.simulate.recovery(pt.fit(adata, 2).usage, adata.obsm["true_usage"]).min() > 0.95


def test_each_section_is_smoothed_alone_in_its_own_units_also_from_disk(layers, tmp_path):
    other = layers[::2].copy()
    other.obsm["spatial"] = 1000 * other.obsm["spatial"][:, ::-1]
    both = ad.concat([layers, other, layers[:1]], label="section", index_unique="-")
    pt.write(both, tmp_path / "both.zarr")
    for adata in (both, lazy := pt.read(tmp_path / "both.zarr", lazy=True)):
        pt.preprocess(adata, "spatial_pca")
    np.testing.assert_allclose(lazy.obsm["X_spatial_pca"], both.obsm["X_spatial_pca"], atol=1e-3)
    assert adjusted_rand_score(both.obs["layer"], pt.fit(both, 3).dominant) > 0.8


def test_sections_that_differ_as_a_whole_are_noted_and_can_be_centred(layers):
    other = layers.copy()
    other.X = other.X.multiply(np.where(layers.var["marker_of"] == 0, 8, 1)).tocsr()
    both = ad.concat([layers, other], label="section", index_unique="-")
    pt.preprocess(both, "spatial_pca")
    assert "between whole sections" in pt.get_preprocessing(both).record["notes"][-1]
    pt.preprocess(both, "spatial_pca", batch_key="section")
    assert adjusted_rand_score(both.obs["layer"], pt.fit(both, 3).dominant) > 0.85


def test_the_embedder_says_what_is_wrong_with_the_positions(layers):
    adata = layers.copy()
    for radius, problem in {1e-5: "no other cell", 50: "too many cells"}.items():
        with pytest.raises(InputError, match=problem):
            pt.preprocess(adata, "spatial_pca", radius=radius)
    adata.obsm["spatial"][:3] = np.nan
    with pytest.raises(InputError, match="3 cells have no position"):
        pt.preprocess(adata, "spatial_pca")


def test_the_layers_of_a_real_cortex_and_the_zones_of_a_real_liver(data):
    cortex = pt.read(data / "spatial/osmfish_cortex.h5ad")
    pt.preprocess(cortex, "spatial_pca")
    judged = (cortex.obs["Region"] != "Excluded").to_numpy()
    found = pt.fit(cortex, 11).dominant.codes
    assert adjusted_rand_score(cortex.obs["Region"][judged], found[judged]) > 0.72
    liver = pt.read(data / "spatial/liver_1.h5ad")
    pt.preprocess(liver, "spatial_pca")
    glul = pt.get_values(liver, "Glul")
    assert np.abs(np.corrcoef(pt.fit(liver, 2).usage[:, 0], glul)[0, 1]) > 0.6


@pytest.fixture(scope="module")
def lesion():
    """Program 0 fades with the distance from a disc, in the first of two sections."""
    rng = np.random.default_rng(0)
    points, first = rng.random((1200, 2)), np.arange(1200) < 600
    away = np.hypot(*(points - 0.4).T)
    near = np.where(first, np.exp(-3 * away), rng.random(1200))
    usage = np.column_stack([near, 1 - near])
    adata = pt.simulate.counts(1200, 100, 2, usage=usage)
    adata.obsm["spatial"] = points
    adata.obs["section"], adata.obs["drawn"] = np.where(first, "a", "b"), away < 0.12
    pt.preprocess(adata)
    order = np.argsort(-(near - near.mean()) @ pt.fit(adata, 2).usage)
    pt.rename(adata, {f"A{order[0] + 1}": "near", f"A{order[1] + 1}": "far"})
    return adata


def test_a_gradient_around_a_region_is_found_in_its_own_section(lesion):
    adata = lesion.copy()
    found = pt.characterize(adata, "region_distance", region="drawn")
    assert found.top()[["archetype", "feature"]].to_numpy().tolist() == [["near", "a"]]
    assert found.wide().loc["far", "a"] < -0.7
    points, inside = adata.obsm["spatial"][:600], adata.obs["drawn"][:600]
    distance = adata.obs["archetypes_region_distance_distance"][:600]
    np.testing.assert_allclose(distance, cdist(points, points[inside]).min(axis=1))
    curve = found.details["curves"].query("archetype == 'near' and section == 'a'")
    assert curve["n_cells"].iloc[0] == inside.sum() and curve["n_cells"].sum() == 600
    assert curve["mean"].iloc[:6].is_monotonic_decreasing
    assert pt.widgets.get_results(adata)[-1].name == "region_distance"
    adata.obs["drawn"] = ~adata.obs["drawn"]
    assert "region_distance" not in pt.get_findings(adata)


def test_a_region_by_its_label_in_a_mapped_tissue(lesion, tmp_path):
    tissue = ad.AnnData(lesion.X, lesion.obs[["section"]], lesion.var[[]])
    tissue.obsm["spatial"] = lesion.obsm["spatial"]
    tissue.obs["kind"] = np.where(lesion.obs["drawn"] & (lesion.obs["section"] == "a"), 7, 2)
    pt.project(lesion, tissue)
    found = pt.characterize(tissue, "region_distance", region="kind", label="7", max_distance=0.4)
    assert found.top()["archetype"].tolist() == ["near"]
    assert found.details["curves"]["distance"].max() < 0.4
    assert any("section b is left out" in note for note in found.notes)
    for label, problem in {None: "needs a label", "8": "Unknown label"}.items():
        with pytest.raises(InputError, match=problem):
            pt.characterize(tissue, "region_distance", region="kind", label=label)
    pt.niches(tissue, 2, by=pt.get_placement(tissue).key)
    pt.widgets.report(tissue, tmp_path / "report.html", strict=True)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "near is higher near the region." in page and "<td>far niche</td>" in page


@pytest.mark.parametrize("size", [0.1, 0.3, (0.05, 0.5)])
def test_patches_that_ignore_the_region_make_no_trend(size):
    rng = np.random.default_rng(0)
    points = rng.random((500, 2))
    usage = np.exp(2 * waves(points, size, 120, rng) + 0.3 * rng.normal(size=(500, 120)))
    for distance in (points[:, 0], KDTree(rng.random((6, 2))).query(points)[0]):
        r, p_value = trend(points, distance, usage)
        assert np.mean(np.abs(r) > 2 / np.sqrt(500)) > 0.3  # which a plain test would call
        assert np.mean(p_value < 0.05) <= 0.075


@pytest.fixture(scope="module")
def contacts():
    """Cells of types 0 and 1 lie in pairs, and those of type 2 anywhere."""
    rng = np.random.default_rng(0)
    places = rng.random((2, 500, 2))
    points = np.concatenate([places[0], places[0] + 0.002, places[1]])
    adata = of_types(np.arange(1500) // 500, points)
    own = np.repeat(np.eye(3), 500, axis=0)
    patchy = np.exp(waves(points, 0.08, 40, rng)) * np.repeat(own[:, ::2], 20, axis=1)
    added = ad.AnnData(sparse.csr_matrix(rng.poisson(3 * np.hstack([own, patchy])), dtype="f4"))
    added.obs_names = adata.obs_names
    added.var_names = ["L", "Near", "Far", *(f"{kind}{i}" for kind in "LR" for i in range(20))]
    adata = ad.concat([adata, added], axis=1, merge="first")
    pt.preprocess(adata, exclude=added.var_names)
    pt.rename(adata, [f"type {k}" for k in (own.T @ pt.fit(adata, 3).usage).argmax(axis=0)])
    return adata


PAIRS = pd.DataFrame({"ligand": "L", "receptor": ["Near", "Far", "Near_Far", "Near_Absent"]})


@pytest.mark.parametrize("mapped", [False, True])
def test_only_a_receptor_on_the_neighbours_is_found(contacts, mapped):
    adata = contacts.copy()
    if mapped:
        adata = ad.AnnData(adata.X, var=adata.var[[]], obsm={"spatial": adata.obsm["spatial"]})
        pt.project(contacts, adata)
    found = pt.characterize(adata, "spatial_crosstalk", resource=PAIRS)
    assert list(found.table["feature"]) == ["L → Near", "L → Far"]
    (best,) = found.top().itertuples()
    assert (best.archetype, best.receiver, best.p_value < 1e-4) == ("type 0", "type 1", True)
    assert best.enrichment > 1.1


def test_no_candidates_give_an_empty_table_and_a_note(contacts):
    adata = contacts.copy()
    pairs = pd.DataFrame({"ligand": ["L0"], "receptor": ["R0"]})
    found = pt.characterize(adata, "spatial_crosstalk", resource=pairs, min_fraction=1)
    assert found.table.empty and "Lower min_fold" in found.notes[-1]


def test_neighbours_in_other_sections_are_none(contacts):
    adata = contacts.copy()
    adata.obs["section"] = adata.obs["type"] == "1"
    table = pt.characterize(adata, "spatial_crosstalk", resource=PAIRS).table.set_index("feature")
    assert table.loc["L → Near", "score"] == 0 and np.isnan(table.loc["L → Near", "p_value"])


def test_partners_in_patches_of_their_own_do_not_talk(contacts):
    pairs = [(f"L{i}", f"{kind}{j}") for i in range(20) for j in range(i) for kind in "LR"]
    resource = pd.DataFrame(pairs, columns=["ligand", "receptor"])
    for adata in (contacts.copy(), shuffled(contacts)):
        table = pt.characterize(adata, "spatial_crosstalk", resource=resource).table
        assert table["p_value"].count() == len(pairs)
        assert (table["p_value"] < 0.05).mean() < 0.07
