"""From a matrix to an embedding."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope import defaults
from paretope._data.background import IN_TISSUE
from paretope._data.expression import Expression
from paretope._data.reading import Values
from paretope._fitting.checks import is_matrix, is_state
from paretope._store.annotating import annotations_of
from paretope._store.candidates import named_layer
from paretope._store.embeddings import KEY, ROLE, USUAL_REPS, Embedded
from paretope._store.entries import require_free
from paretope._store.expression import decide
from paretope._store.foreign import takes_containers
from paretope._store.groups import Grouping
from paretope._store.matrices import has_expression, has_matrix
from paretope._store.preprocessing import write_embedding
from paretope._store.references import is_reference
from paretope._verbs.choosing import CellChoice, chosen_mask
from paretope._verbs.groups import by_group
from paretope.errors import InputError
from paretope.plugins import Context, Embedder, Embedding, create
from paretope.plugins._context import Seed, seed_record
from paretope.plugins._registry import blame, provenance, recreate, require


@takes_containers
@by_group()
def preprocess(
    adata: AnnData,
    embedder: str | Embedder = defaults.EMBEDDER,
    *,
    cells: CellChoice | None = None,
    groupby: str | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    values: Values | None = None,
    feature_types: str | Sequence[str] | None = None,
    all_rows: bool = False,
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
        cells: Embed only these cells: a mask, row numbers or names. Fits leave the others out.
        groupby: Do this for each group of cells that this `obs` column names, as for that group
            alone. `get_groups` then gives their results.
        layer: Read this layer, or `"X"`. By default `X` is read, unless a layer or `raw` holds
            values that are nearer to counts.
        use_raw: True reads `raw.X`, for the genes in `var`. False reads `X`, or the `layer`.
        values: What the matrix holds. By default the values themselves tell.
        feature_types: Analyse the features of these types, such as `"antibodies"`, or `"all"`. By
            default the genes are analysed, and any other features are set aside.
        all_rows: Also fit the rows that seem to be no cells: empty droplets, spots beside the
            tissue, and an instrument's background.
        key_added: Store the embedding in `obsm` under this name, beside any others. By default the
            embedder names it, and the default embedder's name for it is `X_pca`.
        random_state: Seeds every random choice.
        cancel: Set it, from another thread, to stop.
        **parameters: The embedder's parameters, such as `n_top_genes` or `n_dims`. `baseline_key`
            names the `obs` column of samples, to find the programs that they share.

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
    if is_reference(adata):
        raise InputError("This is a reference, which holds no cells. Map it with paretope.project.")
    before = Embedded.under(adata, key)
    if key in adata.obsm and not before.own_reps(key):
        raise InputError(f"obsm[{key!r}] holds other data. Choose another key_added.")
    context, chosen = Context.seeded(random_state, cancel), chosen_mask(adata, cells)
    layer = named_layer(layer, use_raw)
    decided = decide(adata, context, layer, values, feature_types)
    for sentence in decided.sentences(but_modalities="modalities" in plugin.supports):
        context.note(sentence)
    if layer is None and decided.source.layer is not None and has_matrix(adata, None):
        context.note(
            "X is further from counts. To read it all the same, pass layer='X' (--layer X)."
        )
    real = np.ones(adata.n_obs, bool) if all_rows else decided.cells(context)
    kept = real if chosen is None else real & chosen
    everything = decided.expression(kept)
    passed_over = real & ~kept & (everything.size_factors > 0)
    everything = replace(everything, size_factors=everything.size_factors * kept)
    rows = np.flatnonzero(everything.size_factors)
    if chosen is not None:
        if not len(rows):
            raise InputError("None of the rows that cells chooses is a cell with counts.")
        context.note(f"Embedding the {len(rows):,} chosen cells. The others get NaN usages.")
    if not real.all():
        context.note("Those rows get NaN usages. To fit them too, pass all_rows=True (--all-rows).")
    if n_empty := np.count_nonzero(kept) - len(rows):
        context.note(f"{n_empty:,} cells have no counts, and are left out of fits.")
    annotations = annotations_of(adata, context, source=decided.source)
    if not real.all() and IN_TISSUE in adata.obs:
        annotations.read.add(f"obs/{IN_TISSUE}")
    expression = replace(everything, annotations=annotations).subset(rows)
    with blame(plugin):
        embedding = plugin.embed(expression, context)
    _check(plugin, embedding, expression)
    record = {
        **made_by["parameters"],
        "embedder": made_by,
        "criteria": plugin.criteria,
        "relearns": type(plugin).relearn is not Embedder.relearn and embedding.relearnable,
        "asked": {
            "layer": layer,
            "values": values,
            "feature_types": [feature_types] if isinstance(feature_types, str) else feature_types,
            "all_rows": bool(all_rows),
        },
        "key_added": key_added,
        "random_state": seed_record(random_state),
    }
    write_embedding(before, embedding, decided, everything, expression, record, passed_over)


def first_embedding(
    grouping: Grouping, options: Mapping[str, Any]
) -> Callable[[AnnData], None] | None:
    """Return what embeds a group that lacks a current embedding, as the other groups were.

    If none has been embedded, the model is the latest embedding of all cells.
    """
    if options.get("use_rep") is not None or not has_expression(grouping.adata):
        return None
    whole = Embedded.find(grouping.adata)
    model = grouping.latest_embedding or (whole.record if whole else {})
    settings = {"random_state": options.get("random_state", 0), **model.get("asked", {})}
    if "embedder" in model:
        settings["embedder"] = recreate(Embedder, model["embedder"])
    return partial(_unless_embedded, settings)


def _unless_embedded(settings: Mapping[str, Any], group: AnnData) -> None:
    made = Embedded.find(group)
    if made is None or made.problem() or not made.has_same_cells():
        preprocess(group, **settings)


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
    if (own := result.baselines) is not None:
        valid = all(is_matrix(e, len(own.factors), n_genes) for e in (own.factors, own.offsets))
        valid = valid and own.factors.min() > 0 and is_matrix(own.samples, n_cells)
        valid = valid and bool(np.isin(own.samples, range(len(own.factors))).all())
        require(plugin, valid, "baselines must give each cell a row of positive factors")
    require(plugin, is_state(result.state), "state must hold numeric arrays")
    valid = result.dimensions is None or isinstance(result.dimensions, pd.DataFrame)
    require(plugin, valid, "dimensions must be a DataFrame")
