"""The planted data, and how each kind of plugin is run on it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

import paretope as pt
from paretope import defaults
from paretope.plugins import Optimizer, Plugin, create, hooks

K = 3
METHODS = {
    "embedder": "embed",
    "initializer": "initialize",
    "coreset": "sample",
    "optimizer": "optimize",
    "criterion": "evaluate",
    "characterizer": "characterize",
    "mapper": "map",
}


def planted() -> AnnData:
    """Return the checks' cells: 600 × 300 counts from three archetypes, preprocessed and fitted.

    Returns:
        A new copy. `var["marker_of"]` gives each marker gene's true archetype. `obs` has that
        archetype's usage as `program0` to `program2`, with `donor` and `condition`; treated donors
        lean to program 0. `uns["gene_sets"]` is a network with one set of markers for each program.
        In `obsm["spatial"]`, cells with similar usages lie together.

    Example:
        >>> pt.get_fit(pt.testing.planted()).names
        ('A1', 'A2', 'A3')
    """
    return _planted().copy()


@cache
def _planted() -> AnnData:
    adata = pt.simulate.counts(600, 300, K, fold_change=12, depth=4000, dispersion=0.02)
    usage, markers = adata.obsm["true_usage"], adata.var["marker_of"]
    rng = np.random.default_rng(0)
    for k in range(K):
        adata.obs[f"program{k}"] = usage[:, k]
    treated = rng.random(adata.n_obs) < 0.15 + 0.7 * usage[:, 0]
    adata.obs["condition"] = pd.Categorical(np.where(treated, "treated", "control"))
    adata.obs["donor"] = pd.Categorical(
        [f"d{i}" for i in rng.integers(4, size=adata.n_obs) + 4 * treated]
    )
    adata.obsm["spatial"] = usage[:, :2] + rng.normal(0, 0.1, (adata.n_obs, 2))
    markers = markers[markers >= 0]
    adata.uns["gene_sets"] = pd.DataFrame(
        {"source": [f"program{k}" for k in markers], "target": markers.index}
    )
    with quietly():
        pt.preprocess(adata, n_dims=5)
        pt.fit(adata, K)
    return adata


def example(cls: type[Plugin]) -> Plugin:
    """Configure a plugin for the planted data.

    Args:
        cls: The plugin's class.

    Returns:
        An instance with the class's `example_parameters`.

    Example:
        >>> ulm = pt.plugins.load_offer(pt.plugins.find("characterizer", "ulm"))
        >>> list(pt.testing.example(ulm).net)
        ['source', 'target']
    """
    return cls(**cls.example_parameters(planted()))


def run(plugin: Any, adata: AnnData, cancel: threading.Event | None = None) -> dict[str, Any]:
    """Run `plugin` through its verb, and return the result."""
    with quietly():
        if plugin.kind == "embedder":
            pt.preprocess(adata, plugin, cancel=cancel)
            pt.fit(adata, K)
        elif plugin.kind == "criterion":
            pt.select(adata, range(2, 6), criteria=plugin, n_dims=5, cancel=cancel)
        elif plugin.kind == "characterizer":
            findings = pt.characterize(adata, plugin, key_added="checked", cancel=cancel)
            return {"table": findings.table, **findings.details, **findings.per_cell}
        elif plugin.kind == "mapper":
            pt.project(adata, adata, plugin, key_added="checked", cancel=cancel)
        else:
            # The refiner, and the default optimizer's search, would make up for a poor plugin.
            pt.preprocess(adata, n_dims=5, straighten=False)
            recipe = {
                "optimizer": create(Optimizer, defaults.OPTIMIZER, effort=0),
                plugin.kind: plugin,
            }
            pt.fit(adata, K, cancel=cancel, **recipe)
    return stored(plugin.kind, adata)


def stored(kind: str, adata: AnnData) -> dict[str, Any]:
    """Return the arrays and tables that `run` left in `adata`."""
    if kind == "criterion":
        selection = pt.get_selection(adata)
        return {"table": selection.table, "reason": selection.reason, **selection.details}
    if kind == "characterizer":
        findings = pt.get_findings(adata)["checked"]
        return {"table": findings.table, **findings.details, **findings.per_cell}
    if kind == "mapper":
        return {"values": adata.obsm["checked"], **pt.get_placement(adata, "checked").per_cell}
    fit = pt.get_fit(adata)
    return {"positions": fit.positions, "usage": fit.usage, "programs": fit.programs, **fit.state}


@contextmanager
def quietly() -> Iterator[None]:
    """Keep notes and progress bars off the console."""
    console = hooks.get_plugin("console") and hooks.unregister(name="console")
    try:
        yield
    finally:
        if console:
            hooks.register(console, "console")
