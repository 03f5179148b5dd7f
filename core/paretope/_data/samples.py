"""Which columns of `obs` hold samples: donors, animals, sections or batches."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

SAMPLE_WORDS = "donor|patient|sample|subject|individual|batch"

_SAMPLE = re.compile(
    rf"{SAMPLE_WORDS}|orig.ident|replicate|library"
    r"|(?<![a-z])(mouse|mice|animal|embryo|section|slide|slice|plate|lane|run|rep|pool)(?![a-z])",
    re.IGNORECASE,
)
# What a biologist would expect to go with the archetypes, or to describe a sample.
_STATE = re.compile(
    r"type|clust|leiden|louvain|snn|annot|label|class|state|zone|region|layer|phase|lineage|niche"
    r"|dominant|condition|treat|stim|genotype|disease|diagnos|time|stage|day|\bage|sex|gender|tissue",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"(?!c\d|cl|type|group)([a-z][a-z_ .-]{0,11})\d+[a-z]?", re.IGNORECASE)
_MAX_READ = 20_000  # cells that the content of a column is judged by
_MIN_CELLS = 5  # in a sample, on average


def sample_columns(names: Iterable[Any]) -> list[Any]:
    """List the columns whose names suggest that they hold samples."""
    return [name for name in names if _SAMPLE.search(str(name))]


def named_samples(obs: pd.DataFrame, names: Sequence[Any], batch_key: str | None) -> list[Any]:
    """List the columns of labels that are named like samples, the finest first, and `batch_key`."""
    likely = [
        name for name in sample_columns(names) if not _STATE.search(_SAMPLE.sub("", str(name)))
    ]
    sizes = {
        name: len(_labels(_spaced(obs[name]))[1]) for name in (*likely, batch_key) if name in obs
    }
    return sorted((name for name in sizes if sizes[name]), key=lambda name: -sizes[name])


def lookalike_columns(obs: pd.DataFrame, names: Sequence[Any]) -> list[Any]:
    """List the columns whose content is that of samples, whatever their names.

    Samples lie one after another in the table, mark the cells' names, or are numbered.
    """
    found = []
    for name in names:
        if obs[name].dtype.kind != "O" or _STATE.search(str(name)):  # numbers are too often places
            continue
        codes, labels = _labels(_spaced(obs[name]))
        if not len(labels):
            continue
        stems = {match and match[1] for match in map(_NUMBERED.fullmatch, map(str, labels))}
        in_runs = np.count_nonzero(np.diff(codes)) < len(labels)
        if in_runs or (len(stems) == 1 and None not in stems) or _marks_names(obs, codes):
            found.append(name)
    return found


def _spaced(values: Any) -> Any:
    return values[:: len(values) // _MAX_READ + 1]


def _labels(column: pd.Series) -> tuple[Any, Any]:
    """Return a column's codes and labels, or no labels if it cannot divide cells into samples."""
    codes, labels = pd.factorize(column)
    fractional = column.dtype.kind == "f" and (labels % 1 != 0).any()
    usable = 2 <= len(labels) <= len(column) / _MIN_CELLS and not fractional
    return codes, labels if usable and column.dtype.kind != "b" else labels[:0]


def _marks_names(obs: pd.DataFrame, codes: Any) -> bool:
    """Say whether the labels go one to one with a prefix or a suffix of the cells' names."""
    step = len(codes) // 500 + 1
    parts = [re.split("[-_:]", str(name)) for name in _spaced(obs.index)[::step]]
    seen = len(set(codes[::step]))
    return any(
        len(set(zip(marks, codes[::step], strict=True))) == len(set(marks)) == seen > 1
        for marks in ([each[0] for each in parts], [each[-1] for each in parts])
    )
