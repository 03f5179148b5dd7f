"""The report: one self-contained HTML file."""

import os
from base64 import b64encode
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData
from jinja2 import Environment, PackageLoader, StrictUndefined

import paretope as pt
from paretope import defaults
from paretope.errors import InputError, PluginError
from paretope.plugins import Page, Result, hooks, shortest
from paretope_widgets import plots, results
from paretope_widgets.current import if_current, maps_of, named_as, placements
from paretope_widgets.page import chapters
from paretope_widgets.page.chapters import Chapter
from paretope_widgets.page.groups import overview as overview_of_groups
from paretope_widgets.page.methods import mapped_methods, methods
from paretope_widgets.pictures import Picture, as_text, picture
from paretope_widgets.plots.choices import axis_label, statistics
from paretope_widgets.plots.findings import feature_labels
from paretope_widgets.results import Shown

_N_LISTED, _MAX_TRAITS = 8, 30


def report(
    adata: AnnData | pt.Groups,
    path: str | os.PathLike[str],
    *,
    tissue: AnnData | Mapping[str, AnnData] | None = None,
    key: str = "archetypes",
    title: str = "Archetypes",
    strict: bool = False,
) -> None:
    """Write the fit under `key`, and all that is stored about it, as one HTML file.

    Each result is shown by its plugin's view. Results that are out of date are left out, and the
    report lists them. Niches, of `adata` or of a tissue, get a chapter of their own.

    Args:
        adata: An AnnData with a fit, or with a mapper's result. Groups from
            `paretope.get_groups`, or an AnnData with only theirs, get an overview and a part each.
        path: The file to write. One that exists is replaced.
        tissue: A section that `paretope.project` has mapped the fit onto, or several by their
            titles.
        key: The key that it is stored under. An only mapped result needs none.
        title: The heading of the page.
        strict: Whether a view or a figure that fails raises a `PluginError`. By default it is
            reported in its place, and the rest is written.

    Returns:
        Nothing. The file is the result, and it loads nothing from elsewhere.

    Example:
        >>> import paretope as pt
        >>> from pathlib import Path
        >>> pt.widgets.report(pt.testing.planted(), "report.html", title="Planted")
        >>> "<h1>Planted</h1>" in Path("report.html").read_text(encoding="utf-8")
        True
    """
    adata = adata if isinstance(adata, pt.Groups) else pt.as_anndata(adata)
    if isinstance(adata, AnnData) and key not in pt.get_keys(adata):
        adata = if_current(pt.get_groups, adata) or adata
    if isinstance(adata, AnnData):
        body = _of_cells(adata, tissue, key, title, strict)
    elif tissue is None:
        body = _of_groups(adata, key, title, strict)
    else:
        raise InputError("A tissue goes with one fit. Pass one group, such as groups[name].")
    if not (target := Path(path).expanduser()).parent.is_dir() or target.is_dir():
        raise InputError(f"{target} must be a file in a folder that exists.")
    with pt.replacing(target) as scratch:
        scratch.write_text(_render("report.html", title=title, body=body), encoding="utf-8")


def _of_groups(groups: pt.Groups, key: str, title: str, strict: bool) -> str:
    contents = overview_of_groups(groups, key)
    fitted = [row["group"] for row in contents["rows"] if row["fitted"]]
    sections = {
        name: {"anchor": f"group-{n}", "body": _of_cells(groups[name], None, key, name, strict)}
        for n, name in enumerate(fitted, 1)
    }
    return _render("groups.html", title=title, sections=sections, **contents)


