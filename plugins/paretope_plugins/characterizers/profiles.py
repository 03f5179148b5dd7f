"""Expression near each archetype."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from paretope.plugins import Characterizer, Context, ExpressionBlock, Findings, Subject
from paretope.toolkit import Array
from paretope.toolkit.jit import kernel
from paretope.toolkit.lanes import WIDTH, load, padded, store
from paretope.toolkit.profiles import LengthScale, gene_table, kernel_weights, specificity
from paretope.toolkit.usage_kernels import clear, lane_matrix


@dataclass(frozen=True)
class Profiles(Characterizer):
    """Average each gene's z-score over the cells, weighted by their closeness to the archetype."""

    contract = 1
    doi = "10.1038/s44320-026-00209-6"

    length_scale: LengthScale = None
    clip: Annotated[
        float,
        Field(
            gt=0, description="Each gene's z-scores are clipped at this many standard deviations."
        ),
    ] = 10.0

    def characterize(self, subject: Subject, context: Context) -> Findings:
        """Return the score, the weighted log and raw means, and the specificity."""
        expression = subject.expression
        weights = kernel_weights(subject.cells, subject.positions, self.length_scale)
        mean, std = expression.moments
        low, high = mean - self.clip * std, mean + self.clip * std
        zero = np.clip(0, low, high)

        def weighted_sums(block: ExpressionBlock, own: Array) -> Array:
            # Clipped values are measured from the clipped zero, which keeps them sparse.
            raw = block.raw
            return _sums(block.log.data, raw.data, raw.indices, raw.indptr, padded(own), bounds)

        bounds, k = np.column_stack([low, high, zero]), len(subject.names)
        sums = expression.sum(weighted_sums, weights)[:, :k].reshape(-1, 3, k)
        clipped, log_mean, raw_mean = sums.transpose(1, 2, 0)
        score = (clipped + zero - mean) / np.where(std > 0, std, np.nan)
        return Findings(
            gene_table(
                subject,
                score=score,
                log_mean=log_mean,
                raw_mean=raw_mean,
                specificity=specificity(score),
            )
        )


@kernel
def _sums(
    log: Array, raw: Array, genes: Array, starts: Array, weights: Array, bounds: Array
) -> Array:
    """Return three rows a gene: the weighted sums of its clipped, log and raw values."""
    sums = lane_matrix(3 * len(bounds), weights.shape[1])
    clear(sums)
    for lane in range(0, weights.shape[1], WIDTH):
        for cell in range(len(weights)):
            own = load(weights, cell, lane)
            for entry in range(starts[cell], starts[cell + 1]):
                gene, value = genes[entry], log[entry]
                clipped = min(max(value, bounds[gene, 0]), bounds[gene, 1]) - bounds[gene, 2]
                for place, term in enumerate((clipped, value, raw[entry])):
                    row = 3 * gene + place
                    store(sums, row, lane, load(sums, row, lane) + own * term)
    return sums
