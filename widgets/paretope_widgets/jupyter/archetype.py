"""The panel of one archetype."""

from dataclasses import replace

import ipywidgets as w

import paretope as pt
from paretope import defaults
from paretope.plugins import Result
from paretope_widgets import results
from paretope_widgets.interactive import actions
from paretope_widgets.interactive.calls import Step
from paretope_widgets.jupyter.form import PluginForm
from paretope_widgets.jupyter.pages import PageBox
from paretope_widgets.jupyter.panel import Panel
from paretope_widgets.jupyter.parts import menu, offer, row, say, text_box


class ArchetypePanel(Panel):
    """Search one archetype's genes, pathways and covariates, run any characterizer, and rename.

    Args:
        source: An AnnData, which receives the results, or a path to open lazily.
        key: The key that the fit is stored under.

    Returns:
        A widget, which a notebook shows when it is a cell's last value.

    Example:
        >>> import paretope as pt
        >>> panel = pt.widgets.ArchetypePanel(pt.testing.planted())
        >>> panel.archetype.label
        'A1'
    """

    title = "Archetype"

    def build(self) -> list[w.Widget]:
        """Make the controls."""
        self.archetype, self.findings = menu("Archetype"), menu("Findings")
        self.name = text_box("", placeholder="a new name", layout={"width": "14em"})
        self.rename = self.button("Rename", self._rename, button_style="")
        self._about, self.page = w.VBox(), PageBox()
        self.table = self.page.table
        self.characterizer = PluginForm(
            "characterizer", defaults.MARKERS, lambda: self.analysis.adata
        )
        self.run = self.button("Run", self._characterize)
        self._known: dict[str, Result] = {}
        self.watch(self._show, self.archetype, self.findings)
        more = w.VBox([self.characterizer, row(self.run)])
        folded = w.Accordion([more], titles=["Add marker tests, pathways, covariates and more"])
        head = row(self.archetype, self.name, self.rename, self.findings)
        return [head, folded, self._about, self.page]

    def refresh(self) -> None:
        """List the archetypes and what is known about them."""
        adata, key, before = self.analysis.adata, self.analysis.key, self._known
        self._fit = pt.get_fit(adata, key)
        self._known = {each.name: each for each in results.of_findings(adata, self._fit)}
        offer(self.archetype, [(name, k) for k, name in enumerate(self._fit.names)])
        offer(self.findings, list(self._known))
        if len(added := [name for name in self._known if name not in before]) == 1:
            self.findings.value = added[0]
        self.characterizer.refresh()
        self._show()

    def _show(self) -> None:
        fit, found = self._fit, self._known.get(self.findings.value)
        name = fit.names[self.archetype.value]
        about = [say(f"{name} is dominant in {(fit.dominant == name).sum():,} {fit.unit}.")]
        if fit.unit == "rows":
            nearest = fit.nearest(5)
            about.append(
                say(f"Nearest: {', '.join(nearest['name'][nearest['archetype'] == name])}.")
            )
        about += map(say, fit.verdict_sentences()[self.archetype.value :][:1])
        flags = fit.flags["message"][fit.flags["archetype"] == name]
        about += [say(f"{name} {message}", "flag") for message in flags]
        self._about.children = about
        self.page.show(found and replace(found, archetype=name))

    def _rename(self) -> list[Step]:
        name, self.name.value = self.name.value.strip(), ""
        return [actions.renaming(self._fit, self.archetype.value, name)]

    def _characterize(self) -> list[Step]:
        form = self.characterizer
        return [actions.characterizing(self.analysis.key, form.menu.value, form.parameters)]
