"""markers, quantile on genes, usage_regression and top_genes."""

from itertools import combinations, product

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse, stats
from scipy.spatial.distance import cdist

import paretope as pt
from paretope._store.expression import read_expression
from paretope.errors import InputError
from paretope.plugins import Context
from paretope.toolkit.matching import correlations
from paretope.toolkit.strata import share_strata
from paretope_plugins.characterizers.quantile.contrast import Contrast


def log_values(adata):
    counts = adata.X.toarray().astype(float)
    depth = counts.sum(axis=1, keepdims=True)
    return np.log1p(counts / (depth / np.median(depth))).astype(np.float32).astype(float)


def bins_of(adata, n_bins=10):
    fit = pt.get_fit(adata)
    ranks = cdist(fit.embedding, fit.positions).argsort(axis=0).argsort(axis=0)
    return ranks * n_bins // adata.n_obs


def prepared(adata, k, **recipe):
    pt.preprocess(adata)
    pt.fit(adata, k, **recipe)
    return adata


@pytest.fixture(scope="module")
def shallow():
    adata = prepared(pt.simulate.counts(403, 60, 3, depth=60, fold_change=20), 9)
    assert adata.X.nnz < 0.5 * 403 * 60
    return adata


@pytest.mark.parametrize("against", ["rest", "furthest"])
@pytest.mark.parametrize("test", ["mann_whitney", "welch"])
@pytest.mark.parametrize("signed", [False, True])
def test_the_papers_quantile_test_equals_scipy(shallow, against, test, signed):
    adata, values = shallow.copy(), log_values(shallow)
    if signed:
        adata.X = values = np.round(values) - 1
        prepared(adata, 9)
    found = pt.characterize(adata, "quantile", calibrate=False, against=against, test=test)
    expected = []
    for bins in bins_of(adata).T:
        groups = values[bins == 0], values[bins > 0 if against == "rest" else bins == 9]
        result = (
            stats.ttest_ind(*groups, equal_var=False)
            if test == "welch"
            else stats.mannwhitneyu(*groups)
        )
        expected.append(np.where(np.ptp(np.vstack(groups), axis=0) > 0, result.pvalue, np.nan))
    np.testing.assert_allclose(found.wide("p_value"), expected, rtol=1e-6)
    tested = found.table.dropna()
    np.testing.assert_allclose(
        tested["p_adjusted"], stats.false_discovery_control(tested["p_value"])
    )
    curves = found.details["curves"].query("archetype == 'A9'").filter(like="bin_")
    np.testing.assert_allclose(curves.T, pd.DataFrame(values).groupby(bins).mean(), atol=1e-9)


@pytest.mark.parametrize("ranked", [True, False])
def test_stratified_moments_equal_those_of_all_shuffles(ranked):
    values = np.array([0, 0, 2, 2, 5, -1, 0, 0, 0, 0, 7, 1.0])
    strata, bins = np.repeat([0, 1], 6), np.array([1, 0, 1, 1, 0, 1, 0, 1, 1, 1, 1, 1], np.uint8)
    parts = values[:6], values[6:]
    scores = [stats.rankdata(part) / 7 if ranked else part for part in parts]
    null = np.array(
        [
            sum(a) + sum(b)
            for a, b in product(combinations(scores[0], 2), combinations(scores[1], 1))
        ]
    )
    observed = np.concatenate(scores)[bins == 0].sum()
    rows = np.flatnonzero(values)
    moments = Contrast(bins[:, None], strata, 2, False, ranked).sums(rows, values[rows]).moments
    np.testing.assert_allclose(
        moments[:, 0], [observed - null.mean(), null.var(), stats.moment(null, 3)]
    )


def test_enriched_genes_peak_in_the_closest_bin_unless_told_otherwise(fitted):
    strict, loose = (
        pt.characterize(fitted, "quantile", n_bins=40, require_peak=flag).table
        for flag in (True, False)
    )
    assert strict["enriched"].equals(loose["enriched"] & loose["peaks_closest"])
    assert strict["enriched"].sum() < loose["enriched"].sum()


