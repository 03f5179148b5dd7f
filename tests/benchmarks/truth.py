"""Default answers on real cells whose truth is known, beside cNMF, partipy and `scaanet`."""

import contextlib
import io
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData, read_h5ad
from common import data, row, run, timed
from scipy import sparse
from scipy.spatial.distance import cdist

import paretope as pt
from paretope.toolkit.matching import pair_up

N_REPLICATES = 10  # cNMF's, where its accuracy is measured


def unlabelled(adata):
    return AnnData(sparse.csr_matrix(adata.X, dtype=np.float32, copy=True), var=adata.var[[]])


def thin(adata, kept, rng):
    """Keep each count of a cell with that cell's chance."""
    adata = unlabelled(adata)
    chances = np.repeat(np.minimum(kept, 1), np.diff(adata.X.indptr))
    adata.X.data[:] = rng.binomial(adata.X.data.astype(int), chances)
    adata.X.eliminate_zeros()
    return adata


def laboratory(name):
    adata = read_h5ad(data(f"truth/{name}.h5ad"))
    return unlabelled(adata), np.asarray(adata.obsm["true_usage"])


def pooled(name, column, k):
    """Return pools of real cells of the K commonest types, and each type's share of the counts."""
    cells = read_h5ad(data(f"{name}.h5ad"))
    return pools_of(cells, column, cells.obs[column].value_counts().index[:k])


def pools_of(cells, column, types, n_pools=1000, size=6):
    rng, k = np.random.default_rng(2026), len(types)
    pools = np.repeat(np.arange(n_pools), size)
    sizes = rng.multinomial(size, rng.dirichlet(np.full(k, 0.4), n_pools))
    kinds = np.repeat(np.tile(np.arange(k), n_pools), sizes.ravel())
    members = np.empty(len(kinds), int)
    for kind, label in enumerate(types):
        members[kinds == kind] = rng.choice(
            np.flatnonzero(cells.obs[column] == label), np.sum(kinds == kind)
        )
    counts, truth = sparse.csr_array(cells.X)[members], np.zeros((n_pools, k))
    np.add.at(truth, (pools, kinds), counts.sum(axis=1))
    sums = sparse.csr_array((np.ones(len(pools)), (pools, np.arange(len(pools))))) @ counts
    kept = rng.lognormal(np.log(2500), 0.5, n_pools) / truth.sum(axis=1)
    return thin(AnnData(sums, var=cells.var), kept, rng), truth / truth.sum(axis=1, keepdims=True)


def default(adata, k):
    pt.preprocess(adata)
    return pt.fit(adata, k).usage


def scaanet(adata, k):
    pt.preprocess(adata)
    return pt.fit(adata, k, optimizer="scaanet").usage


def partipy(adata, k):
    from partipy import AA

    pt.preprocess(adata, "pca")  # scanpy's steps, and the paper's choice of dimensions
    return AA(k).fit(np.array(pt.fit(adata, k).embedding)).A


@contextlib.contextmanager
def prepared_cnmf(adata, ks, n_replicates):
    from cnmf import cNMF

    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        adata[:, np.ravel(adata.X.sum(axis=0)) > 0].write_h5ad(path := Path(folder, "cells.h5ad"))
        peer = cNMF(folder, "run")
        peer.prepare(str(path), list(ks), n_replicates, seed=0, num_highvar_genes=2000)
        yield peer


def cnmf(adata, k):
    with prepared_cnmf(adata, [k], N_REPLICATES) as peer:
        peer.factorize()
        peer.combine()
        peer.consensus(k, density_threshold=0.5, show_clustering=False, build_ref=False)
        return peer.load_results(k, 0.5)[0].to_numpy()


METHODS = {"paretope": default, "cNMF": cnmf, "partipy": partipy, "`scaanet`": scaanet}


def in_order_of(reference, usage):
    usage = np.nan_to_num(np.asarray(usage), nan=1 / reference.shape[1])
    return usage[:, pair_up(cdist(reference.T, usage.T, "sqeuclidean"))]


def usages():
    row("Root mean square error of usage", "K", *METHODS)
    inputs = {
        "RNA of three cell lines, mixed": laboratory("rna_mixtures"),
        "Cells of those lines, nine to a well": laboratory("cell_mixtures"),
        "Pools of pancreas cells": pooled("counts/pancreas", "assigned_cluster", 5),
        "Pools of blood cells": pooled("counts/pbmc3k", "cell_type", 4),
    }
    for label, (adata, truth) in inputs.items():
        found = (
            in_order_of(truth, each(adata.copy(), truth.shape[1])) for each in METHODS.values()
        )
        errors = (np.sqrt(np.mean(np.square(usage - truth))) for usage in found)
        row(label, truth.shape[1], *(f"{error:.3f}" for error in errors))


def depth():
    row("Usage that moves, %", "K", *METHODS)
    for label, name, k in ("Enterocytes", "counts/enterocytes", 4), ("Liver", "spatial/liver_2", 2):
        whole, shifts = unlabelled(read_h5ad(data(f"{name}.h5ad"))), []
        rng = np.random.default_rng(2026)
        shallow = rng.random(whole.n_obs) < 0.5
        thinned = thin(whole, np.where(shallow, 0.25, 1), rng)
        for method in METHODS.values():
            before = np.asarray(method(whole.copy(), k))
            change = in_order_of(before, method(thinned.copy(), k)) - before
            shifts.append(np.abs(change[shallow].mean(0) - change[~shallow].mean(0)).sum() * 50)
        row(label, k, *(f"{shift:.1f}" for shift in shifts))


def types():
    row("Data", "Types", "K", "Types found", "K by the paper's pipeline", "Types found")
    for name, column in ("pbmc3k", "cell_type"), ("pancreas", "assigned_cluster"):
        cells, figures = read_h5ad(data(f"counts/{name}.h5ad")), []
        for embedder in ("depth_free_pca", "pca"):
            pt.preprocess(adata := unlabelled(cells), embedder)
            fit = pt.fit(adata)
            shared = pd.crosstab(cells.obs[column].to_numpy(), np.asarray(fit.dominant))
            sizes = shared.sum(axis=1)
            f1 = (2 * shared / np.add.outer(sizes.to_numpy(), shared.sum().to_numpy()))[sizes >= 10]
            figures += [fit.n_archetypes, int((f1.max(axis=1) >= 0.6).sum())]
        row(name, len(f1), *figures)


def speed():
    row("Data", "K tried", "paretope, s", "cNMF, s", "Times faster")
    for name in ("counts/pbmc3k", "counts/pancreas", "conditions/pbmc_interferon"):
        cells = unlabelled(read_h5ad(data(f"{name}.h5ad")))

        def ours(cells=cells):
            default(adata := cells.copy(), None)
            return pt.get_selection(adata).table["n_archetypes"]

        seconds, ks = timed(ours)
        with prepared_cnmf(cells, ks := ks[ks > 1].tolist(), 2) as peer:
            theirs = timed(peer.factorize, 1)[0] * 100 / 2
        row(name, f"{min(ks)} to {max(ks)}", seconds, round(theirs), round(theirs / seconds))


if __name__ == "__main__":
    run(usages, depth, types, speed)
