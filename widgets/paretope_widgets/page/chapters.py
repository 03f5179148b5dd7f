"""The report's chapters: one for each page of a view, and one for each tissue."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from anndata import AnnData

import paretope as pt
from paretope.plugins import Page
from paretope_widgets.pictures import Picture, picture, pictures_of
from paretope_widgets.plots.colouring import Colouring
from paretope_widgets.plots.tissue import draw_tissue
from paretope_widgets.results import Shown

_MAX_SECTIONS, _MAX_MAPS = 4, 8  # these keep the file small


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
        sections, winners = pt.get_sections(adata), Colouring.of(adata, placed, None)
        if len(sections) > _MAX_SECTIONS:
            sentences.append(f"{_MAX_SECTIONS} of the {len(sections)} sections are shown.")
        maps = [_map(each, winners) for each in sections[:_MAX_SECTIONS]]
        for name in placed.names[:_MAX_MAPS]:
            maps.append(_map(sections[0], Colouring.of(adata, placed, name, "archetype")))
    return Chapter(Page(title, sentences), maps, parts=list(map(Chapter.of, shown)))


def _map(section: pt.Section, colouring: Colouring) -> Picture:
    caption = f"{colouring.title} in {section.name}."
    drawn = picture(caption, draw_tissue, None, section, colouring, form="jpeg")
    return replace(drawn, inches=0.7 * drawn.inches)
