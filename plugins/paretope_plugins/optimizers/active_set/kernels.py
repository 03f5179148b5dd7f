"""Compiled steps of `active_set`. They call each other, so they share a file and its cache."""

from typing import NamedTuple

import numpy as np

from paretope.toolkit import Array
from paretope.toolkit.jit import inner_kernel, kernel
from paretope.toolkit.lanes import WIDTH, below, load, repeat, store, total, where
from paretope.toolkit.usage_kernels import (
    TILE,
    accumulate,
    centre_rows,
    clear,
    lane_matrix,
    multiply,
    new_polytope,
    set_archetypes,
)

_N_CANDIDATES = 16  # cells that each archetype may add to its support between two scans
_N_SLOTS = 64  # the same for a block of all cells; both are powers of two
_MAX_STEPS = 400
_RESOLUTION = 0.02  # squared distance, against squared length, at which archetypes are the same
LOSS_FLOOR = 1e-3  # tolerances are shares of the loss, or of this where the fit is nearly exact


class Hull(NamedTuple):
    """Archetypes as mixtures of a pool's rows, with the scratch space that moves them."""

    pool: Array
    members: Array  # K × S rows of the pool
    shares: Array  # K × S
    sizes: Array  # how many of each archetype's S places are taken
    factors: Array  # K × S × S: Cholesky factors of the supports' edges
    n_factored: Array
    candidates: Array  # slots × K rows of the pool
    affine: Array


@inner_kernel
def _scan(
    cells: Array, first: int, normals: Array, scores: Array, best: Array, rows: Array
) -> None:
    """Track the cells that lie furthest along each of `normals` (D × K).

    Cells take turns over the rows of `best`, so each row keeps the winner of its share of them.
    """
    for start in range(0, len(cells), TILE):
        tile = cells[start : start + TILE, : len(normals)]
        multiply(tile, normals, scores, False)
        for lane in range(0, normals.shape[1], WIDTH):
            for cell in range(len(tile)):
                slot = (first + start + cell) & (len(best) - 1)
                score, record = load(scores, cell, lane), load(best, slot, lane)
                wins = below(record, score)
                store(best, slot, lane, where(wins, score, record))
                row = np.float64(first + start + cell)
                store(rows, slot, lane, where(wins, row, load(rows, slot, lane)))


@inner_kernel
def _inner(left: Array, i: int, right: Array, j: int, origins: Array, origin: int) -> float:
    """Return the inner product of two rows of lane matrices, both measured from a third."""
    sums = repeat(0.0)
    for lane in range(0, left.shape[1], WIDTH):
        zero = load(origins, origin, lane)
        sums += (load(left, i, lane) - zero) * (load(right, j, lane) - zero)
    return total(sums)


@inner_kernel
def _solve_affine(hull: Hull, k: int, targets: Array) -> None:
    """Write the shares of the point nearest the target in the support's affine span."""
    pool, members, factor, affine = hull.pool, hull.members[k], hull.factors[k], hull.affine
    for i in range(max(hull.n_factored[k], 1), hull.sizes[k]):
        for j in range(1, i + 1):
            value = whole = _inner(pool, members[i], pool, members[j], pool, members[0])
            for earlier in range(1, j):
                value -= factor[i, earlier] * factor[j, earlier]
            if j < i:
                factor[i, j] = value * factor[j, j]
            else:
                # The diagonal is stored inverted. A dependent cell gets no share.
                factor[i, i] = 1.0 / np.sqrt(value) if value > 1e-13 * whole else 0.0
    size = hull.n_factored[k] = hull.sizes[k]
    for i in range(1, size):
        value = _inner(pool, members[i], targets, k, pool, members[0])
        for j in range(1, i):
            value -= factor[i, j] * affine[j]
        affine[i] = value * factor[i, i]
    affine[0] = 1.0
    for i in range(size - 1, 0, -1):
        affine[i] *= factor[i, i]
        affine[0] -= affine[i]
        for j in range(1, i):
            affine[j] -= factor[i, j] * affine[i]


@inner_kernel
def _mix(hull: Hull, k: int, positions: Array) -> None:
    for lane in range(0, positions.shape[1], WIDTH):
        mixture = repeat(0.0)
        for i in range(hull.sizes[k]):
            mixture += hull.shares[k, i] * load(hull.pool, hull.members[k, i], lane)
        store(positions, k, lane, mixture)


