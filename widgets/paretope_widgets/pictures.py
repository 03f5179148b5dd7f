"""Figures and tables as the report and both panels show them. A failure costs one figure."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cbook import is_math_text
from matplotlib.text import Text

from paretope.plugins import Page, Plot
from paretope_widgets.plots.style import as_image, axes
from paretope_widgets.results import explained


@dataclass(frozen=True)
class Picture:
    """A figure as the bytes of a file, or the reason that it could not be drawn."""

    caption: str
    image: bytes = b""
    inches: float = 4
    form: str = "png"
    problem: str = ""


def picture(
    caption: str, plot: Callable[..., Any], *arguments: Any, form: str = "png", **options: Any
) -> Picture:
    """Call a function that returns axes, and return what it drew."""
    try:
        return Picture(caption, *as_image(plot, *arguments, form=form, **options), form)
    except Exception as error:
        return Picture(caption, problem=f"This figure could not be drawn. {explained(error)}")


def pictures_of(page: Page) -> list[Picture]:
    """Draw a page's figures."""
    return [picture(str(plot.caption), _drawn, plot) for plot in page.plots]


def as_text(table: pd.DataFrame) -> list[list[str]]:
    """Return a table's heading and then its rows, with three digits for fractions."""
    rows = table.itertuples(index=False, name=None)
    return [list(map(str, table.columns)), *([*map(_cell, row)] for row in rows)]


def _cell(value: Any) -> str:
    if pd.isna(value) is True:
        return ""
    return f"{value:.3g}" if pd.api.types.is_float(value) else str(value)


def _drawn(plot: Plot) -> Axes:
    figure: Any = (ax := axes(None)).figure
    plot.draw(ax)
    if plot.size is not None:
        figure.set_size_inches(plot.size)
    # Names from the data may hold dollar signs. Only matplotlib's own numbers stay mathematics.
    for each in figure.axes:
        each.get_xticklabels(), each.get_yticklabels()  # this fills in their text
    for text in figure.findobj(Text):
        if is_math_text(text.get_text()) and r"\mathdefault" not in text.get_text():
            text.set_parse_math(False)
    return figure.axes[0]
