"""Timing, scoring and inputs for the benchmarks. Each script prints Markdown table rows."""

import os
import statistics
import sys
import time
from pathlib import Path

import numpy as np

from paretope.plugins import Cells, hooks
from paretope.toolkit.usage import solve_usage

hooks.unregister(name="console")


def data(path):
    return Path(os.environ["PARETOPE_TEST_DATA"], path)


def embedding(name):
    return np.load(data(f"embeddings/{name}.npy"))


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
