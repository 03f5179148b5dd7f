"""From a matrix to an embedding."""

import threading
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope import defaults
from paretope._data.expression import Expression
from paretope._data.survey import Values
from paretope._fitting.checks import is_matrix, is_state
from paretope._store.annotating import annotations_of
from paretope._store.embeddings import KEY, ROLE, USUAL_REPS, Embedded
from paretope._store.entries import require_free
from paretope._store.expression import survey_expression
from paretope._store.preprocessing import write_embedding
from paretope.errors import InputError
from paretope.plugins import Context, Embedder, Embedding, create
from paretope.plugins._context import Seed, seed_record
from paretope.plugins._registry import blame, provenance, require

_READINGS = {
    "counts": "counts, which are normalised and logged as they are read",
    "log": "log-normalised values, which are used as they are",
    "scaled": "scaled values, which are used as they are",
    "traits": "traits, which are standardised",
}


def preprocess(
    adata: AnnData,
    embedder: str | Embedder = defaults.EMBEDDER,
    *,
    layer: str | None = None,
    values: Values | None = None,
    key_added: str | None = None,
    random_state: Seed = 0,
    cancel: threading.Event | None = None,
    **parameters: Any,
) -> None:
    """Embed the cells, and record their size factors and how many dimensions exceed noise.

    `X` is not changed, and an embedding of your own is not overwritten. Later fits use the new
    embedding unless they name another.

    Args:
        adata: Cells × genes, or individuals × traits.
        embedder: A plugin's name, or a configured instance.
        layer: Read this layer instead of `X`.
        values: What the matrix holds. By default the values themselves tell.
        key_added: Store the embedding in `obsm` under this name, beside any others. By default the
            embedder names it, and the default embedder's name for it is `X_pca`.
        random_state: Seeds every random choice.
        cancel: Set it, from another thread, to stop.
        **parameters: The embedder's parameters, such as `n_top_genes`, `n_dims` or `batch_key`.

    Returns:
        Nothing. The embedding is written to `obsm`, its record to `uns`, and the size factors and
        the genes' statistics to columns of `obs` and `var` whose names begin with `paretope_`.

    Example:
        >>> import paretope as pt
        >>> adata = pt.simulate.counts(300, 200)
        >>> pt.preprocess(adata, n_top_genes=100)
        >>> adata.obsm["X_pca"].shape
        (300, 50)
    """
    plugin = create(Embedder, embedder, **parameters)
    made_by = provenance(plugin)
    usual = plugin.obsm_key or f"X_{made_by['name']}"
    key = key_added if key_added is not None else KEY if usual == USUAL_REPS[0] else usual
    require_free(adata, key, ROLE)
    before = Embedded.under(adata, key)
    if key in adata.obsm and not before.own_reps(key):
        raise InputError(f"obsm[{key!r}] holds other data. Choose another key_added.")
    context = Context.seeded(random_state, cancel)
    everything = survey_expression(adata, context, layer, values)
    rows = np.flatnonzero(everything.size_factors)
    expression = replace(everything, annotations=annotations_of(adata, context)).subset(rows)
    context.note(f"Read {adata.n_obs:,} × {adata.n_vars:,} {_READINGS[expression.values]}.")
    if n_empty := adata.n_obs - len(rows):
        context.note(f"{n_empty:,} cells have no counts, and are left out of fits.")
    with blame(plugin):
        embedding = plugin.embed(expression, context)
    _check(plugin, embedding, expression)
    record = {
        **made_by["parameters"],
        "embedder": made_by,
        "criteria": plugin.criteria,
        "relearns": type(plugin).relearn is not Embedder.relearn,
        "layer": layer,
        "key_added": key_added,
        "random_state": seed_record(random_state),
    }
    write_embedding(before, embedding, everything, expression, record)


def _check(plugin: Embedder, result: Any, expression: Expression) -> None:
    require(plugin, isinstance(result, Embedding), "it must return an Embedding")
    n_cells, n_genes = expression.n_cells, len(expression.genes)
    width = max(np.shape(result.coordinates)[1:], default=0) or 1
    for each in (result.coordinates, *[result.corrected] * (result.corrected is not None)):
        valid = is_matrix(each, n_cells, width)
        require(plugin, valid, f"its coordinates must be a finite array of {n_cells} rows")
    valid = result.dims is None or len(set(result.dims) & set(range(width))) == len(result.dims)
    require(plugin, valid, f"dims must be distinct numbers below {width}")
    valid = result.loadings is None or is_matrix(result.loadings, n_genes, width)
    require(plugin, valid, f"loadings must be a finite {n_genes} × {width} array")
    for mask in (result.variable, result.eligible):
        valid = mask is None or (np.shape(mask) == (n_genes,) and np.asarray(mask).dtype == bool)
        require(plugin, valid, f"variable and eligible must each be a mask of {n_genes} genes")
    valid = result.weights is None or (
        is_matrix(result.weights, n_cells) and result.weights.min() > 0
    )
    require(plugin, valid, "it must give each cell a positive weight, or none")
    require(plugin, is_state(result.state), "state must hold numeric arrays")
    valid = result.dimensions is None or isinstance(result.dimensions, pd.DataFrame)
    require(plugin, valid, "dimensions must be a DataFrame")
