"""The evidence of both kinds of PCA for the number of dimensions."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter, MaxNLocator

import paretope as pt
from paretope.errors import InputError
from paretope.plugins import Page, Plot, Result, View
from paretope_widgets.plots.style import FAINT, INK, axes, colors


class _PlainLog(LogFormatter):
    """Label the ticks that matplotlib would, as 0.4 and not as 4e-01."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and f"{x:g}"


@dataclass(frozen=True)
class PcaView(View):
    """Show which principal components stand above noise."""

    contract = 1
    shows = ("embedder",)

    def show(self, result: Result) -> Page:
        """Return the components' variances beside those of noise."""
        if result.findings.table.empty:
            return Page("The number of dimensions")
        caption = "Each component's variance, against what noise alone would give."
        variances = Plot(caption, partial(_draw, result.findings.table))
        return Page("The number of dimensions", plots=[variances])


def dimensions(adata: AnnData, *, use_rep: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw each principal component's variance against what noise alone would give.

    Args:
        adata: An AnnData that was preprocessed without a given `n_dims`.
        use_rep: The name of the embedding. By default it is that of the latest `preprocess`.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes that were drawn on.

    Example:
        >>> import paretope as pt
        >>> adata = pt.simulate.counts(300, 100, 3)
        >>> pt.preprocess(adata)
        >>> pt.pl.dimensions(adata).get_xlabel()
        'Principal component'
    """
    table = pt.get_preprocessing(adata, use_rep).dimensions
    if table is None or "tested_variance" not in table:
        raise InputError("No dimensions were tested. Call paretope.preprocess with no n_dims.")
    return _draw(table, ax)


def _draw(table: pd.DataFrame, ax: Axes | None) -> Axes:
    table = table[table["tested_variance"] > 1e-6 * table["tested_variance"].max()]
    ax = axes(ax, 4.5, 3.2)
    draw_components(ax, table, "tested_variance")
    ax.set(ylabel="Variance", yscale="log")
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(_PlainLog())
    return ax


def draw_components(ax: Axes, table: pd.DataFrame, column: str) -> None:
    """Draw one figure of each component, with the threshold that it was held against."""
    for kept, shade, label in [(True, colors(1)[0], "signal"), (False, FAINT, "the rest")]:
        part = table[table["kept"] == kept]
        ax.scatter(part["component"], part[column], s=16, color=shade, label=label)
    ax.plot(table["component"], table["threshold"], color=INK, linewidth=1, label="noise")
    ax.set_xlabel("Principal component")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)


def upgraded(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return an embedding's record, with the embedder and methods that release 0.2.0 left out."""
    if "embedder" in record:
        return record
    rule, batch_key, n_dims = record["dimension_rule"], record["batch_key"], len(record["dims"])
    what = "traits" if record["values"] == "traits" else "variable genes"
    methods = f"Principal components were computed from {record['n_variable']:,} {what}."
    methods += f" {n_dims} stood above those of shuffled data." * bool(rule)
    methods += f" Harmony merged the batches in {batch_key}." * bool(batch_key)
    parameters = {
        "n_top_genes": record.get("n_top_genes", record["n_variable"]),
        "n_dims": None if rule else n_dims,
        "dimension_rule": rule or "leading",
        "batch_key": batch_key,
    }
    made_by = {"name": "pca", "provider": "paretope", "version": record["paretope"], "doi": ""}
    embedder = {**made_by, "summary": methods, "parameters": parameters}
    return {**record, "embedder": embedder, "methods": methods}
