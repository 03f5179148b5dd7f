"""What a table says about its rows and columns, beside their numbers."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from paretope.toolkit import Array
from paretope_plugins.readers.table.header import Header
from paretope_plugins.readers.table.names import ABOUT_GENES, GENE, GENE_HEADING, SUMMARY, several
from paretope_plugins.readers.table.packed import Packed


def naming_column(text: pd.DataFrame, headings: list[str]) -> int | None:
    """Return the first column that nearly always differs, unless it only numbers the genes."""
    distinct = {
        place: column[column != ""].nunique() / max(len(column), 1)
        for place, column in text.items()
        if GENE_HEADING.fullmatch(headings[place]) or not ABOUT_GENES.fullmatch(headings[place])
    }
    places = [place for place, share in distinct.items() if share >= 0.9]
    # Several probes or transcripts may share a gene's name.
    places = places or [p for p in distinct if distinct[p] > 0.25 and several(GENE, text[p])]
    if places and all(map(str.isdecimal, text[places[0]])):
        return next((place for place in places if several(GENE, text[place])), places[0])
    return places[0] if places else None


def summary_rows(text: pd.DataFrame, naming: int | None, numbers: Packed) -> Array:
    """Mark the rows of totals or means, which would become an archetype."""
    marked = np.zeros(len(text), bool)
    for place, column in text.items():
        counts = column.value_counts(sort=False)
        labels = list(filter(SUMMARY.fullmatch, counts.index))
        if place == naming:
            marked |= column.isin(labels).to_numpy()
        else:  # where Average may also be a category
            last = column.iloc[-len(labels) - 1 :]
            marked[last.index[last.isin([label for label in labels if counts[label] == 1])]] = True
    sums, last_row = numbers.sums, numbers.last_row
    if len(text) > 5 and np.count_nonzero(sums) > 1 and np.allclose(sums, 2 * last_row, 1e-4, 0):
        marked[-1] = True
    return marked


def annotations(
    names: Iterable[str], columns: Iterable[tuple[str, Array]], numeric: re.Pattern[str] | None
) -> pd.DataFrame:
    """Make `obs` or `var`. Text becomes categories, or numbers if its heading is `numeric`."""
    table: dict[str, Array | pd.Categorical] = {}
    for heading, column in columns:
        label = re.sub(r"[/\\]", "_", heading) or "label"  # a slash would make a path in a store
        while label in table:
            label += "_"
        if column.dtype != object:
            table[label] = column
            continue
        column = np.array([text or None for text in column], object)
        table[label] = pd.Categorical(column)
        if numeric and numeric.fullmatch(heading) and not GENE_HEADING.fullmatch(heading):
            with suppress(ValueError):  # featureCounts lists the start of every exon
                table[label] = pd.to_numeric(column)
    return pd.DataFrame(table, pd.Index(list(names), dtype=object))


def lookalikes(table: pd.DataFrame) -> Iterator[tuple[str, list[str]]]:
    """Find categories that may be one, typed in two ways."""
    for heading, column in table.select_dtypes("category").items():
        if len(labels := column.cat.categories) < len(column) / 2:
            keys = labels.map(
                lambda text: unicodedata.normalize("NFKC", text).casefold().rstrip(".")
            )
            if (alike := keys.duplicated(keep=False)).any():
                yield heading, list(labels[keys == keys[alike][0]])


def described_samples(header: Header, numeric: Array) -> list[tuple[str, Array]]:
    """Return the titles and characteristics that a GEO series matrix gives its samples."""
    found = []
    for row in header.above:
        described = re.fullmatch(r"!Sample_(title|source_name|characteristics)(_ch1)?", row[0])
        if described and len(row) == len(numeric):
            label, values = described[1], np.array(row, object)[numeric]
            keys, colons, rest = np.array([value.partition(": ") for value in values], object).T
            if len(set(keys)) == 1 and all(colons):  # as in "tissue: liver"
                label, values = keys[0], rest
            found.append((label, values))
    return found
