"""Gene sets from a file, a table or decoupler, as edges."""

from pathlib import Path

import numpy as np
import pandas as pd

from paretope.errors import InputError, ParetopeError, unknown
from paretope.plugins import hooks
from paretope.toolkit.resources import named_columns, read_resource
from paretope.toolkit.text import read_text

_DOWNLOADS = ("hallmark", "progeny", "collectri", "dorothea")
_COLUMNS = {
    "source": ("geneset", "gene_set", "gs_name", "pathway", "term", "tf"),
    "target": ("gene", "genesymbol", "gene_symbol", "symbol"),
}
_WEIGHTS = ("weight", "weights", "mor", "mode_of_regulation", "tfmode", "sign", "coefficient")
_NOT_WEIGHTS = ("unnamed: ", "paretope_")  # row numbers, and what paretope adds to var


def load_network(
    net: str | Path | pd.DataFrame, organism: str, encoding: str | None = None
) -> pd.DataFrame:
    """Return `source`, `target` and `weight`, with each edge once."""
    table = _table(net, organism, encoding).reset_index(drop=True)
    edges = named_columns(table, _COLUMNS, "A network")
    present = {str(name).strip().lower(): name for name in table.columns}
    given = [present[name] for name in _WEIGHTS if name in present]
    if edges.empty:
        raise InputError("The network has no genes. In a GMT file, tabs separate the fields.")
    if not given:
        _mention_numbers(table.loc[edges.index])
        return edges.drop_duplicates().assign(weight=1.0)
    text = table.loc[edges.index, given[0]].astype(str)
    edges["weight"] = _numbers(text)
    if not (finite := np.isfinite(edges["weight"])).all():
        source, target, _ = edges[~finite].iloc[0]
        raise InputError(
            f"The weight of {source} → {target} is {text[~finite].iloc[0]!r}, not a number."
        )
    edges = edges.drop_duplicates()
    if (repeated := edges.duplicated(["source", "target"])).any():
        source, target, _ = edges[repeated].iloc[0]
        raise InputError(f"The network gives {source} → {target} two different weights. Keep one.")
    return edges


def _numbers(column: pd.Series) -> pd.Series:
    text = column.astype(str).str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-")
    return pd.to_numeric(text, errors="coerce").astype(float)


def _mention_numbers(table: pd.DataFrame) -> None:
    """Do not pass over what may be weights. Ignoring a sign would turn the scores round."""
    known = {each for name, others in _COLUMNS.items() for each in (name, *others)}
    for name, column in table.items():
        label = str(name).strip().lower()
        if not label or label in known or label.startswith(_NOT_WEIGHTS):
            continue
        numbers = _numbers(column.drop_duplicates())
        if numbers.isna().sum() > max(len(numbers) // 2, 1) or numbers.isna().all():
            continue
        if (numbers < 0).any():
            raise InputError(
                f"The network's column {name!r} has negative numbers, and none is named 'weight'. "
                "Rename it if it holds the weights, or else remove it."
            )
        hooks.hook.paretope_note(
            text=f"Every gene of the network has weight 1. If {name!r} holds the weights, rename "
            "it to 'weight'."
        )


def _table(net: str | Path | pd.DataFrame, organism: str, encoding: str | None) -> pd.DataFrame:
    if isinstance(net, pd.DataFrame):
        return net
    path = Path(net).expanduser()
    if isinstance(net, str) and not path.suffix and not path.is_file():
        return _download(net.lower(), organism)
    return (_read_gmt if ".gmt" in path.name.lower() else read_resource)(path, encoding)


def _read_gmt(path: Path, encoding: str | None) -> pd.DataFrame:
    text = read_text(path, encoding)
    # A spreadsheet may have saved it with another delimiter.
    mark = next((mark for mark in "\t;," if mark in text), "\t")
    rows = ([field.strip('"') for field in line.split(mark)] for line in text.splitlines())
    edges = [(row[0], gene) for row in rows for gene in row[2:]]
    return pd.DataFrame(edges, columns=["source", "target"])


def _download(name: str, organism: str) -> pd.DataFrame:
    if name not in _DOWNLOADS:
        raise InputError(f"{name!r} is neither a file nor one of {', '.join(_DOWNLOADS)}.")
    import decoupler

    if organism not in (organisms := ["human", *decoupler.op.show_organisms()]):
        raise unknown("organism", organism, organisms)
    try:
        return getattr(decoupler.op, name)(organism=organism)
    except Exception as error:  # a reply that is cut off or is no table fails anywhere in there
        raise ParetopeError(
            f"Downloading {name!r} failed ({type(error).__name__}: {str(error)[:200]}). Try again "
            f"later, or pass a GMT file, or a table saved with decoupler.op.{name}().to_csv(...)."
        ) from error
