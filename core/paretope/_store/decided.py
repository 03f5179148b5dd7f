"""A matrix made into the expression that plugins get, and the words for what was done."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from paretope._data import background
from paretope._data.expression import Expression
from paretope._data.features import GENES, is_modality, kinds_in
from paretope._data.matrix import Matrix
from paretope._data.reading import Reading
from paretope._data.survey import Survey
from paretope._store.candidates import Candidate
from paretope._store.entries import digest
from paretope._store.genes import first_of_each_name, ids_of, kinds_of, symbols_of
from paretope._store.matrices import derived, matrix_name
from paretope._store.origin import RAW
from paretope._types import Array
from paretope.errors import InputError
from paretope.plugins import Context


@dataclass(frozen=True, eq=False)
class Decided:
    """A matrix whose values have been told. Each pass is made once, and only if it is needed."""

    source: Candidate
    reading: Reading
    context: Context
    survey: Survey
    """That of the stored matrix, with all its features."""
    known_units: Array | None = None
    recalled: bool = False
    """Whether `survey` has the totals of the result, so that nothing needs to be read."""

    @cached_property
    def units(self) -> Array | None:
        """What one count is worth in each row, if counts are recovered."""
        if self.known_units is not None:
            return self.known_units
        source, reading = self.source, self.reading
        key = "units", digest(source.features), reading
        return derived(
            source.adata,
            source.layer,
            key,
            lambda: reading.units(source.matrix, self.context.check),
        )

    @cached_property
    def given(self) -> Survey:
        """The survey of the analysed features, as they are stored."""
        source = self.source
        every = self.recalled or source.features.all()
        survey = self.survey if every else self._surveyed(source.matrix, None)
        survey.require_finite(matrix_name(source.layer))
        return survey

    @cached_property
    def matrix(self) -> Matrix:
        """The values that plugins get, before repeated names are merged."""
        if self.reading.kind == "mixed":
            raise InputError(
                f"There are {self.reading.words} in {matrix_name(self.source.layer)}, as after "
                "joining data sets. Join their counts instead, or pass values= to go on."
            )
        signed = self.given.signed
        return replace(
            self.source.matrix, decoding=self.reading.decoding(self.units, signed=signed)
        )

    @cached_property
    def tally(self) -> Survey:
        """The survey of `matrix`."""
        if self.matrix.decoding is None or self.recalled:
            return self.given
        return self._surveyed(self.matrix, (self.reading, digest(self.units)))

    @cached_property
    def gene_rows(self) -> Array:
        """A mask of the rows of `var` that stand for the genes."""
        return first_of_each_name(self.source.adata, self.source.features)

    @cached_property
    def _unscaled(self) -> Expression:
        """The expression, with a size factor of 1 for every row that has counts."""
        adata, features, first = self.source.adata, self.source.features, self.gene_rows
        matrix, tally, values = self.matrix, self.tally, self.reading.gives
        if (first != features).any():
            repeated = ", ".join(adata.var_names[features & ~first].unique()[:5])
            if values != "counts":
                raise InputError(
                    f"Some names occur twice ({repeated}), and only counts can be merged. "
                    "Call adata.var_names_make_unique() first."
                )
            self.context.note(f"Summed the counts of genes that share a name ({repeated}).")
            merged = np.append(adata.var_names[features].factorize()[0], -1)
            matrix = replace(matrix, places=merged[matrix.places])
        filled, depth = np.ones(adata.n_obs), np.ones(adata.n_obs)
        if values in ("counts", "log"):
            if not (filled := 1.0 * (tally.detected > 0)).any():
                raise InputError("No cell has any counts.")
            counted = tally.whole or self.reading.kind in ("whole", "fractional")
            depth = (tally.totals if counted else tally.detected).copy()
        genes = pd.Index(adata.var_names[first], dtype=object, name="gene")
        symbols, ids = symbols_of(var := adata.var[first]), ids_of(var)
        whole, types = tally.whole, tuple(kinds_in(kinds_of(adata, self.reading.values)[features]))
        expression = Expression(matrix, genes, symbols, values, whole, filled, depth, self.context)
        return replace(expression, ids=ids, feature_types=types)

    def expression(self, cells: Array | None = None) -> Expression:
        """Return all rows, with size factors that are relative to the rows in a mask of `cells`."""
        expression = self._unscaled
        if expression.values != "counts":
            return expression
        totals, filled = self.tally.totals, expression.size_factors > 0
        usual = filled if cells is None or not (filled & cells).any() else filled & cells
        return replace(expression, size_factors=totals / np.median(totals[usual]))

    def cells(self, context: Context) -> Array:
        """Return a mask of the rows that may be cells, and note why the others are not."""
        expression, obs = self._unscaled, self.source.adata.obs
        cells = np.ones(len(obs), bool)

        def leave_out(rows: Array, what: str) -> None:
            rows = rows & cells
            if rows.any() and expression.size_factors[cells & ~rows].any():
                cells[rows] = False
                context.note(f"Left out {rows.sum():,} of {len(rows):,} rows, {what}.")

        leave_out(background.off_tissue(obs), "whose in_tissue is 0")
        if expression.values != "traits":
            stray = background.unassigned(obs, expression.depth)
            leave_out(stray, "which hold the instrument's background")
        if expression.values == "counts" and self.reading.rank < 2:
            rows, empty = np.flatnonzero(cells * expression.size_factors), np.zeros_like(cells)
            key = "droplets", digest(self.source.features, rows), self.reading
            empty[rows] = derived(
                self.source.adata,
                self.source.layer,
                key,
                lambda: background.empty_droplets(expression.subset(rows)),
            )
            empty |= empty.any() & (expression.size_factors == 0)
            most = expression.depth[empty].max(initial=0)
            leave_out(empty, f"which are empty droplets with up to {most:,.0f} counts")
        return cells

    def sentences(self, *, but_modalities: bool = False) -> list[str]:
        """Say which matrix was read, what it holds, and which features were set aside."""
        adata, layer, features = self.source.adata, self.source.layer, self.source.features
        place = f"In {matrix_name(layer)}, read" if layer is not None else "Read"
        said = [f"{place} {adata.n_obs:,} × {features.sum():,} {self.reading.words}."]
        if self.given.signed and self.reading.gives == "counts" and not self.reading.floor:
            said.append("The few negative values count as zero.")
        if layer == RAW and (n_more := adata.raw.n_vars - adata.n_vars):
            said.append(
                f"The genes that only raw has ({n_more:,}) are not used. To use them, analyse "
                "adata.raw.to_adata()."
            )
        kinds, names = kinds_of(adata, self.reading.values), adata.var_names
        lists = [
            f"{kind} ({_listed(names[~features & (kinds == kind)])})"
            for kind in kinds_in(kinds[~features])
            if not (but_modalities and is_modality(kind))
        ]
        if lists:
            used = " and ".join(kinds_in(kinds[features]))
            said.append(
                f"Set aside the {', the '.join(lists)}. They stay in the AnnData"
                + f", and the {used} are analysed" * (used != GENES)
                + "."
            )
        return said

    @property
    def is_plain(self) -> bool:
        """Whether it is all of `X` as whole counts or traits, which needs no remark."""
        as_stored = self.reading.kind == "traits" or (self.reading.rank == 0 and self.given.whole)
        return as_stored and self.source.layer is None and bool(self.source.features.all())

    def _surveyed(self, matrix: Matrix, how: object) -> Survey:
        source, ids = self.source, np.zeros(len(self.source.features), np.int64)
        key = "survey", digest(source.features), how
        return derived(
            source.adata, source.layer, key, lambda: Survey.of(matrix, ids, self.context.check)
        )


def _listed(names: pd.Index) -> str:
    return ", ".join(names[:3]) + f" and {len(names) - 3:,} more" * (len(names) > 3)
