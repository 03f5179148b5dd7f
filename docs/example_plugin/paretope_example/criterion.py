"""An example criterion."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from paretope.plugins import Context, Criterion, Sweep, Verdict


@dataclass(frozen=True)
class Rarest(Criterion):
    """Rule out each number of archetypes at which one of them dominates too few cells."""

    contract = 1

    min_share: Annotated[
        float, Field(gt=0, lt=1, description="Each archetype must dominate this share of cells.")
    ] = 0.05

    def evaluate(self, sweep: Sweep, context: Context) -> Verdict:
        """Return the rarest archetype's share of the cells, for each K."""
        shares = pd.Series(dtype=float, name="rarest_share")
        for k, model in sweep.models.items():
            context.check()
            shares[k] = np.bincount(model.usage.argmax(axis=1), minlength=k).min() / len(
                sweep.cells
            )
        reason = f"an archetype then dominates under {self.min_share:.0%} of the cells"
        return Verdict(
            shares.to_frame(), ruled_out=tuple(shares.index[shares < self.min_share]), reason=reason
        )
