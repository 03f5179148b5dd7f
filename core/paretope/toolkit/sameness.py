"""Testing whether archetypes of different data sets are the same, from their profiles."""

import re
from math import comb

import numpy as np
import pandas as pd

from paretope._types import Array
from paretope.toolkit.counts import MITOCHONDRIAL
from paretope.toolkit.matching import correlations

__all__ = ["compare_profiles", "generic_genes"]

# The ribosome, the factors of translation that follow it, and the mark of bare nuclei.
_GENERIC = re.compile(
    r"RP[LS]\d+[AXYL]?\d?(-PS\d*)?|RPLP[012]|RPSA|FAU|UBA52|RACK1|GNB2L1"
    r"|EEF1[ABDG]\d?|EEF2|TPT1|NACA|BTF3|PABPC1|MALAT1",
    re.IGNORECASE,
)
_LEADING_SHARE, _MIN_LEADING = 0.2, 100
# Genes move in modules, so unrelated archetypes agree by more than chance among the genes allows.
# These describe Fisher's z of that agreement. Among states of related cell types, the worst case
# measured, its spread is 0.075; the margin is for cohorts that share a technical state.
_MODULE_SPREAD, _MODULE_SKEW = 0.12, 2.0


def generic_genes(names: pd.Index) -> Array:
    """Find the genes that rise and fall together in cells of any kind, by their symbols.

    Args:
        names: The genes' names, in any letter case.

    Returns:
        A mask of the ribosomal and mitochondrial genes, and of a few that follow them.

    Example:
        >>> generic_genes(pd.Index(["RPL13", "mt-Co1", "RPS6KA1"])).tolist()
        [True, True, False]
    """
    return np.array([bool(_GENERIC.fullmatch(n) or MITOCHONDRIAL.search(n)) for n in names], bool)


def compare_profiles(left: Array, right: Array) -> tuple[Array, Array]:
    """Measure how far archetypes share their leading genes, and test that against unrelated ones.

    Args:
        left: One fit's profiles, as genes × archetypes, without the `generic_genes`.
        right: Another fit's profiles, in the same genes.

    Returns:
        The similarity, which is at most 1, and its one-sided p-value, each as left × right
        archetypes. The p-values are not adjusted for the number of pairs.

    Example:
        >>> profiles = np.repeat(np.eye(3), 50, axis=0)
        >>> similarity, p_values = compare_profiles(profiles, profiles[:, :1])
        >>> (p_values < 0.001).ravel().tolist()
        [True, False, False]
    """
    from scipy.stats import pearson3, skew

    if (n_genes := len(left)) < 3:
        untested = np.full((left.shape[1], right.shape[1]), np.nan)
        return np.zeros_like(untested), untested
    (our_up, our_down), (their_up, their_down) = _weights(left), _weights(right)
    raised = correlations(our_up, their_up)
    # What an archetype lacks is what the rest of its fit has, so it counts against a pair only.
    whole = correlations(our_up - our_down, their_up - their_down)
    similarity = np.minimum(raised, (raised + whole) / 2)

    # Shuffling the genes gives a correlation these moments. They matter on small panels.
    skews = np.outer(*(np.nan_to_num(skew(up)).clip(min=0) for up in (our_up, their_up)))
    variance = 1 / (n_genes - 1) + _MODULE_SPREAD**2
    third = skews / ((n_genes - 1) * (n_genes - 2)) + _MODULE_SKEW * _MODULE_SPREAD**3
    z = np.arctanh(similarity.clip(-0.999, 0.999))
    p_values = pearson3.sf(z, third / variance**1.5, scale=np.sqrt(variance))
    # Two genes can carry all of an agreement, and this is the chance that they coincide.
    return similarity, p_values.clip(min=1 / comb(n_genes, 2))


def _weights(profiles: Array) -> tuple[Array, Array]:
    """Weigh each archetype's raised and lowered genes by their squared lead over the bulk."""
    if profiles.shape[1] > 1 and profiles.min() >= 0:  # levels, which all archetypes largely share
        profiles = profiles - profiles.mean(axis=1, keepdims=True)
    # Depth shifts the bulk of the genes, and noise fills it.
    scores = profiles - np.median(profiles, axis=0)
    n_leading = max(int(_LEADING_SHARE * len(scores)), _MIN_LEADING)
    bulk = np.sort(np.abs(scores), axis=0)[::-1][min(n_leading, len(scores) - 1)]
    up, down = ((sign * scores - bulk).clip(min=0) ** 2 for sign in (1, -1))
    # One gene alone makes no pair: the first counts only as much as the second.
    return np.minimum(up, np.sort(up, axis=0)[-2]), np.minimum(down, np.sort(down, axis=0)[-2])
