"""The network of signals between archetypes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyArrowPatch

import paretope as pt
from paretope.errors import InputError
from paretope.plugins import Page, Plot, Result, View
from paretope_widgets.plots.style import INK, axes, colors, literal

_BEND = 0.18
_COLUMNS = {
    "archetype": "Sender",
    "ligand": "Ligand",
    "receptor": "Receptor",
    "receiver": "Receiver",
    "score": "Specificity",
}


@dataclass(frozen=True)
class CrosstalkView(View):
    """Show the network of signals, and its most specific pairs."""

    contract = 1

    def show(self, result: Result) -> Page:
        """Return the network and the pairs."""
        sentence = (
            f"{len(result.findings.table):,} pairs have a ligand that is specific to one archetype "
            "and a receptor that is specific to one. They are possible signals, and were not "
            "tested."
        )
        caption = "Arrows run from sender to receiver, and count the pairs."
        network = Plot(caption, lambda ax: crosstalk(result.findings, ax=ax))
        table = result.rows[list(_COLUMNS)].rename(columns=_COLUMNS)
        return Page("Crosstalk", [sentence], [network], table, on_cards=False)


@dataclass(frozen=True)
class SpatialCrosstalkView(View):
    """Show the pairs whose partners are neighbours more often than by chance."""

    contract = 1

    def show(self, result: Result) -> Page:
        """Return the network and the pairs that passed the test."""
        rows = result.rows
        passed = rows[rows["p_adjusted"] <= 0.05]
        sentence = (
            f"In {len(passed):,} of {rows['p_value'].count():,} tests, the sender's cells with the "
            "ligand lie beside the receiver's cells with the receptor more often than the cells of "
            "their surroundings would by chance. That shows contact, and does not prove a signal."
        )
        caption = "Arrows run from sender to receiver, and count the pairs that passed the test."
        network = Plot(caption, lambda ax: crosstalk(result.findings, ax=ax))
        columns = _COLUMNS | {"score": "Strength", "enrichment": "Enrichment", "p_adjusted": "q"}
        table = passed[list(columns)].rename(columns=columns)
        plots = [network] * bool(len(passed))
        return Page("Crosstalk between neighbours", [sentence], plots, table, on_cards=False)


def crosstalk(findings: pt.Findings, *, ax: Axes | None = None) -> Axes:
    """Draw an arrow from each sender to each receiver, with its number of pairs.

    Args:
        findings: The findings of `crosstalk`, or of `spatial_crosstalk`, of which only the pairs
            that passed the test are counted.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes that were drawn on.

    Example:
        >>> import paretope as pt
        >>> import pandas as pd
        >>> names = pd.Categorical(["A1", "A2", "A3"])
        >>> pairs = pd.DataFrame({"archetype": names, "receiver": names[[1, 2, 0]]})
        >>> ax = pt.pl.crosstalk(pt.Findings(pairs))
    """
    if "receiver" not in findings.table:
        raise InputError("These are not the findings of crosstalk.")
    names = list(findings.table["archetype"].cat.categories)
    edges = findings.table
    edges = edges[edges["p_adjusted"] <= 0.05] if "p_adjusted" in edges else edges
    edges = edges.groupby(["archetype", "receiver"], observed=True).size()
    angles, shades = 2 * np.pi * np.arange(len(names)) / len(names), colors(len(names))
    places = np.column_stack([np.sin(angles), np.cos(angles)])
    ax = axes(ax, 4.8, 4.6)
    for (sender, receiver), count in edges.items():
        first, second = names.index(sender), names.index(receiver)
        start, end, width = places[first], places[second], 0.8 + 4 * count / edges.max()
        look: Any = {"linewidth": width, "color": shades[first], "alpha": 0.85}
        if first == second:  # a loop on the node's outer side
            ax.add_patch(Circle(tuple(1.19 * start), 0.13, fill=False, **look))
            x, y = 1.32 * start
        else:
            curve: Any = {"connectionstyle": f"arc3,rad={_BEND}", "shrinkA": 12, "shrinkB": 14}
            head: Any = {"arrowstyle": "-|>", "mutation_scale": 9 + 2 * width}
            ax.add_patch(FancyArrowPatch(tuple(start), tuple(end), **curve, **head, **look))
            # Off the middle, where arrows across the circle would cover each other's numbers.
            x, y = start + 0.35 * (end - start) + 0.455 * _BEND * (end - start)[::-1] * [1, -1]
        box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": shades[first]}
        ax.text(x, y, str(count), ha="center", va="center", size="x-small", bbox=box, zorder=4)
    ax.scatter(places[:, 0], places[:, 1], 380, shades, edgecolors=INK, zorder=3)
    for name, (x, y) in zip(names, places, strict=True):
        side = "left" if x > 0.3 else "right" if x < -0.3 else "center"
        reach = 1.5 if (name, name) in edges else 1.25
        ax.text(reach * x, reach * y, literal(name), ha=side, va="center", fontweight="bold")
    ax.set(aspect="equal", xlim=(-1.65, 1.65), ylim=(-1.6, 1.6))
    ax.set_axis_off()
    return ax
