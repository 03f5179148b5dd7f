"""The default embedding, and the usages that follow from it."""

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata import AnnData
from scipy import sparse
from threadpoolctl import threadpool_limits

import paretope as pt
from paretope.errors import InputError
from paretope.toolkit.matching import correlations, pair_up


def usage_of(adata, *embedder, **parameters):
    adata = adata.copy()
    pt.preprocess(adata, *embedder, **parameters)
    usage = pt.fit(adata, 3).usage
    return usage[:, pair_up(-correlations(adata.obsm["true_usage"], usage))]


def moved(left, right):
    return np.abs(left - right).sum(axis=1).mean() / 2


def mixtures(n_cells=900):
    """Counts from exact mixtures of three programs, drawn without paretope's simulator."""
    rng = np.random.default_rng(0)
    programs = rng.lognormal(0, 1, 400) * np.where(rng.random((3, 400)) < 0.15, 20, 1)
    usage = rng.dirichlet([0.4] * 3, n_cells)
    shares = usage @ (programs / programs.sum(axis=1, keepdims=True))
    counts = rng.poisson(shares * rng.lognormal(8, 0.4, (n_cells, 1))).astype(np.float32)
    return AnnData(sparse.csr_matrix(counts), obsm={"true_usage": usage})


def test_usages_are_the_true_mixtures_where_the_papers_are_bent():
    adata = mixtures()
    truth = adata.obsm["true_usage"]
    error = moved(usage_of(adata), truth)
    assert error < 0.02
    assert error < moved(usage_of(adata, "pca"), truth) / 2
    assert error < moved(usage_of(adata, straighten=False), truth) / 2


def test_sequencing_half_the_cells_less_deeply_does_not_move_their_usages():
    adata = mixtures()
    thinned = adata.copy()
    half = thinned.X.indptr[450]
    thinned.X.data[:half] = np.random.default_rng(1).binomial(adata.X.data[:half].astype(int), 0.2)

    def against_the_others(*embedder):
        shift = usage_of(thinned, *embedder) - usage_of(adata, *embedder)
        return np.abs(shift[:450].mean(axis=0) - shift[450:].mean(axis=0)).sum() / 2

    assert against_the_others() < 0.005 < against_the_others("pca")


def test_the_number_of_threads_changes_nothing(counts):
    with threadpool_limits(1):
        expected = usage_of(counts)
    np.testing.assert_array_equal(usage_of(counts), expected)


def test_usages_are_the_same_from_disk_and_block_by_block(tmp_path, request):
    adata = mixtures(300)
    expected = usage_of(adata)
    adata.write_zarr(tmp_path / "cells.zarr")
    request.getfixturevalue("small_blocks")
    lazy = pt.read(tmp_path / "cells.zarr", lazy=True)
    pt.preprocess(lazy)
    usage = np.asarray(pt.fit(lazy, 3).usage)
    order = pair_up(-correlations(expected, usage))
    np.testing.assert_allclose(usage[:, order], expected, atol=5e-3)


@pytest.mark.parametrize("prefix", ["MT-CO", "mt-Nd", "ERCC-0000", "NegControlProbe_0", "BLANK_0"])
def test_technical_genes_have_no_say_but_are_still_tested(prefix):
    clean = mixtures(400)
    level = np.random.default_rng(2).lognormal(3, 1.5, (400, 1)) * clean.obsm["true_usage"][:, :1]
    extra = np.random.default_rng(3).poisson(level * np.ones(4)).astype(np.float32)
    names = [f"{prefix}{i}" for i in range(1, 5)]
    adata = AnnData(sparse.hstack([clean.X, extra], "csr"), obsm=dict(clean.obsm))
    adata.var_names = [*clean.var_names, *names]
    np.testing.assert_allclose(usage_of(adata), usage_of(clean), atol=1e-3)
    pt.preprocess(adata)
    pt.fit(adata, 3)
    tested = set(names) <= set(pt.characterize(adata, "markers").table["feature"])
    assert tested != prefix.endswith("_0")  # control probes are no genes at all
    pt.preprocess(adata, keep_technical=True, feature_types="all")
    assert adata.var["paretope_variable"][names].all()


def test_users_choose_the_genes(counts):
    def used(**parameters):
        pt.preprocess(counts, **parameters)
        return list(counts.var_names[counts.var["paretope_variable"]])

    first = list(counts.var_names[:80])
    counts.var["highly_variable"] = counts.var_names.isin(first)
    assert used(genes=first) == used(mask_var="highly_variable") == first
    assert used(genes=first, exclude=["GENE0", "gene7*"]) == [
        name for name in first[1:] if not name.startswith("gene7")
    ]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"exclude": "CD14"}, "Unknown gene in exclude 'CD14'"),
        ({"mask_var": "highly_variable"}, "highly_variable"),
        ({"mask_var": "marker_of"}, "only True and False"),
        ({"genes": ["gene1", "gene2"], "exclude": "gene*"}, "None of the genes"),
    ],
)
def test_a_wrong_choice_of_genes_is_refused(counts, parameters, message):
    with pytest.raises(InputError, match=message):
        pt.preprocess(counts, **parameters)


@pytest.mark.parametrize("form", ["counts", "log", "scaled"])
def test_noise_has_no_dimensions_and_no_archetypes(form):
    rng = np.random.default_rng(0)
    rates = rng.lognormal(-1, 1.2, 500) * rng.lognormal(0, 0.6, (700, 1))
    adata = AnnData(rng.poisson(rates).astype(np.float32))
    if form != "counts":
        sc.pp.normalize_total(adata)
        sc.pp.log1p(adata)
    if form == "scaled":
        sc.pp.scale(adata)
    pt.preprocess(adata)
    assert list(pt.get_preprocessing(adata).record["dims"]) == []
    fit = pt.fit(adata)
    assert fit.n_archetypes == 1
    assert "no reliable archetypes" in str(fit).lower()
    assert (pd.DataFrame(fit.usage) == 1).all(axis=None)
