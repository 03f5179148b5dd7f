"""Multiscale OME-Zarr images."""

from pathlib import Path

import numpy as np
import zarr

from paretope._data.images import Image
from paretope._store.files import PathLike, is_url
from paretope.errors import InputError, import_extra


def read_image(path: PathLike) -> list[Image]:
    """Open an OME-Zarr image lazily. Its scale and translation lead to the cells' coordinates.

    Of a volume or a time series, the middle plane is taken.
    """
    dask_array = import_extra("dask.array", "spatial", "Reading an OME-Zarr image")
    try:
        group = zarr.open_group(path if is_url(path) else Path(path).expanduser(), mode="r")
        attributes = group.attrs.get("ome", group.attrs)
        pyramid = attributes["multiscales"][0]
        axes = [axis if isinstance(axis, str) else axis["name"] for axis in pyramid["axes"]]
        levels = [dask_array.from_zarr(group[each["path"]]) for each in pyramid["datasets"]]
        plane = [axes.index(axis) for axis in "yx"]
    except (OSError, KeyError, ValueError) as error:
        raise InputError(f"{path} is not an OME-Zarr image ({error!r}).") from error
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
