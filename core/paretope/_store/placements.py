"""Where cells lie among archetypes, whether a fit or a mapper put them there."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope._data.cells import Cells
from paretope._store.entries import (
    DOMINANT,
    keys_with_role,
    load_annotations,
    own_columns,
    read_entry,
    read_header,
    read_record,
)
from paretope._types import Array
from paretope.errors import InputError
from paretope.toolkit.jit import kernel

UNEXPLAINED = "unexplained"  # among a mapped result's values for each cell


@dataclass(frozen=True, repr=False)
class Placement:
    """A value for each cell and archetype. It is read from the store when it is first used."""

    key: str
    """The result is stored under this key."""
    names: tuple[str, ...]
    """These are the archetypes' names."""
    returns: Literal["usages", "scores"]
    """This says whether `values` holds usages, which sum to one, or scores."""
    record: dict[str, Any]
    """This holds the parameters, plugins and versions that made the result."""
    _values: Any
    per_cell: Mapping[str, Array]
    """These are a mapper's further values for each cell, such as its misfit."""

    @property
    def n_archetypes(self) -> int:
        """The number of archetypes."""
        return len(self.names)

    @property
    def unit(self) -> str:
        """What was placed, in the plural."""
        return "cells"

    @cached_property
    def values(self) -> Array:
        """Cells × K, read-only. A cell that was not placed has NaN."""
        return Cells(self._values).load()

    @cached_property
    def dominant(self) -> pd.Categorical:
        """Each cell's highest archetype. Scores have none, as their scales differ."""
        if self.returns != "usages":
            raise InputError(
                f"The scores under {self.key!r} cannot be compared between archetypes, so no "
                "archetype is dominant. The default mapper gives usages, which can."
            )
        return self._highest

    @cached_property
    def _highest(self) -> pd.Categorical:
        return dominant(self._values, self.names)

    @cached_property
    def rows(self) -> Array:
        """The rows of the cells that were placed."""
        return np.flatnonzero(self._highest.codes >= 0)

    @cached_property
    def unexplained(self) -> Array:
        """A mask of the cells that a mapper found to be no mixture of the archetypes."""
        marks = self.per_cell.get(UNEXPLAINED)
        return np.zeros(self._values.shape[0], bool) if marks is None else np.equal(marks, True)

    @cached_property
    def explained(self) -> Array:
        """The rows of the other cells that were placed."""
        return self.rows[~self.unexplained[self.rows]]

    def __repr__(self) -> str:
        return f"{self.returns.capitalize()} of {', '.join(self.names)} under {self.key!r}"


def dominant(values: Any, names: tuple[str, ...]) -> pd.Categorical:
    """Return the name of each row's highest column."""
    codes = Cells(values).stack(lambda block: _highest(block.values))
    return pd.Categorical.from_codes(codes.astype(np.int16), pd.Index(names, dtype=object))


@kernel
def _highest(values: Array) -> Array:
    codes = np.empty(len(values), np.int16)
    for row in range(len(values)):
        code, best = 0, values[row, 0]
        for column in range(1, values.shape[1]):
            higher = values[row, column] > best
            code, best = column if higher else code, max(best, values[row, column])
        codes[row] = -1 if np.isnan(values[row, 0]) else code
    return codes


def get_keys(adata: AnnData) -> dict[str, str]:
    """List the keys that hold archetypes.

    Args:
        adata: Any AnnData.

    Returns:
        For each key, `"fit"`, or `"projection"` for a mapper's result. Fits come first.

    Example:
        >>> pt.get_keys(pt.testing.planted())
        {'archetypes': 'fit'}
    """
    load_annotations(adata)
    keys = keys_with_role(adata, "fit", "projection")
    roles = {key: str(adata.uns[key]["role"]) for key in keys if key in adata.obsm}
    return dict(sorted(roles.items(), key=lambda item: (item[1], item[0] != "archetypes", item[0])))


def get_columns(adata: AnnData, *, results: bool = False) -> list[Any]:
    """List the columns of `obs`, less those that paretope keeps its results in.

    Args:
        adata: Any AnnData.
        results: Also list the values for each cell that characterizers and mappers gave.

    Returns:
        The columns' names, in their order in `obs`.

    Example:
        >>> pt.get_columns(pt.testing.planted())
        ['program0', 'program1', 'program2', 'condition', 'donor']
    """
    keys = get_keys(adata)
    ours = {key + DOMINANT for key in keys}
    ours.update(name for key in keys if not results for name in own_columns(adata.uns[key]))
    return [
        name for name in adata.obs if name not in ours and not str(name).startswith("paretope_")
    ]


def read_columns(adata: AnnData, entry: Mapping[str, Any]) -> dict[str, Array]:
    """Return the values for each cell of a mapped result, or of one entry of findings."""
    columns = zip(read_record(entry).get("per_cell", ()), own_columns(entry), strict=False)
    return {name: np.asarray(adata.obs[column]) for name, column in columns if column in adata.obs}


def drop_columns(adata: AnnData, columns: Iterable[str]) -> None:
    """Remove those of these columns that `obs` has."""
    for name in adata.obs.columns.intersection(list(columns)):
        del adata.obs[name]


def read_projection(adata: AnnData, key: str) -> Placement:
    """Return a mapper's stored result."""
    names, record = read_header(entry := read_entry(adata, key))
    record = {"fit_key": None, **record, "fit": str(entry["fit"])}
    per_cell = read_columns(adata, entry)
    return Placement(key, names, record["returns"], record, adata.obsm[key], per_cell)
