"""An example characterizer."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from paretope.plugins import Characterizer, Context, Findings, Subject
from paretope.toolkit.profiles import gene_table


@dataclass(frozen=True)
class Detection(Characterizer):
    """Score genes by how much more often an archetype's specialists express them."""

    contract = 1

    min_usage: Annotated[
        float, Field(gt=0, lt=1, description="A specialist has at least this usage.")
    ] = 0.7

    def characterize(self, subject: Subject, context: Context) -> Findings:
        """Compare each gene's detection rate in the specialists with that in all cells."""
        specialists = subject.usage >= self.min_usage
        contrast = specialists / specialists.sum(axis=0).clip(min=1) - 1 / len(specialists)
        score = subject.expression.sum(lambda block, own: own.T @ (block.raw > 0), contrast)
        return Findings(gene_table(subject, score=score))
