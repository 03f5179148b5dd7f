"""An AnnData's embedding as plugins that try several numbers of archetypes see it."""

from dataclasses import replace
from functools import partial

from anndata import AnnData

from paretope._data.annotations import Annotations
from paretope._data.expression import Expression
from paretope._store.entries import digest
from paretope._store.expression import expression_layer, read_expression, with_moments
from paretope._store.genes import gene_rows
from paretope._store.matrices import has_matrix, memory_of
from paretope._store.space import Space
from paretope._types import Array
from paretope.errors import InputError, ParetopeError
from paretope.plugins import Basis, Context, Embedder
from paretope.plugins._registry import blame, recreate


def basis_of(
    adata: AnnData, space: Space, rows: Array, annotations: Annotations, context: Context
) -> Basis:
    """Return the cells in `rows`, in all the dimensions that `space` may use."""
    made, widest = space.made(adata), space.widest
    own = made if space.embedding else None
    cells = widest.all_cells(adata)
    cells = space.weighted(adata, cells if len(rows) == adata.n_obs else cells.subset(rows), rows)
    layer = expression_layer(adata, made, None)

    def expression() -> Expression | None:
        if not has_matrix(adata, layer) or space.of_neighbourhoods:
            return None
        try:
            quiet = replace(context, quiet=True)
            found = read_expression(adata, quiet, made, glance=True, all_rows=True)
        except InputError:  # a fit needs only its embedding
            if own is not None:
                raise
            return None
        found = with_moments(made, replace(found.subset(rows), annotations=annotations))
        return found.over(own.baselines(rows, gene_rows(adata, own)) if own else None)

    identity = space.axes or digest(space.all_cells(adata).fingerprints())
    settings = own.record["order"] if own and "order" in own.record else None
    key = digest(identity, settings, space.rep, space.for_k(2).dims, widest.dims, rows)
    traits = made is not None and own is not None and made.record["values"] == "traits"
    basis = Basis(
        cells,
        None if traits or space.n_signal is None else min(space.n_signal, cells.n_dims),
        lambda k: [widest.dims.index(dim) for dim in space.for_k(k).dims],
        annotations,
        memory=memory_of(adata, layer, key),
        _read_expression=expression,
    )
    if own is None or not own.record.get("relearns") or space.rep != own.reps[0]:
        return basis
    if not own.has_same_cells() or space.chosen is not None:
        return basis
    try:
        return replace(
            basis, relearn=partial(_relearned, recreate(Embedder, own.record["embedder"]))
        )
    except ParetopeError:  # results may be opened where their embedder is not installed
        return basis


def _relearned(plugin: Embedder, expression: Expression, rows: Array, n_dims: int) -> Array | None:
    with blame(plugin):
        return plugin.relearn(expression, rows, n_dims)
