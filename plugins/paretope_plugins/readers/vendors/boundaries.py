"""The files in which instruments keep their cells' outlines."""

import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from paretope import Outlines
from paretope.errors import import_extra
from paretope.toolkit import Array
from paretope.toolkit.files import checked, unpacked

_EXPECTED = "cells' boundaries"


def from_corners(path: Path, cells: pd.Index, ids: list[str], xy: list[str]) -> Outlines:
    """Read a table with a row for each corner. The columns `ids`, joined by _, name its cell."""
    import pyarrow as pa
    from pyarrow import compute, csv, parquet

    with checked(path, _EXPECTED), unpacked(path) as plain:
        if plain.suffix == ".parquet":
            table = parquet.read_table(plain, columns=ids + xy)
        else:
            table = csv.read_csv(
                plain, convert_options=csv.ConvertOptions(include_columns=ids + xy)
            )
        changes = [compute.not_equal(table[name][1:], table[name][:-1]).to_numpy() for name in ids]
        starts = np.flatnonzero(np.append(True, np.any(changes, axis=0)))
        parts = (table[name].take(starts).cast(pa.string()) for name in ids)
        names = compute.binary_join_element_wise(*parts, "_").to_numpy()
        corners = np.column_stack([table[name].to_numpy() for name in xy])
    return Outlines(cells.get_indexer(names), np.diff(starts, append=len(corners)), corners)


def from_geometries(path: Path, cells: pd.Index) -> Outlines:
    """Read Vizgen's Parquet file. Of each cell's planes, take the one nearest to the middle."""
    shapely = import_extra("shapely", "spatial", "Reading Vizgen's outlines")
    with checked(path, _EXPECTED), unpacked(path) as plain:
        table = pd.read_parquet(plain, columns=["EntityID", "ZIndex", "Geometry"])
        off_middle = (table["ZIndex"] - table["ZIndex"].median()).abs().to_numpy()
        table = table.iloc[np.argsort(off_middle, kind="stable")].drop_duplicates("EntityID")
        parts, owners = shapely.get_parts(shapely.from_wkb(table["Geometry"]), return_index=True)
    rings, numbers = shapely.get_exterior_ring(parts), cells.get_indexer(table["EntityID"].map(str))
    sizes = shapely.get_num_coordinates(rings)
    return Outlines(numbers[owners], sizes, shapely.get_coordinates(rings))


def read_geojson(path: Path) -> tuple[list[str], list[Array]]:
    """Return the barcodes and outlines of the cells that Space Ranger segmented."""
    with checked(path, _EXPECTED), unpacked(path) as plain:
        cells = json.loads(plain.read_bytes())["features"]
        names = [f"cellid_{each['properties']['cell_id']:09}-1" for each in cells]
        return names, [np.array(each["geometry"]["coordinates"][0], float) for each in cells]


def from_geojson(path: Path, cells: pd.Index) -> Outlines:
    """Read Space Ranger's segmentation."""
    return _joined(*read_geojson(path), cells)


def from_fields(files: list[Path], cells: pd.Index) -> Outlines:
    """Read the HDF5 file that early MERSCOPE software wrote for each field of view."""
    names, rings = list[str](), list[Array]()
    for path in files:
        with checked(path, _EXPECTED), h5py.File(path) as file:
            stored = file["featuredata"]
            for name in filter(cells.__contains__, stored):
                planes = [each for n, each in stored[name].items() if "zIndex" in n and len(each)]
                for part in planes[len(planes) // 2].values() if planes else ():
                    names.append(name)
                    rings.append(part["coordinates"][0])
    return _joined(names, rings, cells)


def _joined(names: list[str], rings: list[Array], cells: pd.Index) -> Outlines:
    sizes = np.array([len(ring) for ring in rings], int)
    return Outlines(cells.get_indexer(names), sizes, np.vstack([np.empty((0, 2)), *rings]))
