"""All panels together."""

import ipywidgets as w
from anndata import AnnData

from paretope.toolkit import Array
from paretope_widgets.interactive.analysis import Analysis, Source, require_positions
from paretope_widgets.jupyter.archetype import ArchetypePanel
from paretope_widgets.jupyter.export import ExportPanel
from paretope_widgets.jupyter.fitting import ChooseKPanel, FitPanel
from paretope_widgets.jupyter.panel import StatusLine
from paretope_widgets.jupyter.signals import ConditionsPanel, CrosstalkPanel
from paretope_widgets.jupyter.space import SpacePanel
from paretope_widgets.jupyter.tissue import TissuePanel

_PANELS = (
    FitPanel,
    ChooseKPanel,
    SpacePanel,
    ArchetypePanel,
    ConditionsPanel,
    CrosstalkPanel,
    TissuePanel,
    ExportPanel,
)


class Explorer(w.VBox):
    """A tab for each panel, over one analysis. Only the tab in sight is drawn."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.panels = {panel.title: panel(analysis) for panel in _PANELS}
        self.tabs, self.status = (
            w.Tab(list(self.panels.values()), titles=list(self.panels)),
            StatusLine(analysis),
        )
        super().__init__([self.tabs, self.status])
        self.add_class("paretope")
        self.tabs.observe(lambda _: self._show(), "selected_index")
        self._show()

    @property
    def adata(self) -> AnnData:
        """The cells, with all results."""
        return self.analysis.adata

    @property
    def selection(self) -> Array | None:
        """A mask of the cells in the lasso, or None."""
        return self.panels["Space"].selection

    def script(self) -> str:
        """Return the Python that repeats everything done so far."""
        return self.analysis.script()

    def _show(self) -> None:
        for place, panel in enumerate(self.panels.values()):
            panel.shown = place == self.tabs.selected_index
            panel.update()


def explore(source: Source, *, tissue: Source | None = None, key: str = "archetypes") -> Explorer:
    """Return the panels that run a whole analysis without code.

    Args:
        source: An AnnData, which receives the results, or a path to open lazily.
        tissue: A section to map the archetypes onto, as an AnnData or a path.
        key: The key that the fit is stored under.

    Returns:
        A widget with a tab for each panel. Its `adata` holds the results, and its `script()`
        repeats every click.

    Example:
        >>> import paretope as pt
        >>> explorer = pt.widgets.explore(pt.testing.planted())
        >>> list(explorer.panels)[:3]
        ['Fit', 'Choose K', 'Space']
    """
    analysis = Analysis(source, key)
    if tissue is not None:
        analysis.open("tissue", tissue)
        require_positions(analysis.variables["tissue"], analysis.paths.get("tissue", "The AnnData"))
    return Explorer(analysis)
