"""Stored results as views get them, and the page that each one's view makes of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from anndata import AnnData

import paretope as pt
from paretope import plugins
from paretope.errors import ParetopeError, PluginError
from paretope.plugins import Findings, Offer, Page, Plot, Result, View
from paretope_widgets.current import if_current
from paretope_widgets.views.generic import Generic
from paretope_widgets.views.pca import upgraded


@dataclass(frozen=True)
class Shown:
    """A result's page. If its own view failed, the page is the generic one."""

    result: Result
    page: Page
    problem: str = ""


def full_name(made_by: Mapping[str, Any]) -> str:
    """Return `provider:name` for the plugin that a record describes."""
    return f"{made_by['provider']}:{made_by['name']}"


def maker(result: Result) -> str:
    """Return `provider:name` for the plugin that made a result."""
    return full_name(result.findings.record[result.kind])


def key_added(characterizer: str) -> dict[str, Any]:
    """Return the option that keeps findings from replacing those of a built-in namesake."""
    offer = plugins.find("characterizer", characterizer)
    alone = offer.provider == "paretope" or offer.name in plugins.names("characterizer")
    return {} if alone else {"key_added": f"{offer.provider}_{offer.name}"}


def get_results(adata: AnnData, key: str | None = None) -> list[Result]:
    """Return the stored results as views get them, so that you can try a view on one.

    Args:
        adata: An AnnData with a fit or a mapper's result.
        key: The key of a fit or of a mapper's result. By default the first is taken.

    Returns:
        The current results that have something to show: first those of the embedder and the
        criteria, or of the mapper, and then all findings in the order that they were made.

    Example:
        >>> import paretope as pt
        >>> adata = pt.testing.planted()
        >>> findings = pt.characterize(adata, key_added="mine")
        >>> pt.widgets.get_results(adata)[-1].name
        'mine'
    """
    return of_placement(adata, pt.get_placement(adata, key))


def of_findings(adata: AnnData, placed: pt.Placement, *made_by: str) -> list[Result]:
    """List the current findings, oldest first: all of them, or those of the plugins named."""
    stored = pt.get_findings(adata, placed.key).items()
    results = [Result(name, "characterizer", found, adata, placed) for name, found in stored]
    return [each for each in results if not made_by or maker(each) in made_by]


def of_criteria(adata: AnnData, selection: pt.Selection, fit: pt.Fit | None) -> list[Result]:
    """List a selection once for each of its criteria that has a view."""
    record = {**selection.record, "recommended": selection.recommended}
    found = (
        Findings(selection.table, selection.details, record={**record, "criterion": made_by})
        for made_by in selection.record["criteria"]
    )
    results = [Result(f.record["criterion"]["name"], "criterion", f, adata, fit) for f in found]
    return [each for each in results if _view_of(each)]


def of_embedder(adata: AnnData, made: pt.Preprocessing, fit: pt.Fit | None) -> list[Result]:
    """List an embedding, if its embedder has a view or gave evidence for its dimensions."""
    table = pd.DataFrame() if made.dimensions is None else made.dimensions
    found = Findings(table, record=upgraded(made.record))
    result = Result(made.record["use_rep"], "embedder", found, adata, fit)
    return [result] if len(table) or _view_of(result) else []


def of_mapper(adata: AnnData, placed: pt.Placement) -> list[Result]:
    """List a mapped result, if it is one and its mapper has more to show than the map."""
    if "mapper" not in placed.record:
        return []
    found = Findings(pd.DataFrame(), record=placed.record, per_cell=placed.per_cell)
    result = Result(placed.key, "mapper", found, adata, placed)
    return [result] if placed.per_cell or _view_of(result) else []


def of_placement(adata: AnnData, placed: pt.Placement) -> list[Result]:
    """List all that there is to show about a fit or a mapped result, in the order it was made."""
    before = of_mapper(adata, placed)
    if isinstance(placed, pt.Fit):
        if made := if_current(pt.get_preprocessing, adata, placed.record["use_rep"]):
            before += of_embedder(adata, made, placed)
        selection = if_current(pt.get_selection, adata, placed.key)
        if selection is not None and selection.describes(placed):
            before += of_criteria(adata, selection, placed)
    return before + of_findings(adata, placed)


def show(result: Result) -> Shown:
    """Return a result's page. Whatever its view does wrong is reported, and not raised."""
    offer, problem = _view_of(result), ""
    own = [] if offer is None else [lambda: plugins.create(View, offer.full_name)]
    for view in [*own, Generic]:
        try:
            return Shown(result, _checked(view().show(result), result.findings), problem)
        except Exception as error:
            problem = problem or f"The view of {result.name} failed. {explained(error)}"
    found = result.findings
    bare = Page(result.name, found.notes, (), found.table, found.details, on_cards=False)
    return Shown(result, bare, problem)


def explained(error: Exception) -> str:
    """Return an error as a sentence for the user."""
    return str(error) if isinstance(error, ParetopeError) else f"{type(error).__name__}: {error}"


def _view_of(result: Result) -> Offer | None:
    """Return the view from the plugin's own package, or else one that names it in full."""
    name, offers = maker(result), plugins.offers("view")
    own = [offer for offer in offers if offer.full_name == name]
    for offer in [*own, *(offer for offer in offers if offer.name == name)]:
        try:
            view: Any = plugins.load_offer(offer)
        except PluginError:
            return offer  # its error is shown in its place
        if result.kind in view.shows:
            return offer
    return None


def _checked(page: Any, found: Findings) -> Page:
    """Return the page with plain text, flat tables, and the notes that it does not yet hold."""
    if not isinstance(page, Page):
        raise PluginError("It must return a Page.")
    plots, verdict = list(page.plots), str(page.verdict)
    if isinstance(page.sentences, str) or not all(isinstance(each, Plot) for each in plots):
        raise PluginError("A Page takes a list of sentences and a list of Plot objects.")
    sentences = [*map(str, page.sentences), *(note for note in found.notes if note not in verdict)]
    return replace(
        page,
        title=str(page.title),
        sentences=list(filter(None, dict.fromkeys(sentences))),
        plots=plots,
        table=None if page.table is None else _flat(page.table),
        details={str(name): _flat(table) for name, table in page.details.items()},
        verdict=verdict,
    )


def _flat(table: Any) -> pd.DataFrame:
    """Return a table whose labels, if it has any, are a column."""
    if not isinstance(table, pd.DataFrame):
        raise PluginError("A Page's tables must be DataFrames.")
    labelled = any(table.index.names) or table.index.dtype.kind not in "iu"
    return table.reset_index(allow_duplicates=True) if labelled and len(table) else table
