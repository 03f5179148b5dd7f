"""The verdict of `shape`, and its evidence."""

from dataclasses import dataclass

from paretope.plugins import Page, Result, View


@dataclass(frozen=True)
class ShapeView(View):
    """Put first whether the cells fill a polytope."""

    contract = 1

    def show(self, result: Result) -> Page:
        """Return the verdict, and each measure beside its threshold."""
        found = result.findings
        table, verdict = found.table.drop(columns=["archetype", "shape"]), " ".join(found.notes)
        return Page(f"Evidence from {result.name}", table=table, verdict=verdict)
