"""Gene sets by a univariate linear model."""

from dataclasses import dataclass

import numpy as np

from paretope.plugins import Context, Findings, Published, Subject
from paretope.toolkit.profiles import tidy
from paretope.toolkit.stats import adjust, t_of_correlation, t_p_value
from paretope_plugins.characterizers.gene_sets import GeneSetTest


@dataclass(frozen=True)
class Ulm(GeneSetTest):
    """Regress each archetype's profile on each gene set's weights, as decoupler's ULM does."""

    doi = "10.1093/bioadv/vbac016"

    def characterize(self, subject: Subject | Published, context: Context) -> Findings:
        """Return t values, adjusted within each archetype."""
        genes, scores, sets, weights = self.align(subject, context)
        n, centred = len(genes), scores - scores.mean(axis=1, keepdims=True)
        spread = weights.power(2).sum(axis=1) - weights.sum(axis=1) ** 2 / n
        lengths = np.outer(np.linalg.norm(centred, axis=1), np.sqrt(spread.clip(min=0)))
        t = t_of_correlation((weights @ centred.T).T / np.where(lengths > 0, lengths, np.nan), n)
        p = t_p_value(t, n - 2)
        adjusted = np.array([adjust(row) for row in p])
        return Findings(
            tidy(
                subject.names,
                sets,
                score=t,
                p_value=p,
                p_adjusted=adjusted,
                size=np.diff(weights.indptr),
            )
        )
