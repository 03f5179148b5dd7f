import os
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import paretope as pt
from paretope.errors import InputError

N = 500
RNG = np.random.default_rng(0)
USAGE = RNG.dirichlet([0.3] * 4, N)
DEPTH = RNG.lognormal(0, 0.3, (N, 1))
# The genes cannot tell the last two archetypes apart.
RNA = RNG.poisson(DEPTH * (USAGE @ RNG.gamma(1, 2, (3, 200))[[0, 1, 2, 2]]))
LEVELS = np.c_[10 + 400 * np.repeat(np.eye(4), 2, axis=1), np.full((4, 8), 15)]
ANTIBODIES = RNG.poisson(USAGE @ LEVELS * RNG.lognormal(0, 0.3, (N, 1)))
PEAKS = RNG.poisson(USAGE @ RNG.gamma(0.5, 0.3, (4, 3000)) * RNG.lognormal(0, 0.5, (N, 1)))
TYPES = {"rna": "Gene Expression", "ab": "Antibody Capture", "peak": "Peaks", "other": "Glycans"}


def cells(**parts):
    names = [f"{kind}{n}" for kind, each in parts.items() for n in range(each.shape[1])]
    types = [TYPES[kind] for kind, each in parts.items() for _ in range(each.shape[1])]
    matrix = sparse.csr_matrix(np.hstack(list(parts.values())), dtype=np.float32)
    return ad.AnnData(matrix, var=pd.DataFrame({"feature_types": types}, names))


def fitted(adata, k=4, **parameters):
    pt.preprocess(adata, "multimodal", **parameters)
    return pt.fit(adata, k).usage


def worst_recovery(usage, truth=USAGE):
    return np.corrcoef(truth.T, usage.T)[:4, 4:].max(axis=1).min()


@pytest.fixture(scope="module")
def joint():
    fitted(adata := cells(rna=RNA, ab=ANTIBODIES, peak=PEAKS))
    return adata


@pytest.fixture(scope="module")
def by_genes():
    pt.preprocess(adata := cells(rna=RNA))
    return pt.fit(adata, 3).usage


@pytest.mark.parametrize(
    "second",
    [
        {"ab": ANTIBODIES},
        {"ab": np.log1p(ANTIBODIES) - np.log1p(ANTIBODIES).mean(axis=1, keepdims=True)},
        {"peak": PEAKS},
        {"peak": PEAKS > 0},
        {"other": ANTIBODIES},
    ],
    ids=["antibodies", "log ratios", "peaks", "binary peaks", "unknown kind"],
)
def test_a_second_modality_parts_what_the_genes_cannot(second):
    assert worst_recovery(fitted(cells(rna=RNA, **second))) > 0.9


@pytest.mark.parametrize(
    "noise",
    [
        {"ab": RNG.poisson(DEPTH**3 * RNG.gamma(1, 20, 30))},
        {"ab": RNG.permuted(ANTIBODIES, axis=0)},
        {"ab": RNG.permutation(ANTIBODIES)},
        {"ab": np.zeros((N, 10))},
        {"peak": RNG.poisson(DEPTH**3 * RNG.gamma(1, 0.3, 2000)) > 0},
        {"other": RNG.normal(size=(N, 40))},
    ],
    ids=["depth", "shuffled", "other cells", "empty", "peaks", "unknown kind"],
)
def test_noise_leaves_the_usages_of_the_genes(noise, by_genes):
    np.testing.assert_allclose(fitted(cells(rna=RNA, **noise), 3), by_genes, atol=1e-6)


def test_named_modalities_are_joined_even_if_unrelated():
    adata = cells(rna=RNA, ab=ANTIBODIES[::-1])
    pt.preprocess(adata, "multimodal", modalities=["genes", "antibodies"])
    assert pt.get_preprocessing(adata).dimensions["from antibodies"].max() > 10
    with pytest.raises(InputError, match="modality 'peaks'"):
        pt.preprocess(adata, "multimodal", modalities="peaks")


def test_excluded_features_have_no_say():
    whole, cut = cells(rna=RNA, ab=ANTIBODIES), cells(rna=RNA, ab=ANTIBODIES[:, :10])
    pt.preprocess(whole, "multimodal", exclude=[f"AB1{n}*" for n in range(6)])
    pt.preprocess(cut, "multimodal")
    np.testing.assert_allclose(whole.obsm["X_multimodal"], cut.obsm["X_multimodal"], atol=1e-3)