@inner_kernel
def _project(hull: Hull, k: int, targets: Array, positions: Array) -> None:
    """Move archetype k to the point nearest its target in the hull of its support and candidates.

    This is Wolfe's minimum-norm-point method, warm-started from the support.
    """
    members, shares, affine = hull.members[k], hull.shares[k], hull.affine
    distance = np.inf
    while True:
        _solve_affine(hull, k, targets)
        size, step, leaving = hull.sizes[k], 1.0, -1
        for i in range(size):
            if affine[i] <= 0.0:
                reach = shares[i] / (shares[i] - affine[i]) if shares[i] > 0.0 else 0.0
                if reach <= step:
                    step, leaving = reach, i
        for i in range(size):
            shares[i] += step * (affine[i] - shares[i])
        if leaving >= 0:
            for i in range(leaving, size - 1):
                members[i], shares[i] = members[i + 1], shares[i + 1]
            hull.sizes[k], hull.n_factored[k] = size - 1, leaving
            continue
        _mix(hull, k, positions)
        previous, distance = distance, _inner(targets, k, targets, k, positions, k)
        if distance >= previous or size == len(members):
            return
        entering, lead = -1, 1e-10 * distance
        for slot in range(len(hull.candidates)):
            row = int(hull.candidates[slot, k])
            score = _inner(hull.pool, row, targets, k, positions, k)
            if score > lead:
                entering, lead = row, score
        if entering < 0:
            return
        members[size], shares[size], hull.sizes[k] = entering, 0.0, size + 1


@inner_kernel
def _step(
    hull: Hull, gram: Array, cross: Array, positions: Array, targets: Array, normals: Array
) -> None:
    """Move each archetype in turn to its best place for fixed usages."""
    n_archetypes, n_dims = len(gram), len(cross)
    for k in range(n_archetypes):
        mass = gram[k, k]
        for dim in range(n_dims):
            targets[k, dim] = cross[dim, k]
        for lane in range(0, positions.shape[1], WIDTH):
            pull = load(targets, k, lane)
            for other in range(n_archetypes):
                pull -= gram[k, other] * load(positions, other, lane)
            step = pull / mass if mass > 0.0 else repeat(0.0)
            store(targets, k, lane, load(positions, k, lane) + step)
        _project(hull, k, targets, positions)
        for dim in range(n_dims):
            normals[dim, k] = targets[k, dim] - positions[k, dim]


@inner_kernel
def _loss(gram: Array, cross: Array, positions: Array) -> float:
    """Return the residual sum of squares, less the cells' own sum of squares."""
    sums, linear = repeat(0.0), 0.0
    for k in range(len(gram)):
        for lane in range(0, positions.shape[1], WIDTH):
            fitted = repeat(0.0)
            for other in range(len(gram)):
                fitted += gram[k, other] * load(positions, other, lane)
            sums += fitted * load(positions, k, lane)
        for dim in range(len(cross)):
            linear += cross[dim, k] * positions[k, dim]
    return total(sums) - 2.0 * linear


@inner_kernel
def _copy(source: Array, target: Array) -> None:
    for row in range(len(source)):
        for lane in range(0, source.shape[1], WIDTH):
            store(target, row, lane, load(source, row, lane))


@kernel
def coincide(known: Array, positions: Array) -> bool:
    """Say whether each `known` archetype has one of `positions` beside it."""
    for k in range(len(known)):
        nearest, length = np.inf, 0.0
        for dim in range(known.shape[1]):
            length += known[k, dim] ** 2
        for other in range(len(positions)):
            distance = 0.0
            for dim in range(known.shape[1]):
                distance += (known[k, dim] - positions[other, dim]) ** 2
            nearest = min(nearest, distance)
        if nearest > _RESOLUTION * length:
            return False
    return True


