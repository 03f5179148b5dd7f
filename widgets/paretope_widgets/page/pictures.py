"""Figures to embed in the page."""

import base64
from collections.abc import Callable
from typing import Any

from paretope_widgets.plots.style import as_image

_PIXELS_AN_INCH = 80


def figure(
    caption: str, plot: Callable[..., Any], *arguments: Any, form: str = "png", **options: Any
) -> dict[str, Any]:
    """Return a plot as an address that holds it, with its caption and width."""
    image, inches = as_image(plot, *arguments, form=form, **options)
    source = f"data:image/{form};base64,{base64.b64encode(image).decode()}"
    return {"caption": caption, "source": source, "width": round(_PIXELS_AN_INCH * inches)}
