"""The one palette, and the look that all figures share."""

import io
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

INK, FAINT, UNEXPLAINED = "#222222", "#bbbbbb", "#e8202a"

# Okabe and Ito's colour-blind-safe set, then some of Paul Tol's.
_PALETTE = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00",
    "#332288", "#999933", "#882255", "#44aa99", "#ddcc77", "#666666",
)  # fmt: skip

_MAX_LABEL = 45
_bare = ContextVar("bare", default=False)


def colors(n: int) -> list[str]:
    """Return the colours of `n` archetypes or categories.

    Args:
        n: The number of colours.

    Returns:
        The colours in hexadecimal notation. The i-th is the same for every `n`.

    Example:
        >>> import paretope as pt
        >>> pt.pl.colors(2)
        ['#0072b2', '#e69f00']
    """
    golden = 0.618  # steps of this share of a colour map never repeat, and spread evenly
    more = [to_hex(colormaps["turbo"](i * golden % 1)) for i in range(1, n - len(_PALETTE) + 1)]
    return [*_PALETTE, *more][:n]


def literal(text: object) -> str:
    """Return `text` so that matplotlib draws it as it is, and not as mathematics."""
    return str(text).replace("$", r"\$")


def shortened(text: object) -> str:
    """Return `literal` text, cut where it would crowd out the plot."""
    text = str(text)
    return literal(text if len(text) <= _MAX_LABEL else f"{text[: _MAX_LABEL - 1]}…")


def slanted(labels: Iterable[object], room: int = 7) -> dict[str, Any]:
    """Return the options that keep tick labels longer than `room` from touching."""
    crowded = any(len(str(label)) > room for label in labels)
    return {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}


def side_legend(ax: Axes) -> None:
    """Put the legend beside the axes, if anything has a label."""
    if ax.get_legend_handles_labels()[0]:
        place: Any = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "handletextpad": 0.2}
        ax.legend(frameon=False, fontsize="small", **place)


def axes(
    ax: Axes | None, width: float = 5.5, height: float = 4.2, projection: str | None = None
) -> Axes:
    """Return `ax`, or the axes of a new figure, without the top and right frame."""
    if ax is None:
        new: Any = Figure
        if not _bare.get():
            from matplotlib.pyplot import figure as new
        ax = new(figsize=(width, height), layout="compressed").add_subplot(projection=projection)
    elif _bare.get() and len(ax.figure.axes) == 1:  # a view's figure takes the plot's own size
        ax.figure.set_size_inches(width, height)  # type: ignore[union-attr]
    assert ax is not None
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def as_image(
    plot: Callable[..., Axes], *arguments: Any, form: str = "png", **options: Any
) -> tuple[bytes, float]:
    """Return a plot as a file's bytes, and its width in inches. pyplot is not involved."""
    token, image = _bare.set(True), io.BytesIO()
    try:
        figure: Any = plot(*arguments, **options).figure
    finally:
        _bare.reset(token)
    figure.savefig(image, format=form, dpi=150, bbox_inches="tight")
    return image.getvalue(), figure.get_tightbbox().width
