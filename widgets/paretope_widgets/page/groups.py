"""The overview of groups that were each analysed alone, in words."""

from typing import Any

import pandas as pd
from anndata import AnnData

import paretope as pt
from paretope import defaults
from paretope_widgets import results
from paretope_widgets.current import n_genes
from paretope_widgets.plots.findings import feature_labels

_N_MARKERS = 6
_OUTCOMES = {
    "archetypes": "There are reliable archetypes in",
    "unreliable": "There are archetypes, of which none is reliable, in",
    "no archetypes": "There are no archetypes in",
    "too small": "There are too few cells to fit in",
    "failed": "The analysis failed for",
    "out of date": "The results are out of date for",
    "not fitted": "Nothing has been fitted for",
}


def overview(groups: pt.Groups, key: str) -> dict[str, Any]:
    """Return what the report and the command line say about all groups."""
    table, programs = groups.overview(key), groups.programs(key)
    rows = table.to_dict("records")
    for row in rows:
        row["archetypes"], row["fitted"] = [], pd.notna(row["n_archetypes"])
        if row["outcome"] == "archetypes":
            own = programs[programs["group"] == row["group"]]
            row["archetypes"] = _archetypes(groups[row["group"]], key, own)
            row["outcome"] = f"{row['n_archetypes']} archetypes, {row['n_reliable']} reliable"
    return {
        "groupby": groups.groupby,
        "opening": _opening(groups, table),
        "rows": rows,
        "recurrence": _recurrence(groups, key, table, programs),
        "programs": {
            name: members.to_dict("records")
            for name, members in programs.groupby("program", sort=False)
        },
    }


def leading_markers(adata: AnnData, fit: pt.Fit) -> dict[Any, str]:
    """List the first markers of each archetype that has any."""
    if not (described := results.of_findings(adata, fit, defaults.MARKERS)):
        return {}
    top = described[-1].findings.top(_N_MARKERS)
    lists = feature_labels(top).groupby(top["archetype"], observed=True)
    return {name: ", ".join(labels) for name, labels in lists}


def _archetypes(group: AnnData, key: str, programs: pd.DataFrame) -> list[dict[str, Any]]:
    markers = leading_markers(group, fit := pt.get_fit(group, key))
    program = dict(zip(programs["archetype"], programs["program"], strict=True))
    assert fit.verdicts is not None  # only fits of version 0.2 have none
    return [
        {"name": n, "verdict": verdict, "genes": markers.get(n, ""), "program": program.get(n)}
        for n, verdict in zip(fit.names, fit.verdicts["verdict"], strict=True)
    ]


def _opening(groups: pt.Groups, table: pd.DataFrame) -> list[str]:
    n_cells = table["n_cells"].sum()
    said = [
        f"By {groups.groupby}, {n_cells:,} cells fall into {len(table)} "
        f"group{'s' * (len(table) > 1)}. Each is analysed on its own."
    ]
    if n_unlabelled := groups.adata.n_obs - n_cells:
        said[0] += f" Another {n_unlabelled:,} have no label, and are left out."
    unreliable = (table["outcome"] == "archetypes") & table["n_reliable"].isin([0])
    outcomes = table["outcome"].mask(unreliable.to_numpy(bool), "unreliable")
    for outcome, words in _OUTCOMES.items():
        if len(names := table["group"][outcomes == outcome]):
            said.append(f"{words} {len(names)} of them: {', '.join(names)}.")
    return said


def _recurrence(groups: pt.Groups, key: str, table: pd.DataFrame, programs: pd.DataFrame) -> str:
    if len(names := list(table["group"][table["outcome"] == "archetypes"])) < 2:
        return "Fewer than two groups have archetypes, so none can recur."
    if n := programs["program"].nunique():
        return f"{n} {'program is' if n == 1 else 'programs are'} found in more than one group."
    if not n_genes(groups.adata) or pt.get_fit(groups[names[0]], key).unit == "rows":
        return "Whether archetypes recur is told from many genes, which these data lack."
    return "No archetype of one group was found again in another."
