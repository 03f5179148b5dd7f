"""One value a cell, by name, for colouring."""

from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope._data.cells import Cells
from paretope._data.source import Source
from paretope._store.embeddings import Embedded
from paretope._store.entries import read_entry
from paretope._store.expression import read_expression
from paretope._store.lineage import Lineage
from paretope._store.matrices import has_matrix
from paretope.errors import unknown
from paretope.plugins import Context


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
    if has_matrix(adata, None) and kind in (None, "gene"):
        expression = read_expression(adata, Context.seeded(), Embedded.find(adata), glance=True)
        places = np.concatenate([np.flatnonzero(genes == name) for genes in expression.spellings])
        if len(places):
            gene = expression.of_genes(places[:1])
            values = gene.stack(lambda block: block.log.toarray()[:, 0])
            return pd.Series(values, adata.obs_names, name=name)
    if kind is not None:
        valid = {"obs": adata.obs.columns, "archetype": archetypes, "gene": adata.var_names}
        raise unknown(kind.replace("obs", "obs column"), name, valid[kind])
    raise unknown(
        "archetype, obs column or gene", name, [*archetypes, *adata.obs, *adata.var_names]
    )
