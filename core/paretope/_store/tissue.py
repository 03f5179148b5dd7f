"""The sections of an AnnData that has spatial coordinates."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope._data.annotations import POSITIONS, SAMPLE_WORDS, numeric_matrix
from paretope._data.cells import Cells
from paretope._data.images import Image
from paretope._store.entries import load_annotations
from paretope._store.origin import read_origin
from paretope._types import Array
from paretope.errors import InputError, unknown
from paretope.toolkit.neighbours import spacing

_SECTION_COLUMN = re.compile(
    rf"(section|library|slide|slice|{SAMPLE_WORDS})([ _.]?(id|name|key))?"
    r"|.+[ _.](section|slide|slice)([ _.](id|name|label))?|orig.ident",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Section:
    """The cells of one piece of tissue, and its pictures. Cells with no position are left out."""

    name: str
    rows: Array
    coordinates: Array
    """x, y and perhaps z."""
    columns: tuple[str, ...]
    """The `obs` columns that tell the sections apart."""
    _diameter: float | None
    _rasters: Callable[[], tuple[list[Image], Image | None, Array | None]]

    @cached_property
    def bounds(self) -> Array:
        """The lowest x and y, then the highest."""
        return np.array([(each.min(), each.max()) for each in self.coordinates.T[:2]]).T

    @cached_property
    def spacing(self) -> float:
        """The side of the square that a cell has to itself, where there are cells."""
        return spacing(self.coordinates[:, :2])

    @property
    def diameter(self) -> float:
        """A cell's or spot's diameter as recorded, or else one that nearly fills the tissue."""
        return self._diameter or self.spacing

    @property
    def images(self) -> list[Image]:
        """The pictures of this section."""
        return self._opened[0]

    @property
    def segmentation(self) -> tuple[Image, Array] | None:
        """The image of labels that the cells annotate, with each cell's label."""
        _, image, labels = self._opened
        return None if image is None or labels is None else (image, labels)

    @cached_property
    def _opened(self) -> tuple[list[Image], Image | None, Array | None]:
        return self._rasters()


def has_tissue(adata: AnnData) -> bool:
    """Say whether the cells have spatial coordinates."""
    return any(name in adata.obsm for name in POSITIONS)


def positions_key(adata: AnnData) -> str:
    """Return the name of the spatial coordinates in `obsm`."""
    return next(name for name in POSITIONS if name in adata.obsm)


def section_inputs(adata: AnnData, sections: list[Section]) -> list[str]:
    """Name what sections were made from, as `Inputs` takes it."""
    return [f"obsm/{positions_key(adata)}", *(f"obs/{name}" for name in sections[0].columns)]


def get_sections(adata: AnnData, section_key: str | None = "auto") -> list[Section]:
    """Return the sections, with the positions in `obsm["spatial"]`.

    `section_key` is an `obs` column, or None for one section. `auto` takes SpatialData's regions,
    Visium's libraries, and every column with a name like section, slide or sample.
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
    known = [_links(adata).get("region_key"), library]
    complete = [n for n in (*known, *named) if n in adata.obs and not adata.obs[n].hasnans]
    sizes = {name: adata.obs[name].nunique() for name in complete}
    columns, n_sections = list[Any](), 0
    for name in sorted(sizes, key=lambda name: -sizes[name]):
        n_groups = adata.obs.groupby([*columns, name], observed=True).ngroups
        # A column that nearly numbers the cells is not one of sections, whatever its name.
        if n_sections < n_groups and (name in known or n_groups <= max(adata.n_obs // 10, 1)):
            columns, n_sections = [*columns, name], n_groups
    return columns


def _links(adata: AnnData) -> Mapping[str, Any]:
    return dict(adata.uns.get("spatialdata_attrs", {}))


def _libraries(adata: AnnData) -> dict[str, Mapping[str, Any]]:
    entry = adata.uns.get("spatial")
    entries = entry.items() if isinstance(entry, Mapping) else ()
    return {name: library for name, library in entries if isinstance(library, Mapping)}


def _library_column(adata: AnnData) -> str | None:
    if not (libraries := _libraries(adata)):
        return None
    text = (name for name, kind in adata.obs.dtypes.items() if kind.kind == "O")
    return next((name for name in text if adata.obs[name].isin(libraries).any()), None)


def _surroundings(adata: AnnData, rows: Array, column: str | None) -> tuple[float | None, Any]:
    """Return the recorded diameter of some cells, and the way to their pictures.

    `column` holds the names of Visium's libraries, if any does.
    """
    origin, first = read_origin(adata), adata.obs.iloc[rows[0]]
    region = str(first.get(_links(adata).get("region_key")))
    if region in origin.get("regions", {}):
        facts, ids = origin["regions"][region], adata.obs[_links(adata)["instance_key"]].iloc[rows]
        place = Path(origin["spatial_data"]), region, facts["system"]
        return facts["diameter"], partial(_from_spatial_data, *place, ids)
    libraries = _libraries(adata)
    name = first[column] if column else next(iter(libraries)) if len(libraries) == 1 else ""
    library = libraries.get(name, {})
    diameter = library.get("scalefactors", {}).get("spot_diameter_fullres", origin.get("diameter"))
    return diameter, lambda: (Image.of_visium(library), None, None)


def _from_spatial_data(
    path: Path, region: str, system: str, ids: pd.Series
) -> tuple[list[Image], Image | None, Array | None]:
    from paretope._read.spatial_data import read_rasters

    if not path.is_dir():  # results may have been sent on without their input
        return [], None, None
    images, labels = read_rasters(path, region, system)
    return images, labels, None if labels is None else ids.to_numpy(np.int64)
