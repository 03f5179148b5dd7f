"""How alike neighbours are: in which genes, along which axes, and up to what distance."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from paretope.plugins import Cells, Expression
from paretope.toolkit import Array
from paretope.toolkit.neighbours import nearest_others
from paretope.toolkit.sampling import bounded_rows
from paretope.toolkit.stats import adjust, skewed_p_value
from paretope.toolkit.tissue import chance_likeness

Sections = Sequence[tuple[Array, Array]]

_N_NEAREST = 4  # on a square grid of spots, the next lie further away
_RINGS = np.array([0, 4, 8, 12, 20, 36, 68, 132, 260, 516])  # neighbours, by their rank
_MAX_CENTRES, _MAX_PAIRED = 8000, 32
_NOISE = 0.005  # of the shared variance; archetypes are extremes, so little noise moves them


@dataclass(frozen=True)
class Neighbours:
    """A sample of the cells, each with the nearest cells of its section."""

    centres: Array
    rows: Array
    """Centres × ranks, with -1 beyond the end of a small section."""
    distances: Array
    section_of: Array
    """Each cell's section, for all cells."""

    @classmethod
    def of(cls, sections: Sections, n_cells: int) -> "Neighbours":
        """Sample the cells at random, with at least one of each section."""
        firsts = [rows[0] for rows, _ in sections]
        centres = np.union1d(bounded_rows(n_cells, _MAX_CENTRES), firsts)
        section_of = np.empty(n_cells, np.intp)
        nearest = np.full((len(centres), _RINGS[-1]), -1)
        distances = np.full(nearest.shape, np.nan)
        for number, (rows, points) in enumerate(sections):
            section_of[rows] = number
            _, own, places = np.intersect1d(rows, centres, True, return_indices=True)
            if n := min(_RINGS[-1], len(rows) - 1):
                distances[places, :n], found = nearest_others(points, own, n)
                nearest[places, :n] = rows[found]
        return cls(centres, nearest, distances, section_of)

    def pairs(self, n_cells: float = 0) -> Array:
        """Return the pairs of nearest cells, or those in the core of a neighbourhood, as 2 rows."""
        n = int(np.clip(n_cells / 4, _N_NEAREST, _MAX_PAIRED))
        low, high = np.sort([self.centres.repeat(n), self.rows[:, :n].ravel()], axis=0)
        n_all = len(self.section_of)
        return np.array(np.divmod(np.unique((low * n_all + high)[low >= 0]), n_all))

    def radius(self, section: int, n_cells: float) -> float:
        """Return the radius that typically holds so many other cells in a section."""
        own = self.distances[self.section_of[self.centres] == section]
        reach = np.fmax.reduce(own[:, : round(n_cells)], axis=1, initial=0)
        return float(np.median(reach))

    def worth_averaging(self, centred: Array) -> float:
        """Return how many cells a neighbourhood should hold.

        That is as many as quieten what each cell has alone, but none that are less than half as
        like it as the nearest are, so that narrow zones survive.
        """
        own, shared, reach = centred[self.centres].astype(np.float64), [], []
        for low, high in pairwise(_RINGS):
            ranks = slice(low, high, (high - low) // 16 + 1)  # a few stand for a wide ring
            if (known := self.rows[:, high - 1] >= 0).any():
                products = own[known].T @ centred[self.rows[known, ranks]].mean(axis=1)
                shared.append((products + products.T) / (2 * known.sum()))
                reach.append(self.distances[known, ranks].mean())
        # Each direction counts by the variance that the nearest cells share along it.
        variances, axes = np.linalg.eigh(shared[0])
        emphasis = (axes * variances.clip(min=0)) @ axes.T
        likeness = np.sum(np.array(shared) * emphasis, axis=(1, 2))
        if len(likeness) < 3 or not likeness[0] > 0 or not reach[2] > reach[0]:
            return _N_NEAREST
        middles = (_RINGS[:-1] + _RINGS[1:] + 1)[: len(likeness)] / 2
        falling = np.minimum.accumulate(likeness)
        alike = np.interp(-likeness[0] / 2, -falling, middles)
        # What is shared at no distance is the signal, and the rest of the variance is noise.
        signal = likeness[0] + (falling[0] - falling[2]) * reach[0] / (reach[2] - reach[0])
        noise = np.sum((own.T @ own) * emphasis) / len(own) - signal
        # A Gaussian that is cut off at n cells averages as well as 4n/9 equal weights.
        return float(max(min(alike, 9 / 4 * noise / signal / _NOISE), _N_NEAREST))


def spatial_genes(expression: Expression, neighbours: Neighbours) -> Array:
    """Return the genes in which nearest neighbours are alike at an FDR of 5%, the surest first."""
    cells, pairs = np.unique(neighbours.pairs(), return_inverse=True)
    first, second = pairs.reshape(2, -1)
    log = expression.subset(cells).stack(lambda block: block.log)
    sections = neighbours.section_of[cells]
    members = sparse.csr_array((np.ones(len(cells)), (sections, np.arange(len(cells)))))
    sizes = members.sum(axis=1)
    means = (members @ log).toarray() / sizes.clip(min=1)[:, None]
    graph = sparse.csr_array((np.ones(len(first), log.dtype), (first, second)), (len(cells),) * 2)
    degrees = np.bincount(pairs.ravel())
    # Sums over pairs of the values less their section's mean, which keep the matrix sparse.
    products = log.multiply(graph @ log).sum(axis=0, dtype=np.float64)
    products -= np.sum(means * (members.multiply(degrees) @ log).toarray(), axis=0)
    products += (members @ degrees / 2) @ means**2
    squares, cubes = ((members @ log.power(power)).toarray() for power in (2, 3))
    variance = (squares.sum(axis=0) - sizes @ means**2) / len(cells)
    third = np.sum(cubes - 3 * means * squares + 2 * sizes[:, None] * means**3, axis=0) / len(cells)
    variance[variance <= 1e-6 * squares.sum(axis=0) / len(cells)] = np.nan
    z = products / variance / np.sqrt(len(first))
    p = skewed_p_value(z, third**2 / variance**3 / np.sqrt(len(first))) / 2
    passed = np.flatnonzero(adjust(np.where(z < 0, 1 - p, p)) <= 0.05)
    return passed[np.argsort(-z[passed], kind="stable")]


def spatial_axes(centred: Array, smooth: Array, pairs: Array) -> tuple[Array, pd.DataFrame]:
    """Return the principal axes of the smoothed cells, and how alike neighbours are on each.

    Likeness is measured before smoothing, and is held against the most that the axis could reach
    among shuffled cells.
    """
    variances, axes = np.linalg.eigh(Cells(smooth).covariance)
    first, second = centred[pairs] @ axes.astype(centred.dtype)
    spread: Any = np.sum(first**2 + second**2, axis=0, dtype=np.float64) / 2
    products = np.sum(first * second, axis=0, dtype=np.float64)
    likeness = products / np.maximum(spread, 1e-6 * spread.max() or 1)
    # An axis can only have been picked from the directions that vary about as much, or more.
    rivals = np.count_nonzero(spread > spread[:, None] / 2, axis=1)
    chance = chance_likeness(rivals, len(first))
    order = np.lexsort((-variances * likeness, likeness <= chance))
    table = {
        "component": np.arange(1, len(order) + 1),
        "variance": variances[order],
        "autocorrelation": likeness[order],
        "threshold": chance[order],
        "kept": (likeness > chance)[order],
    }
    return axes[:, order], pd.DataFrame(table)
