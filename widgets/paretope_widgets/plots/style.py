"""The one palette, and the look that all figures share."""

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

INK, FAINT = "#222222", "#bbbbbb"

# Okabe and Ito's colour-blind-safe set, then some of Paul Tol's.
_PALETTE = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00",
    "#332288", "#999933", "#882255", "#44aa99", "#ddcc77", "#666666",
)  # fmt: skip


def colors(n: int) -> list[str]:
    """Return the colours of `n` archetypes or categories. The i-th is the same for every `n`."""
    golden = 0.618  # steps of this share of a colour map never repeat, and spread evenly
    more = [to_hex(colormaps["turbo"](i * golden % 1)) for i in range(1, n - len(_PALETTE) + 1)]
    return [*_PALETTE, *more][:n]


def literal(text: object) -> str:
    """Return `text` so that matplotlib draws it as it is, and not as mathematics."""
    return str(text).replace("$", r"\$")


def axes(ax: Axes | None, width: float = 5.5, height: float = 4.2) -> Axes:
    """Return `ax`, or the axes of a new pyplot figure, without the top and right frame."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax
