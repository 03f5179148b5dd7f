"""The bend in R²."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from paretope.plugins import Context, Criterion, Sweep, Verdict
from paretope.toolkit import Array

# Drops are ratios of one archetype's gain to the next one's. These were set on simulations.
_FAINT = 1.15
_SHARE_OF_SHARPEST = 0.4


@dataclass(frozen=True)
class VarianceExplained(Criterion):
    """Prefer the last K after which further archetypes explain clearly less."""

    contract = 1
    doi = "10.1038/s44320-026-00209-6"

    min_gain: Annotated[
        float,
        Field(ge=0, lt=1, description="A further archetype must raise R² by at least this much."),
    ] = 0.01

    def evaluate(self, sweep: Sweep, context: Context) -> Verdict:
        """Return R², and its gain for each added archetype."""
        context.check()
        ks = np.array(list(sweep.models))
        r2 = np.array([model.r2 for model in sweep.models.values()])
        start = sweep.refit(sweep.cells, int(ks[0]) - 1, context).r2 if ks[0] > 2 else 0.0
        gain = np.diff(r2, prepend=start) / np.diff(ks, prepend=ks[0] - 1)
        table = pd.DataFrame({"r2": r2, "r2_gain": gain}, ks)
        worthwhile = gain >= self.min_gain
        if not worthwhile[:-1].any():
            return Verdict(
                table, int(ks[worthwhile.argmax()]), reason="the range shows no bend in R²"
            )
        drops = np.where(worthwhile[:-1], _drops(ks, gain, sweep.cells.principal_axes[0]), 0)
        # A faint drop counts only where no much sharper one shows what a real bend looks like.
        needed = max(drops[ks[:-1] > 2].max(initial=1) ** _SHARE_OF_SHARPEST, _FAINT)
        place = np.flatnonzero(drops >= min(needed, drops.max()))[-1]
        k = int(ks[place])
        gains = (
            f"gaining {gain[place]:.1%} with archetype {k} and {max(gain[place + 1], 0):.1%} "
            "with the next"
        )
        if drops[place] >= 1.5:
            return Verdict(table, k, reason=f"R² bends at {k}, {gains}")
        return Verdict(
            table, k, reason=f"R² bends at {k}, but only faintly ({gains}), so try others too"
        )


def _drops(ks: Array, gain: Array, variances: Array) -> Array:
    """Return each gain over the next, steadied by the same ratio of the axes that they open.

    Archetypes gain on outliers too, which blurs a bend; the principal axes' variances do not.
    """
    drops = gain[:-1].clip(min=0) / gain[1:].clip(min=1e-12)
    variances = variances[variances > 1e-12 * variances[0]]
    opens = (ks[:-1] >= 2) & (ks[1:] - 2 < len(variances))
    axes = variances[ks[:-1][opens] - 2] / variances[ks[1:][opens] - 2]
    drops[opens] = drops[opens] ** (1 / 3) * axes ** (2 / 3)
    return drops
