import anndata as ad
import decoupler as dc
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import spearmanr

import paretope as pt
from paretope.errors import InputError


def log_values(adata):
    adata = ad.AnnData(adata.X.astype(float), var=adata.var[[]])
    sc.pp.normalize_total(adata)
    return np.log1p(adata.to_df())


@pytest.mark.parametrize("clip", [10, 1])
def test_profiles_equal_the_dense_formula(fitted, clip):
    fit, log = pt.get_fit(fitted), log_values(fitted)
    scale = np.median(np.linalg.norm(fit.positions - fit.embedding.mean(axis=0), axis=1)) / 2
    weights = softmax(-cdist(fit.positions, fit.embedding, "sqeuclidean") / (2 * scale**2), axis=1)
    score = weights @ sc.pp.scale(log.to_numpy(), max_value=clip, copy=True)
    found = pt.characterize(fitted, "profiles", clip=clip)
    np.testing.assert_allclose(found.wide(), score, atol=1e-6)
    np.testing.assert_allclose(found.wide("log_mean"), weights @ log, atol=1e-6)
    np.testing.assert_allclose(found.wide("raw_mean"), weights @ fitted.X, rtol=1e-5)
    np.testing.assert_allclose(
        found.wide("specificity").iloc[0], score[0] - score[1:].max(axis=0), atol=1e-6
    )


def test_a_narrow_kernel_does_not_underflow(fitted):
    assert np.isfinite(pt.characterize(fitted, length_scale=1e-4).table["score"]).all()


@pytest.mark.parametrize("value", [0, 0.3])
def test_a_constant_gene_affects_only_itself(fitted, value):
    def profiles(values):
        adata = ad.AnnData(values, obsm={"X_pca": fitted.obsm["X_pca"][:, :3]})
        pt.fit(adata, 3, use_rep="X_pca")
        return pt.characterize(adata).wide()

    logs = log_values(fitted) ** 0.9  # among counts, each gene would be part of the depth
    expected, found = profiles(logs), profiles(logs.assign(gene0=value))
    assert found["gene0"].isna().all()
    np.testing.assert_allclose(found.iloc[:, 1:], expected.iloc[:, 1:])


def test_a_subset_of_cells_stands_beside_the_whole(fitted):
    mask = fitted.obs["condition"] == "treated"
    pt.characterize(fitted)
    part = pt.characterize(fitted, cells=mask, key_added="treated")
    assert part.table.equals(pt.characterize(fitted[mask].copy()).table)
    assert part.table.equals(
        pt.characterize(fitted, cells=fitted.obs_names[mask], key_added="treated").table
    )
    assert list(pt.get_findings(fitted)) == ["profiles", "treated"]


def test_the_ulm_mapper_equals_decoupler(fitted):
    target = pt.simulate.counts(150, 300, 3, depth=200)[:, 20:].copy()
    target.X = target.X.toarray() * (np.arange(280) > 0)
    net = pt.characterize(fitted).table.rename(
        columns={"archetype": "source", "feature": "target", "score": "weight"}
    )
    expected = dc.mt.ulm(log_values(target), net.astype({"source": str}))[0]
    np.testing.assert_allclose(pt.project(fitted, target, "ulm"), expected, rtol=1e-4, atol=1e-5)


def test_a_target_cell_with_few_counts_gets_nan(fitted):
    target = fitted[:4].copy()
    target.X = target.X.toarray() * np.array([[0], [1], [1], [1]])
    target.X[1] = np.arange(300) < 2
    assert list(pt.project(fitted, target, "ulm").isna().all(axis=1)) == [True, True, False, False]


def test_genes_match_across_case_and_through_symbols(fitted, capsys):
    expected, target = pt.project(fitted, fitted), fitted.copy()
    target.var_names = [f"ENSG{i}" for i in range(300)]
    with pytest.raises(InputError, match="share 0 genes.*gene0.*ENSG0"):
        pt.project(fitted, target)
    target.var["symbol"] = fitted.var_names.str.upper()
    pd.testing.assert_frame_equal(pt.project(fitted, target), expected)
    assert "300 of them in another letter case" in capsys.readouterr().err


@pytest.mark.parametrize("section", ["liver_1", "liver_2"])
def test_published_hepatocytes_map_onto_liver_zones(data, section):
    liver = pt.read(data / f"spatial/{section}.h5ad")
    mapped = pt.project(
        pd.read_csv(data / "published/hepatocytes_profiles.csv.gz", index_col=0), liver
    )
    zonation = pt.get_values(liver, "Cyp2e1") - pt.get_values(liver, "Cyp2f2")
    assert spearmanr(mapped["arch_0"], zonation).statistic > 0.8
    assert spearmanr(mapped["arch_2"], zonation).statistic < -0.75
