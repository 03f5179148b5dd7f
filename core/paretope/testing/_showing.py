"""The checks of views, and of how any plugin's result appears in the report."""

import copy
import tempfile
from collections.abc import Callable
from dataclasses import replace
from html import unescape
from pathlib import Path
from typing import Any
from unittest import SkipTest

from anndata import AnnData

import paretope as pt
from paretope.errors import PluginError
from paretope.plugins import Result, load_offer, offers
from paretope.plugins._registry import provenance
from paretope.testing._cases import example, planted, quietly, run
from paretope.testing._probes import expect


def view_checks() -> list[Callable[[Any], None]]:
    """List the checks of a view. Each first runs the plugin that it shows."""
    return [renders_in_report, shows_each_archetype, leaves_the_result_untouched]


def renders_in_report(plugin: Any) -> None:
    """The report names the plugin, and shows its result with no failed view or figure."""
    maker = _shown_by(plugin) if plugin.kind == "view" else plugin
    run(maker, adata := planted())
    page = report_of(adata, tissue=adata if maker.kind == "mapper" else None)
    expect(f"<td>{provenance(maker)['name']}</td>" in page, "the report's methods do not list it")
    if plugin.kind == "view":
        title = plugin.show(_result_of(maker, adata)).title
        expect(f">{title}</" in page, f"the report lacks its page {title!r}")


def shows_each_archetype(view: Any) -> None:
    """The view draws its figures whichever archetype is chosen in a panel."""
    run(maker := _shown_by(view), adata := planted())
    result = _result_of(maker, adata)
    for name in result.placement.names:
        _draw(view, replace(result, archetype=name))


def leaves_the_result_untouched(view: Any) -> None:
    """The tables and the cells' annotations are unchanged after the view has drawn them."""
    run(maker := _shown_by(view), adata := planted())
    result = _result_of(maker, adata)

    def tables() -> list[Any]:
        return [result.findings.table, *result.findings.details.values(), adata.obs, adata.var]

    before = copy.deepcopy(tables())
    _draw(view, result)
    same = len(before) == len(tables()) and all(map(type(adata.obs).equals, before, tables()))
    expect(same, "it changed the result or the cells; work on a copy")


def report_of(adata: AnnData, tissue: AnnData | None = None) -> str:
    """Return the text of the report, or raise if a part of it fails."""
    with tempfile.TemporaryDirectory() as folder, quietly():
        pt.widgets.report(adata, path := Path(folder, "report.html"), tissue=tissue, strict=True)
        return unescape(path.read_text(encoding="utf-8"))


def _shown_by(view: Any) -> Any:
    """Return the plugin that a view is for, configured for the planted data."""
    made_by = provenance(view)
    wanted = made_by["name"], f"{made_by['provider']}:{made_by['name']}"
    matches = [offer for kind in view.shows for offer in offers(kind) if offer.full_name in wanted]
    kinds = " or ".join(view.shows)
    expect(matches, f"no {kinds} is called {wanted[1]!r}; name the view as the plugin it shows")
    try:
        return example(load_offer(matches[0]))
    except PluginError as error:
        raise SkipTest(str(error)) from error


def _result_of(maker: Any, adata: AnnData) -> Result:
    results = pt.widgets.get_results(adata, "checked" if maker.kind == "mapper" else None)
    own = [each for each in results if each.kind == maker.kind]
    expect(own, f"it is not found for the {maker.kind}'s result")
    return own[-1]


def _draw(view: Any, result: Result) -> None:
    from matplotlib.figure import Figure

    for plot in view.show(result).plots:
        plot.draw(Figure().add_subplot())
