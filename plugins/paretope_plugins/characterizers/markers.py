"""Marker genes: tested against usage, and ranked by how strong and how specific they are."""

from dataclasses import dataclass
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
from paretope.toolkit.cross_fit import cross_fit
from paretope.toolkit.jit import kernel
from paretope.toolkit.profiles import gene_table, specificity
from paretope.toolkit.score_test import score_test
from paretope.toolkit.stats import adjust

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
        """Return each gene's test, with its level in the archetype's cells and in the rest."""
        context.check()
        expression, usage = subject.expression, Cells(subject.usage)
        codes = samples.sample_codes(subject, self.sample_key, (), context)
        levels = _levels(expression, usage)
        excess = levels["mean"] - levels["mean_rest"]
        if usage.n_dims == 1:
            context.note("One archetype has no other to differ from, and so no markers.")
            z = p = np.full(excess.shape, np.nan)
        else:
            scores = score_test(cross_fit(expression, usage, context, samples=codes), codes)
            z, p = scores.z, scores.p_value_of(excess)
        adjusted = adjust(p)
        higher = (adjusted <= self.alpha) & (excess > 0)
        peak = np.where(higher, levels["mean"], -np.inf).max(axis=0)
        # Abundant genes have a large z for a slight change. This is the share that has changed.
        changed = 1 - np.exp2(-np.abs(levels["log2_fold_change"]))
        table = gene_table(
            subject,
            score=np.where(z * excess < 0, 0, z * np.nan_to_num(changed, nan=1)),
            p_value=p,
            p_adjusted=adjusted,
            enriched=higher & (levels["mean"] == peak),
            z=z,
            **levels,
        )
        return Findings(table)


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
