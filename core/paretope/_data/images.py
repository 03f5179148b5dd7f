"""Pictures of tissue, placed in the cells' coordinates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from paretope._types import Array


@dataclass(frozen=True)
class Image:
    """One channel, a colour picture or a segmentation. Its pixels may still be on disk."""

    name: str
    levels: list[Any]
    """Rows × columns, and × 3 or 4 for colour, at each resolution. The finest comes first."""
    affine: Array
    """Takes (row, column, 1), the centre of one of the finest pixels, to (y, x, 1)."""

    @property
    def is_colour(self) -> bool:
        """Whether the last axis is red, green and blue."""
        return len(self.levels[0].shape) == 3

    @classmethod
    def of_channels(
        cls, name: str, levels: list[Any], affine: Array, channels: Sequence[str]
    ) -> list["Image"]:
        """Split channels × rows × columns, unless it is one colour picture."""
        spelled = "".join(channel[:1].lower() for channel in channels)
        if spelled in ("rgb", "rgba") or (spelled == "012" and levels[0].dtype == np.uint8):
            return [cls(name, [level.transpose(1, 2, 0) for level in levels], affine)]
        return [
            cls(
                f"{name} {channel}" if len(channels) > 1 else name,
                [each[c] for each in levels],
                affine,
            )
            for c, channel in enumerate(channels)
        ]

    @classmethod
    def of_visium(cls, library: Mapping[str, Any]) -> list["Image"]:
        """Return the finest picture in an entry of `uns["spatial"]` that has a scale factor."""
        pictures, factors = library.get("images", {}), library.get("scalefactors", {})
        scales = {name: factors.get(f"tissue_{name}_scalef") for name in pictures}
        if not (scales := {name: float(scale) for name, scale in scales.items() if scale}):
            return []
        name = max(scales, key=lambda name: scales[name])
        step = 1 / scales[name]
        shift = (step - 1) / 2  # resizing keeps the corners, and so moves the pixels' centres
        affine = np.array([[step, 0, shift], [0, step, shift], [0, 0, 1]])
        return [cls(f"image ({name})", [np.asarray(pictures[name])], affine)]
