"""The bend in R²."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from paretope.plugins import Context, Criterion, Sweep, Verdict


@dataclass(frozen=True)
class VarianceExplained(Criterion):
    """Prefer the last K after which further archetypes explain much less."""

    contract = 1
    doi = "10.1038/s44320-026-00209-6"

    drop: Annotated[
        float, Field(gt=1, description="A bend is a gain in R² this many times the next one.")
    ] = 2.0
    min_gain: Annotated[
        float, Field(ge=0, lt=1, description="Smaller gains in R² do not count as a bend.")
    ] = 0.01

    def evaluate(self, sweep: Sweep, context: Context) -> Verdict:
        """Return R² and its gain for each added archetype."""
        r2 = pd.Series({k: model.r2 for k, model in sweep.models.items()})
        before = r2.index[0] - 1
        start = sweep.refit(sweep.cells, before, context).r2 if before > 1 else 0.0
        gain = np.diff(r2, prepend=start) / np.diff(r2.index, prepend=before)
        table = pd.DataFrame({"r2": r2, "r2_gain": gain})
        ratios = np.where(gain[:-1] >= self.min_gain, gain[:-1] / np.maximum(gain[1:], 1e-12), 0)
        if not ratios.any():
            place = int(np.argmax(gain >= self.min_gain))
            return Verdict(table, int(r2.index[place]), reason="the range shows no bend in R²")
        bends = np.flatnonzero(ratios >= self.drop)
        place = int(bends[-1] if len(bends) else ratios.argmax())
        k = int(r2.index[place])
        strength = "bends there" if len(bends) else "has no sharp bend, but comes closest there"
        reason = (
            f"R² {strength}, gaining {gain[place]:.1%} with archetype {k} "
            f"and {max(gain[place + 1], 0):.1%} with the next"
        )
        return Verdict(table, k, reason=reason.replace("there", f"at {k}"))
