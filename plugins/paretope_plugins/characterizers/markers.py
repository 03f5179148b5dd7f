"""Marker genes: tested against usage, and ranked by how strong and how specific they are."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field

from paretope.plugins import (
    Cells,
    Characterizer,
    Context,
    Expression,
    ExpressionBlock,
    Findings,
    Subject,
)
from paretope.toolkit import Array, samples
from paretope.toolkit.cross_fit import Folds, cross_fit
from paretope.toolkit.jit import kernel
from paretope.toolkit.pca import least_squares
from paretope.toolkit.profiles import gene_table, specificity, tidy
from paretope.toolkit.score_test import Scores, score_test
from paretope.toolkit.stats import adjust

_MIN_CELLS = 20
_ABOVE_BACKGROUND = np.log2(1.5)  # even isotype controls differ a little between types of cell
_FLOOR = 0.01  # of a gene's mean, added to both sides of a fold change to keep it finite


@dataclass(frozen=True)
class Markers(Characterizer):
    """Find the genes that rise with each archetype's usage, and are highest in its cells."""

    contract = 1

    alpha: Annotated[
        float, Field(gt=0, lt=1, description="The false discovery rate for `enriched`.")
    ] = 0.05
    sample_key: samples.SampleKey = samples.ASK

    def characterize(self, subject: Subject, context: Context) -> Findings:
        """Return each gene's test, and as details those of each further modality."""
        context.check()
        expression, usage = subject.expression, Cells(subject.usage)
        codes = samples.sample_codes(subject, self.sample_key, (), context)
        if usage.n_dims == 1:
            context.note("One archetype has no other to differ from, and so no markers.")
            return Findings(gene_table(subject, **self._columns(expression, usage, None)))
        folds = cross_fit(expression, usage, context, samples=codes)
        columns = self._columns(expression, usage, score_test(folds, codes))
        details = {}
        for kind, other in expression.other_modalities().items():
            rows = np.flatnonzero(other.size_factors)
            other, own = other.subset(rows), Cells(usage.take(rows))
            if len(rows) < _MIN_CELLS or np.count_nonzero(other.moments.std) < 2:
                context.note(f"The {kind} are too few, or in too few cells, to be tested.")
                continue
            panel = _on_background(other)
            scores = _test_beside(folds, rows, panel or other, own, codes, context)
            found = self._columns(panel or other, own, scores)
            if panel is not None:
                found["enriched"] &= found["log2_fold_change"] >= _ABOVE_BACKGROUND
            found |= {} if other.symbols is None else {"symbol": other.symbols.to_numpy()}
            details[kind] = tidy(subject.names, other.genes, **found)
        return Findings(gene_table(subject, **columns), details)

    def _columns(
        self, expression: Expression, usage: Cells, scores: Scores | None
    ) -> dict[str, Array]:
        """Return each feature's test, with its level in the archetype's cells and in the rest."""
        levels = _levels(expression, usage)
        excess = levels["mean"] - levels["mean_rest"]
        z = p = np.full(excess.shape, np.nan)
        if scores is not None:
            z, p = scores.z, scores.p_value_of(excess)
        adjusted = adjust(p)
        higher = (adjusted <= self.alpha) & (excess > 0)
        peak = np.where(higher, levels["mean"], -np.inf).max(axis=0)
        # Abundant genes have a large z for a slight change. This is the share that has changed.
        changed = 1 - np.exp2(-np.abs(levels["log2_fold_change"]))
        return {
            "score": np.where(z * excess < 0, 0, z * np.nan_to_num(changed, nan=1)),
            "p_value": p,
            "p_adjusted": adjusted,
            "enriched": higher & (levels["mean"] == peak),
            "z": z,
            **levels,
        }


def _on_background(expression: Expression) -> Expression | None:
    """Normalise counts without many zeros by their geometric mean, and then by the quiet features.

    A few antibodies make up most of a cell's total, and would push all the others down. Any
    other values give None.
    """
    if expression.values != "counts":
        return None
    n = len(expression.genes)
    sums = expression.stack(lambda b: np.c_[b.raw.log1p().sum(axis=1), np.diff(b.raw.indptr)])
    if sums[:, 1].mean() < n / 2:
        return None
    level = np.expm1(sums[:, 0] / n)
    return replace(expression, size_factors=level / np.median(level)).steadied()


def _test_beside(
    genes: Folds,
    rows: Array,
    other: Expression,
    usage: Cells,
    codes: Array | None,
    context: Context,
) -> Scores:
    """Test another modality, on the usages that the genes and its own other features predict."""
    codes = None if codes is None else codes[rows]
    folds = cross_fit(other, usage, replace(context, quiet=True), samples=codes)
    by_genes, truth = genes.cells(0).take(rows), usage.load()

    def place(fold: int) -> Cells:
        both = Cells(np.column_stack([by_genes, folds.cells(fold).load()]))
        slopes, centre, mean = least_squares(both, truth), both.mean, usage.mean
        return Cells(both.stack(lambda block: (block.values - centre) @ slopes + mean))

    return score_test(folds._replace(cells=place), codes)


def _levels(expression: Expression, usage: Cells) -> dict[str, Array]:
    """Compare the cells that each archetype dominates with the rest. Columns are K × genes."""
    k, from_zero = usage.n_dims, expression.values in ("counts", "log")
    dominant = usage.stack(lambda block: block.values.argmax(axis=1))

    def visit(block: ExpressionBlock, dominant: Array) -> Array:
        values = block.linear if from_zero else block.raw
        return _by_archetype(
            values.data, values.indices, values.indptr, dominant, k, values.shape[1]
        )

    sums, sizes = (
        expression.sum(visit, dominant).transpose(2, 0, 1),
        np.bincount(dominant, minlength=k)[:, None],
    )
    totals, unknown = sums.sum(axis=1, keepdims=True), np.full(sums.shape[1:], np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        (mean, share), (rest, share_rest) = sums / sizes, (totals - sums) / (len(usage) - sizes)
        floor = _FLOOR * totals[0] / len(usage) if from_zero else np.nan
        logs = np.log2(mean + floor)
        change = logs - np.log2(rest + floor)
        lead = specificity(np.where(sizes > 0, logs, -np.inf))
    return {
        "log2_fold_change": change,
        "log2_fold_change_next": np.where(np.isfinite(lead), lead, np.nan),
        "fraction_expressing": share if from_zero else unknown,
        "fraction_expressing_rest": share_rest if from_zero else unknown,
        "mean": mean,
        "mean_rest": rest,
    }


@kernel
def _by_archetype(
    data: Array, genes: Array, indptr: Array, dominant: Array, k: int, n_genes: int
) -> Array:
    """Return K × genes × 2: the sum of the values, and how many are positive."""
    sums = np.zeros((k, n_genes, 2))
    for cell, archetype in enumerate(dominant):
        own = sums[archetype]
        for entry in range(np.uintp(indptr[cell]), np.uintp(indptr[cell + 1])):
            gene = np.uintp(genes[entry])
            own[gene, 0] += data[entry]
            own[gene, 1] += data[entry] > 0
    return sums
