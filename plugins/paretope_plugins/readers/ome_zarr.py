"""Multiscale OME-Zarr images."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import zarr
from anndata import AnnData
from pydantic import Field

from paretope import Image
from paretope.errors import import_extra
from paretope.plugins import Reader, Region

_MARKS = ("multiscales", "bioformats2raw.layout")


@dataclass(frozen=True)
class OmeZarr(Reader):
    """Open an OME-Zarr image lazily, for `read_image` and `paretope view --image`."""

    contract = 1
    supports = ("images", "urls")
    opens = "an OME-Zarr image"

    series: Annotated[
        int, Field(ge=0, description="This image is read, of those that bioformats2raw wrote.")
    ] = 0

    @classmethod
    def can_open(cls, path: Path) -> bool:
        """Look for a pyramid in the store's attributes, or for bioformats2raw's mark."""
        files = [file for file in (path / "zarr.json", path / ".zattrs") if file.is_file()]
        return any(f'"{key}"' in file.read_text("utf-8") for file in files for key in _MARKS)

    def images(self, path: Path | str, region: Region | None) -> list[Image]:
        """Return the middle plane, placed by the store's scale and translation."""
        dask_array = import_extra("dask.array", "spatial", "Reading an OME-Zarr image")
        group = zarr.open_group(path, mode="r")
        if "multiscales" not in group.attrs.get("ome", group.attrs):
            group = group[str(self.series)]
        attributes = group.attrs.get("ome", group.attrs)
        pyramid = attributes["multiscales"][0]
        listed_axes = pyramid.get("axes", "tczyx")  # which were fixed before version 0.3
        axes = [axis if isinstance(axis, str) else axis["name"] for axis in listed_axes]
        levels = [dask_array.from_zarr(group[each["path"]]) for each in pyramid["datasets"]]
        plane = [axes.index(axis) for axis in "yx"]
        affine = np.eye(3)
        for owner in (pyramid["datasets"][0], pyramid):
            for step in owner.get("coordinateTransformations", ()):
                affine[:2] *= np.take(step["scale"], plane)[:, None] if "scale" in step else 1
                affine[:2, 2] += np.take(step["translation"], plane) if "translation" in step else 0
        levels = [
            level[
                tuple(
                    slice(None) if a in "cyx" else n // 2
                    for a, n in zip(axes, level.shape, strict=True)
                )
            ]
            for level in levels
        ]
        name = Path(path).name.partition(".")[0]
        if "c" not in axes:
            return [Image(name, levels, affine)]
        listed = attributes.get("omero", {}).get("channels", [{}] * len(levels[0]))
        channels = [str(each.get("label") or number) for number, each in enumerate(listed)]
        return Image.of_channels(name, levels, affine, channels)

    @classmethod
    def write_example(cls, adata: AnnData, folder: Path) -> Path:
        """Write a gradient in one resolution."""
        pyramid = {"axes": [{"name": "y"}, {"name": "x"}], "datasets": [{"path": "0"}]}
        path = folder / "stain.ome.zarr"
        group = zarr.create_group(path, attributes={"ome": {"multiscales": [pyramid]}})
        group["0"] = np.arange(48, dtype=np.uint8).reshape(8, 6)
        return path
