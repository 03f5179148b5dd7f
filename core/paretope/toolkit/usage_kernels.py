"""The usage pass: each cell's nearest point in the archetypes' polytope, solved exactly.

A cell's *face* is the bit mask of the archetypes it uses. On one face, the cell's *state* (its
usages on the face, and the Lagrange multipliers off it) is an affine function of its inner
products with the archetypes. The face is right when no entry of the state is negative, and
otherwise the negative entries say which archetypes enter or leave.

Matrices with one column an archetype are padded with zeros to whole lanes.

Example:
    >>> lane_matrix(2, 3).shape
    (2, 8)
"""

from typing import NamedTuple

import numpy as np

from paretope._types import Array
from paretope.toolkit.jit import inner_kernel, kernel
from paretope.toolkit.lanes import WIDTH, below, load, repeat, store, total, where

__all__ = [
    "TILE",
    "accumulate",
    "centre_rows",
    "clear",
    "lane_matrix",
    "multiply",
    "new_polytope",
    "set_archetypes",
]

TILE = 128  # cells solved together; their scratch rows stay in the first-level cache
_MAX_TABULATED = 10  # above this K, a table of all 2^K faces costs more than it saves
_RIDGE = 1e-9  # picks the most even usages where several reconstruct a cell equally well
_TOLERANCE = 1e-13
_BLOCK_ROUNDS = 10


class Polytope(NamedTuple):
    """Archetypes prepared for `solve_tile`, with its scratch space."""

    n_archetypes: int
    tabulated: bool
    axes: Array  # D × K: the archetypes, scaled so that `gram` is of order one
    gram: Array
    maps: Array  # every face's affine map, or scratch for one face
    products: Array  # TILE × K
    usage: Array  # TILE × K: the result
    weighted: Array  # TILE × K
    queue: Array
    members: Array