def _of_cells(
    adata: AnnData,
    tissue: AnnData | Mapping[str, AnnData] | None,
    key: str,
    title: str,
    strict: bool,
) -> str:
    keys = pt.get_keys(adata)
    projections = [name for name, role in keys.items() if role == "projection"]
    if key == "archetypes" and key not in keys and len(projections) == 1:
        (key,) = projections
    if keys.get(key) == "projection":
        return _of_mapped(adata, pt.get_placement(adata, key), title, strict)
    fit = pt.get_fit(adata, key)
    selection = if_current(pt.get_selection, adata, key)
    preprocessing = if_current(pt.get_preprocessing, adata, fit.record["use_rep"])
    left_out = {name: why for name, why in pt.outdated(adata).items() if name.startswith(f"{key}/")}
    if selection is not None and not selection.describes(fit):
        selection, left_out[f"{key}/selection"] = None, "It was made with other settings."
    tissues = {"Tissue": tissue} if isinstance(tissue, AnnData) else tissue or {}
    mapped = []
    for label, each in tissues.items():
        named = named_as(fit, each)
        mapped += [(label, named, placed) for placed in maps_of(fit, named)]
        left_out |= {f"{label}: {name}": why for name, why in _not_shown(adata, fit, each).items()}
    found = list(map(results.show, results.of_findings(adata, fit)))
    pages, maps, elsewhere = found, [], []
    if pt.has_tissue(adata):
        spatial = [each for each in found if results.maker(each.result) == defaults.STRUCTURE]
        pages = [each for each in found if results.maker(each.result) != defaults.STRUCTURE]
        maps.append(chapters.tissue("Tissue", adata, fit, spatial))
    for label, named, placed in mapped:
        about = results.of_placement(named, placed)
        maps.append(chapters.tissue(label, named, placed, list(map(results.show, about))))
        elsewhere += [each for each in about if each.kind == "characterizer"]
    for label, each in [("", adata), *(item for item in tissues.items() if item[1] is not adata)]:
        niches, about = _niches(label, each, but=key if each is adata else None)
        maps += niches
        elsewhere += about
    further = [*map(Chapter.of, pages), *maps]
    overview, evidence = _overview(adata, fit), _evidence(adata, fit, selection, preprocessing)
    _tell(Chapter(Page(title), overview, parts=[*further, evidence]), strict)
    listed = {each.result.name: each.result.findings for each in found if _is_on_cards(each)}
    return _render(
        "fit.html",
        title=title,
        fit=fit,
        opening=_opening(fit, selection, found),
        listed=listed,
        overview=overview,
        cards=_cards(fit, listed),
        chapters=[each for each in further if not each.page.folded],
        evidence=evidence,
        appendix=[each for each in further if each.page.folded],
        left_out=left_out,
        methods=methods(
            fit,
            [*(each.result for each in found), *elsewhere],
            selection,
            preprocessing,
            [placed for *_, placed in mapped],
        ),
    )


def _of_mapped(adata: AnnData, placed: pt.Placement, title: str, strict: bool) -> str:
    """Show what is known of cells that were mapped, and have no fit of their own."""
    found = list(map(results.show, results.of_placement(adata, placed)))
    further, overview = list(map(Chapter.of, found)), []
    if placed.returns == "usages" and placed.n_archetypes > 1:
        caption = "The cells, each at the mixture of archetypes that it uses."
        overview = [picture(caption, plots.simplex, adata, key=placed.key)]
    if pt.has_tissue(adata):
        further.insert(1, chapters.tissue("Tissue", adata, placed, []))
    niches, about = _niches("", adata, but=None)
    further += niches
    _tell(Chapter(Page(title), overview, parts=further), strict)
    stored = [*(each.result for each in found), *about]
    opening = f"{placed.n_archetypes} archetypes were mapped onto {adata.n_obs:,} cells or spots."
    outdated = pt.outdated(adata).items()
    return _render(
        "fit.html",
        title=title,
        fit=None,
        opening=[opening, *placed.record["notes"]],
        overview=overview,
        chapters=[each for each in further if not each.page.folded],
        evidence=Chapter(Page("")),
        appendix=[each for each in further if each.page.folded],
        left_out={name: why for name, why in outdated if name.startswith(f"{placed.key}/")},
        methods=mapped_methods(placed, [each for each in stored if each.kind == "characterizer"]),
    )


def _tell(whole: Chapter, strict: bool) -> None:
    for problem in whole.problems:
        if strict:
            raise PluginError(problem)
        hooks.hook.paretope_note(text=f"In the report: {problem}")


def _render(template: str, /, **contents: Any) -> str:
    return _templates().get_template(template).render(**contents)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined
    )
    templates.filters |= {"as_text": as_text, "base64": lambda data: b64encode(data).decode()}
    return templates


def _niches(label: str, adata: AnnData, but: str | None) -> tuple[list[Chapter], list[Result]]:
    """Return a chapter for each fit of niches, and the findings that those show."""
    made, found = [], []
    for fit in placements(adata):
        if isinstance(fit, pt.Fit) and "niches" in fit.record and fit.key != but:
            about = results.of_findings(adata, fit)
            made.append(chapters.niches(label, adata, fit, list(map(results.show, about))))
            found += about
    return made, found


