"""Archetypes to map from, given as a file."""

import os

import pandas as pd
from anndata import AnnData

import paretope as pt
from paretope.toolkit.usage import MAX_ARCHETYPES


def read_reference(path: str | os.PathLike[str]) -> AnnData | pd.DataFrame:
    """Open a store with a fit, or else a table of profiles with an archetype in each row."""
    adata = pt.read(path, lazy=True, genes_in="columns")
    return adata if pt.get_keys(adata) or adata.n_obs > MAX_ARCHETYPES else adata.to_df()
