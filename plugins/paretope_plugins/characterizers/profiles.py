"""Expression near each archetype."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from paretope.plugins import Characterizer, Context, ExpressionBlock, Findings, Subject
from paretope.toolkit import Array
from paretope.toolkit.profiles import LengthScale, gene_table, kernel_weights, specificity


@dataclass(frozen=True)
class Profiles(Characterizer):
    """Average each gene's z-score over the cells, weighted by their closeness to the archetype."""

    contract = 1
    doi = "10.1038/s44320-026-00209-6"

    length_scale: LengthScale = None
    clip: Annotated[float, Field(gt=0, description="The largest size of a z-score.")] = 10.0

    def characterize(self, subject: Subject, context: Context) -> Findings:
        """Return the score, the weighted log and raw means, and the specificity."""
        expression = subject.expression
        weights = kernel_weights(subject.cells, subject.positions, self.length_scale)
        mean, std = expression.moments
        low, high = mean - self.clip * std, mean + self.clip * std
        zero = np.clip(0, low, high)

        def weighted_sums(block: ExpressionBlock) -> Array:
            # Clipped values are measured from the clipped zero, which keeps them sparse.
            log = block.log
            clipped, genes = log.copy(), log.indices
            clipped.data = np.clip(clipped.data, low[genes], high[genes]) - zero[genes]
            return np.stack([(m.T @ weights[block.rows]).T for m in (clipped, log, block.raw)])

        clipped, log_mean, raw_mean = expression.sum(weighted_sums)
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
