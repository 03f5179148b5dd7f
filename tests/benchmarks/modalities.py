"""Several modalities: what the antibodies add on real cells, and what each step costs."""

import time

import anndata as ad
import numpy as np
import pandas as pd
from common import data, row, run, scratch, sparse_counts
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_predict

import paretope as pt


def withheld():
    """Predict CD4 and CD8a in T cells from the usages of fits that have not seen them."""
    adata, names = pt.read(data("counts/malt_cite.h5ad")), ["CD4_antibody", "CD8a_antibody"]
    t_cells = adata[:, "CD3_antibody"].X.toarray().ravel() > 500
    levels = np.log1p(adata[t_cells, names].X.toarray())
    for cells, rows in {"All": t_cells | True, "T": t_cells}.items():
        both = [adata[rows, ~adata.var_names.isin(names)].copy() for _ in range(2)]
        pt.preprocess(both[0])
        pt.preprocess(both[1], "multimodal")
        for k in (None, 4, 6, 8):
            fits, scores = [pt.fit(each, k) for each in both], []
            for fit in fits:
                guess = cross_val_predict(LinearRegression(), fit.usage[t_cells[rows]], levels)
                r2 = 1 - np.mean((guess - levels) ** 2, axis=0) / levels.var(axis=0)
                scores.append(", ".join(f"{each:.2f}" for each in r2))
            row(cells, k or f"Chosen: {fits[0].n_archetypes} and {fits[1].n_archetypes}", *scores)


def stored(n_cells):
    """Return a store of 2,000 genes, 5,000 peaks and 20 antibodies, with 6 archetypes."""
    if not (path := scratch(f"modalities_{n_cells}.zarr")).exists():
        counts, rng = sparse_counts(n_cells, 7000, depth=400).X, np.random.default_rng(0)
        shown = (counts @ (rng.random((7000, 20)) < 0.1).astype(np.float32)).clip(min=1)
        shown /= shown.mean(axis=0)
        antibodies = sparse.csr_matrix(rng.poisson(30 * shown**4), dtype=np.float32)
        types = np.repeat(["Gene Expression", "Peaks", "Antibody Capture"], [2000, 5000, 20])
        var = pd.DataFrame({"feature_types": types}, [f"f{n}" for n in range(len(types))])
        ad.AnnData(sparse.hstack([counts, antibodies], "csr"), var=var).write_zarr(path)
    return path


def steps(n_cells):
    adata, seconds = pt.read(stored(n_cells), lazy=True), []
    for step in (
        lambda: pt.preprocess(adata),
        lambda: pt.preprocess(adata, "multimodal"),
        lambda: pt.fit(adata, 6),
        lambda: pt.characterize(adata, "markers"),
    ):
        start = time.process_time()
        step()
        seconds.append(time.process_time() - start)
    joined = pt.get_preprocessing(adata).dimensions.filter(like="from ").shape[1]
    return f"{n_cells:,}", joined, *seconds


def small():
    steps(2000)  # compiles
    row(*steps(2000))


def large():
    row(*steps(1_000_000))


if __name__ == "__main__":
    run(withheld, small, large)
