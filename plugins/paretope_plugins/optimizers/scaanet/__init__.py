"""scAAnet: archetypes of raw counts, through an autoencoder. `docs/scaanet.md` describes it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.special import softmax

from paretope.errors import InputError, install_command
from paretope.plugins import Context, Optimizer, Problem, Solution
from paretope.toolkit import Array
from paretope.toolkit.profiles import regressed_programs
from paretope.toolkit.threads import single_threaded_blas
from paretope_plugins.optimizers.scaanet import network
from paretope_plugins.optimizers.scaanet.inputs import Reader, encoder_inputs, principal_view
from paretope_plugins.optimizers.scaanet.settings import PRESETS, Dispersion, Likelihood
from paretope_plugins.optimizers.scaanet.start import imitate_linear_fit

_MIN_CELLS = 20


@dataclass(frozen=True)
class ScAAnet(Optimizer):
    """Fit raw counts with an autoencoder whose latent space is a simplex of archetypes."""

    contract = 1
    supports = ("counts",)
    requires: ClassVar = dict.fromkeys(["jax", "optax"], install_command("deep"))
    doi = "10.1371/journal.pcbi.1010025"

    preset: Annotated[
        Literal["fast", "paper"],
        Field(description="The preset supplies every parameter that is left at None."),
    ] = "fast"
    likelihood: Annotated[
        Likelihood | None, Field(description="The counts are modelled by this distribution.")
    ] = None
    dispersion: Annotated[
        Dispersion | None,
        Field(description="A dispersion is learned for each gene, or for each gene in each cell."),
    ] = None
    width: Annotated[
        int | None, Field(ge=1, le=4096, description="Each hidden layer has this many units.")
    ] = None
    batch_size: Annotated[
        int | None, Field(ge=2, le=8192, description="Each training step sees this many cells.")
    ] = None
    learning_rate: Annotated[
        float | None,
        Field(gt=0, description="Training starts at this learning rate, which then decays."),
    ] = None
    archetypal_weight: Annotated[
        float | None,
        Field(ge=0, description="A higher weight holds the archetypes closer to the cells."),
    ] = None
    epochs: Annotated[
        int | None,
        Field(ge=1, description="Training makes at most this many passes over the cells."),
    ] = None
    warm_up: Annotated[
        int | None,
        Field(ge=0, description="The archetypes stay fixed for this many epochs at the start."),
    ] = None
    patience: Annotated[
        int | None,
        Field(ge=1, description="Training stops after this many epochs without improvement."),
    ] = None

    def optimize(self, problem: Problem, context: Context) -> Solution:
        """Train on the variable genes; the other genes' programs come from a regression."""
        from paretope_plugins.optimizers.scaanet.training import train

        counts, k = problem.counts, problem.n_archetypes
        assert counts is not None
        if counts.n_cells < _MIN_CELLS:
            raise InputError(f"scaanet needs at least {_MIN_CELLS} cells; got {counts.n_cells}.")
        changes = {name: value for name, value in vars(self).items() if value is not None}
        settings = replace(PRESETS[changes.pop("preset")], **changes)
        variable = True if counts.variable is None else counts.variable
        genes = np.flatnonzero(variable & (counts.moments.std > 0))
        state = {"genes": genes}
        if settings.as_published:
            weights = network.random_weights(len(genes), len(genes), k, settings, context.rng)
        else:
            with single_threaded_blas():
                state |= principal_view(counts, genes, k)
                n_inputs = len(state["input_offset"])
                weights = network.random_weights(n_inputs, len(genes), k, settings, context.rng)
                imitate_linear_fit(weights, state, problem, context)

        # Every run holds out the same cells, so that losses compare across K and likelihoods.
        order = np.random.default_rng(0).permutation(counts.n_cells)
        n_held_out = min(counts.n_cells // 10, 256)
        readers = (
            Reader(counts, rows, state, settings.batch_size)
            for rows in (order[n_held_out:], order[:n_held_out])
        )
        weights, loss, n_epochs = train(weights, next(readers), next(readers), settings, context)
        state |= weights
        usage = counts.stack(lambda block: self.encode(state, block.raw))
        programs = regressed_programs(counts, usage)
        programs[:, genes] = 0
        state["other_programs"] = programs
        name = "reconstruction_loss" if settings.likelihood == "mse" else "negative_log_likelihood"
        return Solution(
            usage=usage,
            programs=self.decode(state, np.eye(k)),
            state=state,
            metrics={"reconstruction_loss": loss, name: loss, "epochs": n_epochs},
        )

    def encode(self, state: Mapping[str, Array], counts: sparse.csr_array) -> Array:
        """Return the usages of cells."""
        return network.encode(state, encoder_inputs(state, counts))

    def decode(self, state: Mapping[str, Array], usage: Array) -> Array:
        """Return each gene's expected share of the cells' counts."""
        shares = usage @ state["other_programs"]
        modelled = softmax(network.share_logits(state, usage), axis=1)
        shares[:, state["genes"]] = modelled * (1 - shares.sum(axis=1, keepdims=True)).clip(min=0)
        return shares
