"""Coresets by importance sampling. They differ only in how much of the sampling is uniform."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from pydantic import Field

from paretope.plugins import Cells, Context, Coreset, Sample
from paretope.toolkit.sampling import importance_sample


@dataclass(frozen=True)
class _ImportanceCoreset(Coreset):
    contract = 1
    supports = ("weights",)
    uniform_share: ClassVar[float]

    fraction: Annotated[
        float,
        Field(gt=0, le=1, description="The number of draws is this share of the number of cells."),
    ] = 0.1
    size: Annotated[
        int | None,
        Field(ge=1, description="This many cells are drawn. If it is set, fraction is ignored."),
    ] = None

    def sample(self, cells: Cells, context: Context) -> Sample:
        context.check()
        size = self.size or max(round(self.fraction * len(cells)), 1)
        return importance_sample(cells, size, self.uniform_share, context.rng)


@dataclass(frozen=True)
class Standard(_ImportanceCoreset):
    """Draw cells by their squared distance from the mean."""

    uniform_share = 0.0
    doi = "10.1038/s44320-026-00209-6"


@dataclass(frozen=True)
class Lightweight(_ImportanceCoreset):
    """Draw half the cells by their squared distance from the mean, and half uniformly."""

    uniform_share = 0.5
    doi = "10.1145/3219819.3219973"


@dataclass(frozen=True)
class Uniform(_ImportanceCoreset):
    """Draw cells uniformly."""

    uniform_share = 1.0
