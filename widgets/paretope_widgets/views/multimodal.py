"""What each modality gives to the dimensions of `multimodal`."""

from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from paretope.plugins import Page, Plot, Result, View
from paretope_widgets.plots.style import INK, colors, literal
from paretope_widgets.views.pca import PcaView

_FROM = "from "


@dataclass(frozen=True)
class MultimodalView(View):
    """Show how much of each joint component comes from each modality."""

    contract = 1
    shows = ("embedder",)

    def show(self, result: Result) -> Page:
        """Return the components' variances by modality, or those of the genes if they are alone."""
        table, sentences = result.findings.table, [result.findings.record["methods"]]
        parts = table.filter(regex=f"^{_FROM}").rename(columns=lambda n: n.removeprefix(_FROM))
        if parts.empty:
            return Page("Modalities", sentences, PcaView().show(result).plots)

        def draw(ax: Axes) -> None:
            below = parts.cumsum(axis=1) - parts
            for kind, shade in zip(parts, colors(parts.shape[1]), strict=True):
                style = {"bottom": below[kind], "color": shade, "label": literal(kind)}
                ax.bar(table["component"], parts[kind], **style)
            ax.axhline(table["threshold"].iloc[0], color=INK, linewidth=1, label="noise")
            ax.set(xlabel="Joint component", ylabel="Variance, in units of noise")
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
            ax.legend(frameon=False)

        caption = "Each joint component's variance, by the modality that it comes from."
        return Page("Modalities", sentences, [Plot(caption, draw, (4.5, 3.2))])