def test_cells_without_a_modality_get_no_archetype_of_their_own():
    adata = cells(rna=RNA, ab=ANTIBODIES * (np.arange(N) >= 100)[:, None])
    assert worst_recovery(fitted(adata)[100:], USAGE[100:]) > 0.9
    assert len(pt.characterize(adata, "markers").details["antibodies"]) == 4 * 16


def test_peaks_are_fitted_without_genes():
    adata = cells(peak=PEAKS)
    assert worst_recovery(fitted(adata, n_top_genes=300)) > 0.9
    assert pt.get_preprocessing(adata).record["n_variable"] == 300


def test_biotypes_are_not_modalities():
    adata = cells(rna=RNA)
    adata.var = pd.DataFrame({"feature_type": ["protein_coding", "snRNA"] * 100}, adata.var_names)
    pt.preprocess(adata)
    assert pt.get_preprocessing(adata).record["set_aside"] == 0


def test_each_modality_has_its_markers(joint, tmp_path):
    found = pt.characterize(joint, "markers")
    assert set(found.details) == {"antibodies", "peaks"}
    assert found.table["feature"].str.startswith("rna").all()
    fit = pt.get_fit(joint)
    names = np.array(fit.names)[np.corrcoef(USAGE.T, fit.usage.T)[:4, 4:].argmax(axis=1)]
    markers = pt.Findings(found.details["antibodies"]).top(16)
    assert dict(zip(markers["feature"], markers["archetype"], strict=True)) == {
        f"ab{n}": names[n // 2] for n in range(8)
    }
    assert pt.Findings(found.details["peaks"]).top(5)["archetype"].value_counts().min() == 5
    pt.widgets.report(joint, tmp_path / "report.html", strict=True)
    text = (tmp_path / "report.html").read_text("utf-8")
    assert "Markers among the antibodies" in text
    assert "by the modality that it comes from" in text


def test_features_of_noise_are_no_markers():
    noise = np.random.default_rng(1).poisson(DEPTH * np.geomspace(2, 200, 200))
    fitted(adata := cells(rna=RNA, ab=noise), 3)
    assert (pt.characterize(adata, "markers").details["antibodies"]["p_value"] < 0.05).mean() < 0.08


@pytest.mark.parametrize("part", [{"ab": ANTIBODIES}, {"peak": PEAKS}], ids=["antibodies", "peaks"])
def test_a_target_with_one_modality_is_mapped(joint, part, tmp_path):
    pt.save_reference(joint, tmp_path / "reference.h5ad")
    rows = USAGE[:, 0] < 0.5
    target = cells(**{kind: each[rows] for kind, each in part.items()})
    usage = pt.project(joint, target).to_numpy()
    assert np.abs(usage - pt.get_fit(joint).usage[rows]).mean() < 0.07
    del target.var["feature_types"]  # the names alone tell the modality
    np.testing.assert_allclose(pt.project(tmp_path / "reference.h5ad", target), usage, atol=1e-6)


def test_the_embedding_is_the_same_from_disk(joint, tmp_path):
    cells(rna=RNA, ab=ANTIBODIES, peak=PEAKS).write_h5ad(tmp_path / "cells.h5ad")
    pt.preprocess(lazy := pt.read(tmp_path / "cells.h5ad", lazy=True), "multimodal")
    np.testing.assert_allclose(lazy.obsm["X_multimodal"], joint.obsm["X_multimodal"], atol=1e-3)


@pytest.mark.skipif("PARETOPE_TEST_DATA" not in os.environ, reason="needs the public data sets")
def test_withheld_antibodies_are_predicted_better_than_by_rna():
    adata = pt.read(Path(os.environ["PARETOPE_TEST_DATA"], "counts/malt_cite.h5ad"))
    withheld = ["CD4_antibody", "CD8a_antibody"]
    t_cells = adata[:, "CD3_antibody"].X.toarray().ravel() > 500
    levels = np.log1p(adata[t_cells, withheld].X.toarray())
    adata, errors = adata[:, ~adata.var_names.isin(withheld)].copy(), []
    for embedder in ("multimodal", "depth_free_pca"):
        pt.preprocess(adata, embedder)
        errors.append(np.linalg.lstsq(pt.fit(adata, 6).usage[t_cells], levels)[1])
    assert (errors[0] < 0.95 * errors[1]).all()
