"""The panel of archetypes in tissue."""

from pathlib import Path
from typing import Any

import ipywidgets as w
from anndata import AnnData

import paretope as pt
from paretope import defaults
from paretope.errors import InputError
from paretope_widgets import results
from paretope_widgets.current import if_current, named_as, placements
from paretope_widgets.interactive.analysis import Job, require_positions
from paretope_widgets.interactive.calls import (
    ADATA,
    Call,
    Step,
    Variable,
    free_name,
    located,
    reading,
    step,
)
from paretope_widgets.jupyter.form import PluginForm
from paretope_widgets.jupyter.pages import PageBox
from paretope_widgets.jupyter.panel import Panel
from paretope_widgets.jupyter.parts import menu, offer, picture, row, say, text_box
from paretope_widgets.jupyter.space import ColourChooser
from paretope_widgets.plots.cells import draw
from paretope_widgets.plots.colouring import Colouring
from paretope_widgets.plots.layouts import lay_out, views_of
from paretope_widgets.plots.tissue import draw_sections


class TissuePanel(Panel):
    """Show the cells in their tissue, or map a fit or a saved reference onto a section.

    Args:
        source: An AnnData, which receives the results, or a path to open lazily.
        key: The key that the fit is stored under.

    Returns:
        A widget, which a notebook shows when it is a cell's last value.

    Example:
        >>> import paretope as pt
        >>> panel = pt.widgets.TissuePanel(pt.testing.planted())
        >>> panel.key.value
        'archetypes'
    """

    title = "Tissue"

    def build(self) -> list[w.Widget]:
        """Make the controls."""
        self.path = text_box("Tissue", placeholder="an h5ad file, a zarr store or a Visium folder")
        self.reference = text_box("Reference", placeholder="a saved reference; by default this fit")
        self.path.layout.width = self.reference.layout.width = "36em"
        self.tissue, self._left_out = menu("Show"), w.VBox()
        self.mapper = PluginForm("mapper", defaults.MAPPER, lambda: self._tissue)
        self.map = self.button("Map", self._mapping)
        self.key, self.section, self.colour = menu("Result"), menu("Section"), ColourChooser()
        self.structure = self.button("Measure structure", self._structure, button_style="")
        self.result, self._pages = w.VBox(), list[PageBox]()
        self._controls = row(self.key, self.section, self.colour, self.structure)
        self.watch(self._switch, self.tissue)
        self.watch(self._choose, self.key)
        self.watch(self._draw, self.section, self.colour.menu, self.colour.gene)
        return [
            self.path,
            self.reference,
            self.mapper,
            row(self.map, self.tissue),
            self._left_out,
            self._controls,
            self.result,
        ]

    @property
    def _name(self) -> str:
        return self.tissue.value if self.tissue.value in self.analysis.variables else "adata"

    @property
    def _tissue(self) -> AnnData:
        return self.analysis.variables[self._name]

    def refresh(self) -> None:
        """List the tissues, and draw the chosen one or a new one."""
        analysis, before = self.analysis, dict(self.tissue.options).values()
        own = ["adata"] * (pt.has_tissue(analysis.adata) or not analysis.tissues)
        names, paths = [*own, *analysis.tissues], analysis.paths
        offer(self.tissue, [(f"{n}: {Path(paths[n]).name}" if n in paths else n, n) for n in names])
        self.tissue.layout.display = None if len(names) > 1 else "none"
        if added := [name for name in names if name not in before]:
            self.tissue.value = added[-1]
        self._list_results()

    def _switch(self) -> None:
        self.path.value, self._stale = "", True
        self.update()

    def _list_results(self) -> None:
        self.mapper.refresh()
        fit = if_current(pt.get_fit, self.analysis.adata, self.analysis.key)
        self._named = self._tissue if fit is None else named_as(fit, self._tissue)
        outdated = pt.outdated(self._tissue, self.analysis.adata)
        self._left_out.children = [
            say(f"{key} is not shown. {outdated[key]}", "flag")
            for key in pt.get_keys(self._tissue)
            if key in outdated
        ]
        before = list(self.key.options)
        spatial = pt.has_tissue(self._tissue)
        shown = [each for each in placements(self._named) if spatial or "saved" in each.record]
        ready = bool(keys := [each.key for each in shown if each.key not in outdated])
        self.section.layout.display = self.structure.layout.display = None if spatial else "none"
        self._controls.layout.display = None if ready else "none"
        if not ready:
            self.result.children = [say("Fit archetypes, and map them onto a tissue.", "quiet")]
            return
        self._sections = pt.get_sections(self._tissue) if spatial else []
        offer(self.section, [(each.name, place) for place, each in enumerate(self._sections)])
        offer(self.key, keys)
        if before and (added := [key for key in keys if key not in before]):
            self.key.value = added[-1]
        self._choose()

    def _choose(self) -> None:
        self._placed = pt.get_placement(self._named, self.key.value)
        updating, self._updating = self._updating, True
        self.colour.refresh(self._named, self._placed)
        self._updating = updating
        named, placed = self._named, self._placed
        if isinstance(placed, pt.Fit):  # the Archetype panel has a fit's other findings
            about = results.of_findings(named, placed, defaults.STRUCTURE)
        else:
            about = results.of_placement(named, placed)
        self._pages = list(map(PageBox, about))
        self._draw()

    def _draw(self) -> None:
        colouring = Colouring.of(self._named, self._placed, *self.colour.choice)
        if not self._sections:  # a cohort of single cells, which a saved reference was mapped onto
            placed, layout = self._placed, lay_out(self._placed, views_of(self._placed)[0])
            drawn = picture(draw, None, placed, layout, colouring.marking(placed))
            self.result.children = [row(drawn), *self._pages]
            return
        section = self._sections[self.section.value]
        self.result.children = [
            row(picture(draw_sections, None, [section], colouring)),
            *self._pages,
        ]
        if not self._updating:
            options = {**self.colour.option, "section": section.name, "key": self.key.value}
            self.analysis.show(Call("pl.spatial", (Variable(self._name),), options))

    def _mapping(self) -> Job:
        analysis, typed, name = self.analysis, self.path.value.strip(), self._name
        steps, saved = [], self.reference.value.strip()
        if typed:
            known = {path: name for name, path in analysis.paths.items()}
            name = known.get(located(typed)) or free_name("tissue", analysis.variables)
            steps = [] if name in analysis.variables else [reading(name, typed)]
        elif not (analysis.tissues or saved):
            raise InputError("Give the path of the tissue to map onto.")
        source = Call("widgets.read_reference", (located(saved),)) if saved else ADATA
        keyed = {} if saved else analysis.keyed
        mapping = step("project", source, Variable(name), self.mapper.argument, **keyed)

        def if_it_has_positions(variables: dict[str, Any]) -> list[Step]:
            require_positions(variables[name], typed or name)
            return [mapping]

        if name in dict(self.tissue.options).values():
            self.tissue.value = name
        return [*steps, mapping if saved else if_it_has_positions]

    def _structure(self) -> list[Step]:
        name = pt.plugins.shortest("characterizer", defaults.STRUCTURE)
        return [step("characterize", Variable(self._name), name, key=self.key.value)]
