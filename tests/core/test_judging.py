"""Flags, the recommended K, matching and the benchmark."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

import paretope as pt
from paretope.errors import InputError
from paretope.plugins import Criterion, Optimizer, Solution, Verdict

CELLS, POSITIONS, USAGE = pt.simulate.points(1200, 6, 3, noise=0.1)


def kinds(fit):
    """Needless archetypes unsettle the others in halves of the data too, which is left aside."""
    return sorted(fit.flags["flag"][fit.flags["flag"] != "replication"])


def test_a_sound_fit_has_no_flags(fitted):
    assert pt.get_fit(fitted).flags.empty


def test_an_archetype_on_an_outlier_is_flagged(embedded):
    fit = pt.fit(embedded(np.vstack([CELLS, np.full(6, 40)])), 4)
    assert f"{fit.dominant[-1]} rests on one outlying cell" in fit.summary()
    assert kinds(fit) == ["outlier"]


def test_an_archetype_of_one_donor_is_flagged(embedded):
    adata = embedded(CELLS)
    adata.obs["donor"] = adata.obs["litter"] = np.where(USAGE[:, 0] > 0.6, 9, np.arange(1200) % 3)
    fit = pt.fit(adata, 3)
    assert f"{fit.dominant[USAGE[:, 0].argmax()]} rests on one donor" in fit.summary()
    assert kinds(fit) == ["donor"]
    assert "one litter" in pt.fit(adata, 3, sample_key="litter").summary()


def test_an_archetype_of_depth_is_flagged():
    adata = pt.simulate.counts(600, 300, fold_change=1, depth=300, depth_spread=0.9)
    pt.preprocess(adata, "pca")
    assert "depth" in kinds(pt.fit(adata, 2))


@pytest.mark.parametrize(
    ("extra", "flags"), [(POSITIONS[0], ["duplicate"] * 2), (POSITIONS.mean(axis=0), ["unused"])]
)
def test_needless_archetypes_are_flagged(embedded, extra, flags):
    @dataclass(frozen=True)
    class Fixed(Optimizer):
        contract = 1

        def optimize(self, problem, context):
            return Solution(np.vstack([POSITIONS, extra]))

    assert kinds(pt.fit(embedded(CELLS), 4, optimizer=Fixed())) == flags


def test_dimensions_are_raised_to_fit_k_with_a_flag(counts):
    pt.preprocess(counts, "pca")
    fit = pt.fit(counts, 6)
    assert fit.positions.shape == (6, 5)
    assert "dimensions" in kinds(fit)
    assert pt.fit(counts, 6, n_dims=2).positions.shape == (6, 2)


@pytest.mark.parametrize("k", range(3, 8))
def test_the_true_k_is_recommended_and_fitted(embedded, k):
    adata = embedded(pt.simulate.points(800, 12, k, noise=0.2, random_state=k).cells)
    assert pt.fit(adata).n_archetypes == k
    assert f"all {k} archetypes are found again" in pt.get_selection(adata).reason
    reason = pt.select(adata, criteria="variance_explained").reason
    assert reason.startswith(f"K = {k} is recommended: R² bends at {k}")


def test_no_more_archetypes_are_recommended_than_the_signal_holds():
    for seed in range(3):
        noise = pt.simulate.counts(300, 150, fold_change=1, depth_spread=0, random_state=seed)
        pt.preprocess(noise)
        assert pt.select(noise, criteria="information_criterion").recommended == 2


def test_criteria_are_combined_without_knowing_them(embedded):
    @dataclass(frozen=True)
    class Says(Criterion):
        contract = 1
        preferred: int | None = None
        ruled_out: tuple[int, ...] = ()

        def evaluate(self, sweep, context):
            return Verdict(pd.DataFrame(index=list(sweep.models)), self.preferred, self.ruled_out)

    def choose(*criteria):
        return pt.select(embedded(CELLS), range(2, 7), criteria=criteria).recommended

    assert choose(Says(), Says(5), Says(3)) == 5
    assert choose(Says(5), Says(None, (4, 5))) == 3
    assert choose(Says(2), Says(None, (2,))) == 3
    assert choose(Says(None, (6,))) == 5


def test_splits_trace_each_archetype_to_the_k_before(embedded):
    adata = embedded(CELLS)
    splits = pt.select(adata, [2, 3], criteria="variance_explained").details["splits"]
    shares = splits.pivot(index="archetype", columns="parent", values="share").fillna(0)
    coarse, fine = (pt.Archetypes(k).fit(CELLS) for k in (2, 3))
    np.testing.assert_allclose(shares, coarse.transform(fine.archetypes_), atol=1e-3)


@pytest.mark.parametrize("by", ["usage", "position"])
def test_matching_undoes_a_permutation(embedded, by):
    fit, order = pt.fit(embedded(CELLS), 3), [2, 0, 1]
    other = replace(
        fit,
        _values=fit.usage[::-1, order],
        positions=fit.positions[order],
        obs_names=fit.obs_names[::-1],
    )
    assert list(pt.match(other, fit, by=by)["right"]) == ["A3", "A1", "A2"]


def test_matching_with_unequal_k_lists_every_archetype(fitted):
    three, five = pt.get_fit(fitted), pt.fit(fitted, 5, key="five")
    table = pt.match(three, five)
    assert sorted(table["right"]) == list(five.names)
    assert sorted(table["left"][table["paired"]]) == list(three.names)
    assert table["correlation"][table["paired"]].min() > 0.7
    assert sorted(pt.match(five, three)["left"]) == list(five.names)


def test_different_data_sets_match_by_profiles(fitted):
    other = fitted[300:, ::-1].copy()
    pt.preprocess(other)
    pt.fit(other, 3)
    with pytest.raises(InputError, match="share 0 cells"):
        pt.match(pt.get_fit(fitted[:300]), pt.get_fit(other))
    by_genes = pt.match(pt.characterize(fitted).wide(), pt.characterize(other).wide())
    assert list(by_genes["right"]) == list(pt.match(pt.get_fit(fitted), pt.get_fit(other))["right"])


def test_the_benchmark_covers_every_plugin_and_finds_the_smallest_coreset(embedded):
    result = pt.benchmark(embedded(CELLS[:400]), 3, n_seeds=1, max_seconds=120)
    assert len(result.methods) == len(pt.plugins.offers("initializer")) * len(
        pt.plugins.offers("optimizer")
    )
    full = pt.Archetypes(3).fit(CELLS[:400]).r2_
    for name, rows in result.coresets.groupby("coreset"):
        enough = rows["fraction"] >= result.smallest[name]
        assert (rows["r2"][enough] >= 0.99 * full).all()
        assert not rows["r2"][~enough].iloc[-1] >= 0.99 * full
    assert "too few" in result.coresets["problem"].iloc[0]
