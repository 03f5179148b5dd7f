"""What each stored result rests on, and whether it still does.

A matrix carries embeddings, an embedding carries fits and selections, and a fit carries findings
and mapped results. What has a value for each cell stays current when cells are dropped or
reordered. What was computed across cells, a selection or findings, needs the same set of cells.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any
from urllib.parse import unquote

import numpy as np
from anndata import AnnData

from paretope._data.cells import Cells
from paretope._data.source import Source
from paretope._data.survey import HASH
from paretope._store.embeddings import ROLE, Embedded
from paretope._store.entries import (
    FINGERPRINT,
    MATRIX,
    digest,
    keys_with_role,
    load_annotations,
    read_entry,
    read_record,
    salt,
)
from paretope._store.expression import expression_layer
from paretope._store.foreign import takes_containers
from paretope._store.groups import Grouping, stored_groupings
from paretope._store.inputs import Inputs
from paretope._store.matrices import has_matrix, locate, replaced, surveyed, unsalted
from paretope._store.space import Space
from paretope._types import Array
from paretope.errors import OutOfDateError

SELECTION, FINDINGS = "selection", "findings"
_JOINED = "it was joined with the results of other cells"


@takes_containers
def outdated(adata: AnnData, reference: AnnData | None = None) -> dict[str, str]:
    """List the stored results that no longer rest on the data, and say how to renew each.

    Args:
        adata: An AnnData with any results.
        reference: The AnnData whose fit was mapped onto `adata`. If it is given, mapped results
            that came from an earlier fit count as out of date.

    Returns:
        A sentence for each result that is out of date. A result is named by its key, by
        `key/selection`, or by `key/findings/name`. Those of a group begin with `column/group`.

    Example:
        >>> import paretope as pt
        >>> adata = pt.testing.planted()
        >>> adata.X = adata.X[::-1]
        >>> list(pt.outdated(adata))
        ['paretope', 'archetypes']
    """
    lineage = Lineage(adata, reference)
    problems = {"/".join(path): lineage.problem(*path) for path in lineage.results()}
    for groupby in stored_groupings(adata):
        problems |= outdated_groups(adata, groupby)
    return {name: problem for name, problem in problems.items() if problem}


def outdated_groups(adata: AnnData, groupby: str) -> dict[str, str]:
    """Do for the groups of one column what `outdated` does for all cells."""
    grouping, problems = Grouping(adata, groupby), {}
    for name in grouping.rows:
        if problem := grouping.problem(name):
            problems[f"{groupby}/{name}"] = problem
        else:
            own = outdated(grouping.subset(name))
            problems |= {f"{groupby}/{name}/{path}": why for path, why in own.items()}
    return problems


def fit_id(entry: Mapping[str, Any]) -> str:
    """Return a short text that tells the fit in an entry from any other."""
    if identity := read_record(entry).get("id"):
        return identity
    positions = Cells(np.reshape(entry["positions"], (1, -1)))
    return f"{positions.fingerprints().view(np.uint64)[0]:016x}"


def projections_of(adata: AnnData, key: str) -> list[str]:
    """List the mappers' results in `adata` that came from its own fit under `key`."""
    return [
        name for name in keys_with_role(adata, "projection") if _source(adata, name, adata) == key
    ]


def _source(adata: AnnData, key: str, reference: AnnData) -> str | None:
    """Return the key of the fit in `reference` that a mapped result came from, if it is there."""
    entry = read_entry(adata, key)
    for name in keys_with_role(reference, "fit"):
        fit = read_entry(reference, name)
        named = read_record(entry).get("fit_key", name) == name
        if named and "positions" in fit and fit_id(fit) == entry.get("fit"):
            return name
    return None


