"""The flow between archetypes, from the findings of `transitions`."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch
from matplotlib.patheffects import withStroke

import paretope as pt
from paretope.errors import InputError, unknown
from paretope.plugins import Page, Plot, Result, View
from paretope_widgets.plots.cells import draw
from paretope_widgets.plots.colouring import Colouring
from paretope_widgets.plots.layouts import lay_out, views_of
from paretope_widgets.plots.style import INK

_FLOWS = {"archetype": "From", "receiver": "To", "share": "Share of all flow", "p_adjusted": "q"}
_BALANCE = {
    "archetype": "Archetype",
    "role": "Role",
    "inflow": "Inflow",
    "outflow": "Outflow",
    "score": "Net gain",
    "p_adjusted": "q",
}
_ROLES = {
    "source": "{} is a source: it loses more than it gains.",
    "passage": "{} is a passage: cells flow both into it and out of it.",
    "sink": "{} is a sink: it gains more than it loses.",
}
_MAX_NAMED = 6


@dataclass(frozen=True)
class TransitionsView(View):
    """Show where the cells come from, and where they are heading."""

    contract = 1

    def show(self, result: Result) -> Page:
        """Return the arrows, and each archetype's role."""
        findings, rows = result.findings, result.rows
        flows = _touching(findings.details["flows"], result.archetype)
        found = flows[flows["significant"]]
        sentences = [
            sentence.format(name)
            for role, sentence in _ROLES.items()
            for name in rows.loc[rows["role"] == role, "archetype"]
        ]
        sentences += [
            f"Cells move from {row.archetype} to {row.receiver} ({row.share:.0%} of all flow)."
            for row in found[found["share"] >= 0.01].head(_MAX_NAMED).itertuples()
        ]
        if found.empty:
            pair = "two archetypes" if result.archetype is None else "this archetype and another"
            sentences.append(f"No flow between {pair} stands out from steps without a direction.")
        source = findings.table["along"].iloc[0]
        sentences.append(f"The directions come from {source!r}, and are taken as given.")

        def arrows(ax: Axes) -> None:
            transitions(result.adata, findings, result.archetype, key=result.placement.key, ax=ax)

        return Page(
            f"Transitions along {source}",
            sentences,
            [Plot("Each arrow is a significant net flow, and a wider one is larger.", arrows)],
            rows[list(_BALANCE)].rename(columns=_BALANCE),
            {"Flows": flows[list(_FLOWS)].rename(columns=_FLOWS)},
            on_cards=False,
        )


def transitions(
    adata: AnnData,
    findings: pt.Findings | None = None,
    archetype: str | None = None,
    *,
    color: str | None = None,
    layout: str | None = None,
    dims: tuple[int, int] = (0, 1),
    key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the significant flows as arrows between the archetypes, with wider ones for larger.

    Args:
        adata: An AnnData with a fit or with mapped usages.
        findings: The findings of `transitions`. By default they are those stored under that name.
        archetype: Draw only the flows from and to this archetype.
        color: An `obs` column, a gene, an archetype or `blend`. By default each cell has the colour
            of its dominant archetype.
        layout: `polytope`, `simplex` or `mds`. By default a fit is drawn as its polytope, and
            mapped usages on the simplex.
        dims: The polytope's two fitted dimensions, counted from 0.
        key: The key of a fit or of a mapper's result. By default the first is taken.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes that were drawn on.

    Example:
        >>> import paretope as pt
        >>> adata = pt.testing.planted()
        >>> findings = pt.characterize(adata, "transitions", pseudotime="program0")
        >>> len(pt.pl.transitions(adata).patches)
        2
    """
    placed = pt.get_placement(adata, key)
    findings = findings or pt.get_findings(adata, placed.key).get("transitions")
    if findings is None or "flows" not in findings.details:
        raise InputError('This needs the findings of pt.characterize(adata, "transitions").')
    if tuple(findings.table["archetype"]) != placed.names:
        raise InputError(f"These findings are not about the archetypes under {placed.key!r}.")
    if archetype not in (None, *placed.names):
        raise unknown("archetype", archetype, placed.names)
    if len(dims) != 2:
        raise InputError(f"Arrows are drawn in two dims; got {dims}.")
    view: Any = layout or views_of(placed)[0]
    plane = lay_out(placed, view, dims)
    assert plane.corners is not None
    ax = draw(ax, placed, plane, Colouring.of(adata, placed, color).marking(placed))
    corners, flows = dict(zip(placed.names, plane.corners, strict=True)), findings.details["flows"]
    flows = flows[flows["significant"]]
    for row in _touching(flows, archetype).itertuples():
        size = row.score / flows["score"].max()
        arrow = FancyArrowPatch(
            corners[row.archetype],
            corners[row.receiver],
            arrowstyle="simple,head_length=1.8,head_width=1.8,tail_width=0.6",
            mutation_scale=2 + 7 * size,
            shrinkA=10,
            shrinkB=10,
            color=INK,
            linewidth=0,
            path_effects=[withStroke(linewidth=2, foreground="white")],
            zorder=4,
        )
        ax.add_patch(arrow)
    return ax


def _touching(flows: pd.DataFrame, archetype: str | None) -> pd.DataFrame:
    if archetype is None:
        return flows
    return flows[(flows["archetype"] == archetype) | (flows["receiver"] == archetype)]
