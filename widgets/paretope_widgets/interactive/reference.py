"""Archetypes to map from, given as a file."""

import os

import pandas as pd
from anndata import AnnData

import paretope as pt
from paretope.toolkit.usage import MAX_ARCHETYPES


def read_reference(path: str | os.PathLike[str]) -> AnnData | pt.Reference | pd.DataFrame:
    """Open a saved reference, a store with a fit, or a table with an archetype in each row.

    Args:
        path: Anything that `paretope.read` opens.

    Returns:
        What `paretope.project` maps: a `Reference`, an AnnData, or archetypes × genes.

    Example:
        >>> import pandas as pd, paretope as pt
        >>> pd.DataFrame({"Alb": [2.5, 0], "Cd3e": [0, 1.5]}, ["liver", "T"]).to_csv("known.csv")
        >>> pt.widgets.read_reference("known.csv").shape
        (2, 2)
    """
    adata = pt.read(path, lazy=True, genes_in="columns")
    if pt.is_reference(adata):
        return pt.read_reference(adata)
    return adata if pt.get_keys(adata) or adata.n_obs > MAX_ARCHETYPES else adata.to_df()
