"""An example coreset."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from paretope.plugins import Cells, Context, Coreset, Sample


@dataclass(frozen=True)
class Rim(Coreset):
    """Keep the outermost cells, and let a random few stand for all the others."""

    contract = 1

    fraction: Annotated[
        float, Field(gt=0, le=1, description="About this share of the cells is kept.")
    ] = 0.2

    def sample(self, cells: Cells, context: Context) -> Sample:
        """Give half of the sample to the rim, and half to the interior."""
        context.check()
        half = int(np.ceil(self.fraction * len(cells) / 2))
        rim, interior = np.split(np.argsort(-cells.spread), [half])
        chosen = context.rng.permutation(interior)[:half]
        weights = np.repeat([1, len(interior) / max(len(chosen), 1)], [half, len(chosen)])
        return Sample(np.concatenate([rim, chosen]), weights)
