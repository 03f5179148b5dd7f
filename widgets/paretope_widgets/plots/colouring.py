"""A colour for each cell, with its legend. Figures, panels and napari layers all use this."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.colors import to_rgba_array

import paretope as pt
from paretope.errors import InputError
from paretope.toolkit import Array
from paretope_widgets.current import n_genes
from paretope_widgets.plots.style import FAINT, UNEXPLAINED, colors

Kind = Literal["dominant", "blend", "archetype", "gene", "obs"]

RAMP = "viridis"
_MAX_CATEGORIES = 1000
_MAX_RANKED = 100_000


@dataclass(frozen=True)
class Colouring:
    """Colours as four bytes a cell. The legend has either `categories` or `limits`."""

    title: str
    pixels: Array
    """Red, green, blue and alpha, packed in one integer. Zero hides a cell."""
    categories: dict[str, str] | None = None
    limits: tuple[float, float] | None = None
    strength: Array | None = None
    """What a threshold is compared with."""
    is_marked: bool = False

    @classmethod
    def of(
        cls, adata: AnnData, placed: pt.Placement | None, name: str | None, kind: Kind | None = None
    ) -> "Colouring":
        """Colour by an `obs` column, archetype or gene, by `blend`, or else by the dominant one."""
        if placed is not None and placed.returns != "usages" and name is kind is None:
            name, kind = placed.names[0], "archetype"  # scores have no dominant archetype
        if kind is None and placed is not None and name in (None, f"{placed.key}_dominant"):
            kind = "dominant"
        elif kind is None and name == "blend" and name not in adata.obs:
            kind = "blend"
        if kind in ("dominant", "blend") or name is None:
            if placed is None:
                raise InputError("There are no archetypes. Fit or map some, or pass color=.")
            return _of_all_archetypes(placed, blend=kind == "blend").marking(placed)
        key = "archetypes" if placed is None else placed.key
        values = pt.get_values(adata, name, key=key, kind=kind)
        if values.dtype.kind not in "iuf":
            groups = values.astype("category").cat.remove_unused_categories().array
            if len(groups.categories) > _MAX_CATEGORIES:
                raise InputError(
                    f"{name!r} has {len(groups.categories):,} values, too many to colour."
                )
            return _of_categories(name, groups, category_colors(len(groups.categories)))
        numbers = values.to_numpy(np.float64, na_value=np.nan)
        if kind == "obs" or (kind is None and name in adata.obs):
            return cls.of_numbers(name, numbers)
        if placed is None or kind == "gene" or name not in placed.names:
            return cls.of_numbers(name, numbers)
        if placed.returns == "usages":
            return cls.of_numbers(f"Usage of {name}", numbers, (0.0, 1.0)).marking(placed)
        return cls.of_numbers(f"Score of {name}", numbers).marking(placed)

    @classmethod
    def plain(cls, n_cells: int) -> "Colouring":
        """Give all cells one grey."""
        return cls("", packed(to_rgba_array(FAINT)).repeat(n_cells))

    @classmethod
    def of_numbers(
        cls, title: str, values: Array, limits: tuple[float, float] | None = None
    ) -> "Colouring":
        """Colour along the ramp; by default between the first and last percentile."""
        low, high = limits = limits or _range(values)
        steps = np.clip((values - low) * (255 / (high - low)), 0, 255)
        steps[np.isnan(steps)] = 256
        table = packed(np.vstack([colormaps[RAMP](np.arange(256)), to_rgba_array(FAINT)]))
        return cls(title, table[steps.astype(np.int16)], limits=limits, strength=values)

    @property
    def span(self) -> tuple[float, float]:
        """The range in which a threshold makes sense."""
        return self.limits or ((0.0, 1.0) if self.strength is None else _range(self.strength))

    def marking(self, placed: pt.Placement) -> "Colouring":
        """Turn red the cells that the reference cannot explain, and say so in the legend."""
        if self.is_marked or not placed.unexplained.any():
            return self
        pixels = np.where(placed.unexplained, packed(to_rgba_array(UNEXPLAINED)), self.pixels)
        marked = replace(self, pixels=pixels, is_marked=True)
        if self.categories is None:
            return replace(marked, title=f"{self.title} (red: unexplained)")
        return replace(marked, categories=self.categories | {"unexplained": UNEXPLAINED})

    def above(self, threshold: float | None) -> "Colouring":
        """Hide the cells whose value, or highest usage, is below `threshold`."""
        if threshold is None or self.strength is None:
            return self
        return replace(self, pixels=self.pixels * (self.strength >= threshold))

    def lighting(self, chosen: Array | None) -> "Colouring":
        """Turn all but the cells in the mask `chosen` a faint grey."""
        if chosen is None:
            return self
        dimmed = packed(to_rgba_array(FAINT, 0.3)) * (self.pixels > 0)
        return replace(self, pixels=np.where(chosen, self.pixels, dimmed))

    def rgba(self, rows: Array) -> Array:
        """Return some cells' colours as floats from 0 to 1."""
        return unpacked(self.pixels[rows]) / 255


