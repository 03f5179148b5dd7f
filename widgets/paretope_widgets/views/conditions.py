"""Samples and their conditions, from the findings of `conditions`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

import paretope as pt
from paretope.errors import InputError
from paretope.plugins import Page, Plot, Result, View
from paretope_widgets.plots.colouring import Colouring, category_colors
from paretope_widgets.plots.dots import draw_cells
from paretope_widgets.plots.layouts import lay_out, views_of
from paretope_widgets.plots.polytope import draw_polytope
from paretope_widgets.plots.style import INK, axes, literal, side_legend, slanted
from paretope_widgets.results import of_findings

_MARKERS = "os^vP*Xph"


@dataclass(frozen=True)
class ConditionsView(View):
    """Say which way each condition shifts the samples."""

    contract = 1

    def show(self, result: Result) -> Page:
        """Return a sentence for each comparison, the samples, and the tests."""
        found, key = result.findings, result.placement.key
        contrasts = found.table.groupby("feature", sort=False)
        sentences = [sentence for each in contrasts for sentence in _shifts(*each)]
        plots = [
            Plot(
                "Each sample's mean cell. Lines join those of one donor.",
                lambda ax: samples(result.adata, found, key=key, ax=ax),
            ),
            Plot(
                "Each point is a sample; q is the adjusted p-value.",
                lambda ax: distances(found, ax=ax),
            ),
        ]
        columns = {"archetype": "Archetype", "feature": "Comparison"}
        unit = ", in percentage points" * _in_points(found.table)
        columns |= {"effect": f"Change in {found.table['measure'].iloc[0]}{unit}"}
        columns |= {"ci_low": "95% from", "ci_high": "to", "p_value": "p", "p_adjusted": "q"}
        if "follows" in found.table and found.table["follows"].any():
            columns["follows"] = "Only follows"
        table = result.rows[list(columns)].rename(columns=columns)
        return Page("Conditions", sentences, plots, table, on_cards=False)


def samples(
    adata: AnnData,
    findings: pt.Findings | None = None,
    *,
    dims: tuple[int, int] = (0, 1),
    key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each sample's mean cell in the polytope. Lines join the samples of one donor.

    Args:
        adata: An AnnData with a fit or a mapper's usages, which are drawn in the simplex.
        findings: The findings of `conditions`. By default the latest that are stored are drawn.
        dims: The fitted dimensions to draw, counted from 0.
        key: The key of a fit or of a mapper's result. By default the first is taken.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes that were drawn on.

    Example:
        >>> import paretope as pt
        >>> adata = pt.testing.planted()
        >>> columns = {"condition": "condition", "sample_key": "donor"}
        >>> findings = pt.characterize(adata, "conditions", **columns)
        >>> ax = pt.pl.samples(adata)
    """
    fit = pt.get_placement(adata, key)
    if findings is None and (stored := of_findings(adata, fit, "paretope:conditions")):
        findings = stored[-1].findings
    table, view = _detail(findings, "sample_means"), views_of(fit)[0]
    layout, columns = lay_out(fit, view, dims[:2]), [f"dim_{dim}" for dim in dims[:2]]
    points = table.reindex(columns=columns, fill_value=0).to_numpy()
    if view == "simplex":  # the coordinates of mapped cells are their usages
        points = table.filter(regex=r"^dim_\d+$").to_numpy() @ layout.corners
    ax = axes(ax)
    faint = Colouring.of(adata, fit, None).lighting(np.zeros(adata.n_obs, bool))
    draw_cells(ax, layout.points, layout.rows, faint)
    draw_polytope(ax, layout, fit.names)
    for rows in table.groupby("sample").indices.values():
        ax.plot(*points[rows].T, color=INK, linewidth=0.5, alpha=0.5, zorder=3)
    for number, (level, shade) in enumerate(_conditions(findings, table).items()):
        marker: Any = {
            "marker": _MARKERS[number % len(_MARKERS)],
            "edgecolors": "white",
            "zorder": 4,
        }
        own = points[table["condition"] == level].T
        ax.scatter(own[0], own[1], 55, shade, label=literal(f" {level}"), **marker)
    side_legend(ax)
    return ax


