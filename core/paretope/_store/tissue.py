"""The sections of an AnnData that has spatial coordinates."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData

from paretope._data.annotations import POSITIONS, numeric_matrix
from paretope._data.cells import Cells
from paretope._data.images import Image, Outlines
from paretope._data.samples import SAMPLE_WORDS
from paretope._store.entries import load_annotations
from paretope._store.origin import read_origin
from paretope._store.readers import choose
from paretope._types import Array
from paretope.errors import InputError, ParetopeError, unknown
from paretope.plugins import Reader, Region, hooks
from paretope.plugins._registry import recreate
from paretope.toolkit.files import checked
from paretope.toolkit.neighbours import spacing

_SECTION_COLUMN = re.compile(
    rf"(section|library|slide|slice|{SAMPLE_WORDS})([ _.]?(id|name|key))?"
    r"|.+[ _.](section|slide|slice)([ _.](id|name|label))?|orig.ident",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Section:
    """The cells of one piece of tissue, and its pictures. Cells with no position are left out.

    Example:
        >>> import paretope as pt
        >>> (section,) = pt.get_sections(pt.simulate.tissue(100, 60, 2))
        >>> section.coordinates.shape, [image.name for image in section.images]
        ((100, 2), ['image (hires)'])
    """

    name: str
    """The name joins the cells' values in `columns`, and is `tissue` if there are none."""
    rows: Array
    """These are the cells' row numbers in the AnnData."""
    coordinates: Array
    """Each cell has an x, a y and perhaps a z."""
    columns: tuple[str, ...]
    """These `obs` columns tell the sections apart."""
    _diameter: float | None
    _open_images: Callable[[], list[Image]]
    _find_outlines: Callable[[], Callable[[], Outlines] | None] = lambda: None

    @cached_property
    def bounds(self) -> Array:
        """The first row has the lowest x and y, and the second the highest."""
        return np.array([(each.min(), each.max()) for each in self.coordinates.T[:2]]).T

    @cached_property
    def spacing(self) -> float:
        """This is the side of the square that a cell has to itself, where there are cells."""
        return spacing(self.coordinates[:, :2])

    @property
    def diameter(self) -> float:
        """This is a cell's or spot's recorded diameter, or one that nearly fills the tissue."""
        return self._diameter or self.spacing

    @property
    def images(self) -> list[Image]:
        """These are the section's pictures, which are opened on first use."""
        return [image for image in self._images if image.labels is None]

    @property
    def segmentation(self) -> tuple[Image, Array] | None:
        """This is the image of labels that the cells annotate, with each cell's label."""
        return next(((each, each.labels) for each in self._images if each.labels is not None), None)

    @cached_property
    def read_outlines(self) -> Callable[[], Outlines] | None:
        """This function reads the cells' outlines. It is None if the input has none."""
        return self._find_outlines()

    @cached_property
    def _images(self) -> list[Image]:
        return self._open_images()


def has_tissue(adata: AnnData) -> bool:
    """Say whether the cells have spatial coordinates.

    Args:
        adata: The cells.

    Returns:
        Whether `obsm` has `spatial` or `X_spatial`.

    Example:
        >>> import paretope as pt
        >>> pt.has_tissue(pt.simulate.tissue(100, 60, 2))
        True
    """
    return any(name in adata.obsm for name in POSITIONS)


def positions_key(adata: AnnData) -> str:
    """Return the name of the spatial coordinates in `obsm`."""
    return next(name for name in POSITIONS if name in adata.obsm)


def section_inputs(adata: AnnData, sections: list[Section]) -> list[str]:
    """Name what sections were made from, as `Inputs` takes it."""
    return [f"obsm/{positions_key(adata)}", *(f"obs/{name}" for name in sections[0].columns)]


def get_sections(adata: AnnData, section_key: str | None = "auto") -> list[Section]:
    """Divide the cells into their sections of tissue.

    Args:
        adata: Cells with positions in `obsm["spatial"]`.
        section_key: An `obs` column, or None for one section. `auto` takes the reader's regions,
            Visium's libraries, and every column with a name like section, slide or sample.

    Returns:
        The sections that have a cell with a position. Nothing is written.

    Example:
        >>> import paretope as pt
        >>> adata = pt.simulate.tissue(100, 60, 2)
        >>> adata.obs["slide"] = ["a"] * 60 + ["b"] * 40
        >>> [(section.name, len(section.rows)) for section in pt.get_sections(adata)]
        [('a', 60), ('b', 40)]
    """
    load_annotations(adata)
    if not has_tissue(adata):
        raise InputError("The cells have no positions. Put their x and y in obsm['spatial'].")
    rep = positions_key(adata)
    points = np.asarray(Cells(numeric_matrix(adata.obsm, rep)).load()[:, :3], np.float64)
    if points.shape[1] < 2:
        raise InputError(f"obsm[{rep!r}] needs two columns, x and y.")
    if section_key not in (None, "auto", *adata.obs):
        raise unknown("obs column", section_key, adata.obs.columns)
    library = _library_column(adata)
    columns: list[Any] = (
        _section_columns(adata, library)
        if section_key == "auto"
        else [section_key] * bool(section_key)
    )
    codes, names = np.zeros(len(points), np.int64), ["tissue"]
    if columns:
        grouped = adata.obs.groupby(columns, observed=True)
        codes = grouped.ngroup().fillna(-1).to_numpy(np.int64)
        names = [
            ", ".join(map(str, each))
            for each in grouped.size().index.to_frame().astype(str).to_numpy()
        ]
    codes = np.where(np.isfinite(points).all(axis=1), codes, -1)
    order = np.argsort(codes, kind="stable")
    groups = np.split(order, np.searchsorted(codes[order], np.arange(len(names))))[1:]
    sections = [
        Section(name, rows, points[rows], tuple(columns), *_surroundings(adata, rows, library))
        for name, rows in zip(names, groups, strict=True)
        if len(rows)
    ]
    if not sections:
        raise InputError(f"No cell has a position in obsm[{rep!r}].")
    return sections


