"""The default solver beside partipy and SPAMS, its seeds, its growth and its start-up."""

import itertools
import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from common import data, embedding, exact_r2, row, run, timed

import paretope as pt


def simulated(n_cells, n_dims=20, k=6):
    return pt.simulate.points(n_cells, n_dims, k, random_state=1).cells


def partipy_fit(values, k, **options):
    import partipy

    return partipy.AA(k, **options).fit(values).Z


def spams_fit(values, k):
    import spams

    columns = np.asfortranarray(values.T, dtype=np.float64)
    return spams.archetypalAnalysis(columns, p=k, returnAB=True)[0].T


def compare(label, values, k, peer=partipy_fit, **options):
    peer(values[:500], min(k, 6), **options)
    pt.Archetypes(min(k, 6)).fit(values[:30_000])
    seeds = itertools.count()
    ours, model = timed(lambda: pt.Archetypes(k, random_state=next(seeds)).fit(values), repeats=7)
    theirs, positions = timed(lambda: peer(values, k, **options), repeats=3)
    scores = (f"{exact_r2(values, each):.5f}" for each in (model.archetypes_, positions))
    row(label, k, ours, theirs, f"{theirs / ours:,.0f}", *scores)


def small():
    row("Input", "K", "paretope, s", "Peer, s", "Times faster", "R²", "Peer's R²")
    for name, k in [("enterocytes", 5), ("pbmc", 6), ("pbmc", 9), ("cortex", 6)]:
        compare(name, embedding(name), k)
    compare("20,000 × 20, SPAMS", simulated(20_000), 6, spams_fit)
    compare("100,000 × 20", simulated(100_000), 6)


def large():
    values = simulated(1_000_000)
    compare("1,000,000 × 20, 10% coreset", values, 6, coreset_algorithm="standard")
    compare("1,000,000 × 20", values, 6)


def many_archetypes():
    compare("100,000 × 50", simulated(100_000, 50, 30), 30)


def seeds():
    row("Embedding", "K", "Best known R²", "Lowest of 100 seeds", "Within 1e-4")
    for case in pd.read_csv(data("embeddings/best_known.csv")).itertuples():
        values, k = embedding(case.embedding), case.n_archetypes
        r2 = np.array([pt.Archetypes(k, random_state=seed).fit(values).r2_ for seed in range(100)])
        row(case.embedding, k, str(case.best_r2), f"{r2.min():.5f}", sum(r2 > case.best_r2 - 1e-4))


def growth():
    row("Cells", "D", "K", "Seconds", "Peak extra MB", "Limit, MB")
    sizes = [(10**power, 20, 6) for power in (4, 5, 6, 7)]
    sizes += [
        (100_000, d, k)
        for d, k in [(2, 3), (200, 6), (20, 8), (20, 9), (20, 12), (50, 20), (50, 30)]
    ]
    for n_cells, n_dims, k in sizes:
        values = simulated(n_cells, n_dims, k)
        seconds, _ = timed(lambda values=values, k=k: pt.Archetypes(k).fit(values), 3, patience=5)
        tracemalloc.start()  # sees numpy's and numba's allocations
        usage = pt.Archetypes(k).fit(values).usage_
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        row(
            f"{n_cells:,}",
            n_dims,
            k,
            seconds,
            round(peak / 1e6),
            round((2 * values.nbytes + usage.nbytes) / 1e6),
        )


def tenfold():
    row("Input", "1,000,000 cells, s", "10,000,000, s", "Times as long")
    for seed in range(6):
        inputs = (pt.simulate.points(n, 20, 6, random_state=seed).cells for n in (10**6, 10**7))
        few, many = (timed(partial(pt.Archetypes(6).fit, each), 3)[0] for each in inputs)
        row(seed, few, many, many / few)


def startup():
    with tempfile.TemporaryDirectory() as folder:

        def seconds(*command, repeats=5):
            environment = {**os.environ, "NUMBA_CACHE_DIR": folder}
            call = {"env": environment, "cwd": folder, "check": True, "capture_output": True}
            return timed(lambda: subprocess.run(command, **call), repeats)[0]

        job = "paretope", "run", data("counts/pancreas.h5ad").resolve(), "-o", "out", "--overwrite"
        row("paretope run on pancreas, compiling", seconds(*job, repeats=1))
        row("the same, compiled", seconds(*job))
        row("import paretope", seconds(sys.executable, "-c", "import paretope"))
        row("paretope --help", seconds("paretope", "--help"))


if __name__ == "__main__":
    run(small, large, many_archetypes, seeds, growth, tenfold, startup)
