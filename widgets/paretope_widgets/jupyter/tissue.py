"""The panel of archetypes in tissue."""

from typing import Any

import ipywidgets as w
from anndata import AnnData

import paretope as pt
from paretope.errors import InputError
from paretope_widgets import plots
from paretope_widgets.interactive.analysis import ADATA, reading
from paretope_widgets.interactive.calls import Call, Step, Variable, step
from paretope_widgets.jupyter.form import PluginForm
from paretope_widgets.jupyter.panel import Panel
from paretope_widgets.jupyter.parts import SearchableTable, menu, offer, picture, row, say, text_box
from paretope_widgets.jupyter.space import ColourChooser
from paretope_widgets.plots.colouring import Colouring
from paretope_widgets.plots.tissue import draw_tissue


class TissuePanel(Panel):
    """Show the cells in their tissue, or map the archetypes onto another section."""

    title = "Tissue"

    def build(self) -> list[w.Widget]:
        """Make the controls."""
        self.path = text_box("Tissue", placeholder="an h5ad file, a zarr store or a Visium folder")
        self.path.layout.width = "36em"
        self.mapper = PluginForm("mapper", "ulm", lambda: self._tissue)
        self.map = self.button("Map", self._mapping)
        self.key, self.section, self.colour = menu("Result"), menu("Section"), ColourChooser()
        self.structure = self.button("Measure structure", self._structure, button_style="")
        self.table, self.result = SearchableTable(), w.VBox()
        self._controls = row(self.key, self.section, self.colour, self.structure)
        self.watch(self._choose, self.key)
        self.watch(self._draw, self.section, self.colour.menu, self.colour.gene)
        return [self.path, self.mapper, row(self.map), self._controls, self.result]

    @property
    def _name(self) -> str:
        return "tissue" if "tissue" in self.analysis.variables else "adata"

    @property
    def _tissue(self) -> AnnData:
        return self.analysis.variables[self._name]

    def refresh(self) -> None:
        """List the sections and results, and draw one."""
        self.mapper.refresh()
        before, keys = list(self.key.options), list(pt.get_keys(self._tissue))
        ready = pt.has_tissue(self._tissue) and bool(keys)
        self._controls.layout.display = None if ready else "none"
        if not ready:
            self.result.children = [say("Fit archetypes, and map them onto a tissue.", "quiet")]
            return
        self._sections = pt.get_sections(self._tissue)
        offer(self.section, [(each.name, place) for place, each in enumerate(self._sections)])
        offer(self.key, keys)
        if before and (added := [key for key in keys if key not in before]):
            self.key.value = added[-1]
        self._choose()

    def _choose(self) -> None:
        self._placed = pt.get_placement(self._tissue, self.key.value)
        updating, self._updating = self._updating, True
        self.colour.refresh(self._tissue, self._placed)
        self._updating = updating
        self._draw()

    def _draw(self) -> None:
        colouring = Colouring.of(self._tissue, self._placed, *self.colour.choice)
        section = self._sections[self.section.value]
        figures, more = [picture(draw_tissue, None, section, colouring)], []
        if found := pt.get_findings(self._tissue, self.key.value).get("spatial_structure"):
            figures.append(picture(plots.neighbours, found))
            self.table.show(
                found.table.rename(columns={"feature": "section", "score": "Moran's I"})
            )
            more.append(self.table)
        self.result.children = [row(*figures), *more]
        if not self._updating:
            options = {**self.colour.option, "section": section.name, "key": self.key.value}
            self.analysis.show(Call("pl.spatial", (Variable(self._name),), options))

    def _mapping(self) -> list[Step]:
        analysis, path = self.analysis, self.path.value.strip()
        if not path and "tissue" not in analysis.variables:
            raise InputError("Give the path of the tissue to map onto.")
        steps = [reading("tissue", path)] if path and path != analysis.paths.get("tissue") else []
        options: dict[str, Any] = analysis.keyed
        return [*steps, step("project", ADATA, Variable("tissue"), self.mapper.argument, **options)]

    def _structure(self) -> list[Step]:
        return [step("characterize", Variable(self._name), "spatial_structure", key=self.key.value)]
