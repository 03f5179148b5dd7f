"""Reading users' tables of gene sets and of ligands and receptors."""

import statistics
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from paretope.errors import InputError
from paretope.toolkit.text import Delimited

__all__ = ["named_columns", "read_resource"]


def read_resource(path: Path, encoding: str | None = None) -> pd.DataFrame:
    """Read a delimited file or a workbook, skipping any title above its header.

    Args:
        path: The file.
        encoding: The text's encoding, if it is not UTF-8.

    Returns:
        The table, with every value as text.

    Example:
        >>> from pathlib import Path
        >>> pd.DataFrame({"source": "Wnt", "target": ["Axin2", "Lgr5"]}).to_csv("sets.csv")
        >>> read_resource(Path("sets.csv"))["target"].tolist()
        ['Axin2', 'Lgr5']
    """
    rows = [row for _, row in Delimited.read(path, encoding).rows()]
    width = statistics.mode(sum(map(bool, row)) for row in reversed(rows))
    # A title has fewer fields than the rows. So has R's header, which leaves the row names bare.
    first = next(
        n for n, row in enumerate(rows) if sum(map(bool, row)) >= max(width - 1, min(width, 2))
    )
    table, header = pd.DataFrame(rows[first + 1 :], dtype=object), rows[first]
    while len(header) > 1 and len(header) < table.shape[1] and not table.iloc[:, -1].any():
        table, header = table.iloc[:, :-1], header if header[-1] else header[:-1]  # trailing marks
    names = [""] * (len(header) == table.shape[1] - 1) + header
    return table.reindex(columns=range(len(names))).set_axis(names, axis=1)


def named_columns(
    table: pd.DataFrame, aliases: Mapping[str, tuple[str, ...]], what: str
) -> pd.DataFrame:
    """Take columns from a user's table, whichever of their usual names they have.

    Args:
        table: The user's table.
        aliases: For each column that is needed, its other names in lower case.
        what: The words for the table in the error about a missing column.

    Returns:
        Those columns as stripped text, without incomplete rows.

    Example:
        >>> table = pd.DataFrame({"Gene": [" Alb ", None]})
        >>> named_columns(table, {"target": ("gene",)}, "The table").to_dict("list")
        {'target': ['Alb']}
    """
    present = {str(name).strip().lower(): name for name in table.columns}
    chosen, complete = {}, np.ones(len(table), bool)
    for name, others in aliases.items():
        found = [present[each] for each in (name, *others) if each in present]
        if not found:
            raise InputError(
                f"{what} needs the columns {' and '.join(aliases)}; it has "
                f"{', '.join(map(repr, table.columns[:10]))}."
            )
        codes, labels = table[found[0]].factorize()  # a missing value gets -1, the last label
        text = np.array([*(str(label).strip() for label in labels.tolist()), ""], dtype=object)
        chosen[name] = text[codes]
        complete &= (text != "")[codes]
    return pd.DataFrame(chosen, table.index, dtype=object)[complete]
