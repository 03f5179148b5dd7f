"""Which samples have which programs, from the findings of `sharing`."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from paretope.plugins import Findings, Page, Plot, Result, View
from paretope_widgets.plots.findings import color_of
from paretope_widgets.plots.style import FAINT, literal, shortened

_MAX_NAMED, _MAX_LABELLED = 4, 60  # samples
_COLUMNS = {
    "archetype": "Archetype",
    "sample": "Sample",
    "found": "Found",
    "n_cells": "Cells",
    "share": "Share that uses it",
    "mean_usage": "Mean usage",
    "p_adjusted": "q",
}


@dataclass(frozen=True)
class SharingView(View):
    """Say in how many samples each program is found."""

    contract = 1

    def show(self, result: Result) -> Page:
        """Return a sentence for each archetype, a dot for each sample, and the tests."""
        tests = result.findings.details["samples"]
        tests = tests[tests["archetype"].isin(result.rows["archetype"])]
        sentences = [_sentence(*each) for each in tests.groupby("archetype", observed=True)]
        sentences.append(
            "A program is found where half of the genes pick out cells that use it, and the other "
            "half confirm them (q ≤ 0.05)."
        )
        caption = (
            "A dot's area is the share of a sample's cells that use the program. It is filled "
            "where the program is found."
        )
        width = np.clip(1.5 + 0.3 * tests["sample"].nunique(), 4, 12)
        size = float(width), 1.3 + 0.35 * len(result.rows)
        plot = Plot(caption, partial(_draw, result.findings, tests), size)
        table = tests[list(_COLUMNS)].rename(columns=_COLUMNS)
        return Page("Programs across samples", sentences, [plot], table, on_cards=False)


def _sentence(name: object, tests: pd.DataFrame) -> str:
    found, missing = (tests["sample"][tests["found"] == side].tolist() for side in (True, False))
    sentence = f"{name} is found in {len(found)} of {len(tests)} sample{'s' * (len(tests) > 1)}"
    if 0 < len(found) <= min(len(missing), _MAX_NAMED):
        return f"{sentence}: {', '.join(found)}."
    if found and 0 < len(missing) <= _MAX_NAMED:
        return f"{sentence}: all but {', '.join(missing)}."
    return f"{sentence}."


def _draw(findings: Findings, tests: pd.DataFrame, ax: Axes) -> None:
    (x, samples), (y, names) = pd.factorize(tests["sample"]), pd.factorize(tests["archetype"])
    shades = [color_of(findings, name) for name in tests["archetype"]]
    faces = [
        shade if found else "none" for shade, found in zip(shades, tests["found"], strict=True)
    ]
    areas = 6 + min(300, (600 / len(samples)) ** 2) * tests["share"] / (tests["share"].max() or 1)
    ax.scatter(x, y, areas, facecolors=faces, edgecolors=shades, linewidths=0.8, zorder=2)
    labels = list(map(shortened, samples)) if len(samples) <= _MAX_LABELLED else []
    ax.set_xticks(range(len(labels)), labels, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(names)), list(map(shortened, names)))
    ax.set(xlim=(-0.6, len(samples) - 0.4), ylim=(len(names) - 0.4, -0.6))
    ax.set_xlabel(literal(findings.table["feature"].iloc[0]))
    ax.grid(axis="y", color=FAINT, linewidth=0.5)
