"""The evidence for the number of dimensions and of archetypes."""

from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

import paretope as pt
from paretope.errors import InputError, unknown
from paretope_widgets.plots.style import INK, axes, colors, literal

_NEEDED = "_needed"  # ends the name of a column that holds the threshold for another


def statistics(choice: pt.Selection) -> list[str]:
    """List the columns of a selection's table that can be drawn."""
    columns = choice.table.select_dtypes("number").dropna(axis=1, how="all").columns[1:]
    return [name for name in columns if not name.endswith(_NEEDED)]


def axis_label(statistic: str) -> str:
    """Return a column's name in words."""
    label = statistic.replace("r2", "R²").replace("_", " ")
    return label[0].upper() + label[1:]


def selection(
    adata: AnnData, statistic: str | None = None, *, key: str = "archetypes", ax: Axes | None = None
) -> Axes:
    """Draw one of a selection's statistics against the number of archetypes.

    Args:
        adata: An AnnData with the result of `paretope.select`.
        statistic: The column of the selection's table. By default the first is drawn.
        key: The key that the selection is stored under.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes that were drawn on.

    Example:
        >>> import paretope as pt
        >>> adata = pt.testing.planted()
        >>> choice = pt.select(adata, range(2, 5))
        >>> pt.pl.selection(adata).get_xlabel()
        'Archetypes'
    """
    choice = pt.get_selection(adata, key)
    table = choice.table.set_index("n_archetypes")
    statistic = statistic or table.columns[0]
    if statistic not in table:
        raise unknown("statistic", statistic, table.columns)
    ax = axes(ax, 3.9, 2.9)
    ax.plot(table[statistic], "o-", color=INK, markersize=4)
    if statistic + _NEEDED in table:
        ax.plot(table[statistic + _NEEDED], "--", color=INK, linewidth=1, label="needed")
    ax.axvline(choice.recommended, color=colors(2)[1], label="recommended", zorder=0)
    ax.set(xlabel="Archetypes", ylabel=literal(axis_label(statistic)))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    return ax


def splits(adata: AnnData, *, key: str = "archetypes", ax: Axes | None = None) -> Axes:
    """Draw how archetypes split as K grows. A line's width is the parent's share in the child.

    After the default criterion, only the levels that replicate are drawn.

    Args:
        adata: An AnnData with the result of `paretope.select`.
        key: The key that the selection is stored under.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes that were drawn on.

    Example:
        >>> import paretope as pt
        >>> adata = pt.testing.planted()
        >>> choice = pt.select(adata, range(2, 5), criteria="variance_explained")
        >>> ax = pt.pl.splits(adata)
    """
    details = pt.get_selection(adata, key).details
    if "splits" not in details:
        raise InputError(
            "Splits need a selection with at least two numbers of archetypes. The default "
            "criterion counts only those that replicate; see the selection's table."
        )
    table, ax = details["splits"], axes(ax, 6, 4.2)
    first = table["parent_k"].min()
    roots = sorted(set(table["parent"][table["parent_k"] == first]))
    heights = {(first, name): place - (len(roots) - 1) / 2 for place, name in enumerate(roots)}
    for (before, k), links in table.groupby(["parent_k", "n_archetypes"]):
        pull = links["share"] * [heights[before, name] for name in links["parent"]]
        children = pull.groupby(links["archetype"]).sum().sort_values().index
        heights |= {(k, name): place - (k - 1) / 2 for place, name in enumerate(children)}
        for link in links[links["share"] >= 0.1].itertuples():
            ends = heights[before, link.parent], heights[k, link.archetype]
            ax.plot(
                [before, k], ends, color=INK, linewidth=4 * link.share, alpha=0.2 + 0.5 * link.share
            )
    for (k, name), height in heights.items():
        box = {"boxstyle": "round", "facecolor": "white", "edgecolor": INK}
        ax.text(k, height, name, ha="center", va="center", fontsize="small", bbox=box)
    ax.set(xlabel="Archetypes", xticks=sorted({k for k, _ in heights}), yticks=[])
    ax.spines["left"].set_visible(False)
    return ax
