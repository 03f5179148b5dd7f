"""covariates, conditions, and quantile on columns of obs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from scipy.optimize import least_squares
from scipy.spatial.distance import cdist

import paretope as pt
from paretope.errors import InputError
from paretope.plugins import Cells, Optimizer, Solution
from paretope.toolkit.matching import correlations, pair_up
from paretope.toolkit.profiles import kernel_weights

DESIGN = {"condition": "condition", "sample_key": "donor"}


@pytest.fixture
def study(embedded):
    """Twelve donors who differ a lot, each with cells in two visits."""
    rng = np.random.default_rng(0)
    donors = np.repeat(np.arange(12), 80)
    adata = embedded(pt.simulate.points(960, 4, 3).cells + rng.normal(0, 0.4, (12, 4))[donors])
    adata.obs = adata.obs.assign(
        donor=donors,
        condition=np.where(donors < 5, "a", "b"),
        visit=np.arange(960) % 2,
        age=rng.normal(50, 9, 12)[donors],
    )
    pt.fit(adata, 3)
    return adata


def distances(adata, *keys):
    means = (
        pd.DataFrame(adata.obsm["X_pca"], adata.obs_names)
        .groupby([adata.obs[key] for key in keys])
        .mean()
    )
    return pd.DataFrame(
        cdist(means, pt.get_fit(adata).positions), means.index, ["A1", "A2", "A3"]
    ).reset_index()


def test_unpaired_conditions_get_welchs_test(study):
    found, table = (
        pt.characterize(study, "conditions", **DESIGN, measure="distance"),
        distances(study, "donor", "condition"),
    )
    expected = stats.ttest_ind(
        *(table[table["condition"] == level].iloc[:, 2:] for level in "ba"), equal_var=False
    )
    np.testing.assert_allclose(found.table["score"], -expected.statistic)
    np.testing.assert_allclose(found.table["p_value"], expected.pvalue)
    np.testing.assert_allclose(found.table[["ci_low", "ci_high"]].T, expected.confidence_interval())
    nearest = cdist(study.obsm["X_pca"], pt.get_fit(study).positions).argmin(axis=1)
    own = found.details["samples"].query("sample == '10'")
    np.testing.assert_array_equal(
        own["n_nearest"], np.bincount(nearest[study.obs["donor"] == 10], minlength=3)
    )


def test_donors_in_both_conditions_get_a_paired_test(study):
    study = study[(study.obs["donor"] > 0) | (study.obs["visit"] == 0)].copy()
    found = pt.characterize(
        study, "conditions", condition="visit", sample_key="donor", reference=1, measure="distance"
    ).table
    table = distances(study, "donor", "visit").query("donor > 0")
    expected = stats.ttest_rel(*(table[table["visit"] == visit].iloc[:, 2:] for visit in (0, 1)))
    assert set(found["feature"]) == {"0 vs 1"}
    np.testing.assert_allclose(found["score"], -expected.statistic)
    np.testing.assert_allclose(found["p_value"], expected.pvalue)


def test_more_groups_and_covariates_get_a_linear_model(study):
    study.obs["condition"], study.obs["sex"] = study.obs["donor"] % 3, study.obs["donor"] < 5
    found = pt.characterize(
        study, "conditions", **DESIGN, covariates=["age", "sex"], measure="distance"
    ).table.query("archetype == 'A2'")
    model = smf.ols(
        "A2 ~ C(condition) + age + sex", distances(study, "donor", "condition", "age", "sex")
    ).fit()
    terms = ["C(condition)[T.1]", "C(condition)[T.2]"]
    np.testing.assert_allclose(found["effect"], model.params[terms])
    np.testing.assert_allclose(found["p_value"], model.pvalues[terms])
    np.testing.assert_allclose(found[["ci_low", "ci_high"]], model.conf_int().loc[terms])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"condition": "donor"}, "at least 2 samples"),
        ({"reference": "c"}, "Choose from 'a', 'b'"),
        ({"covariates": ["condition"]}, "confounded"),
        ({"sample_key": "patient"}, "Unknown obs column 'patient'.*'donor'"),
    ],
)
def test_designs_that_cannot_be_tested_are_refused(study, options, message):
    with pytest.raises(InputError, match=message):
        pt.characterize(study, "conditions", **DESIGN | options)


def test_covariates_follow_the_paper_and_pearson(study):
    fit = pt.get_fit(study)
    weights = kernel_weights(Cells(fit.embedding), fit.positions)
    found = pt.characterize(study, "covariates", columns=["age", "condition"], calibrate=False)
    age, first = study.obs["age"].to_numpy(), (study.obs["condition"] == "a").to_numpy()
    np.testing.assert_allclose(found.wide()["age"], stats.zscore(age, ddof=1) @ weights)
    np.testing.assert_allclose(
        found.wide("p_value")["age"], stats.pearsonr(weights, age[:, None]).pvalue
    )
    np.testing.assert_allclose(
        found.wide("enrichment")["condition=a"], 960 * first / first.sum() @ weights
    )


def test_quantile_on_columns_equals_scipy(study):
    found = pt.characterize(study, "quantile", columns=["age", "condition"], calibrate=False).wide(
        "p_value"
    )
    closest = cdist(study.obsm["X_pca"], pt.get_fit(study).positions)[:, 1].argsort().argsort() < 96
    age, first = study.obs["age"], study.obs["condition"] == "a"
    assert found.loc["A2", "age"] == pytest.approx(
        stats.mannwhitneyu(age[closest], age[~closest]).pvalue
    )
    expected = stats.fisher_exact(pd.crosstab(closest, first), alternative="greater")
    assert found.loc["A2", "condition=a"] == pytest.approx(expected.pvalue)


@pytest.mark.parametrize("name", ["covariates", "quantile"])
@pytest.mark.parametrize("column", ["condition", "age"])
def test_a_nested_covariate_asks_for_the_sample_column(study, name, column):
    with pytest.raises(
        InputError, match=f"'{column}' is constant within each 'donor'.*sample_key='donor'"
    ):
        pt.characterize(study, name, columns=[column])
    assert (
        pt.characterize(study, name, columns=column, sample_key=None).table["p_value"].notna().all()
    )


@pytest.mark.parametrize("label", ["donor", "mouse"])
def test_samples_numbered_with_floats_are_noticed(study, label):
    numbers = pd.factorize(study.obs["donor"])[0] + 0.5
    study.obs = study.obs[["condition"]].assign(**{label: np.r_[np.nan, numbers[1:]]})
    with pytest.raises(InputError, match=f"sample_key='{label}'"):
        pt.characterize(study, "covariates", columns="condition")


@pytest.mark.parametrize("name", ["covariates", "quantile"])
def test_missing_values_and_unused_categories_affect_nothing_else(study, name):
    def run():
        return pt.characterize(
            study, name, columns=["age", "condition", "flat"], sample_key="donor"
        ).wide("p_value")

    study.obs["flat"] = 1.0
    before = run()
    study.obs["age"] = study.obs["age"].where(np.arange(960) % 9 > 0)
    study.obs["flat"] = np.nan
    study.obs["condition"] = pd.Categorical(study.obs["condition"], ["a", "b", "unused"])
    after = run()
    pd.testing.assert_frame_equal(after.drop(columns="age"), before.drop(columns="age"))
    assert after["age"].notna().all() and after["flat"].isna().all()


@pytest.mark.parametrize("name", ["covariates", "quantile", "conditions"])
def test_labels_shuffled_across_donors_are_rarely_significant(study, name):
    rng, p = np.random.default_rng(1), []
    options = DESIGN if name == "conditions" else {"columns": ["condition"], "sample_key": "donor"}
    for _ in range(100):
        study.obs["condition"] = (rng.permutation(12) < 6)[study.obs["donor"]]
        p += list(pt.characterize(study, name, **options).table["p_value"])
    assert 0.005 < np.mean(np.array(p) <= 0.05) <= 0.08


@pytest.mark.parametrize("name", ["covariates", "quantile", "conditions"])
def test_a_real_shift_is_found_between_samples(fitted, name):
    options = DESIGN if name == "conditions" else {"columns": ["condition"], "sample_key": "donor"}
    top = pt.characterize(fitted, name, **options).top()
    favoured = pt.get_fit(fitted).dominant[fitted.obs["program0"].argmax()]
    assert list(top["archetype"][top["feature"].str.contains("treated")]) == [favoured]


def test_the_published_fibroblast_shifts_are_reproduced(data, embedded):
    """The table gives each donor's distances, so donors are placed to have just those."""
    donors = pd.read_csv(data / "published/fibroblasts_donors.csv")
    wanted, corners = donors.filter(like="dist_to").to_numpy(), 3 * np.eye(3)[::-1]
    places = [
        least_squares(lambda x, d=d: cdist([x], corners)[0] - d, np.full(3, 3.0), xtol=1e-14).x
        for d in wanted
    ]

    @dataclass(frozen=True)
    class Corners(Optimizer):
        contract = 1

        def optimize(self, problem, context):
            return Solution(corners)

    adata = embedded(np.array(places))
    adata.obs["disease"], adata.obs["donor"] = (
        donors["disease"].to_numpy(),
        donors["donor_id"].to_numpy(),
    )
    pt.fit(adata, 3, optimizer=Corners())
    table = pt.characterize(
        adata,
        "conditions",
        condition="disease",
        sample_key="donor",
        min_cells=1,
        measure="distance",
    ).table
    np.testing.assert_allclose(table["p_value"], [3.66e-07, 4.46e-22, 1.19e-20], rtol=5e-3)


