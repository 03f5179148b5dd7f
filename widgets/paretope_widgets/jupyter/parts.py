"""Small widgets. Names from the data go only into escaped HTML and menus, so they stay text."""

from collections.abc import Callable
from html import escape
from typing import Any

import ipywidgets as w
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from paretope_widgets import pictures

_MAX_ROWS = 100
STYLE = """<style>
.paretope .widget-html-content { line-height: 1.4 }
.paretope-table { max-height: 22em; overflow: auto }
.paretope-table table { border-collapse: collapse; font-variant-numeric: tabular-nums }
.paretope-table th, .paretope-table td { padding: .1em .7em; text-align: left; white-space: nowrap }
.paretope-table th { position: sticky; top: 0; background: var(--jp-layout-color2, #eee) }
.paretope-title { font-weight: bold }
.paretope-quiet { opacity: .75 }
.paretope-error { color: var(--jp-error-color1, #b00) }
.paretope-flag { border-left: 4px solid #e69f00; padding-left: .6em }
.paretope pre { margin: 0; white-space: pre-wrap; overflow-wrap: anywhere;
  max-height: 16em; overflow: auto }
</style>""".replace("\n", " ")


def html(text: object, look: str = "") -> str:
    """Return text as a paragraph; `look` is title, quiet, error or flag."""
    return f'<div class="paretope-{look} mathjax_ignore">{escape(str(text))}</div>'


def say(text: object, look: str = "") -> w.HTML:
    """Return a widget that shows text."""
    return w.HTML(html(text, look))


def row(*children: w.Widget) -> w.HBox:
    """Put widgets side by side, wrapping where there is no room."""
    return w.HBox(children, layout={"flex_flow": "row wrap", "align_items": "flex-start"})


def menu(label: str, options: Any = (), **more: Any) -> w.Dropdown:
    """Return a compact drop-down menu."""
    style, layout = {"description_width": "initial"}, {"width": "auto", "max_width": "22em"}
    return w.Dropdown(description=label, options=options, style=style, layout=layout, **more)


def text_box(label: str, **more: Any) -> w.Text:
    """Return a line to type in."""
    return w.Text(description=label, style={"description_width": "initial"}, **more)


def offer(chooser: w.Dropdown, options: list[Any]) -> None:
    """Change a menu's options, and keep its choice if that is still among them."""
    before, values = chooser.value, [o[1] if isinstance(o, tuple) else o for o in options]
    if list(chooser.options) != options:
        with chooser.hold_sync():
            chooser.options = options
            if options:
                chooser.index = values.index(before) if before in values else 0


def picture(plot: Callable[..., Any], *arguments: Any, **options: Any) -> w.Widget:
    """Return a plot as a still image."""
    return framed(pictures.picture("", plot, *arguments, **options))


def framed(drawn: pictures.Picture) -> w.Widget:
    """Return a picture above its caption, or else the reason that it could not be drawn."""
    size = {"width": f"{round(90 * drawn.inches)}px", "max_width": "100%"}
    image = (
        say(drawn.problem, "error")
        if drawn.problem
        else w.Image(value=drawn.image, format=drawn.form, layout=size | {"object_fit": "contain"})
    )
    return w.VBox([image, say(drawn.caption, "quiet")], layout=size) if drawn.caption else image


def live_canvas(width: float, height: float) -> Any:
    """Return an ipympl canvas, without changing the notebook's own backend."""
    backend = matplotlib.get_backend()
    from ipympl.backend_nbagg import Canvas, FigureManager  # this import switches the backend

    if matplotlib.get_backend() != backend:
        matplotlib.use(backend)
    canvas = Canvas(Figure(figsize=(width, height), dpi=100))
    FigureManager(canvas, 0)
    canvas.header_visible = canvas.footer_visible = canvas.resizable = False
    canvas.toolbar_visible, canvas.toolbar_position = "visible", "right"
    return canvas


class SearchableTable(w.VBox):
    """The first rows of a table that contain the text typed above it."""

    def __init__(self) -> None:
        self.search, self.view = text_box("Search", placeholder="part of a name"), w.HTML()
        self.table = pd.DataFrame()
        self.search.observe(lambda _: self.show(self.table), "value")
        super().__init__([self.search, self.view])

    def show(self, table: pd.DataFrame) -> None:
        """Replace the table."""
        self.table, wanted = table, self.search.value.strip()
        if wanted:
            text = [column.astype(str) for _, column in table.items() if column.dtype.kind == "O"]
            hits = [column.str.contains(wanted, case=False, regex=False) for column in text]
            table = table[pd.concat(hits, axis=1).any(axis=1)] if hits else table[:0]
        body = table.head(_MAX_ROWS).to_html(
            index=False, border=0, float_format="{:.3g}".format, na_rep=""
        )
        count = html(f"{min(len(table), _MAX_ROWS):,} of {len(table):,} rows", "quiet")
        self.view.value = f'<div class="paretope-table mathjax_ignore">{body}</div>{count}'
