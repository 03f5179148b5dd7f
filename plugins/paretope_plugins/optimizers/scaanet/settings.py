"""The two recipes for one network."""

from dataclasses import dataclass
from typing import Literal

Likelihood = Literal["nb", "zinb", "poisson", "zip", "mse"]
Dispersion = Literal["gene", "gene_cell"]


@dataclass(frozen=True)
class Settings:
    """A preset, with the user's changes. It is hashable, so it keys the compiled step."""

    as_published: bool  # shares as input, a random start, RMSprop, and halving on a plateau
    likelihood: Likelihood
    dispersion: Dispersion
    width: int
    batch_size: int
    learning_rate: float
    archetypal_weight: float
    epochs: int | None  # None takes as many as make a few hundred steps
    warm_up: int
    patience: int

    @property
    def has_dispersion(self) -> bool:
        """Whether the likelihood is negative binomial."""
        return self.likelihood in ("nb", "zinb")

    @property
    def has_dropout(self) -> bool:
        """Whether the likelihood is zero-inflated."""
        return self.likelihood in ("zip", "zinb")


PRESETS = {
    "fast": Settings(False, "nb", "gene", 32, 128, 0.01, 0.03, epochs=None, warm_up=1, patience=15),
    "paper": Settings(
        True, "zinb", "gene_cell", 128, 64, 0.01, 1.0, epochs=200, warm_up=20, patience=100
    ),
}
