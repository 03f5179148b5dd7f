"""Usage against the distance from a region, from the findings of `region_distance`."""

from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes

import paretope as pt
from paretope.errors import InputError, unknown
from paretope.plugins import Page, Plot, Result, View
from paretope_widgets.plots.findings import color_of
from paretope_widgets.plots.style import axes, literal, shortened, side_legend

_COLUMNS = {
    "archetype": "Archetype",
    "feature": "Section",
    "score": "Correlation with nearness",
    "p_adjusted": "q",
    "n_cells": "Cells",
}


@dataclass(frozen=True)
class RegionDistanceView(View):
    """Show which archetypes rise or fall towards the region."""

    contract = 1

    def show(self, result: Result) -> Page:
        """Return the curves, and the test in each section."""
        rows, sentences = result.rows, []
        n_sections, passed = rows["feature"].nunique(), rows[rows["p_adjusted"] <= 0.05]
        for (name, rises), own in passed.groupby(["archetype", passed["score"] > 0], observed=True):
            where = f" in {len(own)} of {n_sections} sections" * (n_sections > 1)
            sentences.append(f"{name} is {'higher' if rises else 'lower'} near the region{where}.")
        sentences = sentences or ["No trend is clearer than patches of this size give by chance."]
        caption = "Means by distance, with a line for each section. Those at 0 are of the region."
        curves = Plot(caption, lambda ax: gradient(result.findings, result.archetype, ax=ax))
        return Page(
            f"Distance from {_region(result.findings)}",
            [*sentences, "Cells inside the region take no part in the test."],
            [curves],
            rows[list(_COLUMNS)].rename(columns=_COLUMNS),
            on_cards=False,
        )


def gradient(
    findings: pt.Findings,
    archetype: str | None = None,
    *,
    section: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the archetypes' mean usages, or scores, against the distance from a region.

    Args:
        findings: The findings of `region_distance`.
        archetype: The name of one archetype. By default all are drawn.
        section: The name of one section. By default each has a line of its own.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes that were drawn on.

    Example:
        >>> import paretope as pt
        >>> adata = pt.testing.planted()
        >>> adata.obs["core"] = adata.obs["program0"] > 0.8
        >>> findings = pt.characterize(adata, "region_distance", region="core", section_key=None)
        >>> len(pt.pl.gradient(findings).lines)
        3
    """
    if "curves" not in findings.details:
        raise InputError("These are not the findings of region_distance.")
    table = findings.details["curves"]
    if section is not None and section not in set(table["section"]):
        raise unknown("section", section, table["section"].unique())
    table = table if section is None else table[table["section"] == section]
    ax = axes(ax, 5.5, 3.4)
    for name in table["archetype"].cat.categories if archetype is None else [archetype]:
        look: dict[str, Any] = {"color": color_of(findings, name), "label": shortened(name)}
        for _, own in table[table["archetype"] == name].groupby("section", observed=True):
            ax.plot(own["distance"], own["mean"], ".-", linewidth=1.2, **look)
            look.pop("label", None)
    ax.set(xlabel=literal(f"Distance from {_region(findings)}"), ylabel="Mean usage or score")
    side_legend(ax)
    return ax


def _region(findings: pt.Findings) -> str:
    given = findings.record["characterizer"]["parameters"]
    return given["region"] if given["label"] is None else f"{given['region']} = {given['label']}"
