"""The published optimizers, shuffled PCA and the bootstrap, each beside its peer."""

import anndata as ad
import numpy as np
import partipy
import scanpy as sc
from common import data, embedding, exact_r2, row, run, timed

import paretope as pt


def log_normalised(adata):
    adata = adata.copy()
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    return adata


def optimizers():
    row("Optimizer", "paretope, s", "partipy, s", "Times faster", "R²", "partipy's R²")
    values = pt.simulate.points(100_000, 20, 6, random_state=1).cells
    for ours, theirs in [("pcha", "projected_gradients"), ("frank_wolfe", "frank_wolfe")]:
        model, peer = pt.Archetypes(6, optimizer=ours), partipy.AA(6, optim=theirs)
        for each in (model, peer):
            each.fit(values[:500])
        own, _ = timed(lambda model=model: model.fit(values), 3)
        other, peer = timed(lambda theirs=theirs: partipy.AA(6, optim=theirs).fit(values), 1)
        row(
            ours,
            own,
            other,
            round(other / own),
            f"{model.r2_:.5f}",
            f"{exact_r2(values, peer.Z):.5f}",
        )


def dimensions():
    row("Input", "All of preprocess, s", "partipy's shuffles, s", "Times faster")
    for name in ("pancreas", "pbmc"):
        counts = pt.read(data(f"counts/{name}.h5ad"))
        own, _ = timed(lambda counts=counts: pt.preprocess(counts, "pca"), 3)
        logged = log_normalised(counts)
        other, _ = timed(
            lambda a=logged: partipy.compute_shuffled_pca(a, mask_var="paretope_variable"), 1
        )
        row(name, own, other, round(other / own))


def bootstrap():
    """partipy is timed with 2 replicates, one a core, and that time less its 7 fits is scaled."""
    values, ks = embedding("cortex"), list(range(2, 9))
    adata = ad.AnnData(np.zeros((len(values), 1)), obsm={"X_pca": values})
    pt.fit(adata, 3)
    own, _ = timed(lambda: pt.select(adata, ks, criteria=["variance_explained", "bootstrap"]), 1)
    partipy.set_obsm(adata, "X_pca", values.shape[1])
    fits, _ = timed(lambda: [partipy.compute_archetypes(adata, k, n_restarts=1) for k in ks], 1)
    pair, _ = timed(lambda: partipy.compute_bootstrap_variance(adata, 2, ks), 1)
    row("paretope, s", "partipy: fits, s", "2 replicates, s", "Scaled to 50, s", "Times faster")
    row(own, fits, pair, round(fits + 25 * pair), round((fits + 25 * pair) / own))


if __name__ == "__main__":
    run(optimizers, dimensions, bootstrap)
