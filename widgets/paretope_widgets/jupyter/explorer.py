"""All panels together."""

from pathlib import Path

import ipywidgets as w
from anndata import AnnData

import paretope as pt
from paretope.errors import InputError
from paretope.toolkit import Array
from paretope_widgets.interactive.analysis import ADATA, Analysis, Source
from paretope_widgets.interactive.calls import Step, Variable, step
from paretope_widgets.jupyter.archetype import ArchetypePanel
from paretope_widgets.jupyter.fitting import ChooseKPanel, FitPanel
from paretope_widgets.jupyter.panel import Panel, StatusLine
from paretope_widgets.jupyter.parts import row, say, text_box
from paretope_widgets.jupyter.signals import ConditionsPanel, CrosstalkPanel
from paretope_widgets.jupyter.space import SpacePanel
from paretope_widgets.jupyter.tissue import TissuePanel


class ExportPanel(Panel):
    """Write the report, the script and the results. No file is overwritten."""

    title = "Export"

    def build(self) -> list[w.Widget]:
        """Make the buttons."""
        self.files = {
            name: text_box("", value=name) for name in ("report.html", "analysis.py", "result.zarr")
        }
        self.report = self.button("Write the report", self._report)
        self.store = self.button("Write a new store", self._store)
        self.script = w.Button(description="Write the script", button_style="primary")
        self.script.on_click(self.guarded(lambda _: self._script()))
        self.save = self.button("Add results to the input", self._save)
        buttons = self.report, self.script, self.store
        for button in (*buttons, self.save):
            button.layout.width = "14em"
        rows = [row(*pair) for pair in zip(buttons, self.files.values(), strict=True)]
        about = say("Selections are added too. The expression is not touched.", "quiet")
        return [*rows, *([row(self.save, about)] if self.analysis.has_store() else [])]

    def _new(self, name: str) -> str:
        path = self.files[name].value.strip()
        if Path(path).expanduser().exists():
            raise InputError(f"{path} exists. Choose another name.")
        return path

    def _report(self) -> list[Step]:
        tissue = self.analysis.variables.get("tissue")
        mapped = (
            {"tissue": Variable("tissue")} if tissue is not None and pt.get_keys(tissue) else {}
        )
        return [
            step("widgets.report", ADATA, self._new("report.html"), **mapped, **self.analysis.keyed)
        ]

    def _store(self) -> list[Step]:
        return [step("write", ADATA, self._new("result.zarr"))]

    def _save(self) -> list[Step]:
        return [
            self.analysis.saving(name)
            for name in self.analysis.paths
            if self.analysis.has_store(name)
        ]

    def _script(self) -> None:
        path = Path(self._new("analysis.py")).expanduser()
        path.write_text(self.analysis.script(), encoding="utf-8")
        self.analysis.notes = [f"Wrote {path}."]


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
        tissue: A section to map the archetypes onto.
        key: The fit's key.
    """
    analysis = Analysis(source, key)
    if tissue is not None:
        analysis.open("tissue", tissue)
    return Explorer(analysis)
