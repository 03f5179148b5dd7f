"""The contract that shows a stored result: view."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from paretope.plugins._base import Plugin
from paretope.plugins._describing import Findings

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Result:
    """What one plugin stored, with the cells that it is about. A view only reads it."""

    name: str
    """The name that it is stored under."""
    kind: str
    """The kind of the plugin that made it."""
    findings: Findings
    """Its tables, notes and values for each cell. `record[kind]` describes the plugin."""
    adata: "AnnData"
    """The cells."""
    placement: Any
    """Their `Fit`, or a mapper's `Placement`. It is None while nothing has been fitted."""
    archetype: str | None = None
    """The archetype that the user has chosen in a panel. The report chooses none."""

    @property
    def rows(self) -> "pd.DataFrame":
        """The findings' table, without the rows of archetypes other than the chosen one."""
        table = self.findings.table
        if self.archetype is None or "archetype" not in table:
            return table
        return table[(table["archetype"] == self.archetype) | table["archetype"].isna()]


@dataclass(frozen=True)
class Plot:
    """One figure of a page. It is drawn only when it is in sight."""

    caption: str
    """A sentence that says how to read the figure."""
    draw: Callable[["Axes"], object]
    """Draws on the matplotlib axes that it is given."""
    size: tuple[float, float] | None = None
    """The width and height in inches, if the usual ones do not suit."""


@dataclass(frozen=True)
class Page:
    """What a view returns. All of its text is shown as it is, and never as HTML."""

    title: str
    """The heading."""
    sentences: Sequence[str] = ()
    """What the result says. The plugin's notes are added to these."""
    plots: Sequence[Plot] = ()
    """The figures, in their order."""
    table: "pd.DataFrame | None" = None
    """The main table. The report shows its first rows, and Jupyter searches all of them."""
    details: Mapping[str, "pd.DataFrame"] = field(default_factory=dict)
    """Further tables by their titles, which stay folded until the reader opens them."""
    verdict: str = ""
    """A judgement of the whole fit, which the report and the Fit panel put first."""
    on_cards: bool = True
    """Whether the report also lists the highest scores on each archetype's card."""
    folded: bool = False
    """Whether the report folds the page into its appendix, instead of giving it a chapter."""


class View(Plugin):
    """Shows one plugin's stored result in the report, in Jupyter and in napari.

    Its entry point has the name of that plugin, or `provider:name` for another package's plugin.
    """

    kind = "view"
    shows: ClassVar[tuple[str, ...]] = ("characterizer",)
    """It is for these kinds, among `characterizer`, `criterion`, `mapper` and `embedder`."""

    @abstractmethod
    def show(self, result: Result) -> Page:
        """Return the page."""
