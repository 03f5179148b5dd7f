"""Which rows of `var` an AnnData's expression has as its genes."""

import re

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope._data.features import chosen_features, feature_kinds
from paretope._store.embeddings import SET_ASIDE, Embedded
from paretope._store.origin import read_origin
from paretope._types import Array

_SYMBOL_COLUMNS = re.compile(r"((gene|hgnc|mgi)_?)?symbols?|(gene|feature)_?names?")
_ID_COLUMNS = re.compile(r"(gene|feature)_?ids?|ensembl(_gene)?(_?ids?)?|accession")


def kinds_of(adata: AnnData, values: str | None = None) -> Array:
    """Return what each feature is, in a matrix that is said to hold `values`."""
    traits = (values or read_origin(adata).get("values")) == "traits"
    return feature_kinds(adata.var, adata.n_obs, traits=traits)


def analysed(adata: AnnData, made: Embedded | None) -> Array:
    """Return a mask of the features that are not set aside."""
    if made is not None and (aside := made.part("var", SET_ASIDE)) is not None:
        return ~aside.isin([1]).to_numpy()
    if made is not None and made.record and not made.record.get("set_aside"):
        return np.ones(adata.n_vars, bool)
    return chosen_features(kinds_of(adata), None)


def first_of_each_name(adata: AnnData, features: Array) -> Array:
    """Return a mask of `features` without the later ones of a repeated name."""
    first = features.copy()
    first[features] = ~(
        adata.var_names if features.all() else adata.var_names[features]
    ).duplicated()
    return first


def gene_rows(adata: AnnData, made: Embedded | None) -> Array:
    """Return a mask of the rows of `var` that stand for the genes of `read_expression`."""
    return first_of_each_name(adata, analysed(adata, made))


def per_gene(rows: Array, values: Array) -> Array:
    """Spread values for the genes in a mask of `var`'s rows over all rows. The others get zeros."""
    spread = np.zeros((len(rows), *values.shape[1:]), values.dtype)
    spread[rows] = values
    return spread


def symbols_of(var: pd.DataFrame) -> pd.Index | None:
    """Return the genes' symbols, if a column has them and they are not their names."""
    return _other_names(var, _SYMBOL_COLUMNS)


def ids_of(var: pd.DataFrame) -> pd.Index | None:
    """Return the genes' identifiers likewise."""
    return _other_names(var, _ID_COLUMNS)


def _other_names(var: pd.DataFrame, known: re.Pattern[str]) -> pd.Index | None:
    columns = [name for name in var.columns if known.fullmatch(str(name).lower())]
    if not columns:
        return None
    names = var[columns[0]].astype(object)
    names = names.where(names.notna() & (names != ""), var.index.to_numpy())
    names = pd.Index([str(name) for name in names], dtype=object)
    return None if list(names) == list(var.index) else names
