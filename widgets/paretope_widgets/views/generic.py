"""The view of results that have none of their own. It takes no table's name to mean anything."""

from dataclasses import dataclass

from paretope.plugins import Page, Plot, Result, View
from paretope_widgets.plots.findings import bars

_MAX_WHOLE, _N_TOP = 150, 10


@dataclass(frozen=True)
class Generic(View):
    """Show any result's tables, and the highest scores of a chosen archetype."""

    contract = 1

    def show(self, result: Result) -> Page:
        """Return the tables. The report folds them away, unless they are about the whole fit."""
        found, chosen = result.findings, result.archetype
        title, table, plots = result.name, result.rows, []
        scored = result.kind == "characterizer" and not found.table.empty
        if whole_fit := scored and bool(found.table["archetype"].isna().all()):
            title, table = f"Evidence from {title}", table.drop(columns="archetype")
        elif scored and chosen is not None:
            table = table.drop(columns="archetype").sort_values("score", ascending=False)
            plots = [
                Plot(f"The highest scores of {chosen}.", lambda ax: bars(found, chosen, ax=ax))
            ]
        elif scored and len(table) > _MAX_WHOLE:
            table = top if len(top := found.top(_N_TOP)) else table
        sentences = [found.record[result.kind]["summary"]]
        if found.per_cell:
            sentences.append(f"It gave each cell a value for {', '.join(found.per_cell)}.")
        return Page(title, sentences, plots, table, found.details, folded=not whole_fit)
