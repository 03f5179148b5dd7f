"""The panels that each run one characterizer, and show its view."""

import ipywidgets as w

import paretope as pt
from paretope import defaults
from paretope_widgets import results
from paretope_widgets.interactive import actions
from paretope_widgets.interactive.calls import Step
from paretope_widgets.jupyter.form import PluginForm
from paretope_widgets.jupyter.pages import PageBox
from paretope_widgets.jupyter.panel import Panel
from paretope_widgets.jupyter.parts import row


class _CharacterizerPanel(Panel):
    """One characterizer's form, and its latest findings."""

    plugin = ""

    def build(self) -> list[w.Widget]:
        self.form = PluginForm("characterizer", self.plugin, lambda: self.analysis.adata, only=True)
        self.run, self.result = self.button("Run", self._steps), PageBox()
        self.table = self.result.table
        return [self.form, row(self.run), self.result]

    def refresh(self) -> None:
        self.form.refresh()
        adata = self.analysis.adata
        found = results.of_findings(adata, pt.get_placement(adata, self.analysis.key), self.plugin)
        self.result.show(found[-1] if found else None)

    def _steps(self) -> list[Step]:
        return [actions.characterizing(self.analysis.key, self.plugin, self.form.parameters)]


class ConditionsPanel(_CharacterizerPanel):
    """Test how conditions shift samples between the archetypes.

    Args:
        source: An AnnData, which receives the results, or a path to open lazily.
        key: The key that the fit is stored under.

    Returns:
        A widget, which a notebook shows when it is a cell's last value.

    Example:
        >>> import paretope as pt
        >>> panel = pt.widgets.ConditionsPanel(pt.testing.planted())
        >>> panel.form.form.controls["sample_key"].value = "donor"
        >>> panel.form.parameters
        {'sample_key': 'donor'}
    """

    title, plugin = "Conditions", defaults.CONDITIONS


class CrosstalkPanel(_CharacterizerPanel):
    """Find the ligands and receptors that link archetypes.

    Args:
        source: An AnnData, which receives the results, or a path to open lazily.
        key: The key that the fit is stored under.

    Returns:
        A widget, which a notebook shows when it is a cell's last value.

    Example:
        >>> import paretope as pt
        >>> panel = pt.widgets.CrosstalkPanel(pt.testing.planted())
        >>> panel.title
        'Crosstalk'
    """

    title, plugin = "Crosstalk", defaults.CROSSTALK
