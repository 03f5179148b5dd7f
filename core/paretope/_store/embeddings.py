"""The embeddings that `preprocess` made. Several may stand side by side, each under its key."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from anndata import AnnData

from paretope._data.annotations import numeric_matrix
from paretope._data.baselines import Baselines
from paretope._data.cells import Cells
from paretope._data.source import Source
from paretope._data.survey import HASH, Survey
from paretope._store.entries import MATRIX, digest, keys_with_role, read_entry, read_record
from paretope._store.inputs import Inputs
from paretope._store.matrices import has_matrix, is_vouched, locate, replaced, surveyed, unsalted
from paretope._types import Array
from paretope.errors import OutOfDateError

KEY, ROLE = "paretope", "preprocessing"
USUAL_REPS = ("X_pca", "X_pca_harmony")
# What follows an embedding's prefix, in the names of its parts.
SIZE_FACTOR, DEPTH, WEIGHT, UNIT = "_size_factor", "_depth", "_weight", "_unit"  # obs
MEAN, STD, VARIABLE, ELIGIBLE = "_mean", "_std", "_variable", "_eligible"  # var
SET_ASIDE = "_set_aside"  # var
PASSED_OVER = "_passed_over"  # obs
LOADINGS = "_loadings"  # varm
BASELINE, FACTORS, OFFSETS = "_baseline", "_factors", "_offsets"  # obs, varm, varm
FINGERPRINTS = "_fingerprints"  # obsm: a column for each of the entry's embeddings


@dataclass(frozen=True)
class Embedded:
    """What one call of `preprocess` stored in an AnnData."""

    adata: AnnData
    key: str
    record: dict[str, Any]

    @classmethod
    def under(cls, adata: AnnData, key: str) -> "Embedded":
        """Return what is stored under `key`. Its record is empty if nothing is."""
        return cls(adata, key, read_record(read_entry(adata, key)))

    @classmethod
    def find(cls, adata: AnnData, rep: str | None = None) -> "Embedded | None":
        """Return the latest, or the one that made `obsm[rep]`."""
        stored = (cls.under(adata, key) for key in keys_with_role(adata, ROLE))
        found = [each for each in stored if each.record and rep in (None, *each.reps)]
        return max(found, key=lambda each: each.record.get("order", 0), default=None)

    @property
    def prefix(self) -> str:
        """How the names of its parts begin."""
        return KEY if self.key == KEY else f"{KEY}_{self.key}"

    @property
    def reps(self) -> list[str]:
        """Its names in `obsm`. The last is the one to fit, with any batches merged."""
        # Concatenating drops `uns`, and with it the record of their names.
        usual = USUAL_REPS if self.key == KEY else (self.key, f"{self.key}_harmony")
        return list(self.record.get("embeddings", usual))

    @property
    def renewal(self) -> str:
        """The sentence that says how to make it anew."""
        named = "" if self.key == KEY else f" with key_added={self.key!r}"
        return f"Call paretope.preprocess again{named}"

    @property
    def places(self) -> list[tuple[str, str]]:
        """Where its parts lie, such as `("obsm", "X_pca")`."""
        parts = {
            "obs": (SIZE_FACTOR, DEPTH, WEIGHT, UNIT, PASSED_OVER, BASELINE),
            "var": (MEAN, STD, VARIABLE, ELIGIBLE, SET_ASIDE),
            "obsm": (FINGERPRINTS, MATRIX),
            "varm": (LOADINGS, FACTORS, OFFSETS),
        }
        named = [(part, self.prefix + end) for part, ends in parts.items() for end in ends]
        return [*named, *(("obsm", rep) for rep in self.own_reps())]

    def part(self, where: str, suffix: str) -> Any:
        """Return one of its parts, or None if that is gone."""
        return getattr(self.adata, where).get(self.prefix + suffix)

    def baselines(self, rows: Array, genes: Array) -> Baselines | None:
        """Return the samples' baselines for some rows of `obs` and `var`, if it has any."""
        samples, tables = self.part("obs", BASELINE), (FACTORS, OFFSETS)
        if samples is None or any(self.part("varm", name) is None for name in tables):
            return None
        factors, offsets = (np.asarray(self.part("varm", name))[genes].T for name in tables)
        key = self.record.get("baseline_key") or ""
        return Baselines(samples.to_numpy(np.intp)[rows], factors.copy(), offsets.copy(), key)

    def own_reps(self, only: str | None = None) -> list[str]:
        """List its embeddings that are unchanged, and so not the user's."""
        if (stored := self.part("obsm", FINGERPRINTS)) is None:
            return []
        return [
            rep
            for column, rep in enumerate(self.reps[: stored.shape[1]])
            if rep in self.adata.obsm
            and only in (None, rep)
            and Cells(numeric_matrix(self.adata.obsm, rep)).has_fingerprints(
                Source.of(stored, [column])
            )
        ]

    def locate_matrix(self) -> list[str | None]:
        """Return, in a list, the layer that still holds the matrix that it was made from."""
        if not self.record:
            return []
        if "matrix" in self.record:
            return locate(self.adata, self.record["matrix"], self.prefix + MATRIX)
        # Format 1 has no fingerprints of the matrix, but the depth of raw counts is nearly one.
        layer, raw = self.record["layer"], self.record.get("cells_checksum")
        if raw and raw[1] == self.adata.var_names.nunique() and has_matrix(self.adata, layer):
            survey = surveyed(self.adata, layer)
            if survey.whole and not np.array_equal(survey.totals, self.part("obs", DEPTH)):
                return []
        return [layer]

    def problem(self) -> str | None:
        """Say what has changed of that which it was made from."""
        if not self.record:
            return "the record of its embedding is gone"
        if not self.locate_matrix():
            return replaced(self.record["layer"])
        inputs, stored = self.record.get("inputs"), self.part("obsm", FINGERPRINTS)
        return Inputs(self.adata, stored).changed(inputs) if inputs and stored is not None else None

    def require_current(self) -> None:
        """Raise an `OutOfDateError` if what it was made from has changed."""
        if why := self.problem():
            raise OutOfDateError(f"obsm[{self.reps[-1]!r}] is out of date: {why}. {self.renewal}.")

    def has_matrix(self) -> bool:
        """Say whether the matrix that it was made from is there to be read."""
        return any(has_matrix(self.adata, layer) for layer in self.locate_matrix())

    def recalled_survey(self, layer: str | None) -> Survey | None:
        """Return the survey of what it read, if the matrix is on disk and vouched for."""
        matrix, depth = self.record.get("matrix"), self.part("obs", DEPTH)
        if matrix is None or depth is None or self.locate_matrix() != [layer]:
            return None
        whole, kind = self.record["cells_checksum"] is not None, self.record.get("reading", {})
        fingerprints, depth = unsalted(matrix, self.part("obsm", MATRIX)), depth.to_numpy(float)
        usable = whole or kind.get("kind") == "log"
        if usable and is_vouched(self.adata, layer, matrix, fingerprints):
            return Survey(depth, depth, fingerprints, whole, self.record.get("signed", False))
        return None

    def has_values_of(self, survey: Survey) -> bool:
        """Say whether a matrix has the very values that it was made from."""
        recorded = unsalted(self.record["matrix"], self.part("obsm", MATRIX))
        return np.array_equal(recorded[:, HASH], survey.fingerprints[:, HASH])

    def has_same_cells(self) -> bool:
        """Say whether the AnnData holds just the cells that it was made on, in any order."""
        if "id" not in self.record:  # format 1
            return is_centred(Cells(numeric_matrix(self.adata.obsm, self.reps[0])))
        stored = self.part("obsm", FINGERPRINTS)
        return stored is not None and identity(stored) == self.record["id"]

    def passed_over(self) -> Array:
        """Return a mask of the cells that have counts, and were not among those chosen."""
        mask = self.part("obs", PASSED_OVER)
        return np.zeros(self.adata.n_obs, bool) if mask is None else mask.to_numpy() == 1

    def kept_cells(self) -> Array:
        """Return a mask of the rows that are cells with counts."""
        factors = self.part("obs", SIZE_FACTOR)
        return np.ones(self.adata.n_obs, bool) if factors is None else factors.to_numpy() != 0


def identity(fingerprints: Any) -> str:
    """Return what tells a set of cells from any other, in whatever order."""
    column = np.asarray(Source.of(fingerprints, [0]).read())
    return digest(column.sum(), len(column))


def is_centred(cells: Cells, tolerance: float = 1e-3) -> bool:
    """Say whether each mean is zero, as in a PCA of these very cells, to within some deviations."""
    squares = cells.sum(lambda block: np.square(block.values, dtype=np.float64).sum(axis=0))
    deviations = np.sqrt(np.maximum(squares / len(cells) - cells.mean**2, 0))
    return bool((np.abs(cells.mean) <= tolerance * deviations + 1e-5 * deviations.max()).all())