class Lineage:
    """Answers whether results are current. It remembers its answers, so it serves one call."""

    def __init__(self, adata: AnnData, reference: AnnData | None = None) -> None:
        load_annotations(adata)
        self.adata, self._reference = adata, reference
        self._problems: dict[tuple[str, ...], str | None] = {}
        self._inputs: dict[tuple[str, bool], Inputs] = {}

    def results(self) -> Iterator[tuple[str, ...]]:
        """Yield the path of each stored result: its key, then any part of its entry."""
        for key in keys_with_role(self.adata, ROLE, "fit", "projection"):
            entry = read_entry(self.adata, key)
            if entry["role"] == ROLE or key in self.adata.obsm:
                yield (key,)
            if SELECTION in entry:
                yield key, SELECTION
            yield from ((key, FINDINGS, name) for name in entry.get(FINDINGS, ()))

    def require(self, *path: str) -> None:
        """Raise an `OutOfDateError` unless a result is current."""
        if problem := self.problem(*path):
            raise OutOfDateError(problem)

    def problem(self, *path: str) -> str | None:
        """Say why a result is out of date and how to renew it, or return None if it is current."""
        if path not in self._problems:
            self._problems[path] = None  # two fits of niches can come to rest on each other
            key, entry = path[0], read_entry(self.adata, path[0])
            if path[1:] == (SELECTION,):
                what, verb, why = f"selection of {key!r}", "select", self._selection(entry)
            elif len(path) > 1:
                what, verb = f"result {unquote(path[2])!r} of {key!r}", "characterize"
                if inherited := self.problem(key):
                    self._problems[path] = inherited
                    return inherited
                why = self._findings(key, entry[FINDINGS][path[2]])
            elif entry["role"] == ROLE:
                what, verb, why = f"embedding {key!r}", "", self._embedding(key)
            elif entry["role"] == "fit":
                verb = "niches" if "niches" in read_record(entry) else "fit"
                what, why = f"fit {key!r}", self._fit(key, entry)
            else:
                what, verb, why = f"mapped result {key!r}", "project", self._mapped(key, entry)
            self._problems[path] = why and (
                f"The {what} is out of date (stale): {why}. {self._renewal(path, entry, verb)}."
            )
        return self._problems[path]

    def inputs(self, key: str, *, per_cell: bool) -> Inputs:
        """Return the inputs of the fit or mapped result under `key`, or else of its findings."""
        if (key, per_cell) not in self._inputs:
            obsm = self.adata.obsm
            stored = obsm.get(key + FINGERPRINT, obsm.get(key + MATRIX))
            if stored is None:  # a mapped result of format 1
                stored = Cells(obsm[key]).fingerprints()[:, None]
            hashes = partial(self._matrix_hashes, key)
            self._inputs[key, per_cell] = Inputs(self.adata, stored, per_cell, hashes, self._digest)
        return self._inputs[key, per_cell]

    def _renewal(self, path: tuple[str, ...], entry: Mapping[str, Any], verb: str) -> str:
        if entry["role"] == ROLE:
            return Embedded.under(self.adata, path[0]).renewal
        latest = Embedded.find(self.adata) if verb in ("fit", "select", "niches") else None
        if latest and (latest.problem() or not latest.has_same_cells()):
            return f"{latest.renewal}, and then paretope.{verb}"
        return f"Call paretope.{verb} again"

    def _embedding(self, key: str) -> str | None:
        made = Embedded.under(self.adata, key)
        if not made.record:
            return _JOINED
        rep = made.reps[-1]
        return made.problem() if made.own_reps(rep) else f"obsm[{rep!r}] has changed"

    def _space(self, space: Space) -> str | None:
        if not space.is_in(self.adata):
            return f"obsm[{space.rep!r}] is gone or has changed"
        return space.embedding and Embedded.under(self.adata, space.embedding).problem()

    def _fit(self, key: str, entry: Mapping[str, Any]) -> str | None:
        record, stored = read_record(entry), self.adata.obsm.get(key + FINGERPRINT)
        if not record or stored is None or not {"positions", "flags"} <= entry.keys():
            return _JOINED
        if "id" not in record:  # format 1, whose fingerprints are not particular to one fit
            placed = ~np.isnan(Cells(Source.of(self.adata.obsm[key], [0])).load())
            if placed.sum() > record["n_cells"]:
                return _JOINED
        space = Space.recorded(self.adata, record)
        if space.is_in(self.adata) and not space.all_cells(self.adata).has_fingerprints(
            Source.of(stored, [0]), salt(record.get("id"), np.int64)
        ):
            return f"obsm[{space.rep!r}] has changed, or holds cells that were not fitted"
        return self._space(space) or self._own_inputs(key, record)

    def _selection(self, entry: Mapping[str, Any]) -> str | None:
        record = read_record(entry[SELECTION])
        if not record or "table" not in entry[SELECTION]:
            return _JOINED
        space = Space.recorded(self.adata, record)
        if space.is_in(self.adata) and space.checksum(self.adata) != record["checksum"]:
            return f"the cells in obsm[{space.rep!r}] have changed"
        return self._space(space)

    def _mapped(self, key: str, entry: Mapping[str, Any]) -> str | None:
        if not (record := read_record(entry)) or "fit" not in entry:
            return _JOINED
        reference = self.adata if self._reference is None else self._reference
        source = _source(self.adata, key, reference)
        if (
            source is None
            and self._reference is not None
            and entry["fit"]
            and "saved" not in record
        ):
            return "it came from a fit that the reference no longer holds"
        lineage = self if reference is self.adata else Lineage(reference)
        if source is not None and lineage.problem(source):
            return f"so is the fit {source!r} that it came from"
        return self._own_inputs(key, record)

    def _own_inputs(self, key: str, record: Mapping[str, Any]) -> str | None:
        """Check the matrix and the annotations that a mapper or an optimizer read for itself."""
        if "matrix" in record and not locate(self.adata, record["matrix"], key + MATRIX):
            return replaced(record["matrix"]["layer"])
        inputs = record.get("inputs")
        return self.inputs(key, per_cell=True).changed(inputs) if inputs else None

    def _findings(self, key: str, stored: Mapping[str, Any]) -> str | None:
        if not {"record", "table"} <= stored.keys():
            return _JOINED
        return self.inputs(key, per_cell=False).changed(read_record(stored).get("inputs", {}))

    def _digest(self, key: str) -> str:
        record = read_record(read_entry(self.adata, key))
        return digest(record.get("id"), bool(record) and self.problem(key) is None)

    def _matrix_hashes(self, key: str, layer: str | None) -> Array | None:
        record = read_record(read_entry(self.adata, key))
        made = Space.recorded(self.adata, record).made(self.adata) if "use_rep" in record else None
        layer = expression_layer(self.adata, made, layer) if made else layer
        if made and "matrix" in made.record and made.locate_matrix() == [layer]:
            # These stay as they are when the counts are normalised.
            return unsalted(made.record["matrix"], made.part("obsm", MATRIX))[:, HASH]
        if has_matrix(self.adata, layer):
            return surveyed(self.adata, layer).fingerprints[:, HASH]
        return None
