"""A view's page, as widgets."""

import ipywidgets as w
import pandas as pd

from paretope.plugins import Result
from paretope_widgets.jupyter.parts import SearchableTable, framed, row, say
from paretope_widgets.pictures import pictures_of
from paretope_widgets.results import show


class PageBox(w.VBox):
    """One result's title, sentences, figures and tables. A search outlasts a change of result."""

    def __init__(self, result: Result | None = None) -> None:
        super().__init__()
        self.table = SearchableTable()
        self.show(result)

    def show(self, result: Result | None) -> None:
        """Show what the result's view gives, or nothing."""
        if result is None:
            self.children = []
            return
        page = (shown := show(result)).page
        texts = [(page.title, "title"), (shown.problem, "error"), (page.verdict, "")]
        texts += [(sentence, "quiet") for sentence in page.sentences]
        parts = [say(text, look) for text, look in texts if text]
        parts.append(row(*map(framed, pictures_of(page))))
        self.table.show(pd.DataFrame() if page.table is None else page.table)
        parts += [self.table] * (self.table.table.shape[1] > 0)
        self.children = [*parts, _folded(dict(page.details))] if page.details else parts


def _folded(tables: dict[str, pd.DataFrame]) -> w.Accordion:
    """Return a fold for each table, which is filled when it is opened."""
    boxes, contents = [SearchableTable() for _ in tables], list(tables.values())
    folds = w.Accordion(boxes, titles=list(tables))

    def fill(_: object) -> None:
        if (place := folds.selected_index) is not None:
            boxes[place].show(contents[place])

    folds.observe(fill, "selected_index")
    return folds