def test_stimulated_samples_move_toward_interferon_archetypes(data):
    adata = pt.read(data / "conditions/pbmc_interferon.h5ad")
    pt.preprocess(adata)
    pt.fit(adata, 5)
    shifts = pt.characterize(adata, "conditions", **DESIGN).top()
    assert set(shifts["test"]) == {"paired t"}
    top = (
        pt.characterize(adata, "ulm", net=data / "gene_sets/hallmark_v7.0_human.gmt")
        .wide()
        .idxmax(axis=1)
    )
    assert top[shifts["archetype"]].str.contains("INTERFERON").all()


def test_a_group_of_two_samples_gets_one_degree_of_freedom(study):
    study.obs["condition"] = study.obs["donor"] < 2
    assert set(pt.characterize(study, "conditions", **DESIGN).table["df"]) == {1}


def test_effects_are_percentage_points_of_usage_within_welchs_interval(study):
    table = pt.characterize(study, "conditions", **DESIGN).table
    percent = pd.DataFrame(100 * pt.get_fit(study).usage).groupby(study.obs["donor"].array).mean()
    expected = stats.ttest_ind(percent[5:], percent[:5], equal_var=False)
    np.testing.assert_allclose(table["effect"], percent[5:].mean() - percent[:5].mean(), rtol=1e-5)
    np.testing.assert_allclose(table["reference_mean"], percent[:5].mean(), rtol=1e-5)
    low, high = expected.confidence_interval()
    assert (table["ci_low"] <= low + 1e-4).all() and (table["ci_high"] >= high - 1e-4).all()
    assert (table["ci_high"] - table["ci_low"] < 1.2 * (high - low)).all()
    assert (table["ci_low"] * table["ci_high"] > 0).equals(table["p_value"] < 0.05)


