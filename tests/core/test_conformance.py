from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd
import pytest

import paretope as pt
from paretope.plugins import Coreset, Criterion, Initializer, Sample, Solution, Verdict
from paretope_plugins.characterizers.profiles import Profiles
from paretope_plugins.mappers.ulm import UlmMapper
from paretope_plugins.optimizers.active_set import ActiveSet

USABLE = pt.plugins.available(check=True)["status"] == "ok"
INSTALLED = [pt.plugins.load_offer(offer) for offer in compress(pt.plugins.offers(), USABLE)]


def test_only_a_missing_extra_makes_a_plugin_unavailable():
    assert pt.plugins.available()["status"][~USABLE].str.contains(r'pip install "\.\[').all()


def with_few_repeats(plugin):
    """The checks need a criterion's loop to turn, and not its resolution."""
    few = {"n_shuffles": 24, "n_replicates": 8, "n_seeds": 5}
    return replace(plugin, **{name: n for name, n in few.items() if hasattr(plugin, name)})


@pt.testing.parametrize_with_checks(with_few_repeats(pt.testing.example(c)) for c in INSTALLED)
def test_installed_plugins_conform(plugin, check):
    check(plugin)


@dataclass(frozen=True)
class Unseeded(Coreset):
    contract = 1

    def sample(self, cells, context):
        context.check()
        return Sample(np.random.default_rng().permutation(len(cells))[:200], np.full(200, 3.0))


@dataclass(frozen=True)
class Unweighted(Coreset):
    contract = 1

    def sample(self, cells, context):
        context.check()
        return Sample(np.arange(200), np.ones(200))


@dataclass(frozen=True)
class Repeats(Initializer):
    contract = 1

    def initialize(self, cells, n_archetypes, context):
        return np.zeros(n_archetypes, int)


@dataclass(frozen=True)
class Deaf(Initializer):
    contract = 1

    def initialize(self, cells, n_archetypes, context):
        return np.arange(n_archetypes)


@dataclass(frozen=True)
class IgnoresWeights(ActiveSet):
    def optimize(self, problem, context):
        return super().optimize(replace(problem, cells=problem.cells.reweighted(None)), context)


@dataclass(frozen=True)
class Idle(ActiveSet):
    def optimize(self, problem, context):
        return Solution(problem.cells.mean + 1e-3 * np.eye(3, 5, 2))


@dataclass(frozen=True)
class Greedy(Criterion):
    contract = 1

    def evaluate(self, sweep, context):
        return Verdict(pd.DataFrame({"one": 1}, list(sweep.models)), max(sweep.models))


@dataclass(frozen=True)
class Scribbles(Profiles):
    def characterize(self, subject, context):
        subject.obs["mine"] = 1
        return super().characterize(subject, context)


@dataclass(frozen=True)
class Backwards(Profiles):
    def characterize(self, subject, context):
        return super().characterize(replace(subject, names=subject.names[::-1]), context)


@dataclass(frozen=True)
class HoldsObjects(Profiles):
    def characterize(self, subject, context):
        found = super().characterize(subject, context)
        return replace(found, details={"pairs": pd.DataFrame({"pair": [(1, 2)]})})


@dataclass(frozen=True)
class Misdeclared(UlmMapper):
    returns = "usages"


@pytest.mark.parametrize(
    ("plugin", "check"),
    [
        (Unseeded, "deterministic"),
        (Unweighted, "recovers_planted_truth"),
        (Repeats, "valid_output"),
        (Deaf, "cancels"),
        (IgnoresWeights, "weights_repeat_rows"),
        (Idle, "recovers_planted_truth"),
        (Greedy, "recovers_planted_truth"),
        (Scribbles, "leaves_inputs_untouched"),
        (Backwards, "recovers_planted_truth"),
        (HoldsObjects, "survives_storage"),
        (Misdeclared, "valid_output"),
    ],
)
def test_broken_plugins_fail(plugin, check):
    outcomes = pt.testing.check_plugin(plugin).set_index("check")["outcome"]
    assert outcomes[check] == "failed"
    assert check == "valid_output" or outcomes["valid_output"] == "passed"
