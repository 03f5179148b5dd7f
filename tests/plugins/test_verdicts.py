"""The verdict on each archetype, and the columns that count as samples."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import paretope as pt
from paretope.plugins import Annotations

SIGNATURES = {
    "mitochondrial": [f"MT-ND{i}" for i in range(1, 7)],
    "ribosomal": [f"RPL{i}" for i in range(3, 33)],
    "cell_cycle": ["MKI67", "TOP2A", "PCNA", "TYMS", "RRM2", "CDK1", "CDC20", "UBE2C", "BIRC5"],
    "stress": ["FOS", "FOSB", "JUN", "JUNB", "EGR1", "ATF3", "IER2", "DUSP1", "HSPA1A", "HSPA1B"],
}


def three_types(genes=(), fold=10):
    """Two types of cell with markers of their own, and a third that differs only in `genes`."""
    rng = np.random.default_rng(0)
    kind = np.arange(600) % 3
    rates = np.tile(rng.lognormal(0.5, 0.7, 300), (600, 1))
    rates[kind == 0, 260:280] *= 8
    rates[kind > 0, 280:] *= 8
    rates[kind == 2, : len(genes)] *= fold
    adata = AnnData(rng.poisson(rates).astype(np.float32))
    adata.var_names = [*genes, *(f"gene{i}" for i in range(len(genes), 300))]
    return adata, kind


def test_planted_archetypes_are_reliable_and_say_why(fitted):
    fit = pt.get_fit(fitted)
    table = fit.verdicts
    assert list(table["verdict"]) == ["reliable"] * 3
    assert list(table["n_cells"]) == list(pd.Series(fit.dominant).value_counts(sort=False))
    assert (table["replication"] > 0.9).all()
    for name, markers, evidence in zip(fit.names, table["markers"], table["evidence"], strict=True):
        owners = fitted.var["marker_of"][markers.split(", ")]
        assert owners.nunique() == 1
        assert owners.iloc[0] >= 0
        assert "of 8 samples" in evidence
        assert f"{name} is reliable: {evidence}" in str(fit)


def test_the_verdict_counts_the_genes_that_markers_finds(fitted):
    found = pt.characterize(fitted, "markers").top(fitted.n_vars)
    counted = found["archetype"].value_counts(sort=False)
    assert list(pt.get_fit(fitted).verdicts["n_markers"]) == list(counted)


def test_archetypes_of_noise_are_doubtful_and_have_no_markers():
    noise = pt.simulate.counts(500, 200, fold_change=1)
    pt.preprocess(noise)
    table = pt.fit(noise, 3).verdicts
    assert "reliable" not in set(table["verdict"])
    assert list(table["markers"]) == [""] * 3


@pytest.mark.parametrize("signature", SIGNATURES)
def test_an_archetype_that_follows_a_signature_is_named_so(signature):
    adata, kind = three_types(SIGNATURES[signature])
    pt.preprocess(adata, keep_technical=True)
    fit = pt.fit(adata, 3)
    own = np.arange(3) == fit.usage[kind == 2].mean(axis=0).argmax()
    assert list(fit.verdicts["follows"]) == [signature * bool(each) for each in own]
    expected = "reliable" if signature == "cell_cycle" else "possibly technical"
    assert fit.verdicts["verdict"][own].item() == expected


def test_doublets_are_told_from_a_type_of_cell():
    adata, kind = three_types()
    adata.X[kind == 2] += adata.X[kind == 0]
    pt.preprocess(adata)
    fit = pt.fit(adata, 3)
    own = (fit.usage[kind == 2].sum(axis=0) / fit.usage.sum(axis=0)).argmax()
    assert fit.verdicts["follows"][own] == "doublets"
    assert fit.verdicts["verdict"][own] == "possibly technical"


def sample_keys(index=None, **columns):
    obs = pd.DataFrame(columns, index or [f"cell{i}" for i in range(120)])
    return Annotations(AnnData(obs=obs), None, tuple(obs)).sample_keys


def test_samples_are_found_by_name_or_by_content():
    mixed, in_runs = np.tile(list("xyz"), 40), np.repeat(list("xyz"), 40)
    for name in ("orig.ident", "mouse", "section", "Donor_ID"):
        assert sample_keys(**{name: mixed}) == [name]
    assert sample_keys(source=in_runs) == ["source"]
    assert sample_keys(source=np.tile(["P1", "P2", "P3"], 40)) == ["source"]
    assert sample_keys([f"{each}_{i}" for i, each in enumerate(mixed)], source=mixed) == ["source"]
    assert sample_keys(source=mixed, cell_type=in_runs, condition=in_runs) == []


def test_the_batch_key_holds_samples(counts):
    counts.obs["chemistry"] = np.tile(list("xy"), 200)
    pt.preprocess(counts, batch_key="chemistry")
    assert list(pt.fit(counts, 3).verdicts["n_all_samples"]) == [2] * 3


def test_the_shape_of_the_cloud_does_not_depend_on_k(fitted):
    def verdict(k):
        pt.fit(fitted, k)
        return pt.characterize(fitted, "shape").table.drop(columns="archetype")

    pd.testing.assert_frame_equal(verdict(2), verdict(5))