def colour_choices(adata: AnnData, placed: pt.Placement | None) -> list[tuple[str, Any]]:
    """List what a menu can colour by: a label, then the name and kind for `Colouring.of`."""
    choices: list[tuple[str, Any]] = []
    if placed is not None:
        if placed.returns == "usages":
            choices.append(("dominant archetype", (None, "dominant")))
            choices.append(("blend of archetypes", (None, "blend")))
        choices += [(name, (name, "archetype")) for name in placed.names]
    columns = map(str, pt.get_columns(adata, results=True))
    choices += [(f"obs: {name}", (name, "obs")) for name in columns]
    return choices + [("a gene…", (None, "gene"))] * bool(n_genes(adata))


def category_colors(n: int) -> list[str]:
    """Return the palette's second half first, so that a few categories look like no archetype."""
    palette = colors(max(n, 12))
    return [*(palette[place] for place in (8, 9, 6, 7, 10, 11)), *palette[5::-1], *palette[12:]][:n]


def packed(rgba: Array) -> Array:
    """Return colours from 0 to 1 as one integer each."""
    return np.ascontiguousarray(rgba * 255 + 0.5, np.uint8).view(np.uint32)[:, 0]


def unpacked(pixels: Array) -> Array:
    """Return packed colours with a last axis of four bytes."""
    return np.ascontiguousarray(pixels).view(np.uint8).reshape(*pixels.shape, 4)


def _of_categories(title: str, groups: pd.Categorical, shades: list[str]) -> Colouring:
    pixels = packed(to_rgba_array([*shades, FAINT]))[groups.codes]
    return Colouring(title, pixels, dict(zip(map(str, groups.categories), shades, strict=True)))


def _of_all_archetypes(placed: pt.Placement, blend: bool) -> Colouring:
    if blend and placed.returns != "usages":
        raise InputError(f"A blend needs usages, and {placed.key!r} holds scores.")
    winners, shades = placed.dominant, colors(placed.n_archetypes)
    highest = placed.values[np.arange(len(winners)), winners.codes]
    colouring = replace(_of_categories("Dominant archetype", winners, shades), strength=highest)
    if not blend:
        return colouring
    mixed = packed(np.nan_to_num(placed.values @ to_rgba_array(shades), copy=False).clip(0, 1))
    pixels = np.where(winners.codes >= 0, mixed, colouring.pixels)
    return replace(colouring, title="Blend of archetypes", pixels=pixels)


def _range(values: Array) -> tuple[float, float]:
    sample = values[:: len(values) // _MAX_RANKED + 1]
    finite = sample[np.isfinite(sample)]
    low, high = np.percentile(finite, [1, 99]) if len(finite) else (0, 0)
    if low == high:  # as for a gene that few cells have
        high = values[np.isfinite(values)].max(initial=low)
    return float(low), float(high if high > low else low + 1)
