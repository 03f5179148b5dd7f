"""Ways to lay cells and archetypes out on a plane."""

import re
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np
from anndata import AnnData

import paretope as pt
from paretope.errors import InputError, unknown
from paretope.plugins import Cells
from paretope.toolkit import Array
from paretope_widgets.plots.style import literal

View = Literal["polytope", "simplex", "mds", "scores"]


@dataclass(frozen=True)
class Layout:
    """Where the cells in `rows` lie, and the archetypes if they have a place."""

    rows: Array
    points: Array
    corners: Array | None
    edges: list[tuple[int, int]]
    labels: list[str]
    """The axes' labels; none where the axes mean nothing."""


def views_of(placed: pt.Placement) -> list[View]:
    """List the views that suit a fit or a mapper's result."""
    if isinstance(placed, pt.Fit):
        return ["polytope", "simplex", "mds"]
    return ["simplex"] if placed.returns == "usages" else ["scores"]


def lay_out(placed: pt.Placement, view: View, dims: tuple[int, ...] = (0, 1)) -> Layout:
    """Return a view. `dims` are fitted dimensions or, for `scores`, archetypes, counted from 0."""
    if view not in views_of(placed):
        raise unknown(f"view of the {placed.returns} under {placed.key!r}", view, views_of(placed))
    k, rows = placed.n_archetypes, placed.rows
    edges = list(combinations(range(k), 2))
    if view == "scores":
        return _on_axes(Cells(placed.values), rows, None, [], dims, list(placed.names))
    if view == "simplex":
        angles = 2 * np.pi * np.arange(k) / k + (np.pi / 2 if k == 2 else 0)
        corners = np.column_stack([np.sin(angles), np.cos(angles)])
        ring = [(i, (i + 1) % k) for i in range(k)]
        return Layout(rows, _spread((placed.values @ corners)[rows], k), corners, ring, [])
    assert isinstance(placed, pt.Fit)
    if view == "mds":
        # Programs that a refiner added differ mostly in a few abundant genes.
        programs = None if "refiner" in placed.record else placed.programs
        corners = _scaled(placed.positions if programs is None else programs)
        points = _spread((placed.values @ corners)[rows], k)
        return Layout(rows, points, corners, edges, ["MDS 1", "MDS 2"])
    return _on_axes(placed.cells, rows, placed.positions, edges, dims, axis_names(placed))


def axis_names(fit: pt.Fit) -> list[str]:
    """Name the fitted dimensions."""
    if "niches" in fit.record and fit.traits is not None:
        return [f"{name} nearby" for name in fit.traits.columns]
    rep = "Nearby PC" if "niches" in fit.record else fit.record["use_rep"]
    label = "PC" if re.fullmatch(r"(X|paretope)_pca(_\d+)?", rep) else rep
    return [f"{label} {dim + 1}" for dim in fit.record["dims"]]


def in_embedding(adata: AnnData, placed: pt.Placement, basis: str) -> Layout:
    """Return an embedding, with each archetype at the middle of the cells that use it most."""
    name = next((each for each in (basis, f"X_{basis}") if each in adata.obsm), None)
    if name is None or adata.obsm[name].shape[1] < 2:
        raise unknown("embedding", basis, [n for n in adata.obsm if adata.obsm[n].shape[1] > 1])
    rows = placed.rows
    points = np.asarray(adata.obsm[name], np.float64)[rows, :2]
    n = int(np.clip(len(rows) // 100, 1, 200))
    last = np.where(placed.unexplained[rows], np.inf, 0)
    nearest = [points[np.argpartition(last - each[rows], n - 1)[:n]] for each in placed.values.T]
    # A real cell, since the mean of two islands would lie between them.
    corners = [own[np.square(own - np.median(own, axis=0)).sum(axis=1).argmin()] for own in nearest]
    stem = name.removeprefix("X_")
    stem = stem.upper() if len(stem) <= 4 else stem
    return Layout(rows, points, np.array(corners), [], [literal(f"{stem} {i}") for i in (1, 2)])


def _on_axes(
    cells: Cells,
    rows: Array,
    positions: Array | None,
    edges: list[tuple[int, int]],
    dims: tuple[int, ...],
    names: list[str],
) -> Layout:
    if len(names) == 1:
        dims = (0,)
    elif len(dims) not in (2, 3) or not all(0 <= dim < len(names) for dim in dims):
        raise InputError(
            f"dims must be two or three numbers from 0 to {len(names) - 1}; got {dims}."
        )
    points = cells.stack(lambda block: block.values.take(dims, axis=1).astype(np.float64))
    points = points if len(rows) == len(points) else points[rows]
    corners = None if positions is None else positions[:, list(dims)]
    labels = [literal(names[dim]) for dim in dims]
    if len(dims) == 1:
        points = np.column_stack([points, _jitter(len(points))])
        corners = None if corners is None else np.pad(corners, [(0, 0), (0, 1)])
        labels.append("random jitter")
    return Layout(rows, points, corners, edges, labels)


def _jitter(n: int) -> Array:
    return np.random.default_rng(0).uniform(-1, 1, n)


def _spread(points: Array, k: int) -> Array:
    """Give cells on a line some height, so that their density shows."""
    return points + np.outer(_jitter(len(points)), [0, 0.15]) if k == 2 else points


def _scaled(archetypes: Array) -> Array:
    """Return metric multidimensional scaling of the archetypes."""
    left, lengths, _ = np.linalg.svd(archetypes - archetypes.mean(axis=0), full_matrices=False)
    spanned = np.pad(left * lengths / (lengths[0] or 1), [(0, 0), (0, 1)])
    if len(archetypes) <= 3:
        return spanned[:, :2]
    from sklearn.manifold import smacof

    # The two leading axes alone would pile up the archetypes that differ on later ones.
    distances = np.linalg.norm(spanned[:, None] - spanned, axis=2)
    return smacof(distances, init=spanned[:, :2].copy(), n_init=1, eps=1e-9)[0]
