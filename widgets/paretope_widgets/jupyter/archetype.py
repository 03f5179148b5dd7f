"""The panel of one archetype."""

import ipywidgets as w
import pandas as pd

import paretope as pt
from paretope_widgets import plots
from paretope_widgets.interactive import actions
from paretope_widgets.interactive.calls import Step
from paretope_widgets.jupyter.form import PluginForm
from paretope_widgets.jupyter.panel import Panel
from paretope_widgets.jupyter.parts import SearchableTable, menu, offer, picture, row, say, text_box


class ArchetypePanel(Panel):
    """Search one archetype's genes, pathways and covariates, run any characterizer, and rename."""

    title = "Archetype"

    def build(self) -> list[w.Widget]:
        """Make the controls."""
        self.archetype, self.findings = menu("Archetype"), menu("Table")
        self.name = text_box("", placeholder="a new name", layout={"width": "14em"})
        self.rename = self.button("Rename", self._rename, button_style="")
        self.table, self._about, self._figures = SearchableTable(), w.VBox(), row()
        self.characterizer = PluginForm("characterizer", "quantile", lambda: self.analysis.adata)
        self.run = self.button("Run", self._characterize)
        self._known: dict[str, pt.Findings] = {}
        self.watch(self._show, self.archetype, self.findings)
        more = w.VBox([self.characterizer, row(self.run)])
        folded = w.Accordion([more], titles=["Add marker tests, pathways, covariates and more"])
        head = row(self.archetype, self.name, self.rename, self.findings)
        return [head, folded, self._about, self._figures, self.table]

    def refresh(self) -> None:
        """List the archetypes and what is known about them."""
        adata, key, before = self.analysis.adata, self.analysis.key, self._known
        self._fit, self._known = pt.get_fit(adata, key), pt.get_findings(adata, key)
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
        flags = fit.flags["message"][fit.flags["archetype"] == name]
        about += [say(f"{name} {message}", "flag") for message in flags]
        figures, table = [], pd.DataFrame()
        if found is not None:
            about += [
                say(text, "quiet")
                for text in (found.record["characterizer"]["summary"], *found.notes)
            ]
            table = found.table[
                (found.table["archetype"] == name) | found.table["archetype"].isna()
            ]
            table = table.drop(columns="archetype").sort_values("score", ascending=False)
            if found.table["archetype"].notna().any():
                figures.append(picture(plots.bars, found, name))
            if "curves" in found.details:
                figures.append(picture(plots.enrichment, found, name))
        self._about.children, self._figures.children = about, figures
        self.table.show(table)

    def _rename(self) -> list[Step]:
        name, self.name.value = self.name.value.strip(), ""
        return [actions.renaming(self._fit, self.archetype.value, name)]

    def _characterize(self) -> list[Step]:
        form = self.characterizer
        return [actions.characterizing(self.analysis.key, form.menu.value, form.parameters)]
