"""The output of sequencers and imagers, through scanpy's and squidpy's readers."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope._store.origin import write_origin
from paretope.errors import InputError, import_extra
from paretope.toolkit.quiet import quietly


def read_10x(path: Path) -> AnnData:
    """Open Cell Ranger's h5 file, its mtx folder, or the matrix in such a folder."""
    import scanpy as sc

    io = getattr(sc, "io", sc)  # where scanpy keeps its readers from version 1.13
    with quietly():  # of repeated gene names, which are merged later
        if path.suffix.lower() == ".h5":
            return io.read_10x_h5(path)
        matrix = _only(path, "*matrix.mtx*") if path.is_dir() else path
        prefix = matrix.name.partition("matrix.mtx")[0]
        unpacked = matrix.suffix == ".mtx" and matrix.with_name(f"{prefix}features.tsv").exists()
        options = {"compressed": False} if unpacked else {}
        return io.read_10x_mtx(matrix.parent, make_unique=False, prefix=prefix, **options)


def _read_visium(path: Path) -> AnnData:
    squidpy = import_extra("squidpy", "spatial", "Reading Visium output")
    counts = _only(path, "*filtered_feature_bc_matrix.h5")
    with quietly():
        return squidpy.read.visium(path, counts_file=counts.name)


def _read_vizgen(path: Path) -> AnnData:
    squidpy = import_extra("squidpy", "spatial", "Reading Vizgen output")
    counts, cells = (_only(path, f"*{name}*.csv*") for name in ("cell_by_gene", "cell_metadata"))
    return squidpy.read.vizgen(path, counts_file=counts.name, meta_file=cells.name)


def _read_xenium(path: Path) -> AnnData:
    adata = read_10x(path / "cell_feature_matrix.h5")
    if (path / "cells.parquet").exists():
        cells = pd.read_parquet(path / "cells.parquet")
    else:
        cells = pd.read_csv(_only(path, "cells.csv*"))
    cells.index = pd.Index(cells.pop("cell_id").astype(str).to_numpy(object))
    cells = cells.reindex(adata.obs_names)
    adata.obsm["spatial"] = np.column_stack([cells.pop(f"{axis}_centroid") for axis in "xy"])
    adata.obs = cells
    write_origin(adata, diameter=float(2 * np.sqrt(cells["cell_area"].median() / np.pi)))
    return adata


def _only(folder: Path, pattern: str) -> Path:
    found = sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))
    if len(found) != 1:
        names = ", ".join(path.name for path in found) or "none"
        raise InputError(f"{folder} must hold one file like {pattern}; it has {names}.")
    return found[0]


# Each kind of folder, a file that only it has, and its reader.
FOLDERS: dict[str, tuple[str, Callable[[Path], AnnData]]] = {
    "Visium output": ("spatial/scalefactors_json.json", _read_visium),
    "Vizgen output": ("*cell_by_gene*.csv*", _read_vizgen),
    "Xenium output": ("cell_feature_matrix.h5", _read_xenium),
    "10x mtx output": ("*matrix.mtx*", read_10x),
}
