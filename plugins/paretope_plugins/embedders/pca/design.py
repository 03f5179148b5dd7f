"""Which differences between samples are their own, and which are those of their conditions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from paretope.errors import InputError
from paretope.plugins import Annotations, Context
from paretope.toolkit import Array
from paretope.toolkit.samples import condition_columns
from paretope.toolkit.stats import adjust, t_p_value

_MIN_CELLS = 5  # in a sample, on average
_FEW_CELLS = 20
_PRIOR_DF = 4  # the weight of the usual variance between samples in each gene's own


@dataclass(frozen=True)
class Design:
    """Cells in samples and conditions. A *unit* is the cells of one sample in one condition."""

    key: str
    samples: Array
    units: Array
    unit_samples: Array
    unit_conditions: Array
    sentence: str

    @classmethod
    def of(
        cls, annotations: Annotations, key: str, condition: str | None, context: Context
    ) -> "Design":
        """Read the samples, and the conditions that are named or that whole samples are in."""
        samples = _codes(annotations.column(key))
        sizes = np.bincount(samples)
        if len(sizes) > len(samples) / _MIN_CELLS:
            raise InputError(
                f"{key!r} has {len(sizes):,} values for {len(samples):,} cells, so it does not "
                "hold samples. Name the column of patients or donors."
            )
        if n_small := np.count_nonzero(sizes < _FEW_CELLS):
            context.note(
                f"{n_small:,} of {len(sizes):,} samples have fewer than {_FEW_CELLS} cells, so "
                "their baselines are rough."
            )
        condition = condition or _condition_of_samples(annotations.obs, samples)
        conditions = 0 * samples if condition is None else _codes(annotations.column(condition))
        pairs, units = np.unique(conditions * len(sizes) + samples, return_inverse=True)
        if conditions.any() and len(pairs) == len(sizes) == conditions.max() + 1:
            raise InputError(
                f"Each value of {condition!r} has one sample, so a sample's baseline cannot be "
                "told from the effect of its condition. Leave out baseline_key to keep both, or "
                "the condition to remove both."
            )
        if len(pairs) > len(samples) / _MIN_CELLS:
            raise InputError(f"{condition!r} has too many values to be a column of conditions.")
        if (finer := annotations.sample_key) not in (None, key) and not conditions.any():
            parts = pd.Series(samples).groupby(annotations.obs[finer].to_numpy()).nunique()
            if parts.max() == 1 and len(parts) > len(sizes):
                context.note(
                    f"{finer!r} divides the samples further, and its differences stay. If they "
                    f"are technical, pass baseline_key={finer!r}."
                )
        kept = f", which leaves in the effect of {condition}" * bool(conditions.any())
        sentence = f"A baseline was taken out for each {key} ({len(sizes):,} in all){kept}."
        return cls(key, samples, units, pairs % len(sizes), pairs // len(sizes), sentence)

    def sample_effects(self, effects: Array, errors: Array) -> Array:
        """Turn units × genes effects into the samples' own. `errors` are their variances.

        Samples that have one condition each differ between the conditions by chance as well. If
        that were kept, while the differences within each condition go, it would look like an
        effect. So a gene keeps its difference only as far as the samples bear it out.
        """
        in_sample = np.eye(self.unit_samples.max() + 1)[self.unit_samples]
        means = np.linalg.pinv(in_sample)
        if not self.unit_conditions.any():
            return effects - effects.mean(axis=0)
        # A sample that is in two conditions shows their difference free of its own baseline.
        conditions = np.eye(self.unit_conditions.max() + 1)[self.unit_conditions]
        paired = np.linalg.pinv(conditions - in_sample @ (means @ conditions), 1e-8)
        if len(effects) > len(means):
            effects = effects - conditions @ (paired @ effects)
        own, shares = means @ effects, means @ conditions
        own -= own.mean(axis=0)
        # What is left are the differences between conditions that no sample links.
        unlinked = shares - shares @ paired @ np.linalg.pinv(paired, 1e-8)
        axes, sizes, _ = np.linalg.svd(unlinked - unlinked.mean(axis=0), full_matrices=False)
        if not (axes := axes[:, sizes > 1e-8]).size:
            return own
        between, df = axes @ (axes.T @ own), len(own) - 1 - axes.shape[1]
        left, noise = np.sum((own - between) ** 2, axis=0), errors.mean(axis=0)
        usual = noise * max(np.median(left / max(df, 1) / noise), 1)
        variance = (left + _PRIOR_DF * usual) / (df + _PRIOR_DF)
        t = between / np.sqrt(variance * np.sum(axes**2, axis=1, keepdims=True).clip(min=1e-12))
        trust = (1 - 2 * adjust(t_p_value(t, df + _PRIOR_DF))).clip(min=0)
        return own - trust * between


def _codes(column: pd.Series) -> Array:
    codes = pd.factorize(column)[0]
    if n_lost := np.count_nonzero(codes < 0):
        raise InputError(f"{n_lost:,} cells have no {column.name!r}. Remove or label them.")
    return codes


def _condition_of_samples(obs: pd.DataFrame, samples: Array) -> str | None:
    """Find a column that is named like a condition, and puts whole samples into a few groups."""
    for name in condition_columns(obs):
        codes, levels = pd.factorize(obs[name])
        whole = len(np.unique(samples * len(levels) + codes)) == samples.max() + 1
        if whole and codes.min() == 0 and 2 <= len(levels) <= (samples.max() + 2) / 2:
            return name
    return None
