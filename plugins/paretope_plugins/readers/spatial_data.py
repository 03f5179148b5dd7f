"""SpatialData stores: a table, placed by the shapes, labels or points that it annotates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from anndata import AnnData
from pydantic import Field

import paretope as pt
from paretope import Image, Outlines
from paretope.errors import InputError, import_extra, unknown
from paretope.plugins import Contents, Context, Lazy, Reader, Region
from paretope.toolkit import Array
from paretope.toolkit.quiet import quietly

_RASTERS = ("images", "labels")
_LINKS = "spatialdata_attrs"
_BOUNDARIES = "cell_boundaries"  # where spatialdata-io puts Xenium's, though its table has circles
_CIRCLE = np.exp(2j * np.pi * np.arange(24) / 24)[:, None].view(np.float64)


@dataclass(frozen=True)
class SpatialData(Reader):
    """Read a table of a SpatialData store, with its cells' centres, images and segmentation."""

    contract = 1
    opens = "a SpatialData store"
    folder_patterns = ("tables/*/obs",)

    table: Annotated[
        str | None, Field(description="This table is read, if the store has several.")
    ] = None
    lazy: Lazy = False

    def read(self, path: Path, context: Context) -> Contents:
        """Return the table with each row's centre in `obsm["spatial"]`, joined by instance id."""
        table = self._chosen_table(path)
        adata = pt.read(path / "tables" / table, lazy=self.lazy)
        region_key = adata.uns.get(_LINKS, {}).get("region_key")
        regions = _place(adata, path) if region_key else {}
        return Contents(adata, region_key=region_key, regions=regions, table=table)

    def images(self, path: Path, region: Region | None) -> list[Image]:
        """Return the images in the region's coordinate system, and the region if it is labels."""
        if region is None or not region.facts:
            return []
        elements, system = _open(path, _RASTERS), region.facts["system"]
        images = [
            image
            for name, element in elements.images.items()
            if system in _transforms(element)
            for image in _images(name, element, system)
        ]
        if (labels := elements.labels.get(region.name)) is not None:
            ids = region.obs[region.uns[_LINKS]["instance_key"]].to_numpy(np.int64)
            images.append(replace(_images(region.name, labels, system)[0], labels=ids))
        return images

    def outlines(self, path: Path, region: Region) -> Callable[[], Outlines] | None:
        """Offer the region's shapes, unless they are circles of one size."""
        return partial(_outlines, path, region) if region.facts.get("outlines") else None

    @classmethod
    def write_example(cls, adata: AnnData, folder: Path) -> Path:
        """Write a table that annotates circles, and a blank image."""
        spatialdata = import_extra("spatialdata", "spatial", "Writing a SpatialData store")
        models, path = spatialdata.models, folder / "tissue.zarr"
        adata.obs["id"], adata.obs["region"] = range(adata.n_obs), "cells"
        links = {"region": "cells", "region_key": "region", "instance_key": "id"}
        with quietly():
            circles = models.ShapesModel.parse(adata.obsm.pop("spatial"), geometry=0, radius=1)
            spatialdata.SpatialData(
                images={"stain": models.Image2DModel.parse(np.ones((1, 8, 8)), dims=tuple("cyx"))},
                shapes={"cells": circles},
                tables={"table": models.TableModel.parse(adata, **links)},
            ).write(path)
        return path

    def _chosen_table(self, path: Path) -> str:
        tables = sorted(each.parent.name for each in path.glob("tables/*/obs"))
        if self.table is None and len(tables) != 1 and "table" not in tables:
            raise InputError(
                f"{path} has {len(tables)} tables. Pass table= (--table) with one of: "
                f"{', '.join(tables)}."
            )
        table = self.table or ("table" if "table" in tables else tables[0])
        if table not in tables:
            raise unknown("table", table, tables)
        return table


def _place(adata: AnnData, path: Path) -> dict[str, dict[str, Any]]:
    """Give the rows their centres, and return each region's coordinate system and diameter."""
    links, elements = adata.uns[_LINKS], _open(path, (*_RASTERS, "shapes", "points"))
    pictured = {name for image in elements.images.values() for name in _transforms(image)}
    centres, regions = np.full((adata.n_obs, 2), np.nan), {}
    ids = adata.obs[links["instance_key"]]
    for region, rows in ids.groupby(adata.obs[links["region_key"]], observed=True).indices.items():
        if (element := elements.get(str(region))) is None:
            continue
        system = min(_transforms(element), key=lambda s: (s not in pictured, s != "global", s))
        places, affine = _places(element), _affine(element, system)
        places = places.set_axis(places.index.astype(str)).reindex(ids.iloc[rows].astype(str))
        centres[rows] = _moved(places[["x", "y"]].to_numpy(), affine)
        area = places["area"].median() * abs(np.linalg.det(affine))
        diameter = float(2 * np.sqrt(area / np.pi)) if area > 0 else None
        regions[str(region)] = {"system": system, "diameter": diameter}
        if hasattr(element, "geometry"):
            regions[str(region)]["outlines"] = _outlining(elements.shapes, str(region), system)
    if regions:
        if "spatial" in adata.obsm and not np.array_equal(adata.obsm["spatial"], centres):
            adata.obsm["spatial_of_table"] = adata.obsm["spatial"]
        adata.obsm["spatial"] = centres
    return regions