@pytest.mark.parametrize("method", ["nb", "nb_naive"])
def test_the_papers_regression_equals_statsmodels(shallow, method):
    adata = shallow.copy()
    usage, counts = pt.fit(adata, 3).usage, adata.X.toarray().astype(float)
    found = pt.characterize(
        adata, "usage_regression", method=method, calibrate=False, correction="bonferroni"
    )
    slopes, p_values = found.wide("coefficient").to_numpy(), found.wide("p_value").to_numpy()
    for k, gene in product(range(3), range(0, 60, 3)):
        y, alpha = counts[:, gene], 1
        model = {
            "endog": y,
            "exog": sm.add_constant(usage[:, k]),
            "offset": np.log(counts.sum(axis=1)),
        }
        if method == "nb":
            mean = sm.GLM(**model, family=sm.families.Poisson()).fit().mu
            alpha = np.clip(np.sum((y - mean) ** 2 - mean) / np.sum(mean**2), 0.01, 2)
        expected = sm.GLM(**model, family=sm.families.NegativeBinomial(alpha=alpha)).fit(tol=1e-12)
        assert slopes[k, gene] == pytest.approx(expected.params[1], abs=1e-4)
        assert np.log(p_values[k, gene]) == pytest.approx(
            np.log(expected.pvalues[1]), rel=1e-3, abs=1e-3
        )
    np.testing.assert_allclose(found.wide("p_adjusted"), np.minimum(p_values * 60, 1))


def test_the_regression_names_the_layer_to_pass(fitted):
    expected = pt.characterize(fitted, "usage_regression").table["score"]
    fitted.layers["raw"], fitted.X = fitted.X, log_values(fitted)
    fitted.layers["roots"] = np.sqrt(fitted.X)
    with pytest.raises(InputError, match="needs raw counts.*layer=.*'raw'"):
        pt.characterize(fitted, "usage_regression", layer="roots")
    for layer in ("raw", None):
        found = pt.characterize(fitted, "usage_regression", layer=layer)
        np.testing.assert_allclose(found.table["score"], expected, atol=1e-9)


@pytest.mark.parametrize("name", ["quantile", "usage_regression"])
def test_an_all_zero_gene_gets_no_p_value_and_affects_no_other(fitted, name):
    fitted.X = fitted.X.toarray() * (np.arange(300) > 0)
    prepared(fitted, 3)
    with_it = pt.characterize(fitted, name, calibrate=False).wide("p_adjusted")
    without = pt.characterize(fitted[:, 1:].copy(), name, calibrate=False).wide("p_adjusted")
    assert with_it["gene0"].isna().all()
    np.testing.assert_allclose(with_it.iloc[:, 1:], without)
    assert pt.characterize(fitted, name).wide("p_value").isna().to_numpy().sum() == 3


@pytest.mark.parametrize("name", ["quantile", "usage_regression"])
def test_default_tests_hold_on_noise_where_the_papers_do_not(name):
    calls = []
    for seed, (dispersion, spread) in enumerate(product((0, 1), (0, 0.5))):
        noise = pt.simulate.counts(
            fold_change=1, depth=500, depth_spread=spread, dispersion=dispersion, random_state=seed
        )
        prepared(noise, 4)
        tables = (pt.characterize(noise, name, calibrate=flag).table for flag in (True, False))
        calls.append([np.sum(table["p_adjusted"] <= 0.05) for table in tables])
    default, paper = np.transpose(calls)
    assert default.sum() <= 1
    assert paper.min() > 10


