"""scAAnet's gene scores."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.stats import gamma

from paretope.errors import InputError
from paretope.plugins import Characterizer, Context, Findings, Subject
from paretope.toolkit.profiles import gene_table, regressed_programs

_PSEUDO_SHARE = 1e-5


@dataclass(frozen=True)
class TopGenes(Characterizer):
    """Score genes by how high and how specific they are in each archetype's gene program."""

    contract = 1
    doi = "10.1371/journal.pcbi.1010025"

    quantile: Annotated[
        float,
        Field(
            gt=0,
            lt=1,
            description="A top gene's score exceeds this quantile of a gamma distribution fitted "
            "to the archetype's scores.",
        ),
    ] = 0.975

    def characterize(self, subject: Subject, context: Context) -> Findings:
        """Return scores from 0 to 1, with each archetype's cut-off."""
        context.check()
        if len(subject.names) < 2:
            raise InputError("top_genes needs at least 2 archetypes.")
        programs = (
            regressed_programs(subject.expression, subject.usage)
            if subject.programs is None
            else subject.programs
        )
        logs = np.log(programs + _PSEUDO_SHARE)
        raw = programs * (logs - logs.mean(axis=0))
        score = (raw - raw.min(axis=1, keepdims=True)) / np.ptp(raw, axis=1, keepdims=True)
        cutoffs = np.array(
            [gamma.ppf(self.quantile, *gamma.fit(row.clip(min=1e-8), floc=0)) for row in score]
        )
        table = gene_table(
            subject, score=score, enriched=score > cutoffs[:, None], program=programs, raw_score=raw
        )
        return Findings(
            table, {"cutoffs": pd.DataFrame({"archetype": subject.names, "cutoff": cutoffs})}
        )
