"""Which archetypes are more than one sample's own."""

import numpy as np
import pandas as pd

from paretope.plugins import Annotations
from paretope.toolkit import Array
from paretope.toolkit.samples import condition_columns
from paretope.toolkit.usage import count_purest

_ELSEWHERE = 0.1  # of the cells that other samples would have if all were alike
_MIN_SAMPLES = 4  # fewer may well be one of each condition


def design(annotations: Annotations, condition: str | None) -> tuple[Array, Array] | None:
    """Return each cell's sample and condition as numbers, or None if there are too few samples."""
    samples = annotations.samples
    if samples is None or samples.max() + 1 < _MIN_SAMPLES:
        return None
    names = condition_columns(annotations.obs)
    conditions = np.zeros(len(samples), np.int64)
    for name in names if condition is None else [condition]:
        codes, levels = pd.factorize(annotations.column(name))
        if condition is not None or len(levels) <= samples.max() + 1:
            conditions = pd.factorize(conditions * (len(levels) + 1) + codes)[0]
    return samples + 1, conditions


def owners(usage: Array, samples: Array, conditions: Array) -> set[int]:
    """Return the samples that have nearly all the purest cells of some archetype.

    Where a sample's condition has no other, nothing can tell the two apart, and it is left out.
    """
    found = set[int]()
    for column, size in zip(usage.T, count_purest(usage), strict=True):
        purest = np.argsort(-column)[:size]
        owner = int(np.bincount(samples[purest]).argmax())
        peers = conditions == np.bincount(conditions[purest]).argmax()
        others = samples != owner
        if owner and others[purest].mean() < _ELSEWHERE * others[peers].mean():  # 0 is no sample
            found.add(owner)
    return found
