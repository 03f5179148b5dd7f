"""The output of 10x Genomics' instruments, which share one file of counts."""

from pathlib import Path

import h5py
import numpy as np
from anndata import AnnData

from paretope.toolkit.quiet import quietly
from paretope_plugins.readers import only_file


def read_counts(path: Path) -> AnnData:
    """Open Cell Ranger's h5 file, its mtx folder, or the matrix in such a folder."""
    import scanpy as sc

    io = getattr(sc, "io", sc)  # where scanpy keeps its readers from version 1.13
    with quietly():  # of repeated gene names, which are merged later
        if path.suffix.lower() == ".h5":
            return io.read_10x_h5(path)
        matrix = only_file(path, "*matrix.mtx*") if path.is_dir() else path
        prefix = matrix.name.partition("matrix.mtx")[0]
        unpacked = matrix.suffix == ".mtx" and matrix.with_name(f"{prefix}features.tsv").exists()
        options = {"compressed": False} if unpacked else {}
        return io.read_10x_mtx(matrix.parent, make_unique=False, prefix=prefix, **options)


def write_counts(adata: AnnData, path: Path) -> Path:
    """Write sparse counts as Cell Ranger's h5 file."""
    genes = np.array(adata.var_names, "S")
    with h5py.File(path, "w") as file:
        file.attrs["library_ids"] = np.array(["example"], "S")
        matrix = file.create_group("matrix")
        matrix.update({name: getattr(adata.X, name) for name in ("data", "indices", "indptr")})
        matrix.update(shape=adata.shape[::-1], barcodes=np.array(adata.obs_names, "S"))
        kinds, genomes = (np.array([each] * len(genes), "S") for each in ("Gene Expression", "-"))
        features = matrix.create_group("features")
        features.update(id=genes, name=genes, feature_type=kinds, genome=genomes)
    return path
