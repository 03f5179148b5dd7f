"""Gene sets by over-representation."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.stats import hypergeom

from paretope.plugins import Context, Findings, Published, Subject
from paretope.toolkit.profiles import tidy
from paretope.toolkit.stats import adjust
from paretope_plugins.characterizers.gene_sets import GeneSetTest


@dataclass(frozen=True)
class Ora(GeneSetTest):
    """Test each gene set's overlap with an archetype's top genes, against all scored genes."""

    n_genes: Annotated[
        int,
        Field(
            ge=1,
            description="This many of each archetype's top genes are tested, but at most a tenth "
            "of all genes.",
        ),
    ] = 200

    def characterize(self, subject: Subject | Published, context: Context) -> Findings:
        """Return hypergeometric p-values, scored by the overlap's z-score."""
        genes, scores, sets, weights = self.align(subject, context)
        members = (weights > 0).astype(np.int64)  # a repressed target is no sign of activity
        ranks = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1)
        chosen = (ranks < min(self.n_genes, max(len(genes) // 10, 1))) & (scores > 0)
        overlap, sizes = (members @ chosen.T).T, members.sum(axis=1)
        null = hypergeom(len(genes), sizes, chosen.sum(axis=1)[:, None])
        with np.errstate(divide="ignore", invalid="ignore"):
            p, expected, deviation = null.sf(overlap - 1), null.mean(), null.std()
        shared = [
            [
                " ".join(genes[each[own[each]]])
                for each in np.split(members.indices, members.indptr[1:-1])
            ]
            for own in chosen
        ]
        table = tidy(
            subject.names,
            sets,
            score=(overlap - expected) / np.where(deviation > 0, deviation, np.nan),
            p_value=p,
            p_adjusted=adjust(p),
            overlap=overlap,
            expected=expected,
            size=sizes,
            genes=np.array(shared, dtype=object),
        )
        return Findings(table)
