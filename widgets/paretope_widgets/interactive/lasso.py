"""Cells on a matplotlib canvas, with a lasso. It works on any interactive backend."""

from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.widgets import LassoSelector

from paretope_widgets.interactive.regions import shortened_outline
from paretope_widgets.plots.style import INK


class LassoPlot:
    """Holds one plot at a time, and reports each outline drawn on it. A click reports none."""

    def __init__(self, figure: Figure, on_outline: Callable[[list[Any]], None]) -> None:
        self.figure, self._on_outline = figure, on_outline
        self.ax: Axes | None = None
        self._lasso: LassoSelector | None = None
        self._view: object = None

    def show(self, plot: Callable[[Axes], Any], view: object) -> None:
        """Draw anew. While `view` stays the same, so does the user's zoom."""
        limits = self.ax.axis() if self.ax is not None and view == self._view else None
        self.clear()
        self.figure.set_layout_engine("constrained")
        self.ax, self._view = self.figure.add_subplot(), view
        plot(self.ax)
        if limits is not None:
            self.ax.axis(limits)
        # One layout is enough, and the axes must not move under the mouse.
        self.figure.get_layout_engine().execute(self.figure)  # type: ignore[union-attr]
        self.figure.set_layout_engine("none")
        self._lasso = LassoSelector(self.ax, self._finish, props={"color": INK, "linewidth": 1})

    def clear(self) -> None:
        """Show nothing."""
        if self._lasso is not None:
            self._lasso.disconnect_events()
        self.figure.clear()
        self.ax = self._lasso = None
        self.figure.canvas.draw_idle()

    def _finish(self, corners: Any) -> None:
        self._on_outline(shortened_outline(corners) if len(corners) > 2 else [])