@pytest.mark.parametrize("name", ["markers", "quantile", "usage_regression", "top_genes"])
def test_planted_markers_are_found(name):
    adata = prepared(
        pt.simulate.counts(1500, 500, 4, fold_change=4, depth=1000, depth_spread=0.5), 4
    )
    true_of = correlations(adata.obsm["archetypes"], adata.obsm["true_usage"]).argmax(axis=1)
    top = pt.characterize(adata, name).top(25)
    right = adata.var["marker_of"][top["feature"]].to_numpy() == true_of[top["archetype"].cat.codes]
    assert right.mean() > 0.9
    assert right.sum() > (30 if name == "top_genes" else 85)


def test_top_genes_follow_the_papers_equations(fitted):
    pt.preprocess(fitted, "pca")  # a fit without programs of its own
    pt.fit(fitted, 3)
    found = pt.characterize(fitted, "top_genes")
    programs, shares = (
        found.wide("program").to_numpy(),
        fitted.X.toarray() / np.asarray(fitted.X.sum(axis=1)),
    )
    regressed = np.linalg.lstsq(fitted.obsm["archetypes"], shares)[0].clip(min=0)
    np.testing.assert_allclose(
        programs, regressed / regressed.sum(axis=1, keepdims=True), atol=1e-7
    )
    raw = programs[1] * np.log((programs[1] + 1e-5) / stats.gmean(programs + 1e-5))
    score = (raw - raw.min()) / (raw.max() - raw.min())
    np.testing.assert_allclose(found.wide().iloc[1], score, atol=1e-9)
    shape, _, scale = stats.gamma.fit(np.where(score == 0, 1e-8, score), floc=0)
    np.testing.assert_array_equal(
        found.wide("enriched").iloc[1], score > stats.gamma.ppf(0.975, shape, scale=scale)
    )


def test_beta_cells_have_an_archetype_of_er_stress(data):
    cells = pt.read(data / "counts/pancreas.h5ad")
    beta = cells[cells.obs["assigned_cluster"] == "beta"].copy()
    pt.preprocess(beta)
    pt.fit(beta)
    for name in ("profiles", "markers", "quantile", "usage_regression"):
        genes = (
            pt.characterize(beta, name)
            .top(20)
            .groupby("archetype", observed=True)["feature"]
            .agg(set)
        )
        assert sum({"HERPUD1", "HSPA5", "DDIT3"} <= each for each in genes) == 1


def noisy_panel(n_cells, n_genes, depth, spread, dispersed=True, seed=0):
    """Return pure noise whose genes differ widely in their means and dispersions."""
    rng = np.random.default_rng(seed)
    shares = rng.lognormal(0, 1.3, n_genes)
    means = rng.lognormal(np.log(depth), spread, (n_cells, 1)) * shares / shares.sum()
    dispersions = rng.lognormal(-1, 1, n_genes) * (1 if dispersed else 1e-9)
    counts = rng.poisson(rng.gamma(1 / dispersions, means * dispersions))
    return ad.AnnData(sparse.csr_matrix(counts[counts.any(axis=1)], dtype=np.float32))


def logged(adata):
    totals = np.asarray(adata.X.sum(axis=1))
    return ad.AnnData(adata.X.multiply(1e4 / totals).log1p().tocsr().astype(np.float32))


@pytest.mark.parametrize(
    "panel",
    [
        (5000, 30, 100, 0.5),
        (200_000, 60, 50, 0.5),
        (100_000, 150, 30, 0.0),
        (200_000, 40, 30, 0.8, False),
    ],
    ids=str,
)
def test_noise_on_a_small_panel_has_no_markers(panel):
    # Noise has many optima that are as good, and the search among them would take most of the time.
    first_optimum = pt.plugins.create(pt.plugins.Optimizer, "active_set", effort=0)
    noise = prepared(noisy_panel(*panel), 4, optimizer=first_optimum)
    noise.obs["donor"] = pd.Categorical.from_codes(np.arange(noise.n_obs) % 5 - 1, list("abcd"))
    for adata, name, options in [
        (noise, "markers", {}),
        (noise, "markers", {"sample_key": "donor"}),
        (noise, "quantile", {}),
        (noise, "quantile", {"sample_key": "donor"}),
        (noise, "usage_regression", {}),
    ]:
        assert pt.characterize(adata, name, **options).table["p_adjusted"].min() > 0.05
    if noise.n_obs < 10_000:  # logarithms are read as their counts, whatever the size
        logs = prepared(logged(noise), 4, optimizer=first_optimum)
        for name in ("markers", "quantile"):
            assert pt.characterize(logs, name).table["p_adjusted"].min() > 0.05


