"""Timing, scoring and inputs for the benchmarks. Each script prints Markdown table rows."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from paretope.plugins import Cells, hooks
from paretope.toolkit.usage import solve_usage

hooks.unregister(name="console")
warnings.simplefilter("ignore")


def data(path):
    return Path(os.environ["PARETOPE_TEST_DATA"], path)


def embedding(name):
    return np.load(data(f"embeddings/{name}.npy"))


def sparse_counts(n_cells, n_genes=2000, k=6, depth=300, seed=3):
    """Return counts drawn molecule by molecule, which is quick for millions of shallow cells.

    `obs` has 16 donors in two conditions, and `obsm` positions with patches of each archetype.
    """
    rng = np.random.default_rng(seed)
    programs = rng.lognormal(0, 1, n_genes) * np.where(rng.random((k, n_genes)) < 0.05, 10, 1)
    ends = np.cumsum(programs, axis=1) / programs.sum(axis=1, keepdims=True)
    genes = np.concatenate([np.searchsorted(each, np.arange(2**16) / 2**16) for each in ends])
    places, blocks = rng.random((n_cells, 2)), []
    waves = rng.normal(0, 9, (2, k)), rng.uniform(0, 6, k)
    for part in np.array_split(places, n_cells // 20_000 + 1):
        usage = rng.gamma(0.1 + 0.4 * (1 + np.sin(part @ waves[0] + waves[1])))
        usage /= usage.sum(axis=1, keepdims=True)
        molecules = rng.poisson(usage * rng.lognormal(np.log(depth), 0.25, (len(part), 1)))
        sources = np.repeat(np.tile(np.arange(k) << 16, len(part)), molecules.ravel())
        drawn = genes[sources + rng.integers(2**16, size=len(sources))].astype(np.int32)
        starts = np.append(0, np.cumsum(molecules.sum(axis=1)))
        block = sparse.csr_matrix(
            (np.ones(len(drawn), np.float32), drawn, starts), (len(part), n_genes)
        )
        blocks.append(block.tocsc().tocsr())  # which sorts
        blocks[-1].sum_duplicates()
    donors = rng.integers(16, size=n_cells)
    obs = {
        "donor": pd.Categorical(donors).rename_categories(str),
        "condition": pd.Categorical.from_codes(donors % 2, ["a", "b"]),
    }
    adata = AnnData(
        sparse.vstack(blocks, "csr"), obs, obsm={"spatial": places * 10 * np.sqrt(n_cells)}
    )
    adata.var_names = [f"gene{number}" for number in range(n_genes)]
    return adata


def process(*command, limit=None):
    """Run a command, and return its seconds, its peak memory in MB and what it printed."""
    # A child's peak starts at its parent's size, so a small process stands between.
    watcher = (
        "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000); sys.exit(code)"
    )
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", watcher, *map(str, command)],
        capture_output=True,
        text=True,
        timeout=limit,
    )
    seconds = time.perf_counter() - start
    assert done.returncode == 0, done.stderr[-2000:]
    *printed, peak = done.stdout.splitlines()
    return seconds, round(float(peak)), "\n".join(printed)


def scratch(name):
    """Return a path for a large input, which later runs reuse."""
    folder = Path(tempfile.gettempdir(), "paretope-benchmarks")
    folder.mkdir(exist_ok=True)
    return folder / name


def stored_counts(n_cells):
    if not (path := scratch(f"counts_{n_cells}.zarr")).exists():
        adata = sparse_counts(n_cells)
        del adata.obsm["spatial"]
        adata.write_zarr(path)
    return path


def timed(function, repeats=5, patience=20):
    """Return the median seconds and the last result. Repeats stop after `patience` seconds."""
    seconds = []
    while len(seconds) < repeats and sum(seconds) < patience:
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def exact_r2(values, positions):
    """Score any method's archetypes by solving the usages of all cells exactly."""
    cells = Cells(values)
    return cells.r2(solve_usage(cells, positions).residuals.sum())


def row(*fields):
    texts = (f"{field:.3g}" if isinstance(field, float) else str(field) for field in fields)
    print("|", " | ".join(texts).replace("e+0", "e"), "|", flush=True)


def run(*benchmarks):
    """Run the benchmarks named on the command line, or all."""
    for benchmark in benchmarks:
        if benchmark.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            print(f"\n{benchmark.__name__}")
            benchmark()
