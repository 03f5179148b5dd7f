"""The default mapper. `docs/methods.md` describes it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from paretope.errors import InputError
from paretope.plugins import Context, Expression, Mapped, Mapper, Reference, Subject
from paretope.toolkit import Array
from paretope.toolkit.counts import eligible_genes
from paretope.toolkit.genes import MinCounts, match_genes
from paretope.toolkit.sampling import bounded_rows
from paretope_plugins.mappers.mixture import counts, modalities, own, standardised
from paretope_plugins.mappers.mixture.pair import Fitted, Pair, Placed

_N_SAMPLED = 5000  # cells that all but the last pass are made on
_REPEATS = 0.4  # the least `agreement` of a tissue that shares the reference's archetypes


@dataclass(frozen=True)
class MixtureMapper(Mapper):
    """Find the usages under which each cell's counts are likeliest, on the target's platform."""

    contract = 1
    supports = ("references",)
    returns = "usages"

    min_counts: MinCounts = 5
    max_misfit: Annotated[
        float | None,
        Field(
            gt=0,
            description="A cell with a higher misfit is marked as unexplained. By default the "
            "limit is that of 99% of the reference's cells, widened for another platform.",
        ),
    ] = None

    def learn(self, subject: Subject, context: Context) -> Mapping[str, Array]:
        """Return the archetypes as counts and as z-scores, and how well their own cells fit."""
        state = _learn(subject, subject.expression)
        for kind, other in subject.expression.other_modalities().items():
            if modalities.is_mappable(other):
                state |= modalities.packed(kind, other, _learn(subject, other))
        return state

    def map(self, reference: Subject | Reference, target: Expression, context: Context) -> Mapped:
        """Adapt the reference to a sample of the target, and then place each cell."""
        if isinstance(reference, Reference):
            others = modalities.unpacked(reference.state)
            names = {kind: spellings for kind, (_, spellings) in others.items()}
            kind = modalities.of_target(target, reference.spellings, names)
            state, spellings = others[kind] if kind else (reference.state, reference.spellings)
        else:
            found = reference.expression.other_modalities()
            names = {k: each.spellings for k, each in found.items() if modalities.is_mappable(each)}
            kind = modalities.of_target(target, reference.expression.spellings, names)
            source = found[kind] if kind else reference.expression
            state, spellings = _learn(reference, source), source.spellings
        if kind:
            context.note(f"The target is placed by its {kind}.")
        if state["traits"][0]:  # they have the reference's units, whatever they look like
            target = target.as_traits()
        places = match_genes(spellings, target.spellings, "the target", context)
        filled = np.flatnonzero(target.size_factors > 0)
        sample = target.subset(filled[bounded_rows(len(filled), _N_SAMPLED)]).loaded()
        pair = Pair(state, spellings[0], places, target, sample)
        if (n_genes := len(pair.ours)) < (k := len(reference.names)):
            raise InputError(f"{n_genes} shared genes are too few to tell {k} archetypes apart.")
        route = counts if "typical" in state and counts.can_read(sample) else standardised
        placed = route.place(pair, context)
        if (usage := own.usage(pair, lambda: None if kind else reference.network)) is not None:
            context.note("The target is like the reference's own cells, so the fit places it.")
            placed = placed._replace(usage=usage, distant=False, notes=())
        for note in placed.notes:
            context.note(note)
        empty = placed.counts < min(self.min_counts, n_genes)
        placed.usage[empty] = placed.misfit[empty] = np.nan
        unexplained = self._unexplained(pair, placed, context)
        return Mapped(placed.usage, {"misfit": placed.misfit}, unexplained)

    def _unexplained(self, pair: Pair, placed: Placed, context: Context) -> Array:
        if self.max_misfit is not None:
            return placed.misfit > self.max_misfit
        if placed.distant and standardised.agreement(pair) < _REPEATS:
            context.note(
                "The target is foreign to the reference: its genes neither have the archetypes' "
                "levels nor rise and fall together as theirs do."
            )
            return ~np.isnan(placed.misfit)
        return placed.misfit > placed.limit


def _learn(subject: Subject, expression: Expression) -> dict[str, Array]:
    """Learn from the fit's own expression, or from the cells that have another modality."""
    is_own = expression is subject.expression
    cells = np.arange(expression.n_cells) if is_own else np.flatnonzero(expression.size_factors)
    usage = subject.usage if len(cells) == expression.n_cells else subject.usage[cells]
    fitted = Fitted(expression.subset(cells), usage, subject.programs if is_own else None)
    rows, eligible = bounded_rows(len(cells), _N_SAMPLED), eligible_genes(expression)
    sample = fitted.expression.subset(rows).loaded()
    state = {"eligible": eligible, **standardised.learn(sample, usage[rows], eligible)}
    if counts.can_read(sample):
        state |= counts.learn(fitted, sample, rows, eligible)
    if subject.network is None or not is_own:
        state |= own.learn(subject, sample, cells[rows])
    return state