def _outlining(shapes: Any, name: str, system: str) -> str | None:
    """Name the shapes that say more of a region's cells than their median diameter does."""
    if not _are_circles(shapes[name]):
        return name
    if _BOUNDARIES in shapes and system in _transforms(shapes[_BOUNDARIES]):
        return _BOUNDARIES
    return name if shapes[name]["radius"].nunique() > 1 else None


def _outlines(path: Path, region: Region) -> Outlines:
    shapes = _open(path, ("shapes",)).shapes[region.facts["outlines"]]
    if _are_circles(shapes):
        centres, radii = shapes.get_coordinates().to_numpy(), shapes["radius"].to_numpy()
        corners = (centres[:, None] + radii[:, None, None] * _CIRCLE).reshape(-1, 2)
        owners, sizes = shapes.index, np.full(len(shapes), len(_CIRCLE))
    else:
        rings = shapes.geometry.explode().exterior
        corners, sizes = rings.get_coordinates().to_numpy(), rings.count_coordinates().to_numpy()
        owners = rings.index
    ids = pd.Index(region.obs[region.uns[_LINKS]["instance_key"]]).astype(str)
    numbers = pd.Series(range(len(ids)), ids)[~ids.duplicated()]
    numbers = numbers.reindex(owners.astype(str), fill_value=-1)
    return Outlines(
        numbers.to_numpy(), sizes, _moved(corners, _affine(shapes, region.facts["system"]))
    )


def _are_circles(shapes: Any) -> bool:
    return shapes.geometry.iloc[0].geom_type == "Point"


def _moved(xy: Array, affine: Array) -> Array:
    return (xy[:, ::-1] @ affine[:2, :2].T + affine[:2, 2])[:, ::-1]


def _open(path: Path, kinds: tuple[str, ...]) -> Any:
    spatialdata = import_extra("spatialdata", "spatial", "Reading a SpatialData store")
    with quietly():  # of the store's older format
        return spatialdata.read_zarr(path, selection=kinds)


def _transforms(element: Any) -> dict[str, Any]:
    from spatialdata.transformations import get_transformation

    return dict(get_transformation(element, get_all=True))


def _affine(element: Any, system: str) -> Array:
    """Return the matrix from an element's (y, x, 1) to the coordinate system's."""
    from spatialdata.models import get_axes_names

    axes = ("y", "x", *(axis for axis in get_axes_names(element) if axis not in "yx"))
    matrix = _transforms(element)[system].to_affine_matrix(axes, axes)
    return matrix[np.ix_([0, 1, -1], [0, 1, -1])]


def _levels(raster: Any) -> list[Any]:
    """Return a raster's resolutions, the finest first. Of a volume, the middle plane."""
    scales = getattr(raster, "children", None)
    levels = [next(iter(each.values())) for each in scales.values()] if scales else [raster]
    levels = [each.isel(z=each.sizes["z"] // 2) if "z" in each.dims else each for each in levels]
    return sorted(levels, key=lambda level: -level.size)


def _images(name: str, raster: Any, system: str) -> list[Image]:
    levels = _levels(raster)
    # SpatialData counts from a pixel's corner, and `Image` from its centre.
    affine = _affine(raster, system) @ [[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]]
    if "c" not in levels[0].dims:
        return [Image(name, [level.data for level in levels], affine)]
    channels = [str(channel) for channel in levels[0].coords["c"].to_numpy()]
    return Image.of_channels(name, [level.data for level in levels], affine, channels)


def _places(element: Any) -> pd.DataFrame:
    """Return each instance's x, y and area, in the element's own coordinates."""
    if hasattr(element, "geometry"):
        area = np.pi * element["radius"] ** 2 if "radius" in element else element.area
        return element.centroid.get_coordinates().assign(area=area)
    if hasattr(element, "npartitions"):
        return pd.DataFrame(element[["x", "y"]].compute()).assign(area=np.nan)
    return _label_places(_levels(element)[0].data)


def _label_places(labels: Any) -> pd.DataFrame:
    """Sum chunk by chunk; SpatialData's own centroids take some forty bytes a pixel."""
    import dask

    def sums(chunk: Array, top: int, left: int) -> pd.DataFrame:
        y, x = np.nonzero(chunk)
        codes, ids = pd.factorize(chunk[y, x])
        columns = {"y": y + (top + 0.5), "x": x + (left + 0.5), "area": None}
        return pd.DataFrame({n: np.bincount(codes, each) for n, each in columns.items()}, ids)

    labels = labels.rechunk({0: 2048, 1: 2048}) if max(labels.chunksize) > 4096 else labels
    tops, lefts = (np.cumsum([0, *sizes]) for sizes in labels.chunks)
    tasks = [
        dask.delayed(sums)(chunk, tops[i], lefts[j])
        for (i, j), chunk in np.ndenumerate(labels.to_delayed())
    ]
    total = pd.concat(dask.compute(*tasks)).groupby(level=0).sum()
    return total.assign(y=total["y"] / total["area"], x=total["x"] / total["area"])
