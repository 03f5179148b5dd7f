"""The report: one self-contained HTML file."""

import base64
import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

import paretope as pt
from paretope.errors import InputError
from paretope_widgets import plots
from paretope_widgets.page.methods import methods
from paretope_widgets.plots.findings import feature_labels

_N_LISTED = 8


def report(
    adata: AnnData,
    path: str | os.PathLike[str],
    *,
    key: str = "archetypes",
    title: str = "Archetypes",
) -> None:
    """Write the fit under `key`, and all that is stored about it, as one HTML file."""
    fit, findings = pt.get_fit(adata, key), pt.get_findings(adata, key)
    selection = _if_stored(lambda: pt.get_selection(adata, key))
    preprocessing = _if_stored(lambda: pt.get_preprocessing(adata))
    figures = [
        _figure(
            "The cells, coloured by their dominant archetype.", plots.archetypes, adata, key=key
        )
    ]
    if fit.n_archetypes > 2:
        caption = "Each cell at the mixture of archetypes that it uses."
        figures.append(_figure(caption, plots.simplex, adata, key=key))
    evidence = []
    if selection is not None:
        evidence.append(_figure("The number of archetypes.", plots.selection, adata, key=key))
        if "splits" in selection.details:
            evidence.append(
                _figure("How archetypes split as their number grows.", plots.splits, adata, key=key)
            )
    if preprocessing is not None and preprocessing.dimensions is not None:
        evidence.append(_figure("The number of dimensions.", plots.dimensions, adata))
    templates = Environment(
        loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined
    )
    page = templates.get_template("report.html").render(
        title=title,
        fit=fit,
        headline=fit.summary().partition("\n")[0],
        selection=selection,
        general={name: found for name, found in findings.items() if _is_general(found)},
        findings=findings,
        figures=figures,
        cards=_cards(fit, findings),
        evidence=evidence,
        methods=methods(fit, findings, selection, preprocessing),
    )
    with pt.replacing(Path(path)) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _is_general(found: pt.Findings) -> bool:
    """Say whether findings are about the whole fit rather than about single archetypes."""
    return not found.table.empty and bool(found.table["archetype"].isna().all())


def _if_stored(get: Callable[[], Any]) -> Any:
    try:
        return get()
    except InputError:
        return None


def _figure(
    caption: str, plot: Callable[..., Any], *arguments: Any, **options: Any
) -> dict[str, str]:
    # A bare Figure needs no display, and leaves the user's pyplot state alone.
    figure, image = Figure(figsize=(5.2, 4), layout="constrained"), io.BytesIO()
    plot(*arguments, ax=figure.subplots(), **options)
    figure.savefig(image, format="png", dpi=150)
    return {"caption": caption, "png": base64.b64encode(image.getvalue()).decode()}


def _cards(fit: pt.Fit, findings: dict[str, pt.Findings]) -> list[dict[str, Any]]:
    tops = {
        name: found.top(_N_LISTED) for name, found in findings.items() if not _is_general(found)
    }
    dominant = fit.dominant
    cards = []
    for name, color in zip(fit.names, plots.colors(fit.n_archetypes), strict=True):
        lists = {}
        for title, top in tops.items():
            own = top[top["archetype"] == name]
            widths = 100 * own["score"] / top["score"].max()
            labels = feature_labels(own)
            if "receiver" in own:
                labels += " (" + own["receiver"].astype(str) + ")"
            lists[title] = list(zip(labels, own["score"], widths, strict=True))
        n_cells = int(np.count_nonzero(dominant == name))
        flags = fit.flags["message"][fit.flags["archetype"] == name]
        cards.append(
            {
                "name": name,
                "color": color,
                "n_cells": n_cells,
                "share": n_cells / len(fit.rows),
                "flags": list(flags),
                "lists": lists,
            }
        )
    return cards