def test_the_depth_of_logged_counts_is_recovered_and_that_of_other_values_is_not_guessed():
    def steady_depth(adata):
        return read_expression(adata, Context.seeded(0), None).steadied().depth

    counts = noisy_panel(500, 20, 3000, 0.5)
    assert np.mean(counts.X.toarray().min(axis=1) > 1) > 0.5
    np.testing.assert_allclose(steady_depth(logged(counts)), steady_depth(counts), atol=1)
    smooth = logged(counts)
    smooth.X.data += np.random.default_rng(0).random(smooth.X.nnz, np.float32) / 10
    np.testing.assert_array_equal(steady_depth(smooth), smooth.X.getnnz(axis=1))


def test_nearly_empty_cells_add_nothing_to_a_p_value():
    adata = noisy_panel(3000, 50, 200, 0)
    counts = adata.X.toarray()
    counts[:, 0] = 0
    counts[:40] = 0
    counts[:40, :2] = 1
    adata.X = counts
    for name in ("markers", "quantile", "usage_regression"):
        found = pt.characterize(prepared(adata, 3), name)
        assert "40 cells with fewer than 10 counts" in found.notes[0]
        assert not (found.wide("p_value")["0"] < 0.9).any()


@pytest.mark.parametrize("seed", range(5))
def test_strata_keep_ties_together_and_samples_apart(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([30, 3000, 30_000]))
    cells = pd.DataFrame(
        {"depth": rng.poisson(300, n), "share": rng.integers(9, size=n) / 8}
    ).assign(sample=rng.integers(-1, 3, n))
    (cells["stratum"],) = share_strata(
        cells["depth"].to_numpy(float),
        cells[["share"]].to_numpy(),
        np.zeros(n, bool),
        cells["sample"].to_numpy(),
    )
    assert cells.groupby("stratum")["sample"].nunique().max() == 1
    assert cells.groupby(["sample", "depth", "share"])["stratum"].nunique().max() == 1
    assert cells["stratum"].nunique() == cells["stratum"].max() + 1 >= n // 100


def scaled(adata):
    return ad.AnnData(stats.zscore(log_values(adata)).clip(-10, 10), var=adata.var)


def calls(adata, name="markers", **options):
    return pt.characterize(adata, name, **options).table.query("p_adjusted <= 0.05 and score > 0")


@pytest.mark.parametrize("form", [ad.AnnData.copy, logged, scaled])
def test_markers_are_found_in_any_form_of_expression_and_not_in_noise(form):
    options = {"depth": 1000, "depth_spread": 0.7}
    noise, planted = (pt.simulate.counts(1200, 600, fold_change=f, **options) for f in (1, 4))
    assert calls(prepared(form(noise), 4)).empty
    adata = form(planted)
    adata.var_names = planted.var_names
    right = planted.var["marker_of"][calls(prepared(adata, 4))["feature"]] >= 0
    assert right.sum() > 100 and right.mean() > 0.88


def test_markers_describe_the_cells_that_an_archetype_dominates(fitted):
    table = pt.characterize(fitted, "markers", sample_key=None).table.query("archetype == 'A2'")
    dominant, values = np.asarray(pt.get_fit(fitted).dominant), np.expm1(log_values(fitted))
    means = {name: values[dominant == name].mean(axis=0) for name in ("A1", "A2", "A3")}
    own, rest, floor = values[dominant == "A2"], values[dominant != "A2"], values.mean(axis=0) / 100
    for column, expected in {
        "fraction_expressing": np.mean(own > 0, axis=0),
        "fraction_expressing_rest": np.mean(rest > 0, axis=0),
        "log2_fold_change": np.log2((means["A2"] + floor) / (rest.mean(axis=0) + floor)),
        "log2_fold_change_next": np.log2(
            (means["A2"] + floor) / (np.maximum(means["A1"], means["A3"]) + floor)
        ),
    }.items():
        np.testing.assert_allclose(table[column], expected, atol=1e-5, err_msg=column)


