"""Which archetypes are more than one sample's own."""

import re

import numpy as np
import pandas as pd

from paretope.plugins import Annotations
from paretope.toolkit import Array

_CONDITION = re.compile(
    r"condition|treat|stim|genotype|disease|diagnos|perturb|time|stage|(?<![a-z])(day|age)",
    re.IGNORECASE,
)
_ELSEWHERE = 0.2  # of the cells that other samples would have if all were alike
_MIN_SAMPLES = 4  # fewer may well be one of each condition


def design(annotations: Annotations, condition: str | None) -> tuple[Array, Array] | None:
    """Return each cell's sample and condition as numbers, or None if there are too few samples."""
    samples = annotations.samples
    if samples is None or samples.max() + 1 < _MIN_SAMPLES:
        return None
    names = [name for name in annotations.obs if _CONDITION.search(str(name))]
    conditions = np.zeros(len(samples), np.int64)
    for name in names if condition is None else [condition]:
        codes, levels = pd.factorize(annotations.column(name))
        if condition is not None or len(levels) <= samples.max() + 1:
            conditions = pd.factorize(conditions * (len(levels) + 1) + codes)[0]
    return samples + 1, conditions


def shared(usage: Array, samples: Array, conditions: Array) -> Array:
    """Say of each archetype whether it is still there without the sample that has most of it.

    Where that sample's condition has no other, nothing can tell, and the archetype stays.
    """
    found = []
    for own in usage.argmax(axis=1) == np.arange(usage.shape[1])[:, None]:
        peers = conditions == np.bincount(conditions[own], minlength=1).argmax()
        others = samples != np.bincount(samples[own], minlength=1).argmax()
        expected = own.sum() * others[peers].mean()
        found.append(np.count_nonzero(own & others) >= _ELSEWHERE * expected)
    return np.array(found)
