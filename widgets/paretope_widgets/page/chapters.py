"""The report's chapters: one for each page of a view, and one for each tissue and its niches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

import paretope as pt
from paretope.plugins import Page
from paretope_widgets.page.methods import neighbourhood
from paretope_widgets.pictures import Picture, picture, pictures_of
from paretope_widgets.plots.colouring import Colouring
from paretope_widgets.plots.findings import draw_matrix
from paretope_widgets.plots.style import axes
from paretope_widgets.plots.tissue import draw_sections
from paretope_widgets.results import Shown

_MAX_SECTIONS, _MAX_MAPS = 12, 8  # these keep the file small
_MAX_PARTS = 40


@dataclass(frozen=True)
class Chapter:
    """A page with its figures drawn, and the smaller chapters that follow under its heading."""

    page: Page
    pictures: Sequence[Picture] = ()
    problem: str = ""
    parts: Sequence["Chapter"] = ()

    @classmethod
    def of(cls, shown: Shown) -> "Chapter":
        """Draw a result's page. One whose view failed is never folded out of sight."""
        page = replace(shown.page, folded=shown.page.folded and not shown.problem)
        return cls(page, pictures_of(page), shown.problem)

    @property
    def has_content(self) -> bool:
        """Whether there is more to it than a title."""
        page = self.page
        texts = self.problem or page.verdict or page.sentences
        return bool(texts or self.pictures or page.details) or page.table is not None

    @property
    def problems(self) -> list[str]:
        """What could not be shown."""
        own = [self.problem, *(each.problem for each in self.pictures)]
        return [*filter(None, own), *(text for part in self.parts for text in part.problems)]


def tissue(label: str, adata: AnnData, placed: pt.Placement, shown: list[Shown]) -> Chapter:
    """Show where the archetypes lie, and then the results that are about this tissue."""
    title, sentences, maps = label, [], []
    if mapper := placed.record.get("mapper", {}).get("name"):
        title = f"{label}, mapped by {mapper}"
        sentences = [f"The archetypes were mapped onto {adata.n_obs:,} cells or spots by {mapper}."]
    sentences += placed.record.get("notes", [])
    if pt.has_tissue(adata):
        sections, left_out = _sections(adata, "auto")
        sentences += left_out
        maps = [_map(sections, Colouring.of(adata, placed, None))]
        for name in placed.names[:_MAX_MAPS]:
            maps.append(_map(sections, Colouring.of(adata, placed, name, "archetype")))
    return Chapter(Page(title, sentences), maps, parts=list(map(Chapter.of, shown)))


def niches(label: str, adata: AnnData, fit: pt.Fit, shown: list[Shown]) -> Chapter:
    """Show where the niches lie and what they hold, and then the findings about them."""
    sections, left_out = _sections(adata, fit.record["niches"].get("section_key", "auto"))
    figures = [_map(sections, replace(Colouring.of(adata, fit, None), title="Dominant niche"))]
    if fit.traits is not None:
        figures.append(picture("What each niche holds at its purest.", _composition, fit.traits))
    sizes = fit.dominant.value_counts()
    table = pd.DataFrame({"Niche": fit.names, "Cells": sizes.to_numpy()})
    if fit.verdicts is not None:
        table["Verdict"] = fit.verdicts["verdict"].to_numpy()
    sentences = [fit.headline(), neighbourhood(fit), *fit.flag_sentences(), *left_out]
    title = f"Niches{f' in {label}' * bool(label)}{f' ({fit.key})' * (fit.key != 'niches')}"
    return Chapter(Page(title, sentences, table=table), figures, parts=[*map(Chapter.of, shown)])


def _sections(adata: AnnData, section_key: str | None) -> tuple[list[pt.Section], list[str]]:
    """Return the sections to draw, and a sentence if those are not all."""
    n = len(sections := pt.get_sections(adata, section_key))
    sentence = f"{_MAX_SECTIONS} of the {n} sections are shown."
    return sections[:_MAX_SECTIONS], [sentence] * (n > _MAX_SECTIONS)


def _map(sections: list[pt.Section], colouring: Colouring) -> Picture:
    where = sections[0].name if len(sections) == 1 else f"{len(sections)} sections"
    caption = f"{colouring.title} in {where}."
    drawn = picture(caption, draw_sections, None, sections, colouring, form="jpeg")
    return replace(drawn, inches=0.7 * drawn.inches) if len(sections) == 1 else drawn


def _composition(traits: pd.DataFrame) -> Axes:
    traits = traits.loc[:, traits.max().rank(ascending=False, method="first") <= _MAX_PARTS]
    ax = axes(None, 0.3 * traits.shape[1] + 4.5, 0.3 * len(traits) + 2)
    shares = {"cmap": "Blues", "vmin": 0} if traits.min(axis=None) > -1e-3 else {}
    draw_matrix(ax, traits, "Mean in the neighbourhood", None, **shares)
    return ax
