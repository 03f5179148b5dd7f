"""One value a cell, by name, for colouring."""

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope._store.entries import read_entry
from paretope._store.preprocessing import read_expression
from paretope.errors import unknown
from paretope.plugins import Context


def get_values(adata: AnnData, name: str, *, key: str = "archetypes") -> pd.Series:
    """Return an `obs` column, an archetype's column of `obsm[key]`, or a gene's log expression."""
    if name in adata.obs:
        return adata.obs[name]
    archetypes = list(read_entry(adata, key).get("names", ()))
    if name in archetypes:
        return pd.Series(adata.obsm[key][:, archetypes.index(name)], adata.obs_names, name=name)
    if adata.X is not None and adata.n_vars:
        expression = read_expression(adata, Context.seeded())
        column = np.concatenate([np.flatnonzero(genes == name) for genes in expression.spellings])[
            :1
        ]
        if len(column):
            values = expression.stack(lambda block: block.log[:, column].toarray()[:, 0])
            return pd.Series(values, adata.obs_names, name=name)
    raise unknown(
        "archetype, obs column or gene", name, [*archetypes, *adata.obs, *adata.var_names]
    )
