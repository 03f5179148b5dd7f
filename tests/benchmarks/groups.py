"""`paretope run --groupby`, beside one run on all of the cells."""

import resource
import shutil
import sys

import anndata as ad
import numpy as np
from common import process, row, run, scratch, sparse_counts


def study(n_cells, n_types):
    """Return a store of shuffled cell types, each with three archetypes of its own."""
    if not (path := scratch(f"types_{n_cells}.zarr")).exists():
        types = {
            f"type {n}": sparse_counts(n_cells // n_types, k=3, seed=n) for n in range(n_types)
        }
        adata = ad.concat(types, label="cell_type", index_unique="-")
        del adata.obsm["spatial"]
        adata[np.random.default_rng(0).permutation(adata.n_obs)].copy().write_zarr(path)
    return path


def cpu_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def compare(n_cells, n_types):
    row("Cells", "Run", "Seconds", "CPU, s", "Peak, MB", "result.zarr, MB", "report.html, MB")
    path, out = study(n_cells, n_types), scratch("groups_out")
    for label, options in {"all at once": [], f"{n_types} types": ["--groupby=cell_type"]}.items():
        shutil.rmtree(out, ignore_errors=True)
        before = cpu_seconds()
        command = "import sys; from paretope_widgets.cli import main; sys.exit(main())"
        seconds, peak, _ = process(sys.executable, "-c", command, "run", path, "-o", out, *options)
        stored = sum(each.stat().st_size for each in (out / "result.zarr").rglob("*"))
        report = (out / "report.html").stat().st_size
        cpu = cpu_seconds() - before
        row(f"{n_cells:,}", label, seconds, cpu, peak, stored / 1e6, report / 1e6)


def small():
    compare(2000, 4)


def large():
    compare(1_000_000, 20)


if __name__ == "__main__":
    run(small, large)
