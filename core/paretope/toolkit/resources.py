"""Reading users' tables of gene sets and of ligands and receptors."""

import csv
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from paretope.errors import InputError


def read_resource(path: Path, **options: object) -> pd.DataFrame:
    """Return a delimited file, perhaps compressed, with every value as text."""
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    options = {"sep": None, "engine": "python", **options}
    try:
        return pd.read_csv(path, dtype=str, keep_default_na=False, encoding="utf-8-sig", **options)
    except (ValueError, csv.Error, EOFError, OSError) as error:
        raise InputError(f"{path} cannot be read as a table of UTF-8 text: {error}") from error


def named_columns(
    table: pd.DataFrame, aliases: Mapping[str, tuple[str, ...]], what: str
) -> pd.DataFrame:
    """Return the columns with these names or aliases as stripped text, without incomplete rows."""
    present = {str(name).strip().lower(): name for name in table.columns}
    chosen = {}
    for name, others in aliases.items():
        found = [present[each] for each in (name, *others) if each in present]
        if not found:
            raise InputError(
                f"{what} needs the columns {' and '.join(aliases)}; it has "
                f"{', '.join(map(repr, table.columns[:10]))}."
            )
        chosen[name] = table[found[0]].astype("string").str.strip().fillna("").astype(object)
    text = pd.DataFrame(chosen)
    return text[(text != "").all(axis=1)]
