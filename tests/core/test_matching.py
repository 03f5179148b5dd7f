"""Whether two archetypes are the same one."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import paretope as pt
from paretope.errors import InputError, NoFitError
from paretope.toolkit.sameness import compare_profiles

GENES = [f"gene{number}" for number in range(2000)]


def fit(adata, k):
    adata = adata.copy()
    pt.preprocess(adata)
    pt.fit(adata, k)
    return adata


def same(left, right, **options):
    table = pt.match(left, right, **options)
    return set(table.loc[table["same"], ["left", "right"]].itertuples(index=False, name=None))


def marked(rng, genes=GENES, **markers):
    """Make profiles in which each archetype raises its markers, and so the others lower them."""
    table = pd.DataFrame(0.0, list(markers), genes)
    for name, own in markers.items():
        table.loc[name, own] = 2
    return table - table.mean() + rng.normal(0, 0.05, table.shape)


@pytest.fixture(scope="module")
def halves():
    whole = pt.testing.planted()
    return [fit(whole[start::2], 3) for start in (0, 1)]


@pytest.fixture(scope="module")
def blood(data):
    first, second = (ad.read_h5ad(data / f"counts/{name}.h5ad") for name in ("pbmc3k", "pbmc"))
    return {
        "first": fit(first[first.obs["cell_type"].str.endswith("Mono")], 3),
        "second": fit(second[second.obs["cell_type"] == "CD14+ Monocytes"], 4),
        "T": fit(second[second.obs["cell_type"] == "CD4 T cells"][::3], 2),
    }


def test_monocyte_archetypes_are_found_in_another_cohort_and_not_in_t_cells(blood):
    first, second, t_cells = (pt.characterize(each).wide() for each in blood.values())
    expected = {(first[gene].idxmax(), second[gene].idxmax()) for gene in ("HLA-DPA1", "S100A8")}
    assert same(first, second) == same(blood["first"], blood["second"]) == expected
    assert not same(first, t_cells)
    # Both have an archetype of ribosomal genes, which correlate better than the true pairs do.
    assert pt.match(second, t_cells)["correlation"].max() > 0.5
    assert not same(second, t_cells)


def test_halves_pair_as_their_planted_markers_do_and_nothing_is_stored(halves):
    table = pt.match(*halves)
    assert list(table) == [
        *("left", "right", "correlation", "paired"),
        *("similarity", "p_value", "p_adjusted", "same"),
    ]
    assert not any(pt.get_findings(half) for half in halves)
    left, right = (pt.characterize(half.copy()).wide() for half in halves)
    planted = [halves[0].var_names[halves[0].var["marker_of"] == k] for k in range(3)]
    assert same(*halves) == {
        (left[own].sum(axis=1).idxmax(), right[own].sum(axis=1).idxmax()) for own in planted
    }
    pd.testing.assert_frame_equal(pt.match(left, right), table)
    pd.testing.assert_frame_equal(pt.match(halves[0], right), table)


def test_a_reference_and_a_path_match_as_the_fit_does(halves, tmp_path):
    reference = pt.save_reference(halves[0], tmp_path / "reference.h5ad")
    pt.write(halves[1], tmp_path / "cohort.h5ad")
    for sides in [(reference, halves[1]), (tmp_path / "reference.h5ad", f"{tmp_path}/cohort.h5ad")]:
        pd.testing.assert_frame_equal(pt.match(*sides), pt.match(*halves), atol=1e-5)


def test_identifiers_meet_symbols(halves, tmp_path):
    other = halves[1].copy()
    other.var["symbol"] = other.var_names.str.upper()
    other.var_names = [f"ENSG{number:011d}" for number in range(other.n_vars)]
    other = fit(other, 3)
    assert same(halves[0], other) == same(*halves)
    assert same(halves[0], pt.save_reference(other, tmp_path / "other.h5ad")) == same(*halves)


@pytest.mark.parametrize("n_genes", [6, 12, 40, 500])
def test_unrelated_profiles_with_long_tails_are_rarely_called(n_genes):
    rng = np.random.default_rng(n_genes)
    tables = [pd.DataFrame(rng.standard_t(2, (k, n_genes))) for k in [2, 3, 5] * 34]
    calls = [same(*(table - table.mean() for table in tables[i : i + 2])) for i in range(100)]
    assert np.mean([bool(each) for each in calls]) <= 0.05
    p_values = compare_profiles(*rng.standard_t(2, (2, n_genes, 100)))[1]
    assert (p_values <= 0.01).mean() <= 0.01


def test_lacking_the_same_genes_makes_no_pair():
    rng = np.random.default_rng(0)
    left = marked(rng, monocyte=GENES[:100], B=GENES[100:120])
    right = marked(rng, monocyte=GENES[:100], NK=GENES[120:140])
    assert pt.match(left, right)["correlation"].min() > 0.7
    assert same(left, right) == {("monocyte", "monocyte")}


@pytest.mark.parametrize("shared", [[f"Rpl{number}" for number in range(3, 41)], ["FTH1"]])
def test_the_ribosome_or_one_gene_makes_no_pair(shared):
    rng, genes = np.random.default_rng(0), GENES + shared
    left = marked(rng, genes, a=GENES[:10] + shared, b=GENES[10:20])
    right = marked(rng, genes, c=GENES[20:30] + shared, d=GENES[30:40])
    left[shared] *= 10
    right[shared] *= 10
    assert left.loc["a"].corr(right.loc["c"]) > 0.8
    assert not same(left, right)


def test_tables_of_levels_are_not_paired_by_the_genes_that_are_high_everywhere():
    rng = np.random.default_rng(0)
    base = rng.lognormal(0, 1, len(GENES))
    left = base * np.exp(marked(rng, a=GENES[:100], b=GENES[100:200]) / 2)
    right = base * np.exp(marked(rng, a=GENES[:100], c=GENES[200:300]) / 2)
    assert same(left, right) == {("a", "a")}


def test_an_archetype_that_split_is_the_same_as_one_part_at_most():
    rng = np.random.default_rng(0)
    left = marked(rng, a=GENES[:60], b=GENES[100:130])
    right = marked(rng, most=GENES[:45], rest=GENES[25:60], b=GENES[100:130])
    assert same(left, right) == {("a", "most"), ("b", "b")}
    assert same(right, left) == {("most", "a"), ("b", "b")}


@pytest.mark.parametrize("by", ["usage", "position"])
def test_fits_of_one_embedding_are_the_same_where_their_usages_agree(embedded, by):
    cells = pt.simulate.points(600, 6, 3, noise=0.1)[0]
    adata = embedded(cells)
    three, again = pt.fit(adata, 3), pt.fit(adata, 3, key="again", random_state=1)
    assert pt.match(three, again, by=by)["same"].all()
    assert len(same(adata, adata, by=by, key=("archetypes", "again"))) == 3
    table = pt.match(three, pt.fit(adata, 2, key="two"), by=by)
    assert table["same"].sum() < table["paired"].sum()
    assert "p_value" not in table


def test_one_archetype_is_the_same_as_nothing(halves):
    assert not same(*(fit(half, 1) for half in halves))


def test_sides_that_cannot_be_compared_are_refused(halves):
    table, one = pd.DataFrame(np.eye(3)), pt.get_fit(halves[0])
    with pytest.raises(InputError, match="needs cells"):
        pt.match(one, table)
    with pytest.raises(InputError, match="Pass the AnnData"):
        pt.match(one, one, by="genes")
    with pytest.raises(InputError, match="share 0 genes"):
        pt.match(halves[0], table)
    with pytest.raises(InputError, match="one for each side"):
        pt.match(*halves, key=("archetypes",))
    mapped = pt.simulate.tissue(100, 300, 3)
    pt.project(halves[0], mapped, key_added="archetypes")
    with pytest.raises(NoFitError):
        pt.match(halves[0], mapped)
