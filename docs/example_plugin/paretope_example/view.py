"""An example view."""

from dataclasses import dataclass

from matplotlib.axes import Axes

from paretope.plugins import Page, Plot, Result, View


@dataclass(frozen=True)
class DetectionView(View):
    """Show how many genes each archetype's specialists express more often."""

    contract = 1

    def show(self, result: Result) -> Page:
        """Count the genes whose detection rate rises by 5% of the cells or more."""
        rows = result.rows
        raised = rows[rows["score"] >= 0.05].sort_values("score", ascending=False)
        counts = raised["archetype"].value_counts(sort=False)

        def draw(ax: Axes) -> None:
            ax.bar(list(counts.index), counts)
            ax.set_ylabel("Genes")

        return Page(
            "Genes that specialists switch on",
            [f"Specialists express {raised['feature'].nunique()} of the genes more often."],
            [Plot("Each bar counts one archetype's genes.", draw, size=(4, 3))],
            raised,
        )
