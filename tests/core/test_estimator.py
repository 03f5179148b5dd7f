import os
import subprocess
import sys

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import paretope as pt
from paretope.errors import InputError

CELLS = pt.simulate.points(1500, 8, 4).cells


@parametrize_with_checks([pt.Archetypes()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("shift", "scale"), [(1e4, 1), (0, 1e-6), (0, 1e6)])
def test_units_do_not_matter(shift, scale, dtype):
    plain = pt.Archetypes(4).fit(CELLS)
    moved = pt.Archetypes(4).fit((CELLS.astype(float) * scale + shift).astype(dtype))
    np.testing.assert_allclose(moved.usage_, plain.usage_, atol=2e-3)
    assert moved.r2_ == pytest.approx(plain.r2_, abs=1e-5)


@pytest.mark.parametrize("n_rows", [1, 2, 129, 1500])
def test_transform_gives_the_fitted_usages(n_rows):
    model = pt.Archetypes(4).fit(CELLS)
    np.testing.assert_array_equal(model.transform(CELLS[:n_rows]), model.usage_[:n_rows])
    assert model.score(CELLS) == pytest.approx(model.r2_)


def test_one_archetype_is_the_weighted_mean():
    weights = np.random.default_rng(0).random(len(CELLS))
    model = pt.Archetypes(1).fit(CELLS, sample_weight=weights)
    np.testing.assert_allclose(model.archetypes_[0], np.average(CELLS, 0, weights), atol=1e-7)
    assert model.r2_ == pytest.approx(0, abs=1e-9)


def test_a_cell_without_weight_supports_no_archetype():
    cells = np.vstack([CELLS, np.full(8, 50)])
    model = pt.Archetypes(4).fit(cells, sample_weight=np.arange(1501) < 1500)
    np.testing.assert_allclose(
        model.archetypes_, pt.Archetypes(4).fit(CELLS).archetypes_, atol=1e-3
    )


@pytest.mark.parametrize(
    "cells",
    [
        CELLS[:, :2],
        CELLS[:, :1],
        np.repeat(CELLS[:7], 300, axis=0),
        np.column_stack([np.ones(1500), CELLS[:, [0, 0, 1, 1]]]),
        CELLS[:6],
        np.random.default_rng(0).normal(size=(30, 400)),
    ],
    ids=["K>D+1", "a line", "duplicates", "constant and repeated columns", "K=N", "wide"],
)
def test_degenerate_cells_give_a_valid_repeatable_fit(cells):
    first, second = (pt.Archetypes(6).fit(cells) for _ in range(2))
    np.testing.assert_array_equal(first.usage_, second.usage_)
    np.testing.assert_allclose(first.usage_.sum(axis=1), 1)
    assert first.r2_ >= pt.Archetypes(5).fit(cells).r2_ - 1e-5


def test_identical_cells_have_one_archetype():
    model = pt.Archetypes(1).fit(np.full((700, 3), 2.5))
    np.testing.assert_array_equal(model.archetypes_, [[2.5] * 3])


def test_the_number_of_threads_changes_nothing():
    code = (
        "import hashlib, paretope as pt;"
        "model = pt.Archetypes(5).fit(pt.simulate.points(70_000, 9, 5).cells);"
        "print(hashlib.sha1(model.usage_).hexdigest(), model.rss_)"
    )
    results = {
        subprocess.check_output(
            [sys.executable, "-c", code],
            env=os.environ | dict.fromkeys(["NUMBA_NUM_THREADS", "OMP_NUM_THREADS"], n),
        )
        for n in "15"
    }
    assert len(results) == 1


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (np.where(np.arange(1500)[:, None] % 500 == 7, np.nan, CELLS), {}, "3 of 1,500 .* row 7"),
        (np.repeat(CELLS[:2], 9, axis=0), {}, "3 archetypes to 2 distinct"),
        (CELLS[:20], {"coreset": "standard"}, "coreset has 2 .* 3 archetypes"),
        (CELLS, {"n_archetypes": 61}, "from 1 to 60; got 61"),
        (CELLS, {"n_archetypes": 2.5}, "whole number"),
        (CELLS, {"delta": -1}, "delta must be"),
        (CELLS, {"robust": "tukey"}, "'huber', 'bisquare'"),
        (CELLS, {"random_state": -1}, "random_state"),
        (CELLS, {"optimizer": "sgd"}, "Unknown optimizer 'sgd'.*'active_set'"),
    ],
)
def test_refusals_name_the_cause(cells, options, message):
    with pytest.raises(InputError, match=message):
        pt.Archetypes(**options).fit(cells)