@kernel
def descend(
    cells: Array,
    weights: Array,
    pool: Array,
    members: Array,
    shares: Array,
    sizes: Array,
    constant: float,
    extra_gram: Array,
    extra_cross: Array,
    tolerance: float,
    rival: float,
    known_loss: float,
    known: Array,
) -> tuple[float, Array, Array]:
    """Alternate usages and archetypes, with momentum. Return the loss, positions and normals.

    The mixtures (`members`, `shares`, `sizes`) are updated in place.
    """
    (k, places), n_dims = members.shape, cells.shape[1]
    candidates, best = lane_matrix(_N_CANDIDATES, k), lane_matrix(_N_CANDIDATES, k)
    factors = np.empty((k, places, places))
    hull = Hull(
        pool, members, shares, sizes, factors, np.zeros(k, np.int64), candidates, np.empty(places)
    )
    polytope, faces = new_polytope(k, n_dims), np.zeros(len(cells), np.int64)
    gram, cross, normals = lane_matrix(k, k), lane_matrix(n_dims, k), lane_matrix(n_dims, k)
    positions, previous = lane_matrix(k, n_dims), lane_matrix(k, n_dims)
    ahead, targets = lane_matrix(k, n_dims), lane_matrix(k, n_dims)
    clear(targets)
    clear(normals)
    clear(candidates)
    for j in range(k):
        _mix(hull, j, ahead)
    _copy(ahead, previous)
    loss, n_gains, n_calm = np.inf, 0, 0
    for n_steps in range(_MAX_STEPS):
        # Usages are solved ahead of the archetypes, maybe outside the hull; the step returns to it.
        _copy(ahead, positions)
        _copy(extra_gram, gram)
        _copy(extra_cross, cross)
        set_archetypes(polytope, positions)
        accumulate(polytope, cells, weights, faces, gram, cross)
        _step(hull, gram, cross, positions, targets, normals)
        if n_steps < 2 or n_steps % 2 or n_calm:  # candidates stay good for two steps
            best.fill(-np.inf)
            _scan(pool, 0, normals, polytope.products, best, candidates)
        _step(hull, gram, cross, positions, targets, normals)
        before, loss = loss, constant + _loss(gram, cross, positions)
        negligible = max(tolerance * max(loss, LOSS_FLOOR), (loss - rival) / 10)
        n_calm = n_calm + 1 if abs(before - loss) < negligible else 0
        if n_calm == 2 or (loss > known_loss and coincide(known, positions)):
            break
        n_gains = n_gains + 1 if loss <= before else 0
        momentum, overshoot = n_gains / (n_gains + 3), 0.5 if n_gains else 0.0
        for j in range(k):
            for lane in range(0, positions.shape[1], WIDTH):
                here = load(positions, j, lane)
                stride, step = here - load(previous, j, lane), here - load(ahead, j, lane)
                store(ahead, j, lane, here + momentum * stride + overshoot * step)
                store(previous, j, lane, here)
    return loss, positions, normals


@kernel
def survey(
    values: Array, weights: Array, centre: Array, positions: Array, normals: Array
) -> tuple[Array, Array, Array, Array]:
    """Return a block's AᵀWA and XᵀWA, and the scores and rows of its cells far along `normals`."""
    k, n_dims = positions.shape
    polytope, faces = new_polytope(k, n_dims), np.empty(TILE, np.int64)
    set_archetypes(polytope, positions)
    gram, cross = lane_matrix(k, k), lane_matrix(n_dims, k)
    best, rows = lane_matrix(_N_SLOTS, k), lane_matrix(_N_SLOTS, k)
    clear(gram)
    clear(cross)
    clear(rows)
    best.fill(-np.inf)
    scratch, masses = np.empty((TILE, n_dims)), np.empty(TILE)
    for start in range(0, len(values), TILE):
        tile = scratch[: min(TILE, len(values) - start)]
        centre_rows(values[start : start + TILE], centre, tile)
        for cell in range(len(tile)):
            faces[cell], masses[cell] = 0, weights[start + cell]
        accumulate(polytope, tile, masses, faces, gram, cross)
        _scan(tile, start, normals, polytope.products, best, rows)
    return gram, cross, best, rows


@kernel
def best_addition(
    cells: Array, weights: Array, fitted: Array, lengths: Array, overlaps: Array, drawn: Array
) -> int:
    """Return the one of `WIDTH` drawn cells that would help most as a further archetype.

    Each cell may move from its fitted point toward the newcomer. `lengths` are the fitted points'
    squared lengths, and `overlaps` their inner products with the residuals.
    """
    n_dims, width = cells.shape[1], len(drawn)
    axes, sums = lane_matrix(n_dims, width), lane_matrix(1, width)
    with_cells, with_fitted = lane_matrix(TILE, width), lane_matrix(TILE, width)
    own, gains = repeat(0.0), repeat(0.0)
    for dim in range(n_dims):
        for j in range(width):
            axes[dim, j] = cells[drawn[j], dim]
        own += load(axes, dim, 0) * load(axes, dim, 0)
    for start in range(0, len(cells), TILE):
        multiply(cells[start : start + TILE], axes, with_cells, False)
        multiply(fitted[start : start + TILE], axes, with_fitted, False)
        for cell in range(start, min(start + TILE, len(cells))):
            shared = load(with_fitted, cell - start, 0)
            pull = load(with_cells, cell - start, 0) - shared - overlaps[cell]
            span = own - 2.0 * shared + lengths[cell]
            gain = where(below(pull, span), pull * pull / span, 2.0 * pull - span)
            gains += weights[cell] * where(below(0.0, pull), gain, 0.0)
    store(sums, 0, 0, gains)
    winner = 0
    for j in range(width):
        winner = j if sums[0, j] > sums[0, winner] else winner
    return int(drawn[winner])
