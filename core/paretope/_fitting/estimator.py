"""The scikit-learn estimator."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from paretope import defaults
from paretope._data.cells import Cells
from paretope._data.source import is_dask
from paretope._fitting.recipe import Recipe, archetype_count
from paretope._fitting.robust import Robust
from paretope._fitting.solve import solve
from paretope._types import Array
from paretope.errors import InputError
from paretope.plugins import Context, Coreset, Initializer, Model, Optimizer
from paretope.plugins._context import Seed
from paretope.toolkit.usage import solve_usage


class Archetypes(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Archetypal analysis of a numpy, zarr or dask array, as a scikit-learn transformer.

    Args:
        n_archetypes: The number of archetypes.
        initializer: The plugin that chooses where the archetypes start, by name or configured.
        optimizer: The plugin that finds the archetypes, by name or configured.
        coreset: A plugin that chooses a weighted sample to fit in place of all rows.
        delta: Archetypes may be scaled about the mean by a factor within 1 ± `delta`.
        n_restarts: The best of this many fits is kept.
        robust: The way to give outliers less weight, as in `paretope.fit`.
        random_state: This seeds every random choice.

    Attributes:
        archetypes_: The archetypes' positions, as K × D.
        usage_: The training cells' usages, as cells × K. For a dask array they are lazy.
        support_: The training rows that each archetype is a mixture of, or None.
        rss_: The weighted residual sum of squares.
        r2_: One minus `rss_` over the sum of squares about the mean.

    Example:
        >>> cells = pt.simulate.points(500, 5, 3, noise=0.01).cells
        >>> model = pt.Archetypes(3).fit(cells)
        >>> model.transform(cells[:10]).shape, bool(model.r2_ > 0.99)
        ((10, 3), True)
    """

    def __init__(
        self,
        n_archetypes: int = 3,
        *,
        initializer: str | Initializer = defaults.INITIALIZER,
        optimizer: str | Optimizer = defaults.OPTIMIZER,
        coreset: str | Coreset | None = None,
        delta: float = 0.0,
        n_restarts: int = 1,
        robust: Robust | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.n_archetypes = n_archetypes
        self.initializer = initializer
        self.optimizer = optimizer
        self.coreset = coreset
        self.delta = delta
        self.n_restarts = n_restarts
        self.robust = robust
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the archetypes.

        Args:
            X: The cells × dimensions.
            y: This is ignored.
            sample_weight: A weight for each row. A weight of n counts the row n times.

        Returns:
            The fitted estimator.
        """
        k = archetype_count(self.n_archetypes)
        recipe = Recipe.of(
            self.initializer, self.optimizer, self.coreset, self.delta, self.n_restarts, self.robust
        )
        if "counts" in recipe.optimizer.supports:
            raise InputError("This optimizer reads counts. Call paretope.fit on an AnnData.")
        cells = self._cells(X, sample_weight, reset=True)
        model = solve(cells, k, recipe, Context.seeded(self.random_state))
        self.archetypes_, self.support_ = model.positions, model.support
        self.usage_ = self.transform(X) if is_dask(X) and model.own_usage is None else model.usage
        self.rss_, self.r2_ = model.rss, model.r2
        self._n_features_out = k
        return self

    def fit_transform(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Array:
        """Find the archetypes as `fit` does, and return the rows' usages."""
        return self.fit(X, sample_weight=sample_weight).usage_.copy()

    def transform(self, X: ArrayLike) -> Array:
        """Return the usages of each row of `X`: the mixture of archetypes nearest to it."""
        check_is_fitted(self)
        cells = self._cells(X, None, reset=False)
        if is_dask(X):
            chunked: Any = X
            whole_rows = chunked.rechunk({1: -1})
            chunks = whole_rows.chunks[0], (len(self.archetypes_),)
            usage = partial(_usage, self.archetypes_)
            return whole_rows.map_blocks(usage, chunks=chunks, meta=np.empty((0, 0)))
        return _usage(self.archetypes_, cells)

    def inverse_transform(self, X: ArrayLike) -> Array:
        """Return the points that the usages in `X` stand for."""
        check_is_fitted(self)
        return np.asarray(check_array(X) @ self.archetypes_)

    def score(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the R² of `X` under the fitted archetypes."""
        check_is_fitted(self)
        cells = self._cells(X, sample_weight, reset=False)
        return Model(cells, self.archetypes_).r2

    def _cells(self, X: ArrayLike, sample_weight: ArrayLike | None, *, reset: bool) -> Cells:
        floats: Any = [np.float64, np.float32]
        lazy = is_dask(X) or hasattr(X, "chunks")  # scikit-learn would load it whole
        if lazy and np.ndim(X) != 2:
            raise InputError(f"Expected cells × dimensions; got the shape {np.shape(X)}.")
        options = {} if lazy else {"dtype": floats, "order": "C", "ensure_all_finite": False}
        values = Cells(validate_data(self, X, reset=reset, skip_check_array=lazy, **options)).kept()
        if sample_weight is None:
            return values
        weights = np.asarray(sample_weight, dtype=np.float64)
        if weights.shape != (len(values),):
            raise InputError(f"sample_weight has shape {weights.shape}; expected {(len(values),)}.")
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
            raise InputError(
                "Each sample_weight must be finite and not negative, and not all zero."
            )
        return values.reweighted(weights)


def _usage(positions: Array, values: Cells | Array) -> Array:
    cells = values if isinstance(values, Cells) else Cells(values)
    cells.require_finite()
    return solve_usage(cells, positions).usage