def shifted(embedded, treated, kinds, seed):
    """Test eight donors, whose cells are of five `kinds` in equal and then in `treated` shares."""
    rng = np.random.default_rng(seed)
    samples = np.repeat(np.arange(16), 500)
    own = np.concatenate([rng.choice(5, 4000), rng.choice(5, 4000, p=treated)])
    usage = np.vstack([rng.dirichlet(kind, len(own)) for kind in kinds])[
        own * 8000 + np.arange(8000)
    ]
    adata = embedded(usage + rng.normal(0, 0.02, usage.shape))
    adata.obs = adata.obs.assign(donor=samples % 8, condition=samples // 8)
    order = pair_up(-correlations(usage, pt.fit(adata, 5).usage))
    return pt.characterize(adata, "conditions", **DESIGN).table.iloc[order]


def test_two_archetypes_that_trade_cells_leave_the_others_uncalled(embedded):
    kinds = 6 * np.eye(5) + 0.05
    kinds[0, 2] = kinds[1, 3] = 1.2  # each of the two brings along some usage of a third
    tables = [shifted(embedded, [0.35, 0.05, 0.2, 0.2, 0.2], kinds, seed) for seed in range(12)]
    called = np.array([table["p_adjusted"] <= 0.05 for table in tables])
    assert called[:, :2].all() and called[:, 2:].mean() <= 0.07
    assert np.mean([table["effect"].iloc[2] for table in tables]) > 1.5
    assert all((table["follows"] == "").all() for table in tables)


def test_archetypes_that_shrink_in_proportion_follow_the_one_that_grew(embedded):
    table = shifted(embedded, [0.6, 0.1, 0.1, 0.1, 0.1], 6 * np.eye(5) + 0.05, 0)
    assert (table["p_adjusted"] <= 0.05).all() and table["effect"].iloc[0] > 30
    assert list(table["follows"]) == ["", *[table["archetype"].iloc[0]] * 4]


def test_one_archetype_has_no_shift_and_no_covariate(study):
    pt.fit(study, 1)
    for name, options in [("conditions", DESIGN), ("covariates", {"sample_key": "donor"})]:
        assert pt.characterize(study, name, **options).table["p_value"].isna().all()


def test_covariates_rank_the_nearest_cells_among_all(study):
    study.obs["size"] = np.random.default_rng(0).poisson(np.exp(study.obsm["X_pca"][:, 0] / 5))
    found = pt.characterize(study, "covariates", columns=["size", "visit"], sample_key=None)
    near = study.obs_names.isin(pt.get_fit(study).nearest(30).query("archetype == 'A2'")["name"])
    size, row = study.obs["size"], found.table.query("archetype == 'A2'").iloc[0]
    wins = stats.mannwhitneyu(size[near], size).statistic / 30 / 960
    assert row["score"] == pytest.approx(2 * wins - 1)
    assert list(row[["mean", "mean_all"]]) == pytest.approx([size[near].mean(), size.mean()])
    expected = stats.mannwhitneyu(size[near], size[~near], use_continuity=False).pvalue
    assert np.log(row["p_value"]) == pytest.approx(np.log(expected), rel=0.1)


def test_a_remote_archetype_is_not_described_by_the_crowd_behind_its_cells(embedded):
    x = np.r_[np.linspace(0, 3, 1000), np.linspace(3.2, 4.5, 1000), np.linspace(4.6, 6, 45)]
    adata = embedded(np.column_stack([x, np.sin(50 * x) / 100]))
    adata.obs["crowd"] = (x > 3.1) & (x < 4.55)
    adata.obs["crowding"] = adata.obs["crowd"] + np.cos(90 * x) / 10
    remote = pt.fit(adata, 2).dominant[-1]
    for calibrate in (True, False):
        scores = pt.characterize(adata, "covariates", calibrate=calibrate).wide().loc[remote]
        assert list(scores[["crowd=True", "crowding"]] < 0) == [calibrate] * 2


@pytest.mark.parametrize(
    "file", ["tables/skel.csv", "tables/nba_2009_10.csv", "counts/pancreas.h5ad"]
)
def test_what_is_said_first_of_an_archetype_is_true_of_its_nearest_cells(data, file):
    adata = pt.read(data / file)
    pt.preprocess(adata)
    columns = adata.obs.columns.intersection(["Gender", "Position", "assigned_cluster"])
    for k in (3, 5, 7):
        fit = pt.fit(adata, k)
        top = pt.characterize(adata, "covariates", columns=[*columns], sample_key=None).top(1)
        assert len(top)
        for row in top.itertuples():
            names = fit.nearest(row.n_cells).query("archetype == @row.archetype")["name"]
            shares = adata.obs.loc[names, row.column].value_counts(normalize=True)
            assert row.mean == pytest.approx(shares[row.category]) == shares.max()
