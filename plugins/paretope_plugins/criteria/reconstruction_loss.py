"""The bend in the optimizer's own loss."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from paretope.plugins import Context, Criterion, Model, Sweep, Verdict

_SMALL_GAIN = 0.05  # of the largest; smaller ones are within the noise of training


@dataclass(frozen=True)
class ReconstructionLoss(Criterion):
    """Prefer the K after which the optimizer's loss falls most abruptly less."""

    contract = 1
    doi = "10.1371/journal.pcbi.1010025"

    def evaluate(self, sweep: Sweep, context: Context) -> Verdict:
        """Use the loss that the optimizer reports, or else the mean squared residual."""
        context.check()

        def loss_of(model: Model) -> float:
            return model.metrics.get(
                "reconstruction_loss", model.rss / (len(sweep.cells) * sweep.cells.n_dims)
            )

        ks = np.array(list(sweep.models))
        loss = np.array([loss_of(model) for model in sweep.models.values()])
        before = (
            loss_of(sweep.refit(sweep.cells, int(ks[0]) - 1, context)) if ks[0] > 1 else loss[0]
        )
        gain = -np.diff(loss, prepend=before) / np.diff(ks, prepend=ks[0] - 1)
        table = pd.DataFrame({"reconstruction_loss": loss, "loss_gain": gain}, ks)
        likelihoods = {
            k: model.metrics.get("negative_log_likelihood") for k, model in sweep.models.items()
        }
        costs = {k: value for k, value in likelihoods.items() if value is not None}
        if len(ks) == 1 or gain.max() <= 0:
            return Verdict(
                table, int(ks[0]), reason="the range shows no bend in the loss", costs=costs
            )
        later = np.maximum.accumulate(gain[:0:-1])[::-1]
        drops = gain[:-1] / np.maximum(later, _SMALL_GAIN * gain.max())
        place = np.flatnonzero(drops >= min(2, drops.max()))[-1]
        reason = (
            f"the loss falls by {gain[place]:.2g} with archetype {ks[place]} and by at most "
            f"{max(later[place], 0):.2g} with a later one"
        )
        return Verdict(table, int(ks[place]), reason=reason, costs=costs)
