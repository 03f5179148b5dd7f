"""The gene tests beside their peers, and their memory on a large sparse matrix."""

import tracemalloc

import numpy as np
import partipy
import scanpy as sc
import statsmodels.api as sm
from anndata import AnnData
from common import data, row, run, timed
from scipy import sparse

import paretope as pt


def fitted(name, k=5):
    adata = pt.read(data(f"counts/{name}.h5ad"))
    pt.preprocess(adata, n_dims=10)
    pt.fit(adata, k)
    return adata


def quantile():
    row("Input", "partipy, s", "calibrate=False, s", "Times faster", "Default, s", "Times faster")
    for name in ("pancreas", "pbmc"):
        adata = fitted(name)
        peer = AnnData(adata.X.copy(), obsm={"X_pca": adata.obsm["X_pca"]})
        sc.pp.normalize_total(peer)
        sc.pp.log1p(peer)
        partipy.set_obsm(peer, "X_pca", 10)
        partipy.compute_archetypes(peer, 5, n_restarts=1)
        other, _ = timed(lambda peer=peer: partipy.compute_quantile_based_gene_enrichment(peer), 1)
        plain, _ = timed(lambda adata=adata: pt.characterize(adata, "quantile", calibrate=False))
        default, _ = timed(lambda adata=adata: pt.characterize(adata, "quantile"))
        row(name, other, plain, round(other / plain), default, round(other / default))


def usage_regression(n_timed=40):
    """statsmodels is timed on some genes of one archetype, and scaled to all."""
    row(
        "Input",
        "statsmodels, s (scaled)",
        "calibrate=False, s",
        "Times faster",
        "Default, s",
        "Times faster",
    )
    for name in ("pancreas", "pbmc"):
        adata = fitted(name)
        design = {
            "exog": sm.add_constant(adata.obsm["archetypes"][:, 0]),
            "offset": np.log(adata.obs["paretope_depth"]),
        }

        def peer(counts=adata.X[:, :n_timed].toarray(), design=design):  # noqa: B008
            for y in counts.T:
                mean = sm.GLM(y, **design, family=sm.families.Poisson()).fit().mu
                alpha = np.clip(np.sum((y - mean) ** 2 - mean) / np.sum(mean**2), 0.01, 2)
                sm.GLM(y, **design, family=sm.families.NegativeBinomial(alpha=alpha)).fit().pvalues  # noqa: B018

        other = timed(peer, 3)[0] / n_timed * adata.n_vars * 5
        plain, _ = timed(
            lambda adata=adata: pt.characterize(adata, "usage_regression", calibrate=False)
        )
        default, _ = timed(lambda adata=adata: pt.characterize(adata, "usage_regression"))
        row(name, other, plain, round(other / plain), default, round(other / default))


def memory():
    """One simulated block is repeated, each time with its genes' counts thinned anew."""
    block, rng = pt.simulate.counts(4000, 20_000, 5, depth=1200).X, np.random.default_rng(0)
    row("Cells × 20,000 genes", "Matrix, MB", "Step", "Seconds", "Peak extra MB")
    for n_blocks in (5, 50):
        matrix = sparse.vstack([block] * n_blocks, format="csr")
        matrix.data[rng.random(matrix.nnz, np.float32) < 0.1] = 0
        matrix.eliminate_zeros()
        adata, size = AnnData(matrix), round((matrix.data.nbytes + matrix.indices.nbytes) / 1e6)
        steps = {
            "preprocess": pt.preprocess,
            "fit": lambda adata: pt.fit(adata, 5),
            "profiles": pt.characterize,
            "quantile": lambda adata: pt.characterize(adata, "quantile"),
        }
        for name, step in steps.items():
            seconds, _ = timed(lambda step=step, adata=adata: step(adata), 1)
            tracemalloc.start()
            step(adata)
            row(
                f"{adata.n_obs:,}",
                size,
                name,
                seconds,
                round(tracemalloc.get_traced_memory()[1] / 1e6),
            )
            tracemalloc.stop()


if __name__ == "__main__":
    run(quantile, usage_regression, memory)
