"""The evidence of `spatial_pca` that the tissue has compartments."""

from dataclasses import dataclass

from matplotlib.axes import Axes

from paretope.plugins import Page, Plot, Result, View
from paretope_widgets.views.pca import draw_components


@dataclass(frozen=True)
class SpatialPcaView(View):
    """Show in which dimensions neighbours are more alike than by chance."""

    contract = 1
    shows = ("embedder",)

    def show(self, result: Result) -> Page:
        """Return each component's correlation between neighbours, beside that of noise."""

        def draw(ax: Axes) -> None:
            draw_components(ax, result.findings.table, "autocorrelation")
            ax.set_ylabel("Correlation of neighbours")

        caption = "How alike nearest neighbours are before smoothing, against shuffled positions."
        return Page("The number of dimensions", plots=[Plot(caption, draw, (4.5, 3.2))])
