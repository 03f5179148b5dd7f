"""Rows that are not cells: bare glass, an instrument's background, and empty droplets."""

import re

import numpy as np
import pandas as pd
from scipy import ndimage, sparse

from paretope._data.expression import Expression, ExpressionBlock
from paretope._types import Array

IN_TISSUE = "in_tissue"
_NO = ("0", "0.0", "false", "no")
_UNASSIGNED = re.compile(r"unassigned.*|background|no_?cell|-1|c_\d+_\d+_0", re.IGNORECASE)
_N_DEEPEST = 2000  # a row that gathers all stray transcripts is among these

_BINS_PER_DOUBLING = 4
_MAX_EMPTY = 500  # counts in a typical empty droplet
_MIN_SHARE = 0.3  # of the rows. An unfiltered matrix has far more empty droplets than cells
_N_SOUP, _N_CELLS, _N_GENES = 20_000, 1000, 100
_OWN_PROFILE = 5.0  # standard deviations from the soup that make a shallow row a cell


def off_tissue(obs: pd.DataFrame) -> Array:
    """Return a mask of the spots that are marked as lying beside the tissue."""
    if IN_TISSUE not in obs:
        return np.zeros(len(obs), bool)
    codes, marks = pd.factorize(obs[IN_TISSUE])
    return np.array([*(str(mark).strip().lower() in _NO for mark in marks), False])[codes]


def unassigned(obs: pd.DataFrame, depth: Array) -> Array:
    """Return a mask of the rows in which an instrument gathers the transcripts outside cells."""
    found = np.zeros(len(obs), bool)
    deepest = np.argpartition(-depth, min(_N_DEEPEST, len(depth) - 1))[:_N_DEEPEST]
    found[deepest] = [
        bool(_UNASSIGNED.fullmatch(str(name))) for name in obs.index[deepest].tolist()
    ]
    for column in (name for name in obs if str(name).lower() == "cell_id"):
        ids = obs[column].iloc[deepest].astype(str)
        found[deepest] |= ids.str.fullmatch(_UNASSIGNED.pattern, case=False).to_numpy(bool, False)
        if column == "cell_ID" and "fov" in obs:  # CosMx counts each field's cells from 1
            found |= obs[column].isin([0, "0"]).to_numpy()
        else:  # elsewhere 0 may be the first cell
            vast = depth[deepest] > max(np.quantile(depth, 0.95), 10 * np.median(depth))
            found[deepest] |= ids.isin(_NO[:2]).to_numpy() & vast
    return found


def empty_droplets(counts: Expression) -> Array:
    """Return a mask of the shallow rows that hold nothing but the soup around the cells.

    Depth alone does not tell. A shallow batch varies as much as a deep one does, and a small kind
    of cell has a profile of its own, whereas empty droplets are all draws from one mixture.
    """
    depth, none = counts.depth, np.zeros(counts.n_cells, bool)
    bins = (_BINS_PER_DOUBLING * np.log2(depth.clip(min=1))).astype(np.intp)
    of_cells = _bin_of_share(bins, depth, 0.75)
    low = bins < of_cells - round(_BINS_PER_DOUBLING * np.log2(10))
    if low.mean() < _MIN_SHARE or low.sum() < 100 or np.median(depth[low]) > _MAX_EMPTY:
        return none
    cells = _some(counts, bins >= of_cells - 2 * _BINS_PER_DOUBLING, _N_CELLS)
    # Barcodes with sequencing errors, which no filter lets pass, leave little doubt.
    unfiltered = np.mean(depth <= 3) > 0.25 and np.median(cells.sum(axis=1)) > _MAX_EMPTY
    # Shallow cells may hold most of the low rows' counts, but they are not most of those rows.
    for weights, share in [(depth[low], 0.5), *[(1.0 * (depth[low] > 3), 0.7)] * int(unfiltered)]:
        of_soup = _bin_of_share(bins[low], weights, share)
        if np.count_nonzero(rows := (bins <= of_soup) & (depth > 1)) >= 10 and _is_soup(
            soup := _some(counts, rows, _N_SOUP), cells, unfiltered=bool(unfiltered)
        ):
            break
    else:
        return none
    shares = soup.sum(axis=0) / soup.sum()
    smooth = ndimage.uniform_filter1d(np.bincount(bins).astype(float), 3)
    between = smooth[of_soup : of_cells - _BINS_PER_DOUBLING]
    empty = bins <= of_soup + np.argmax(between <= 1.5 * between.min() + 0.5)  # the first valley
    doubtful = np.flatnonzero(empty & (depth >= 20))
    if len(doubtful):
        empty[doubtful] = _distances(counts.subset(doubtful), shares) < _OWN_PROFILE
    return empty


def _bin_of_share(bins: Array, weights: Array, share: float) -> int:
    """Return the bin of depth up to which the rows hold this share of the weight."""
    held = np.cumsum(np.bincount(bins, weights))
    return int(np.searchsorted(held, share * held[-1]))


def _some(counts: Expression, mask: Array, n: int) -> sparse.csr_array:
    rows = np.flatnonzero(mask)
    return counts.subset(rows[:: -(-len(rows) // n)]).stack(lambda block: block.raw)


def _is_soup(rows: sparse.csr_array, cells: sparse.csr_array, *, unfiltered: bool) -> bool:
    """Say whether shallow rows are all alike, and like a mixture of the cells."""
    ours, theirs = (each.sum(axis=0) / each.sum() for each in (rows, cells))
    abundant = np.sort(np.argsort(-np.minimum(ours, theirs))[:_N_GENES])
    among_rows, error = _variation(rows[:, abundant])
    allowed = _variation(cells[:, abundant])[0] / 3
    if unfiltered:
        return among_rows - 2 * error < allowed
    apart = np.sum((ours - theirs) ** 2 / (ours + theirs + 1e-12))
    return among_rows + 2 * error < min(allowed, 0.05) and apart < 0.25


def _variation(counts: sparse.csr_array) -> tuple[float, float]:
    """Return the genes' mean squared coefficient of variation beyond sampling, and its error.

    It compares how often two molecules of a gene share a row with how often any two do, so it is
    the same at any depth.
    """
    sums, depth = counts.sum(axis=0), counts.sum(axis=1)
    pairs, genes, n_pairs = counts.power(2).sum(axis=0) - sums, sums >= 2, depth @ (depth - 1)
    if not (n_pairs > 0 and genes.any()):
        return np.nan, np.nan
    chance = n_pairs / (depth.sum() * (depth.sum() - 1))
    ratio = np.sum(pairs[genes] / (sums[genes] - 1)) / chance / sums[genes].sum()
    return float(ratio - 1), float(np.sqrt(2 * genes.sum() / n_pairs))


def _distances(counts: Expression, shares: Array) -> Array:
    """Return how many standard deviations each row lies from draws with these shares."""

    def observed(block: ExpressionBlock, depth: Array) -> Array:
        raw = block.raw
        means = np.repeat(depth, np.diff(raw.indptr)) * shares[raw.indices]
        terms = raw.data * (raw.data - 1 - 2 * means) / (means + 1)
        return sparse.csr_array((terms, raw.indices, raw.indptr), raw.shape).sum(axis=1)

    grid = np.geomspace(counts.depth.min(), counts.depth.max(), 64)
    means = np.outer(grid, shares[shares > 0])
    rest, variance = (
        np.interp(counts.depth, grid, np.sum(means**2 / (means + 1) ** power, axis=1))
        for power in (1, 2)
    )
    return (counts.stack(observed, counts.depth) + rest) / np.sqrt(2 * variance + 1)