def _section_columns(adata: AnnData, library: str | None) -> list[Any]:
    """Return the columns that may hold sections, without those that others make redundant."""
    named = [name for name in adata.obs if _SECTION_COLUMN.fullmatch(str(name))]
    known = [_region_column(adata), library]
    complete = [n for n in (*known, *named) if n in adata.obs and not adata.obs[n].hasnans]
    sizes = {name: adata.obs[name].nunique() for name in complete}
    columns, n_sections = list[Any](), 0
    for name in sorted(sizes, key=lambda name: -sizes[name]):
        n_groups = adata.obs.groupby([*columns, name], observed=True).ngroups
        # A column that nearly numbers the cells is not one of sections, whatever its name.
        if n_sections < n_groups and (name in known or n_groups <= max(adata.n_obs // 10, 1)):
            columns, n_sections = [*columns, name], n_groups
    return columns


def _region_column(adata: AnnData) -> str | None:
    links = adata.uns.get("spatialdata_attrs", {})
    return read_origin(adata).get("region_key") or links.get("region_key")


def _libraries(adata: AnnData) -> dict[str, Mapping[str, Any]]:
    entry = adata.uns.get("spatial")
    entries = entry.items() if isinstance(entry, Mapping) else ()
    return {name: library for name, library in entries if isinstance(library, Mapping)}


def _library_column(adata: AnnData) -> str | None:
    if not (libraries := _libraries(adata)):
        return None
    text = (name for name, kind in adata.obs.dtypes.items() if kind.kind == "O")
    return next((name for name in text if adata.obs[name].isin(libraries).any()), None)


def _surroundings(adata: AnnData, rows: Array, column: str | None) -> tuple[float | None, Any, Any]:
    """Return the recorded diameter of some cells, and the ways to their pictures and outlines.

    `column` holds the names of Visium's libraries, if any does.
    """
    origin, first = read_origin(adata), adata.obs.iloc[rows[0]]
    name = str(first.get(_region_column(adata), ""))
    facts = origin.get("regions", {}).get(name, {})
    libraries = _libraries(adata)
    key = first[column] if column else next(iter(libraries)) if len(libraries) == 1 else ""
    library = {} if facts else libraries.get(key, {})  # a placed region has other coordinates
    spot = library.get("scalefactors", {}).get("spot_diameter_fullres")

    def ask(what: str) -> Any:
        return _from_reader(origin, Region(name, facts, adata.obs.iloc[rows], adata.uns), what)

    diameter = facts.get("diameter") or spot or origin.get("diameter")
    return diameter, lambda: ask("images") or _from_library(library), lambda: ask("outlines")


def _from_reader(origin: Mapping[str, Any], region: Region, what: str) -> Any:
    """Ask the cells' reader. Results may have been sent on without their input."""
    place = origin.get("path", origin.get("spatial_data"))  # version 0.2 recorded only the latter
    if place is None or not (path := Path(place)).exists():
        return None
    try:
        reader = recreate(Reader, origin["reader"]) if "reader" in origin else choose(path)[1]()
    except ParetopeError as error:
        hooks.hook.paretope_note(text=f"The {what} in {path} are not shown. {error}")
        return None
    with checked(path, reader.opens):
        return getattr(reader, what)(path, region)


def _from_library(library: Mapping[str, Any]) -> list[Image]:
    """Return the finest picture in an entry of `uns["spatial"]` that has a scale factor."""
    pictures, factors = library.get("images", {}), library.get("scalefactors", {})
    scales = {name: factors.get(f"tissue_{name}_scalef") for name in pictures}
    if not (scales := {name: float(scale) for name, scale in scales.items() if scale}):
        return []
    name = max(scales, key=lambda name: scales[name])
    step = 1 / scales[name]
    shift = (step - 1) / 2  # resizing keeps the corners, and so moves the pixels' centres
    affine = np.array([[step, 0, shift], [0, step, shift], [0, 0, 1]])
    return [Image(f"image ({name})", [np.asarray(pictures[name])], affine)]