def test_top_markers_have_passed_belong_to_one_archetype_and_need_not_be_abundant():
    rng = np.random.default_rng(0)
    kinds, rates = rng.integers(3, size=900), np.tile(rng.lognormal(0, 1, 300), (3, 1))
    rates[np.arange(60) % 3, np.arange(60)] *= 6
    rates[:, -3:] = [[300, 1.5, 8], [200, 0.02, 6], [200, 0.02, 0]]  # abundant, specific, shared
    adata = prepared(ad.AnnData(rng.poisson(rates[kinds]).astype(np.float32)), 3)
    found = pt.characterize(adata, "markers")
    top, first = found.top(300), pt.get_fit(adata).dominant[kinds.argmin()]
    assert top["feature"].is_unique and (top["p_adjusted"] <= 0.05).all()
    ranked = list(top["feature"][top["archetype"] == first])
    assert ranked.index("298") < ranked.index("297")
    assert "299" in ranked and np.sum(found.wide("z")["299"] > 4) == 2


def test_a_gene_that_only_differs_between_samples_is_no_marker_within_them():
    rng, donors = np.random.default_rng(0), np.arange(1200) % 4
    usage = np.vstack([rng.dirichlet([2 if donor == 0 else 0.3, 0.5, 0.5]) for donor in donors])
    adata = pt.simulate.counts(1200, 300, 3, usage=usage)
    counts = adata.X.toarray()
    counts[:, 0] = rng.poisson(counts.sum(axis=1) * np.where(donors == 0, 4e-3, 2e-4))
    adata.X, adata.obs["donor"] = counts, donors
    pooled, apart = (calls(prepared(adata, 3), sample_key=key) for key in (None, "donor"))
    assert "gene0" in set(pooled["feature"]) - set(apart["feature"]) and len(apart) > 40


def test_noise_in_small_samples_has_no_markers():
    for seed in range(8):
        noise = prepared(noisy_panel(400, 150, 3000, 1.2, seed=seed), 4)
        noise.obs["donor"] = np.arange(noise.n_obs) % 4
        assert calls(noise, sample_key="donor").empty


def test_one_archetype_has_no_markers(counts):
    found = pt.characterize(prepared(counts, 1), "markers")
    assert found.top().empty and len(found.table) == counts.n_vars


def test_an_archetype_without_cells_among_those_chosen_has_no_markers(fitted):
    others = np.asarray(pt.get_fit(fitted).dominant != "A1")
    top = pt.characterize(fitted, "markers", cells=others, sample_key=None).top()
    assert set(top["archetype"]) == {"A2", "A3"}


def test_traits_have_markers_without_fold_changes(data):
    players = prepared(pt.read(data / "tables/nba_2009_10.csv"), 4)
    top = pt.characterize(players, "markers").top(3)
    centre = pt.get_fit(players).traits["Blocks"].idxmax()
    assert "Blocks" in set(top["feature"][top["archetype"] == centre])
    assert top["log2_fold_change"].isna().all()


def test_the_known_markers_of_monocytes_pass(data):
    cells = pt.read(data / "counts/pbmc3k.h5ad")
    monocytes = prepared(cells[cells.obs["cell_type"].str.contains("Mono")].copy(), 3)
    top = pt.characterize(monocytes, "markers").top(30).set_index("feature")["archetype"]
    assert top[["CD14", "S100A8"]].nunique() == top[["FCGR3A", "MS4A7", "CDKN1C"]].nunique() == 1
    assert top["CD14"] != top["FCGR3A"]
