"""The report: one self-contained HTML file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData
from jinja2 import Environment, PackageLoader, StrictUndefined

import paretope as pt
from paretope.errors import InputError
from paretope_widgets import plots
from paretope_widgets.current import if_current, maps_of, named_as
from paretope_widgets.page import chapters
from paretope_widgets.page.methods import methods
from paretope_widgets.page.pictures import figure
from paretope_widgets.plots.choices import statistics
from paretope_widgets.plots.findings import feature_labels

_N_LISTED, _MAX_TRAITS = 8, 30


def report(
    adata: AnnData,
    path: str | os.PathLike[str],
    *,
    tissue: AnnData | Mapping[str, AnnData] | None = None,
    key: str = "archetypes",
    title: str = "Archetypes",
) -> None:
    """Write the fit under `key`, and all that is stored about it, as one HTML file.

    `tissue` is a section that `paretope.project` has mapped the fit onto, or several by their
    titles. Results that are out of date are left out, and the report lists them.
    """
    fit, findings = pt.get_fit(adata, key), pt.get_findings(adata, key)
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
    general = {name: found for name, found in findings.items() if _is_general(found)}
    own = [chapters.tissue("Tissue", adata, fit)] if pt.has_tissue(adata) else []
    further = [
        *(
            chapters.conditions(adata, key, each)
            for each in findings.values()
            if chapters.is_conditions(each)
        ),
        *(chapters.crosstalk(each) for each in findings.values() if chapters.is_crosstalk(each)),
        *own,
        *(chapters.tissue(*each) for each in mapped),
    ]
    listed = {
        name: found
        for name, found in findings.items()
        if name not in general and not chapters.has_chapter(found)
    }
    elsewhere = [
        found for _, named, placed in mapped for found in pt.get_findings(named, placed.key).items()
    ]
    templates = Environment(
        loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined
    )
    page = templates.get_template("report.html").render(
        title=title,
        fit=fit,
        opening=_opening(fit, selection, general),
        general=general,
        listed=listed,
        figures=_overview(adata, fit),
        cards=_cards(fit, listed),
        chapters=further,
        evidence=_evidence(adata, key, selection, preprocessing),
        left_out=left_out,
        methods=methods(
            fit,
            [*findings.items(), *elsewhere],
            selection,
            preprocessing,
            [placed for *_, placed in mapped],
        ),
    )
    if not (target := Path(path).expanduser()).parent.is_dir() or target.is_dir():
        raise InputError(f"{target} must be a file in a folder that exists.")
    with pt.replacing(target) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _opening(
    fit: pt.Fit, selection: pt.Selection | None, general: dict[str, pt.Findings]
) -> list[str]:
    """Say how many archetypes there are and why, and whether the polytope is real."""
    why = "Their number was given."
    if selection is not None:
        agreed = selection.recommended == fit.n_archetypes
        why = selection.reason if agreed else f"{why} {selection.reason}"
    verdicts = [note for found in general.values() for note in found.notes]
    untested = f"Whether the {fit.unit} really fill a polytope was not tested; “shape” does that."
    return [fit.summary().partition("\n")[0], why, *(verdicts or [untested])]


def _overview(adata: AnnData, fit: pt.Fit) -> list[dict[str, Any]]:
    ellipses = if_current(pt.get_ellipsoids, adata, fit.key) is not None
    caption = f"The {fit.unit}, coloured by their dominant archetype."
    caption += " Ellipses hold 95% of the archetypes of resampled data." * ellipses
    figures = [figure(caption, plots.archetypes, adata, ellipses=ellipses, key=fit.key)]
    if fit.n_archetypes > 2:
        caption = f"The {fit.unit}, each at the mixture of archetypes that it uses."
        figures.append(figure(caption, plots.simplex, adata, key=fit.key))
    return figures


def _evidence(
    adata: AnnData, key: str, selection: pt.Selection | None, preprocessing: pt.Preprocessing | None
) -> list[dict[str, Any]]:
    figures = []
    if selection is not None:
        for name in statistics(selection):
            figures.append(
                figure("The number of archetypes.", plots.selection, adata, name, key=key)
            )
        if "splits" in selection.details:
            caption = "How archetypes split as their number grows."
            figures.append(figure(caption, plots.splits, adata, key=key))
    if preprocessing is not None and preprocessing.dimensions is not None:
        figures.append(
            figure(
                "The number of dimensions.",
                plots.dimensions,
                adata,
                use_rep=preprocessing.record["use_rep"],
            )
        )
    return figures


def _not_shown(adata: AnnData, fit: pt.Fit, tissue: AnnData) -> dict[str, str]:
    """Return the tissue's results that are not about this fit as it is, each with the reason."""
    keys = {key for key, role in pt.get_keys(tissue).items() if role == "projection"}
    if not keys:
        raise InputError("Nothing was mapped onto the tissue. Call paretope.project first.")
    foreign = sorted(keys - {placed.key for placed in maps_of(fit, tissue)})
    outdated = pt.outdated(tissue, adata).items()
    reasons = {name: why for name, why in outdated if name.partition("/")[0] in keys}
    return dict.fromkeys(foreign, "It was not mapped from this fit.") | reasons


def _is_general(found: pt.Findings) -> bool:
    """Say whether findings are about the whole fit rather than about single archetypes."""
    return not found.table.empty and bool(found.table["archetype"].isna().all())


def _cards(fit: pt.Fit, findings: dict[str, pt.Findings]) -> list[dict[str, Any]]:
    tops = {name: found.top(_N_LISTED) for name, found in findings.items()}
    nearest, cards = fit.nearest() if fit.unit == "rows" else None, []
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
                "flags": list(fit.flags["message"][fit.flags["archetype"] == name]),
                "nearest": []
                if nearest is None
                else list(nearest["name"][nearest["archetype"] == name]),
                "lists": lists,
            }
        )
    return cards
