"""Cells among their archetypes."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

import paretope as pt
from paretope.errors import InputError
from paretope.toolkit import Array
from paretope_widgets.plots.style import FAINT, INK, axes, colors, literal

_MAX_DRAWN = 50_000
_MAX_LEGEND = 24


def archetypes(
    adata: AnnData,
    color: str | None = None,
    *,
    dims: tuple[int, int] = (0, 1),
    ellipses: bool = False,
    key: str = "archetypes",
    ax: Axes | None = None,
) -> Axes:
    """Draw the cells and the polytope in two of the fitted dimensions, counted from 0.

    `color` is an `obs` column, a gene or an archetype; by default, the dominant archetype.
    `ellipses` adds the bootstrap's 95% regions, from a selection with that criterion.
    """
    fit = pt.get_fit(adata, key)
    n_dims = fit.positions.shape[1]
    if n_dims == 1:
        height = np.random.default_rng(0).uniform(-1, 1, len(fit.embedding))
        cells, corners = np.column_stack([fit.embedding, height]), fit.positions * [1, 0]
        labels = [_axis_label(fit, 0), "random jitter"]
    elif len(dims) == 2 and all(0 <= dim < n_dims for dim in dims):
        cells, corners = fit.embedding[:, list(dims)], fit.positions[:, list(dims)]
        labels = [_axis_label(fit, dim) for dim in dims]
    else:
        raise InputError(f"dims must be two numbers from 0 to {n_dims - 1}; got {dims}.")
    ax = axes(ax)
    _scatter(ax, adata, fit, cells, color)
    _draw_polytope(ax, fit, corners, list(combinations(range(len(corners)), 2)))
    if ellipses and n_dims > 1:
        _draw_ellipses(ax, pt.get_ellipsoids(adata, key), list(dims))
    ax.set(xlabel=labels[0], ylabel=labels[1])
    ax.margins(0.1)
    return ax


def simplex(
    adata: AnnData, color: str | None = None, *, key: str = "archetypes", ax: Axes | None = None
) -> Axes:
    """Draw the archetypes on a circle, and each cell at the mixture that its usages give."""
    fit = pt.get_fit(adata, key)
    k = fit.n_archetypes
    angles = 2 * np.pi * np.arange(k) / k + (np.pi / 2 if k == 2 else 0)
    corners = np.column_stack([np.sin(angles), np.cos(angles)])
    ax = axes(ax)
    _scatter(ax, adata, fit, fit.usage @ corners, color)
    _draw_polytope(ax, fit, corners, [(i, (i + 1) % k) for i in range(k)])
    ax.set(aspect="equal", xlim=(-1.25, 1.25), ylim=(-1.25, 1.25))
    ax.set_axis_off()
    return ax


def mds(
    adata: AnnData, color: str | None = None, *, key: str = "archetypes", ax: Axes | None = None
) -> Axes:
    """Lay the archetypes out by their distances, and interpolate each cell by its usages.

    The distances are between gene programs where the fit has them, else in the embedding.
    """
    fit = pt.get_fit(adata, key)
    archetypes = fit.positions if fit.programs is None else fit.programs
    left, lengths, _ = np.linalg.svd(archetypes - archetypes.mean(axis=0), full_matrices=False)
    spanned = np.pad(left * lengths / (lengths[0] or 1), [(0, 0), (0, 1)])
    corners = spanned[:, :2]
    if fit.n_archetypes > 3:
        from sklearn.manifold import smacof

        # The two leading axes alone would pile up the archetypes that differ on later ones.
        distances = np.linalg.norm(spanned[:, None] - spanned, axis=2)
        corners = smacof(distances, init=corners.copy(), n_init=1, eps=1e-9)[0]
    ax = axes(ax)
    _scatter(ax, adata, fit, fit.usage @ corners, color)
    _draw_polytope(ax, fit, corners, list(combinations(range(len(corners)), 2)))
    ax.set(xlabel="MDS 1", ylabel="MDS 2", xticks=[], yticks=[])
    ax.set_aspect("equal", "datalim")
    ax.margins(0.12)
    return ax


def _draw_ellipses(ax: Axes, ellipsoids: tuple[Array, Array], dims: list[int]) -> None:
    angles = np.linspace(0, 2 * np.pi, 100)
    circle = np.sqrt(-2 * np.log(0.05)) * np.array([np.cos(angles), np.sin(angles)])
    for centre, covariance, shade in zip(*ellipsoids, colors(len(ellipsoids[0])), strict=True):
        variances, directions = np.linalg.eigh(covariance[np.ix_(dims, dims)])
        outline = centre[dims, None] + directions * np.sqrt(variances.clip(min=0)) @ circle
        ax.fill(*outline, facecolor=(shade, 0.25), edgecolor=INK, linewidth=0.8, zorder=4)


def _axis_label(fit: pt.Fit, dim: int) -> str:
    rep, number = fit.record["use_rep"], fit.record["dims"][dim] + 1
    return f"PC {number}" if rep == "X_pca" else literal(f"{rep} {number}")


def _scatter(ax: Axes, adata: AnnData, fit: pt.Fit, points: Array, color: str | None) -> None:
    # A random order keeps one group from hiding another, and its start is a fair sample.
    rows = np.random.default_rng(0).permutation(fit.rows)[:_MAX_DRAWN]
    x, y = points[rows].T
    style: dict[str, Any] = {
        "s": np.clip(12_000 / len(rows), 1, 20),
        "linewidths": 0,
        "rasterized": True,
    }
    values = pd.Series(fit.dominant) if color is None else pt.get_values(adata, color, key=fit.key)
    if values.dtype.kind in "iuf":
        numbers = values.to_numpy(float, na_value=np.nan)[rows]
        drawn = ax.scatter(x, y, c=numbers, cmap="viridis", **style)
        ax.figure.colorbar(drawn, ax=ax, shrink=0.7, label=literal(color))
        return
    groups = values.astype("category").cat
    n_groups = len(groups.categories)
    # Other categories take the palette from its far end, so that none looks like an archetype's.
    shades = colors(n_groups) if color is None else colors(max(n_groups, 12))[::-1][:n_groups]
    palette = np.array([*shades, FAINT])
    ax.scatter(x, y, c=palette[groups.codes.to_numpy()[rows]], alpha=0.7, **style)
    if color is not None and len(groups.categories) <= _MAX_LEGEND:
        ax.legend(
            [Line2D([], [], marker="o", linestyle="", color=shade) for shade in palette[:-1]],
            [literal(f" {name}") for name in groups.categories],  # a leading _ would hide a label
            title=literal(color),
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            frameon=False,
            fontsize="small",
            handletextpad=0,
        )


def _draw_polytope(ax: Axes, fit: pt.Fit, corners: Array, edges: list[tuple[int, int]]) -> None:
    lines = [corners[list(edge)] for edge in edges]
    ax.add_collection(LineCollection(lines, colors=INK, linewidths=0.6, alpha=0.4))
    ax.scatter(
        corners[:, 0],
        corners[:, 1],
        c=colors(len(corners)),
        s=80,
        edgecolors=INK,
        marker="D",
        zorder=3,
    )
    extent = np.ptp(corners, axis=0)
    extent[extent < 1e-9 * extent.max(initial=1e-300)] = np.inf
    for name, corner in zip(fit.names, corners, strict=True):
        outward = (corner - corners.mean(axis=0)) / extent + [0, 1e-6]
        x, y = outward / np.linalg.norm(outward)
        ax.annotate(
            literal(name),
            corner,
            xytext=(9 * x, 13 * y),
            textcoords="offset points",
            ha="left" if x > 0.3 else "right" if x < -0.3 else "center",
            va="center",
            fontweight="bold",
            path_effects=[withStroke(linewidth=3, foreground="white")],
        )