def _opening(fit: pt.Fit, selection: pt.Selection | None, found: list[Shown]) -> list[str]:
    """Say how many archetypes there are and why, and whether the polytope is real."""
    why = "Their number was given."
    if selection is not None:
        agreed = selection.recommended == fit.n_archetypes
        why = selection.reason if agreed else f"{why} {selection.reason}"
    verdicts = [each.page.verdict for each in found if each.page.verdict]
    if defaults.SHAPE not in (results.maker(each.result) for each in found):
        name = shortest("characterizer", defaults.SHAPE)
        untested = (
            f"Whether the {fit.unit} really fill a polytope was not tested; “{name}” does that."
        )
        verdicts.insert(0, untested)
    return [fit.headline(), why, *dict.fromkeys(verdicts)]


def _overview(adata: AnnData, fit: pt.Fit) -> list[Picture]:
    ellipses = if_current(pt.get_ellipsoids, adata, fit.key) is not None
    caption = f"The {fit.unit}, coloured by their dominant archetype."
    caption += " Ellipses hold 95% of the archetypes of resampled data." * ellipses
    figures = [picture(caption, plots.archetypes, adata, ellipses=ellipses, key=fit.key)]
    if fit.n_archetypes > 2:
        caption = f"The {fit.unit}, each at the mixture of archetypes that it uses."
        figures.append(picture(caption, plots.simplex, adata, key=fit.key))
    return figures


def _evidence(
    adata: AnnData, fit: pt.Fit, selection: pt.Selection | None, made: pt.Preprocessing | None
) -> Chapter:
    figures, viewed = [], []
    if selection is not None:
        viewed += results.of_criteria(adata, selection, fit)
        for name in statistics(selection):
            caption = f"{axis_label(name)}, for each number of archetypes that was tried."
            figures.append(picture(caption, plots.selection, adata, name, key=fit.key))
        if "splits" in selection.details:
            caption = "How archetypes split as their number grows."
            figures.append(picture(caption, plots.splits, adata, key=fit.key))
    if made is not None:
        viewed += results.of_embedder(adata, made, fit)
    parts = [Chapter.of(results.show(each)) for each in viewed]
    parts = [each for each in parts if each.has_content]
    return Chapter(Page("How the model was chosen"), figures, parts=parts)


def _not_shown(adata: AnnData, fit: pt.Fit, tissue: AnnData) -> dict[str, str]:
    """Return the tissue's results that are not about this fit as it is, each with the reason."""
    keys = {key for key, role in pt.get_keys(tissue).items() if role == "projection"}
    if not keys:
        raise InputError("Nothing was mapped onto the tissue. Call paretope.project first.")
    foreign = sorted(keys - {placed.key for placed in maps_of(fit, tissue)})
    outdated = pt.outdated(tissue, adata).items()
    reasons = {name: why for name, why in outdated if name.partition("/")[0] in keys}
    return dict.fromkeys(foreign, "It was not mapped from this fit.") | reasons


def _is_on_cards(shown: Shown) -> bool:
    """Say whether findings are to be listed, which those about the whole fit cannot be."""
    table = shown.result.findings.table
    if shown.result.placement.n_archetypes == 1:  # the mean's scores are rounding errors
        return False
    return shown.page.on_cards and (table.empty or bool(table["archetype"].notna().any()))


def _cards(fit: pt.Fit, findings: dict[str, pt.Findings]) -> list[dict[str, Any]]:
    tops = {name: found.top(_N_LISTED) for name, found in findings.items()}
    nearest, cards = fit.nearest() if fit.unit == "rows" else None, []
    verdicts = dict(zip(fit.names, fit.verdict_sentences(), strict=False))
    for name, color in zip(fit.names, plots.colors(fit.n_archetypes), strict=True):
        lists = {}
        if fit.traits is not None:
            own = fit.traits.loc[name]
            shares = (own - fit.traits.min()) / (fit.traits.max() - fit.traits.min())
            rows = zip(own.index, own.map("{:.4g}".format), 100 * shares.fillna(0), strict=True)
            lists["In the table's units" if fit.unit == "rows" else "Composition"] = list(rows)[
                :_MAX_TRAITS
            ]
        for title, top in tops.items():
            own = top[top["archetype"] == name]
            widths, scores = (
                100 * own["score"] / top["score"].max(),
                own["score"].map("{:.2f}".format),
            )
            lists[title] = list(zip(feature_labels(own), scores, widths, strict=True))
        n_cells = int(np.count_nonzero(fit.dominant == name))
        cards.append(
            {
                "name": name,
                "color": color,
                "n_cells": n_cells,
                "share": n_cells / len(fit.rows),
                "verdict": verdicts.get(name),
                "flags": list(fit.flags["message"][fit.flags["archetype"] == name]),
                "nearest": []
                if nearest is None
                else list(nearest["name"][nearest["archetype"] == name]),
                "lists": lists,
            }
        )
    return cards
