"""The flow between archetypes: its tests on steps without a direction, and its time."""

import time

import numpy as np
import pandas as pd
import scanpy as sc
from common import data, row, run, scratch, sparse_counts
from scipy import sparse

import paretope as pt
from paretope.toolkit.neighbours import nearest_others


def graph(weights, nearest):
    starts = np.arange(0, nearest.size + 1, nearest.shape[1])
    arrays = weights.ravel().astype(np.float32), nearest.ravel().astype(np.int32), starts
    matrix = sparse.csr_matrix(arrays, (len(nearest),) * 2)
    matrix.eliminate_zeros()
    return matrix


def fitted():
    rng = np.random.default_rng(0)
    lopsided = pt.simulate.counts(
        n_genes=300, n_archetypes=3, usage=rng.dirichlet([3, 1, 0.5], 2000)
    )
    for name, adata, k in [
        ("enterocytes", pt.read(data("counts/enterocytes.h5ad")), 3),
        ("pancreas", pt.read(data("counts/pancreas.h5ad")), 5),
        ("simulated", pt.simulate.counts(2000, 300), 4),
        ("simulated, lopsided", lopsided, 3),
    ]:
        pt.preprocess(adata)
        pt.fit(adata, k)
        yield name, adata


def aimless(points, k, rng):
    """Yield matrices and pseudotimes in which no direction is shared by more than neighbours."""
    distances, nearest = nearest_others(points, np.arange(len(points)), k)
    units = (points[nearest] - points[:, None]) / distances[..., None]
    walk, beyond = graph(np.full(nearest.shape, 1 / k), nearest), distances - distances[:, :1]
    fuzzy = graph(np.exp(-2 * beyond / beyond.mean(axis=1, keepdims=True)), nearest)
    fuzzy = fuzzy + fuzzy.T - fuzzy.multiply(fuzzy.T)
    thinned = sparse.diags(1 / fuzzy.sum(axis=1).A1)
    yield from (("Plain walks", each) for each in (walk, fuzzy, thinned @ fuzzy @ thinned))
    yield "Plain walk to the neighbours' neighbours", (walk + walk @ walk > 0).astype(np.float32)

    def along(velocity):
        velocity = velocity / np.linalg.norm(velocity, axis=1, keepdims=True)
        return graph(np.exp(4 * np.einsum("ckd,cd->ck", units, velocity)), nearest)

    for _ in range(10):
        noise = rng.normal(size=points.shape)
        times = noise[:, 0]
        yield (
            "Weights shuffled within cells",
            graph(rng.permuted(np.exp(units[..., 0]), axis=1), nearest),
        )
        yield (
            "Edges to later cells of a shuffled time",
            graph(times[nearest] > times[:, None], nearest),
        )
        yield "Random velocities", along(noise)
        yield "The same, averaged over neighbours", along(walk @ noise)
        yield "The same, averaged three times", along(walk @ (walk @ (walk @ noise)))
        yield "Shuffled pseudotime", times
        yield "That, averaged over neighbours", walk @ times
        yield "That, averaged three times", walk @ (walk @ (walk @ times))


def null():
    """The share of p < 0.05 among all tests, on graphs of 10 and 30 neighbours in two spaces."""
    rng, shares = np.random.default_rng(0), {}
    for name, adata in fitted():
        logged = sc.pp.log1p(sc.pp.normalize_total(adata, inplace=False)["X"])
        variable = np.argsort(logged.power(2).mean(axis=0).A1 - logged.mean(axis=0).A1 ** 2)[-1000:]
        spaces = sc.pp.pca(logged[:, variable].toarray(), 30), pt.get_fit(adata).cells.load()
        p_values = {}
        for points, k in [(points, k) for points in spaces for k in (10, 30)]:
            for kind, steps in aimless(points, k, rng):
                (adata.obs if steps.ndim == 1 else adata.obsp)["steps"] = steps
                given = {"pseudotime" if steps.ndim == 1 else "matrix": "steps"}
                found = pt.characterize(adata, "transitions", **given)
                own = p_values.setdefault(kind, [])
                own += [*found.table["p_value"], *found.details["flows"]["p_value"]]
        shares[name] = {kind: (pd.Series(p).dropna() < 0.05).mean() for kind, p in p_values.items()}
    row("Steps", *shares)
    for kind, own in pd.DataFrame(shares).iterrows():
        row(kind, *(f"{share:.1%}" for share in own))


def speed():
    """CPU seconds from a store on disk, whose matrix has 30 edges for each cell."""
    row("Cells", "Pseudotime", "Matrix", "Matrix of forward edges")
    for n_cells in (1000, 2000, 1_000_000):  # the first imports and compiles
        adata = sparse_counts(n_cells, n_genes=200, k=5, depth=60)
        pt.preprocess(adata, n_dims=5)
        usage = pt.fit(adata, 5).usage
        times = adata.obs["time"] = usage[:, 1] - usage[:, 0]
        nearest = nearest_others(usage[:, :3], np.arange(n_cells), 30)[1]
        ahead = np.asarray(times)[nearest] - np.asarray(times)[:, None]
        adata.obsp["soft"] = graph(np.exp(ahead / ahead.std() / 3), nearest)
        adata.obsp["hard"] = graph(ahead > 0, nearest)
        adata.write_zarr(path := scratch("transitions.zarr"))
        adata, seconds = pt.read(path, lazy=True), []
        for given in ({"pseudotime": "time"}, {"matrix": "soft"}, {"matrix": "hard"}):
            start = time.process_time()
            pt.characterize(adata, "transitions", **given)
            seconds.append(time.process_time() - start)
        if n_cells > 1000:
            row(f"{n_cells:,}", *seconds)


if __name__ == "__main__":
    run(null, speed)
