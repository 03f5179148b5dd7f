"""Out of core and on dask: time, peak memory and the bytes that travel."""

import pickle
import sys

import anndata as ad
import numpy as np
import zarr
from common import process, row, run, scratch, stored_counts, timed

import paretope as pt

FIT = """
import sys, time, paretope as pt
pt.Archetypes(6).fit(pt.simulate.points(50_000, 20, 6).cells)
pt.read, pt.fit, pt.save  # imported before the clock starts
start = time.perf_counter()
adata = pt.read(sys.argv[1], lazy=True)
fit = pt.fit(adata, 6)
middle = time.perf_counter()
pt.save(adata, sys.argv[1])
print(middle - start, time.perf_counter() - middle, fit.r2)
"""
PEER = """
import sys, anndata, partipy, scanpy as sc
adata = anndata.read_zarr(sys.argv[1])
sc.pp.normalize_total(adata)
sc.pp.log1p(adata)
sc.pp.highly_variable_genes(adata)
sc.pp.pca(adata, n_comps=50, mask_var=None, svd_solver="covariance_eigh")  # the fastest
partipy.set_obsm(adata, "X_pca", 6)
partipy.compute_archetypes(adata, 6, n_restarts=1, coreset_algorithm="standard",
                           archetypes_only=False)
"""


def stored_embedding(n_cells):
    """Write the cells as anndata does by default, with names of 18 characters."""
    if not (path := scratch(f"embedding_{n_cells}.zarr")).exists():
        adata = ad.AnnData(shape=(n_cells, 0))
        adata.obs_names = [f"cell-{number:013d}" for number in range(n_cells)]
        adata.obsm["X_pca"] = pt.simulate.points(n_cells, 20, 6, random_state=2).cells
        adata.write_zarr(path)
    return path


def pipeline():
    row("Cells × 2,000 genes", "Job", "Seconds", "Peak MB")
    for n_cells in (200_000, 2_000_000):
        path = stored_counts(n_cells)
        job = "paretope", "run", path, "-k", 6, "-o", scratch("out"), "--overwrite", "--lazy"
        row(f"{n_cells:,}", "paretope run", *process(*job)[:2])
        row(f"{n_cells:,}", "scanpy, partipy", *process(sys.executable, "-c", PEER, path)[:2])


def embedding():
    row("Cells × 20", "Read and fit, s", "Save, s", "Peak MB", "R²")
    for n_cells in (2_000_000, 20_000_000):
        _, peak, printed = process(sys.executable, "-c", FIT, stored_embedding(n_cells))
        fit, save, r2 = map(float, printed.split())
        row(f"{n_cells:,}", fit, save, peak, f"{r2:.7f}")


def places():
    from distributed import Client

    row("Cells × 20", "Where", "Seconds", "R²", "Largest move of an archetype")
    for n_cells in (1_000_000, 2_000_000):
        array = zarr.open_array(stored_embedding(n_cells) / "obsm/X_pca", mode="r")
        values = array[:]
        expected = pt.Archetypes(6).fit(values)

        def measure(where, given, n_cells=n_cells, expected=expected):
            seconds, model = timed(lambda: pt.Archetypes(6).fit(given))
            move = float(np.abs(model.archetypes_ - expected.archetypes_).max())
            row(f"{n_cells:,}", where, seconds, f"{model.r2_:.9f}", move)

        measure("memory", values)
        measure("zarr", array)
        with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
            measure("two workers", array)


def whole_run():
    row("1,000,000 × 2,000", "Seconds", "Peak MB")
    code = (
        "import sys, paretope as pt; adata = pt.read(sys.argv[1], lazy=sys.argv[2] == 'zarr');"
        "pt.preprocess(adata); pt.fit(adata, 6); pt.characterize(adata); "
        "pt.characterize(adata, 'quantile')"
    )
    for where in ("memory", "zarr"):
        row(where, *process(sys.executable, "-c", code, stored_counts(1_000_000), where)[:2])


def travel():
    import dask.array
    from distributed import Client

    from paretope.toolkit import workers

    row(
        "Cells × 20",
        "Passes",
        "Largest pass, kB",
        "Median pass, kB",
        "All passes, kB",
        "Sent to each worker, kB",
        "Seconds",
    )
    real_run, real_shared, passes, sent = workers.run, workers.shared, [], []

    def counted_run(*arguments):
        results = list(real_run(*arguments))
        passes.append(len(pickle.dumps(results)) / 1000)
        return iter(results)

    def counted_shared(client, value):
        import cloudpickle

        sent.append(len(cloudpickle.dumps(value)) / 1000)
        return real_shared(client, value)

    workers.run, workers.shared = counted_run, counted_shared
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        for n_cells in (2_000_000, 20_000_000):
            passes.clear(), sent.clear()
            array = dask.array.from_zarr(stored_embedding(n_cells) / "obsm/X_pca")
            seconds, _ = timed(lambda array=array: pt.Archetypes(6).fit(array), 1)
            sizes = max(passes), np.median(passes), sum(passes), sum(sent)
            row(f"{n_cells:,}", len(passes), *(round(each) for each in sizes), seconds)
    workers.run, workers.shared = real_run, real_shared


if __name__ == "__main__":
    run(pipeline, embedding, places, whole_run, travel)