def distances(findings: pt.Findings, *, ax: Axes | None = None) -> Axes:
    """Draw box plots of the samples' mean usages, in percent, with adjusted p-values.

    If the conditions were compared by distance, the distances from each archetype are drawn.

    Args:
        findings: The findings of `conditions`.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes that were drawn on.

    Example:
        >>> import paretope as pt
        >>> adata = pt.testing.planted()
        >>> columns = {"condition": "condition", "sample_key": "donor"}
        >>> findings = pt.characterize(adata, "conditions", **columns)
        >>> ax = pt.pl.distances(findings)
    """
    table, tests = _detail(findings, "samples"), findings.table
    measure, levels = tests["measure"].iloc[0], _conditions(findings, table)
    label = "Distance from the archetype"
    if measure == "usage":
        table, label = table.assign(usage=100 * table["usage"]), "Mean usage, %"
    names, width = list(table["archetype"].cat.categories), 0.8 / len(levels)
    ax, rng = axes(ax, 0.45 * len(names) * len(levels) + 2.5, 3.6), np.random.default_rng(0)
    for number, (level, shade) in enumerate(levels.items()):
        own = table[table["condition"] == level]
        places = np.arange(len(names)) - 0.4 + (number + 0.5) * width
        ax.boxplot(
            [own[measure][own["archetype"] == name] for name in names],
            positions=places,
            widths=0.85 * width,
            showfliers=False,
            patch_artist=True,
            boxprops={"facecolor": (shade, 0.3), "edgecolor": shade},
            medianprops={"color": INK},
        )
        x = places[own["archetype"].cat.codes] + rng.uniform(-0.2, 0.2, len(own)) * width
        ax.scatter(x, own[measure], 12, shade, zorder=3, label=literal(f" {level}"))
    for place, name in enumerate(names):
        text = "\n".join(f"q = {q:.2g}" for q in tests["p_adjusted"][tests["archetype"] == name])
        ax.text(place, 1.01, text, transform=ax.get_xaxis_transform(), ha="center", size="x-small")
    ax.set_xticks(range(len(names)), map(literal, names), **slanted(names))
    ax.set_ylabel(label)
    side_legend(ax)
    return ax


def _in_points(tests: pd.DataFrame) -> bool:
    """Say whether effects are percentage points of usage. Release 0.2.0 stored shares."""
    return "reference_mean" in tests and tests["measure"].iloc[0] == "usage"


def _shifts(contrast: object, tests: pd.DataFrame) -> list[str]:
    """Say which archetypes a condition moves, and which only give way to one of those."""
    clear = tests[tests["p_adjusted"] <= 0.05].reindex(columns=tests.columns.union(["follows"]))
    names, leaders = clear["archetype"].astype(str), clear["follows"].fillna("")
    if _in_points(tests):
        change = (
            " ({0.effect:+.1f} percentage points, 95% interval {0.ci_low:+.1f} to {0.ci_high:+.1f})"
        )
        names += [change.format(row) for row in clear.itertuples()]
    rises, own = clear["score"] > 0, leaders == ""
    ways = {"toward": names[own & rises], "away from": names[own & ~rises]}
    moves = [f"{way} {_listed(each)}" for way, each in ways.items() if len(each)]
    shift = f"samples shift {', and '.join(moves)}" if moves else "no shift is significant"
    sentences = [f"In {contrast}, {shift}, at a false discovery rate of 5%."]
    for (leader, rose), each in names[~own].groupby([leaders[~own], rises[~own]]):
        s = "s" * (len(each) == 1)
        how = f"fill{s} the room that {leader} leaves" if rose else f"make{s} room for {leader}"
        sentences.append(f"{_listed(each)} only {how}, since usages sum to one.")
    return sentences


def _listed(names: pd.Series) -> str:
    *others, last = map(str, names)
    return f"{', '.join(others)} and {last}" if others else last


def _detail(findings: pt.Findings | None, name: str) -> pd.DataFrame:
    if findings is None or name not in findings.details:
        raise InputError("This needs the findings of paretope.characterize with 'conditions'.")
    return findings.details[name]


def _conditions(findings: pt.Findings | None, table: pd.DataFrame) -> dict[str, str]:
    """Return each condition's colour, the reference first."""
    assert findings is not None
    contrast = str(findings.table["feature"].iloc[0])
    levels = sorted(set(table["condition"]), key=lambda n: (not contrast.endswith(f" vs {n}"), n))
    return dict(zip(levels, category_colors(len(levels)), strict=True))
