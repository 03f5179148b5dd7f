"""Archetypes that follow depth, damage, the cell cycle or the handling of the tissue."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from paretope.plugins import Expression
from paretope.toolkit import Array
from paretope.toolkit.counts import mitochondrial_genes
from paretope_plugins.characterizers.verdicts.geometry import Flag

_RIBOSOMAL = r"RP[LS]\d+[AXYL]?\d?|RPLP[012]|RPSA"
# Markers of S phase and mitosis, and the immediate early and heat shock genes that dissociation
# induces, as widely used since Tirosh et al. 2016 and van den Brink et al. 2017.
_CYCLE = (
    r"MKI67|TOP2A|PCNA|TYMS|RRM2|MCM[2-7]|CDK1|CCN[AB][12]|CDC20|CDC6|CDCA[2-8]|CENP[AEF]|UBE2C"
    r"|BIRC5|NUSAP1|TPX2|AURK[AB]|PLK1|BUB1|ASPM|KIF(11|23|2C)|NDC80|GINS2|CLSPN|UHRF1|PCLAF|TK1"
)
_STRESS = (
    r"FOS|FOSB|JUN|JUNB|EGR1|ATF3|IER[23]|DUSP1|ZFP36|NR4A1|SOCS3|BTG2|PPP1R15A|HSPA1[AB]|HSPA6"
    r"|HSPB1|HSPH1|HSP90AA1|DNAJ[AB]1"
)
_SEPARATED = 0.85  # the chance that a nearest cell has more than another cell
_N_TOP = 20
_SHALLOW, _DEEP = 0.6, 1.5


class Signature(NamedTuple):
    """A set of genes, and what it takes for an archetype to follow it."""

    flag: str
    words: str
    min_fold: float
    min_share: float
    grave_fold: float = np.inf  # from here on, markers of its own do not excuse an archetype


_SIGNATURES = {
    None: Signature("mitochondrial", "mitochondrial genes, as dying cells are", 1.5, 0.05, 2),
    _RIBOSOMAL: Signature("ribosomal", "ribosomal genes", 1.5, 0.1),
    _CYCLE: Signature("cell_cycle", "genes of the cell cycle", 4, 0),
    _STRESS: Signature("stress", "genes of dissociation stress", 2.5, 0),
}


def signature_genes(expression: Expression) -> Array:
    """Return genes × signatures masks."""
    return np.column_stack(
        [
            mitochondrial_genes(expression)
            if pattern is None
            else expression.matching(re.compile(f"^({pattern})$", re.IGNORECASE))
            for pattern in _SIGNATURES
        ]
    )


def signature_flags(
    expression: Expression, masks: Array, nearest: list[Array], markers: list[Array]
) -> Iterator[tuple[Flag, bool]]:
    """Flag archetypes that are rich in a signature, and say if that may be all that they are."""
    with_total = np.column_stack([masks, np.ones(len(masks))])
    sums = expression.stack(lambda block: block.linear @ with_total)
    shares = sums[:, :-1] / sums[:, -1:].clip(min=1e-300)
    for signature, mask, share in zip(_SIGNATURES.values(), masks.T, shares.T, strict=True):
        ranks = pd.Series(share).rank().to_numpy()
        for k, rows in enumerate(nearest if mask.sum() >= 3 else ()):
            own, rest = share[rows].mean(), np.delete(share, rows).mean()
            high = own >= max(signature.min_fold * rest, signature.min_share)
            high = high and _separation(ranks, rows) >= _SEPARATED
            n_markers = np.count_nonzero(mask[markers[k][:_N_TOP]])
            if high or (own > rest and n_markers >= _N_TOP / 4):
                message = (
                    f"is rich in {signature.words}: they make up {_percent(own)} of the counts "
                    f"of its nearest cells, against {_percent(rest)} in the others"
                )
                among = f", and {n_markers} of its first {len(markers[k][:_N_TOP])} markers"
                message += f"{among * bool(n_markers)}."
                grave = n_markers >= 0.4 * _N_TOP or own >= signature.grave_fold * max(rest, 1e-9)
                yield (k, signature.flag, message), bool(grave)


def depth_flags(
    depth: Array, usage: Array, nearest: list[Array], distinct: Array
) -> Iterator[Flag]:
    """Flag archetypes of shallow or deep cells. A deep mixture of others may be doublets."""
    ranks = pd.DataFrame(np.column_stack([depth, usage])).rank().to_numpy()
    with np.errstate(invalid="ignore", divide="ignore"):
        correlations = np.corrcoef(ranks.T)[0, 1:]
    for k, rows in enumerate(nearest):
        fold = np.median(depth[rows]) / max(np.median(np.delete(depth, rows)), 1e-300)
        separation = _separation(ranks[:, 0], rows)
        figures = f"its nearest cells have {fold:.2g} times the depth of the others"
        if fold >= _DEEP and separation >= 0.75 and not distinct[k]:
            yield k, "doublets", f"may be doublets: it mixes other archetypes, and {figures}."
        elif abs(correlations[k]) >= 0.7 or (fold <= _SHALLOW and separation <= 1 - _SEPARATED):
            yield k, "depth", f"follows sequencing depth: {figures}."


def _separation(ranks: Array, rows: Array) -> float:
    """Return the chance that one of the cells in `rows` ranks above another cell."""
    return float((ranks[rows].mean() - (len(rows) + 1) / 2) / (len(ranks) - len(rows)))


def _percent(share: float) -> str:
    return f"{np.format_float_positional(100 * share, 2, fractional=False, trim='-')}%"
