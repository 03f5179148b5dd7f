"""The target's composition, told from its gene totals alone."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from paretope.toolkit import Array

_TAIL = 4  # degrees of freedom; a few genes differ hugely between platforms


class Bulk(NamedTuple):
    """How much there is of each archetype, and how far genes' log totals are from that mixture."""

    amounts: Array
    errors: Array
    variance: float


def fit_bulk(totals: Array, programs: Array, n_behind: float, weights: Array) -> Bulk:
    """Regress the totals on programs that rest on `n_behind` counts, with log-t errors.

    The genes' factors can make any program fit the cells, even an absent one. Here they cannot:
    an archetype's markers do not all happen to be inefficient.
    """
    k, logs, weights = programs.shape[1], np.log(totals + 0.5), weights / weights.mean()
    noise = 1 / (totals + 0.5) + 1 / (programs.mean(axis=1) * n_behind + 0.5)

    def loss(log_amounts: Array, spread: Array) -> tuple[float, Array]:
        amounts = np.exp(log_amounts)
        expected = programs @ amounts + 0.5
        residuals = logs - np.log(expected)
        slopes = 2 * weights * residuals / (_TAIL * spread + residuals**2) / expected
        return weights @ np.log1p(residuals**2 / spread / _TAIL), -(slopes @ programs) * amounts

    middle = np.log((totals.sum() + 1) / programs.sum())
    log_amounts, variance, bounds = np.full(k, middle), 1.0, [(middle - 20, middle + 10)] * k
    for _ in range(6):
        log_amounts = minimize(loss, log_amounts, (variance + noise,), jac=True, bounds=bounds).x
        expected = programs @ np.exp(log_amounts) + 0.5
        squares = (logs - np.log(expected)) ** 2
        squares *= (_TAIL + 1) / (_TAIL + squares / (variance + noise))
        for _ in range(5):
            variance = max(np.average(squares - noise, weights=(variance + noise) ** -2), 1e-3)
    slopes = programs / expected[:, None]
    covariance = np.linalg.pinv((slopes.T / (variance + noise)) @ slopes, hermitian=True)
    return Bulk(np.exp(log_amounts), np.sqrt(np.diag(covariance).clip(min=0)), variance)
