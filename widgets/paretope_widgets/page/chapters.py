"""The report's chapters on conditions, crosstalk and tissue."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from anndata import AnnData

import paretope as pt
from paretope_widgets import plots
from paretope_widgets.page.pictures import figure
from paretope_widgets.plots.colouring import Colouring
from paretope_widgets.plots.tissue import draw_tissue

_MAX_SECTIONS, _MAX_MAPS = 4, 8  # these keep the file small


@dataclass(frozen=True)
class Chapter:
    """A heading with its sentences, figures and perhaps a table."""

    title: str
    sentences: list[str]
    figures: list[dict[str, Any]]
    table: pd.DataFrame | None = None


def is_conditions(found: pt.Findings) -> bool:
    """Say whether findings compare samples, under whatever name they were stored."""
    return "sample_means" in found.details


def is_crosstalk(found: pt.Findings) -> bool:
    """Say whether findings are signals between archetypes."""
    return {"ligand", "receptor", "receiver"} <= set(found.table)


def has_chapter(found: pt.Findings) -> bool:
    """Say whether findings are shown in a chapter, and so not on the archetypes' cards."""
    return is_conditions(found) or is_crosstalk(found) or "neighbours" in found.details


def conditions(adata: AnnData, key: str, found: pt.Findings) -> Chapter:
    """Say which way each condition shifts the samples."""
    table, sentences = found.table, list(found.notes)
    for contrast, rows in table.groupby("feature", sort=False):
        clear = rows[rows["p_adjusted"] <= 0.05]
        moves = [
            f"{way} {_listed(names)}"
            for way, names in (
                ("toward", clear["archetype"][clear["score"] > 0]),
                ("away from", clear["archetype"][clear["score"] < 0]),
            )
            if len(names)
        ]
        shift = f"samples shift {', and '.join(moves)}" if moves else "no shift is significant"
        sentences.append(f"In {contrast}, {shift}, at a false discovery rate of 5%.")
    figures = [
        figure(
            "Each sample's mean cell. Lines join those of one donor.",
            plots.samples,
            adata,
            found,
            key=key,
        ),
        figure("Each point is a sample; q is the adjusted p-value.", plots.distances, found),
    ]
    columns = {
        "archetype": "Archetype",
        "feature": "Comparison",
        "effect": f"Change in {table['measure'].iloc[0]}",
    }
    columns |= {"ci_low": "95% from", "ci_high": "to", "p_value": "p", "p_adjusted": "q"}
    return Chapter("Conditions", sentences, figures, table[list(columns)].rename(columns=columns))


def crosstalk(found: pt.Findings) -> Chapter:
    """Show the network, and its most specific pairs."""
    sentence = (
        f"{len(found.table):,} pairs have a ligand that is specific to one archetype "
        "and a receptor "
        "that is specific to one. They are possible signals, and were not tested."
    )
    caption = "Arrows run from sender to receiver, and count the pairs."
    columns = {
        "archetype": "Sender",
        "ligand": "Ligand",
        "receptor": "Receptor",
        "receiver": "Receiver",
        "score": "Specificity",
    }
    table = found.table[list(columns)].rename(columns=columns).head(15)
    return Chapter("Crosstalk", [sentence], [figure(caption, plots.crosstalk, found)], table)


def tissue(label: str, adata: AnnData, placed: pt.Placement) -> Chapter:
    """Show where the archetypes lie."""
    mapper = placed.record.get("mapper", {}).get("name")
    sentences = (
        [f"The archetypes were mapped onto {adata.n_obs:,} cells or spots by {mapper}."]
        if mapper
        else []
    )
    sentences += placed.record.get("notes", [])
    title = f"{label}, mapped by {mapper}" if mapper else label
    if not pt.has_tissue(adata):
        return Chapter(title, sentences, [])
    sections, winners = pt.get_sections(adata), Colouring.of(adata, placed, None)
    if len(sections) > _MAX_SECTIONS:
        sentences.append(f"{_MAX_SECTIONS} of the {len(sections)} sections are shown.")
    maps = [(each, winners) for each in sections[:_MAX_SECTIONS]]
    maps += [
        (sections[0], Colouring.of(adata, placed, n, "archetype")) for n in placed.names[:_MAX_MAPS]
    ]
    figures = [
        figure(
            f"{colouring.title} in {section.name}.",
            draw_tissue,
            None,
            section,
            colouring,
            form="jpeg",
        )
        for section, colouring in maps
    ]
    figures = [{**each, "width": 0.7 * each["width"]} for each in figures]
    found = next(
        (f for f in pt.get_findings(adata, placed.key).values() if "neighbours" in f.details), None
    )
    if found is None:
        return Chapter(title, sentences, figures)
    sentences.append(
        "Moran's I is 0 for an archetype that is scattered at random, and near 1 for large patches."
    )
    figures.append(
        figure("Red pairs are neighbours more often than by chance.", plots.neighbours, found)
    )
    columns = {
        "archetype": "Archetype",
        "feature": "Section",
        "score": "Moran's I",
        "p_adjusted": "q",
    }
    return Chapter(title, sentences, figures, found.table[list(columns)].rename(columns=columns))


def _listed(names: pd.Series) -> str:
    *others, last = map(str, names)
    return f"{', '.join(others)} and {last}" if others else last
