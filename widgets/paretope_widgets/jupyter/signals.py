"""The panels of conditions and of crosstalk."""

import ipywidgets as w

import paretope as pt
from paretope_widgets import plots
from paretope_widgets.interactive import actions
from paretope_widgets.interactive.calls import Step
from paretope_widgets.jupyter.form import PluginForm
from paretope_widgets.jupyter.panel import Panel
from paretope_widgets.jupyter.parts import SearchableTable, picture, row, say


class _CharacterizerPanel(Panel):
    """One characterizer's form, figures and table."""

    plugin = ""

    def build(self) -> list[w.Widget]:
        self.form = PluginForm("characterizer", self.plugin, lambda: self.analysis.adata, only=True)
        self.run, self.table = self.button("Run", self._steps), SearchableTable()
        self.result = w.VBox()
        return [self.form, row(self.run), self.result]

    def refresh(self) -> None:
        self.form.refresh()
        found = pt.get_findings(self.analysis.adata, self.analysis.key).get(self.plugin)
        self.result.children = []
        if found is not None:
            self.table.show(found.table)
            notes = [say(note, "quiet") for note in found.notes]
            self.result.children = [*notes, row(*self.figures(found)), self.table]

    def figures(self, found: pt.Findings) -> list[w.Image]:
        raise NotImplementedError

    def _steps(self) -> list[Step]:
        return [actions.characterizing(self.analysis.key, self.plugin, self.form.parameters)]


class ConditionsPanel(_CharacterizerPanel):
    """Test how conditions shift samples between the archetypes."""

    title, plugin = "Conditions", "conditions"

    def figures(self, found: pt.Findings) -> list[w.Image]:
        """Draw the samples in the polytope, and their distances."""
        samples = picture(plots.samples, self.analysis.adata, found, key=self.analysis.key)
        return [samples, picture(plots.distances, found)]


class CrosstalkPanel(_CharacterizerPanel):
    """Find the ligands and receptors that link archetypes."""

    title, plugin = "Crosstalk", "crosstalk"

    def figures(self, found: pt.Findings) -> list[w.Image]:
        """Draw the network."""
        return [picture(plots.crosstalk, found)]