@kernel
def lane_matrix(n_rows: int, n_columns: int) -> Array:
    """Return an unfilled, aligned matrix of `n_rows`, with `n_columns` padded to whole lanes."""
    width = -(-n_columns // WIDTH) * WIDTH
    memory = np.empty(n_rows * width + WIDTH)
    offset = -np.int64(memory.ctypes.data) // 8 % WIDTH
    return memory[offset : offset + n_rows * width].reshape(n_rows, width)


@inner_kernel
def clear(matrix: Array) -> None:
    """Fill a lane `matrix` with zeros."""
    for row in range(len(matrix)):
        for lane in range(0, matrix.shape[1], WIDTH):
            store(matrix, row, lane, repeat(0.0))


@inner_kernel
def multiply(left: Array, right: Array, out: Array, add: bool) -> None:
    """Write `left @ right` to `out`, or with `add` add it. `right` and `out` are lane matrices."""
    last = len(left) - 1
    for lane in range(0, right.shape[1], WIDTH):
        # Six independent sums hide the latency of each; past the end they repeat the last row.
        for r0 in range(0, last + 1, 6):
            r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
            r4, r5 = min(r0 + 4, last), min(r0 + 5, last)
            s0 = s1 = s2 = s3 = s4 = s5 = repeat(0.0)
            if add:
                s0, s1, s2 = load(out, r0, lane), load(out, r1, lane), load(out, r2, lane)
                s3, s4, s5 = load(out, r3, lane), load(out, r4, lane), load(out, r5, lane)
            for inner in range(left.shape[1]):
                row = load(right, inner, lane)
                s0 += left[r0, inner] * row
                s1 += left[r1, inner] * row
                s2 += left[r2, inner] * row
                s3 += left[r3, inner] * row
                s4 += left[r4, inner] * row
                s5 += left[r5, inner] * row
            store(out, r0, lane, s0)
            store(out, r1, lane, s1)
            store(out, r2, lane, s2)
            store(out, r3, lane, s3)
            store(out, r4, lane, s4)
            store(out, r5, lane, s5)


@kernel
def new_polytope(n_archetypes: int, n_dims: int) -> Polytope:
    """Allocate a polytope of `n_archetypes` in `n_dims` dimensions; `set_archetypes` fills it."""
    k = n_archetypes
    # The table holds explicit inverses, which lose digits where usages are not unique.
    tabulated = k <= min(_MAX_TABULATED, n_dims + 1)
    n_maps = 1 << k if tabulated else 1
    return Polytope(
        k,
        tabulated,
        lane_matrix(n_dims, k),
        lane_matrix(k, k),
        lane_matrix(n_maps * (2 * k + 1), k),
        lane_matrix(TILE, k),
        lane_matrix(TILE, k),
        lane_matrix(TILE, k),
        np.empty(TILE + 1, np.int64),
        np.empty(k + 1, np.int64),
    )


@inner_kernel
def _write_edge(gram: Array, root: int, other: int, out: Array, row: int) -> None:
    """Write how the state at vertex `root` changes as usage moves to archetype `other`."""
    shift = gram[root, root] - gram[root, other]
    for lane in range(0, gram.shape[1], WIDTH):
        edge = load(gram, other, lane) - load(gram, root, lane) + shift
        store(out, row, lane, where((1 << root) >> lane, -1.0, edge))


@inner_kernel
def _pivot(maps: Array, source: int, target: int, n_rows: int, entering: int) -> None:
    """Add `entering` to the face of `n_rows` rows at `source`. Its edge is the next row."""
    width = maps.shape[1]
    edge = source + n_rows
    factor = -1.0 / maps[edge, entering]
    lane = entering - entering % WIDTH
    for _ in range(0, width, WIDTH):
        # The entering archetype's lanes come last, because the others read them.
        lane = lane + WIDTH if lane + WIDTH < width else 0
        bit = (1 << entering) >> lane
        step = where(bit, 1.0, load(maps, edge, lane)) * factor
        for row in range(n_rows):
            kept = where(bit, 0.0, load(maps, source + row, lane))
            store(maps, target + row, lane, kept + maps[source + row, entering] * step)


@inner_kernel
def _tabulate_faces(gram: Array, maps: Array) -> None:
    """Derive each face's map from a smaller face's, with one pivot.

    A face has K rows for the inner products, one constant row, and the edges that its larger
    faces will pivot on.
    """
    k = len(gram)
    size = 2 * k + 1
    for root in range(k):
        first = (1 << root) * size
        for lane in range(0, gram.shape[1], WIDTH):
            bit = (1 << root) >> lane
            for other in range(k):
                store(maps, first + other, lane, where((1 << other) >> lane, -1.0, 0.0))
            store(maps, first + root, lane, where(bit, 0.0, 1.0))
            store(maps, first + k, lane, where(bit, 1.0, load(gram, root, lane) - gram[root, root]))
        for other in range(root):
            _write_edge(gram, root, other, maps, first + k + 1 + other)
        for face in range((1 << root) + 1, 2 << root):
            lowest = 0
            while not face >> lowest & 1:
                lowest += 1
            _pivot(maps, (face & (face - 1)) * size, face * size, k + 1 + lowest, lowest)


@inner_kernel
def set_archetypes(polytope: Polytope, positions: Array) -> None:
    """Prepare `polytope` for archetypes whose `positions` are centred like the cells."""
    k, n_dims = polytope.n_archetypes, len(polytope.axes)
    axes, gram = polytope.axes, polytope.gram
    clear(axes)
    for j in range(k):
        for dim in range(n_dims):
            axes[dim, j] = positions[j, dim]
    multiply(positions[:, :n_dims], axes, gram, False)
    # The median length sets the scale, so that one distant archetype does not blur the others.
    scale = np.inf
    for j in range(k):
        n_shorter = 0
        for other in range(k):
            n_shorter += gram[other, other] <= gram[j, j]
        if 2 * n_shorter > k and 0 < gram[j, j] < scale:
            scale = gram[j, j]
    for j in range(k):
        for dim in range(n_dims):
            axes[dim, j] /= scale
        for other in range(k):
            gram[j, other] /= scale
        gram[j, j] += _RIDGE + _TOLERANCE * gram[j, j]
    if polytope.tabulated:
        _tabulate_faces(gram, polytope.maps)


@inner_kernel
def _eliminate(polytope: Polytope, cell: int, face: int) -> None:
    """Leave one cell's state in the first row of `maps`, without a table."""
    gram, maps, members = polytope.gram, polytope.maps, polytope.members
    count = 0
    for j in range(polytope.n_archetypes):
        members[count] = j
        count += face >> j & 1
    root = members[0]
    shift = polytope.products[cell, root] - gram[root, root]
    for lane in range(0, gram.shape[1], WIDTH):
        state = load(gram, root, lane) - load(polytope.products, cell, lane) + shift
        store(maps, 0, lane, where((1 << root) >> lane, 1.0, state))
    for row in range(1, count):
        _write_edge(gram, root, members[row], maps, row)
    for row in range(count - 1, 0, -1):
        _pivot(maps, 0, 0, row, members[row])


@inner_kernel
def solve_tile(polytope: Polytope, cells: Array, faces: Array) -> None:
    """Write the usages of up to `TILE` cells to `polytope.usage`.

    `faces` holds a guess for each cell (0 for none), and receives the true faces.
    """
    k, maps, queue = polytope.n_archetypes, polytope.maps, polytope.queue
    products, usage = polytope.products, polytope.usage
    multiply(cells, polytope.axes, products, False)
    everything = (1 << k) - 1
    n_waiting = len(cells)
    for place in range(n_waiting):
        queue[place] = place
        faces[place] = faces[place] if faces[place] else everything
    # Rounds over a queue leave no unpredictable branch, so many cells are in flight at once.
    for attempt in range(_BLOCK_ROUNDS + 40 * k * k):
        n_asked, n_waiting = n_waiting, 0
        for place in range(n_asked):
            cell = np.uintp(queue[place])
            face = faces[cell]
            if not polytope.tabulated:
                _eliminate(polytope, queue[place], face)
            first = face * (2 * k + 1)
            wrong = 0
            for lane in range(0, usage.shape[1], WIDTH):
                if not polytope.tabulated:
                    state = load(maps, 0, lane)
                else:
                    state = load(maps, first + k, lane)
                    for j in range(k):
                        state += products[cell, j] * load(maps, first + j, lane)
                wrong |= below(state, -_TOLERANCE) << lane
                store(usage, cell, lane, where(face >> lane & below(0.0, state), state, 0.0))
            wrong &= everything
            # Exchanging all wrong archetypes at once is fast but can cycle; the first one cannot.
            faces[cell] = face ^ (wrong if attempt < _BLOCK_ROUNDS else wrong & -wrong)
            queue[np.uintp(n_waiting)] = cell
            n_waiting += wrong != 0
        if n_waiting == 0:
            break


@inner_kernel
def accumulate(
    polytope: Polytope, cells: Array, weights: Array, faces: Array, gram: Array, cross: Array
) -> None:
    """Solve the usages A of `cells` X in `polytope`, and add AᵀWA to `gram` and XᵀWA to `cross`.

    W holds the `weights`. `faces` holds a guess for each cell, and receives the true faces.
    """
    usage, weighted = polytope.usage, polytope.weighted
    for start in range(0, len(cells), TILE):
        tile = cells[start : start + TILE]
        solve_tile(polytope, tile, faces[start : start + TILE])
        for lane in range(0, usage.shape[1], WIDTH):
            for cell in range(len(tile)):
                store(weighted, cell, lane, weights[start + cell] * load(usage, cell, lane))
        multiply(tile.T, weighted, cross, True)
        multiply(usage[: len(tile), : polytope.n_archetypes].T, weighted, gram, True)


@inner_kernel
def centre_rows(values: Array, centre: Array, out: Array) -> None:
    """Write `values - centre` to the first rows and columns of `out`."""
    for cell in range(len(values)):
        for dim in range(len(centre)):
            out[cell, dim] = values[cell, dim] - centre[dim]


@kernel
def solve_block(
    values: Array, centre: Array, positions: Array, usage: Array, residuals: Array
) -> None:
    """Write the usages and squared residuals of `values`, for archetypes less `centre`."""
    k, n_dims = positions.shape
    polytope = new_polytope(k, n_dims)
    set_archetypes(polytope, positions)
    scratch, faces = np.empty((TILE, n_dims)), np.empty(TILE, np.int64)
    negated, errors = lane_matrix(k, n_dims), lane_matrix(TILE, n_dims)
    clear(negated)
    for j in range(k):
        for dim in range(n_dims):
            negated[j, dim] = -positions[j, dim]
    for start in range(0, len(values), TILE):
        rows = values[start : start + TILE]
        tile = scratch[: len(rows)]
        centre_rows(rows, centre, tile)
        faces.fill(0)
        solve_tile(polytope, tile, faces)
        solved = usage[start : start + TILE]
        for cell in range(len(tile)):
            mass = repeat(0.0)
            for lane in range(0, k, WIDTH):
                mass += load(polytope.usage, cell, lane)
            factor = 1.0 / total(mass)
            for j in range(k):
                solved[cell, j] = polytope.usage[cell, j] * factor
        clear(errors)
        centre_rows(rows, centre, errors)
        multiply(solved, negated, errors, True)
        for cell in range(len(tile)):
            squares = repeat(0.0)
            for lane in range(0, n_dims, WIDTH):
                squares += load(errors, cell, lane) * load(errors, cell, lane)
            residuals[start + cell] = total(squares)
