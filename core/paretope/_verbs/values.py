"""One value a cell, by name, for colouring."""

from dataclasses import replace
from itertools import chain
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope._data.cells import Cells
from paretope._data.expression import Expression
from paretope._data.names import assembled
from paretope._data.source import Source
from paretope._store.embeddings import Embedded
from paretope._store.entries import read_entry
from paretope._store.expression import read_decided, read_expression, read_set_aside
from paretope._store.foreign import takes_containers
from paretope._store.genes import kinds_of, symbols_of
from paretope._store.lineage import Lineage
from paretope._store.matrices import has_expression
from paretope._types import Array
from paretope.errors import unknown
from paretope.plugins import Context
from paretope.toolkit.genes import find_gene


@takes_containers
def get_values(
    adata: AnnData,
    name: str,
    *,
    key: str = "archetypes",
    kind: Literal["obs", "archetype", "gene"] | None = None,
) -> pd.Series:
    """Return an `obs` column, an archetype's column of `obsm[key]`, or a gene's log expression.

    Args:
        adata: Any AnnData.
        name: The name of a column, an archetype or a gene. They are looked for in that order.
            A gene may be in another letter case, set aside as an antibody is, or only in `raw`.
        key: The key of the fit or mapper's result that an archetype belongs to.
        kind: Look only among the names of this kind.

    Returns:
        One value for each cell, indexed by the cells' names.

    Example:
        >>> adata = pt.testing.planted()
        >>> pt.get_values(adata, "gene7").index.equals(adata.obs_names)
        True
    """
    lineage = Lineage(adata)
    if name in adata.obs and kind in (None, "obs"):
        return adata.obs[name]
    archetypes = list(read_entry(adata, key).get("names", ()))
    if name in archetypes and kind in (None, "archetype"):
        lineage.require(key)
        column = Cells(Source.of(adata.obsm[key], [archetypes.index(name)])).load()
        return pd.Series(column[:, 0], adata.obs_names, name=name)
    genes = _spellings(adata.var) if kind in (None, "gene") and has_expression(adata) else []
    only_raw = _spellings(adata.raw.var) if genes and adata.raw is not None else []
    if genes and (row := find_gene(genes, name)) is not None:
        return pd.Series(_of_feature(adata, row), adata.obs_names, name=name)
    if only_raw and (row := find_gene(only_raw, name)) is not None:
        raw = assembled(adata.obs[[]], X=adata.raw.X, var=adata.raw.var)
        return pd.Series(_of_feature(raw, row), adata.obs_names, name=name)
    features = [each for names in (*genes, *only_raw) for each in names]
    valid = {"archetype": archetypes, "obs": list(adata.obs), "gene": features}
    if kind is not None:
        raise unknown(kind.replace("obs", "obs column"), name, dict.fromkeys(valid[kind]))
    raise unknown("archetype, obs column or gene", name, dict.fromkeys(chain(*valid.values())))


def _spellings(var: pd.DataFrame) -> list[pd.Index]:
    symbols = symbols_of(var) if isinstance(var, pd.DataFrame) else None
    return [var.index] if symbols is None else [var.index, symbols]


def _of_feature(adata: AnnData, row: int) -> Array:
    """Return the log values of a row of `var`. Logarithms keep the user's own normalisation."""
    context, made = replace(Context.seeded(), quiet=True), Embedded.find(adata)
    decided, name = read_decided(adata, context, made, None, glance=True), adata.var_names[row]
    if aside := name not in adata.var_names[decided.gene_rows]:
        decided = read_set_aside(decided.source, kinds_of(adata)[row], context)
    if decided.reading.kind == "logged":
        matrix = decided.source.stored.of_columns(np.array([row]))
        parts = matrix.blocks.anywhere(matrix.visiting(lambda _, block: block.toarray()[:, 0]))
        return np.concatenate(list(parts)) * np.log(decided.reading.base or np.e)
    if aside:
        return _column(decided.expression(), name)
    return _column(read_expression(adata, context, made, glance=True, all_rows=True), name)


def _column(expression: Expression, name: str) -> Array:
    gene = expression.of_genes(np.flatnonzero(expression.genes == name))
    return gene.stack(lambda block: block.log.toarray()[:, 0])
