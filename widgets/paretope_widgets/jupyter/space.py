"""The panel of cells among their archetypes."""

from typing import Any

import ipywidgets as w
from anndata import AnnData
from matplotlib.axes import Axes

import paretope as pt
from paretope import defaults
from paretope.toolkit import Array
from paretope_widgets.current import if_current
from paretope_widgets.interactive import summaries
from paretope_widgets.interactive.calls import ADATA, Call
from paretope_widgets.interactive.lasso import LassoPlot
from paretope_widgets.jupyter.panel import Panel
from paretope_widgets.jupyter.parts import html, live_canvas, menu, offer, row, text_box
from paretope_widgets.plots.cells import draw
from paretope_widgets.plots.colouring import Colouring, Kind, colour_choices
from paretope_widgets.plots.layouts import axis_names, lay_out, views_of
from paretope_widgets.plots.polytope import draw_ellipses

_LASSO_HINT = "Drag around cells to select them. A click clears the selection."


class ColourChooser(w.HBox):
    """A menu of what to colour by, and a box for a gene."""

    def __init__(self) -> None:
        self.menu = menu("Colour")
        self.gene = w.Combobox(placeholder="a gene, then Enter", continuous_update=False)
        self.gene.layout = {"width": "12em", "display": "none"}
        self.menu.observe(self._show_gene, "value")
        super().__init__([self.menu, self.gene])

    def refresh(self, adata: AnnData, placed: pt.Placement | None) -> None:
        """Offer the archetypes, columns and genes."""
        offer(self.menu, colour_choices(adata, placed))
        self.gene.options = [str(name) for name in adata.var_names[:5000]]

    @property
    def choice(self) -> tuple[str | None, Kind | None]:
        """The name and kind for `Colouring.of`."""
        name, kind = self.menu.value or (None, None)
        return (self.gene.value.strip() or None, kind) if kind == "gene" else (name, kind)

    @property
    def option(self) -> dict[str, str]:
        """The choice as a plot's `color`."""
        name, kind = self.choice
        return {"color": name or "blend"} if name or kind == "blend" else {}

    def _show_gene(self, _: Any) -> None:
        self.gene.layout.display = None if self.choice[1] == "gene" else "none"


class SpacePanel(Panel):
    """Show the cells and the polytope, with a lasso whose cells `selection` marks.

    Args:
        source: An AnnData, which receives the results, or a path to open lazily.
        key: The key that the fit is stored under.

    Returns:
        A widget, which a notebook shows when it is a cell's last value.

    Example:
        >>> import paretope as pt
        >>> panel = pt.widgets.SpacePanel(pt.testing.planted())
        >>> panel.selection is None
        True
    """

    title = "Space"

    def build(self) -> list[w.Widget]:
        """Make the canvas and its controls."""
        self._chosen: str | None = None  # the column of the selection in view
        self.colour, self.view = ColourChooser(), menu("View")
        self.x, self.y = menu("x"), menu("y")
        self.ellipses = w.Checkbox(True, description="Bootstrap ellipses", indent=False)
        self.column = text_box("Selections go to obs", value=self.analysis.free_column())
        self.canvas, self.summary = live_canvas(7.6, 5), w.HTML(html(_LASSO_HINT, "quiet"))
        self.plot = LassoPlot(self.canvas.figure, self.guarded(self._select))
        self.watch(self._lay_out, self.view, self.x, self.y)
        self.watch(self._recolour, self.colour.menu, self.colour.gene, self.ellipses)
        self.watch(lambda: self.analysis.checked_column(self.column.value), self.column)
        controls = row(self.colour, self.view, self.x, self.y, self.ellipses)
        return [controls, self.canvas, self.summary, self.column]

    def refresh(self) -> None:
        """Draw the current fit."""
        adata, key = self.analysis.adata, self.analysis.key
        self._fit, self._regions = pt.get_fit(adata, key), if_current(pt.get_ellipsoids, adata, key)
        self.ellipses.disabled = self._regions is None
        criterion = pt.plugins.shortest("criterion", defaults.ELLIPSOIDS)
        self.ellipses.tooltip = "" if self._regions else f"Run {criterion} under Choose K first."
        self.colour.refresh(adata, self._fit)
        offer(self.view, list(views_of(self._fit)))
        dims = [(name, number) for number, name in enumerate(axis_names(self._fit))]
        offer(self.x, dims)
        offer(self.y, dims)
        if self.x.value == self.y.value and len(dims) > 1:
            self.x.value, self.y.value = 0, 1
        self._lay_out()

    @property
    def selection(self) -> Array | None:
        """A mask of the cells in the lasso, or None."""
        obs = self.analysis.adata.obs
        return obs[self._chosen].to_numpy(bool) if self._chosen in obs else None

    @property
    def _dims(self) -> tuple[int, int]:
        return self.x.value, self.y.value

    def _lay_out(self) -> None:
        self._layout = lay_out(self._fit, self.view.value, self._dims)
        self.x.disabled = self.y.disabled = self.view.value != "polytope"
        self._recolour()

    def _recolour(self) -> None:
        self._colouring = Colouring.of(self.analysis.adata, self._fit, *self.colour.choice)
        self._draw()
        flat = self.view.value == "polytope"
        options: dict[str, Any] = {**self.colour.option, **self.analysis.keyed}
        options |= {"dims": self._dims} if flat else {}
        options |= {"ellipses": True} if flat and self.ellipses.value and self._regions else {}
        if not self._updating:
            self.analysis.show(
                Call(f"pl.{'archetypes' if flat else self.view.value}", (ADATA,), options)
            )

    def _draw(self) -> None:
        chosen = self.selection
        self.summary.value = (
            html(_LASSO_HINT, "quiet")
            if chosen is None
            else html(summaries.of_selection(self._fit, chosen))
        )

        def plot(ax: Axes) -> None:
            draw(ax, self._fit, self._layout, self._colouring.lighting(chosen))
            flat = self.view.value == "polytope" and self._fit.positions.shape[1] > 1
            if flat and self.ellipses.value and self._regions:
                draw_ellipses(ax, self._regions, self._dims)

        self.plot.show(plot, (self.view.value, self._dims, self._fit.positions.tobytes()))

    def _select(self, outline: list[Any]) -> None:
        analysis, self._chosen = self.analysis, None
        try:
            if outline:
                options = {"view": self.view.value, "dims": self._dims, "key": analysis.key}
                inside = Call("widgets.inside", (ADATA, outline), options)
                action = analysis.selecting(self.column.value, inside)
                analysis.store(action, inside.run(analysis.variables))
                self._chosen, self._updating = action.column, True
                self.colour.refresh(analysis.adata, self._fit)
        finally:
            self._updating = False
            self._draw()
