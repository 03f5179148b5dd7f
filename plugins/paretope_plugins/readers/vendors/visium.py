"""Space Ranger's output, for Visium and Visium HD."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from pydantic import Field

from paretope import Outlines
from paretope.errors import unknown
from paretope.plugins import Contents, Context, Region
from paretope.toolkit.files import checked, unpacked
from paretope_plugins.readers.vendors.boundaries import from_geojson, read_geojson
from paretope_plugins.readers.vendors.counts import (
    best_counts,
    is_counts,
    read_counts,
    write_counts,
)
from paretope_plugins.readers.vendors.layout import PACKED, beside
from paretope_plugins.readers.vendors.samples import Vendor, annotate
from paretope_plugins.readers.vendors.tables import read_table

_SEGMENTED = rf"(?<!annotated_)cell_segmentations\.geojson{PACKED}$"
_POSITIONS = rf"tissue.positions.*\.(csv|txt|parquet){PACKED}$|{_SEGMENTED}"
_SCALES = rf"scalefactors.*\.json{PACKED}$"
_COLUMNS = ["in_tissue", "array_row", "array_col", "pxl_row_in_fullres", "pxl_col_in_fullres"]
_USUAL_BIN = 8


@dataclass(frozen=True)
class Visium(Vendor):
    """Read Space Ranger's output, with those of its pictures that are there."""

    contract = 1
    opens = "Visium output"
    mark, positions = "tissue_positions.csv", _POSITIONS

    bin_size: Annotated[
        int | None,
        Field(gt=0, description="Visium HD's bins are this many microns wide. By default, 8."),
    ] = None

    @classmethod
    def holds_counts(cls, file: Path) -> bool:
        """Look for positions or scale factors beside the counts."""
        return is_counts(file) and beside(file, f"{_POSITIONS}|{_SCALES}") is not None

    def best(self, files: list[Path]) -> list[Path]:
        """Choose the size of bin, and then the matrix."""
        sizes = {file: _bin_size(file) for file in files}
        found = sorted({*sizes.values()})
        size = self.bin_size or min(found, key=lambda each: (abs(each - _USUAL_BIN), -each))
        if size not in found:
            raise unknown("bin_size", size, filter(None, found))
        return best_counts([file for file in files if sizes[file] == size])

    def read_sample(self, files: list[Path], context: Context) -> Contents:
        """Return the spots, with the pictures in `uns["spatial"]` as scanpy and squidpy do."""
        adata, counts = read_counts(files), files[0]
        spots = _spots(self.cells_of(counts))
        annotate(adata, spots, "pxl_col_in_fullres", "pxl_row_in_fullres", context)
        library: dict[str, Any] = {"images": {}, "scalefactors": {}}
        if scales := beside(counts, _SCALES):
            with checked(scales, "Visium's scale factors"), unpacked(scales) as plain:
                library["scalefactors"] = json.loads(plain.read_bytes())
        for size in ("hires", "lowres"):
            if picture := beside(counts, rf"{size}.image.*\.(png|jpe?g){PACKED}$"):
                library["images"][size] = _pixels(picture)
        name, library["metadata"] = _library(counts)
        adata.uns["spatial"] = {name: library}
        return Contents(adata)

    def outlines(self, path: Path, region: Region) -> Callable[[], Outlines] | None:
        """Look for the cells that were segmented from Visium HD's bins."""
        found = self.boundaries(path, region, _SEGMENTED)
        return found and partial(from_geojson, *found)

    @classmethod
    def write_example(cls, adata: AnnData, folder: Path) -> Path:
        """Write the counts, the positions and two blank pictures."""
        from matplotlib.image import imsave

        write_counts(adata, folder / "filtered_feature_bc_matrix.h5")
        (folder / "spatial").mkdir()
        x, y = adata.obsm["spatial"].T
        spots = dict(zip(_COLUMNS, (1, 0, 0, y, x), strict=True))
        positions = pd.DataFrame(spots, adata.obs_names.rename("barcode"))
        positions.to_csv(folder / "spatial/tissue_positions.csv")
        for size in ("hires", "lowres"):
            imsave(folder / f"spatial/tissue_{size}_image.png", np.ones((8, 8, 3)))
        scales = json.dumps({"tissue_hires_scalef": 0.1})
        (folder / "spatial/scalefactors_json.json").write_text(scales)
        return folder


def _bin_size(file: Path) -> int:
    found = re.findall(r"(?<!\d)(\d{3})um", Path(*file.absolute().parts[-3:]).as_posix())
    return int(found[-1]) if found else 0


def _spots(path: Path) -> pd.DataFrame:
    """Read the positions. Before Space Ranger 2 they had no header."""
    if ".geojson" in path.name:
        names, rings = read_geojson(path)
        return pd.DataFrame([ring[1:].mean(axis=0)[::-1] for ring in rings], names, _COLUMNS[3:])
    with checked(path, "Visium's positions"):
        if ".parquet" not in path.name and pd.read_csv(path, nrows=0).columns[1] in ("0", "1"):
            return pd.read_csv(path, names=_COLUMNS)
        return read_table(path, "barcode")[_COLUMNS]


def _pixels(path: Path) -> Any:
    from PIL import Image

    with checked(path, "a picture"), unpacked(path) as plain, Image.open(plain) as picture:
        return np.asarray(picture.convert("RGB"))


def _library(counts: Path) -> tuple[str, dict[str, str]]:
    """Return the library's name and versions, which only the h5 file records."""
    if counts.suffix != ".h5":
        return "library", {}
    with h5py.File(counts) as file:
        facts = {name: np.ravel(each).astype("S") for name, each in file.attrs.items()}
    text = {name: each[0].decode() for name, each in facts.items() if len(each)}
    kept = {n: text[n] for n in ("chemistry_description", "software_version") if n in text}
    return text.get("library_ids", "library"), kept
