"""The counts of 10x Genomics' pipelines and of the aligners that stand in for them."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
from anndata import AnnData

from paretope.errors import InputError
from paretope.toolkit.files import checked, unpacked
from paretope.toolkit.quiet import quietly
from paretope_plugins.readers.vendors.layout import PACKED, is_genome
from paretope_plugins.readers.vendors.matrix_market import read_mtx

_KIND = re.compile(r"(?<![a-z])((un)?spliced|mature|nascent|ambiguous)\.mtx")
# Called cells come before all barcodes, all reads before some, and the quicker format first.
_WORSE = (
    r"(?<![a-z])(raw|unfiltered)(?![a-z])",
    r"\.(cell|nucleus)\.mtx",
    _KIND.pattern,
    r"(^|/)gene/",
    r"\.mtx",
    r"\.(gz|bz2)$",
)
_BETTER = r"(?<![a-z])filtered"


def is_counts(file: Path) -> bool:
    """Say whether a file in a folder is a matrix of features' counts."""
    name = file.name.lower()
    if re.search(rf"\.mtx{PACKED}$", name):
        return True
    if not re.search(rf"\.h5{PACKED}$", name) or re.search(r"(probe|tf)_bc_matrix", name):
        return False
    if "matri" in name:
        return True
    with suppress(OSError), h5py.File(file) as groups:
        return any(f"{group}/barcodes" in groups for group in groups)
    return False


def best_counts(files: list[Path]) -> list[Path]:
    """Choose among a sample's matrices. Several are kept if they are parts of one."""
    home = os.path.commonpath([file.absolute().parent for file in files])

    def rank(file: Path) -> list[bool]:
        text = file.absolute().relative_to(home).as_posix().lower()
        worse = [bool(re.search(pattern, text)) for pattern in _WORSE]
        return [worse[0], not re.search(_BETTER, text), *worse[1:]]

    best = [file for file in files if rank(file) == min(map(rank, files))]
    if len(best) > 1 and not all(is_genome(f.parent) or _KIND.search(f.name) for f in best):
        raise InputError(f"Pass the path of one of these matrices: {', '.join(map(str, best))}.")
    return best


def read_counts(files: list[Path]) -> AnnData:
    """Open a matrix with all its features, or put its genomes or kinds of reads together."""
    with quietly():  # of repeated gene names, which are merged later
        if ".mtx" not in files[0].name.lower():
            return _read_h5(files[0])
        if len(files) == 1:
            adata = read_mtx(files[0])
            return _summed(kinds) if (kinds := _splicing_states(adata)) else adata
        if is_genome(files[0].parent):
            return _side_by_side({file.absolute().parent.name: read_mtx(file) for file in files})
        return _summed({_KIND.findall(file.name)[0][0]: read_mtx(file) for file in files})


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


def _read_h5(path: Path) -> AnnData:
    import scanpy as sc

    read = getattr(sc, "io", sc).read_10x_h5  # scanpy keeps its readers in `io` from version 1.13
    with checked(path, "a 10x h5 file"), unpacked(path) as plain:
        with h5py.File(plain) as file:
            groups = [group for group in file if f"{group}/indptr" in file]
        if not groups:
            raise ValueError("it holds no matrix of features × barcodes")
        if "matrix" in groups:
            return read(plain, gex_only=False)
        return _side_by_side({genome: read(plain, genome=genome) for genome in groups})


def _side_by_side(genomes: Mapping[str, AnnData]) -> AnnData:
    """Join the matrices that Cell Ranger 2 wrote for each genome."""
    if len(genomes) == 1:
        return next(iter(genomes.values()))
    return ad.concat(genomes, axis="var", join="outer", label="genome")


def _splicing_states(adata: AnnData) -> dict[str, AnnData]:
    """Split alevin-fry's columns, which list each gene three times."""
    n, genes = adata.n_vars // 3, adata.var_names
    if not n or not genes[n:].equals((genes[:n] + "-U").append(genes[:n] + "-A")):
        return {}
    kinds = enumerate(("spliced", "unspliced", "ambiguous"))
    var = pd.DataFrame(index=genes[:n])
    return {kind: AnnData(adata.X[:, i * n : (i + 1) * n], adata.obs, var) for i, kind in kinds}


def _summed(kinds: Mapping[str, AnnData]) -> AnnData:
    """Count all reads, as Cell Ranger does, and keep each kind as a layer."""
    both = ad.concat(kinds, axis="var", join="outer")  # each may have barcodes of its own
    var, matrix = next(iter(kinds.values())).var, both.X.tocsr()
    layers = {kind: matrix[:, i * len(var) : (i + 1) * len(var)] for i, kind in enumerate(kinds)}
    return AnnData(sum(layers.values()), both.obs, var, layers=layers)
