"""The tables that instruments write, whose layout is known."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from paretope.toolkit.files import checked, unpacked

_VALUES_AT_ONCE = 1 << 23


def read_table(path: Path, index: str | None = None) -> pd.DataFrame:
    """Read a CSV or Parquet file, indexed by the text of the column `index` or of the first."""
    with checked(path, "a table of cells"):
        if ".parquet" in path.name:
            with unpacked(path) as plain:
                table = pd.read_parquet(plain)
        else:  # Vizgen's ids have more digits than any type of number
            table = pd.read_csv(path, converters={index or 0: str})
        ids = table.pop(index if index in table else table.columns[0]).tolist()
        names = [each.decode() if isinstance(each, bytes) else str(each) for each in ids]
        return table.set_axis(pd.Index(names, object))


def read_cells_by_genes(path: Path, id_columns: list[str]) -> AnnData:
    """Read a CSV file of counts in blocks. The `id_columns` become `obs`, as text."""
    with checked(path, "a table of counts"):
        genes = pd.read_csv(path, nrows=0).columns.drop(id_columns)
        types = dict.fromkeys(genes, np.float32) | dict.fromkeys(id_columns, str)
        ids, blocks = [], []
        with pd.read_csv(path, dtype=types, chunksize=_VALUES_AT_ONCE // len(genes)) as parts:
            for part in parts:
                ids.append(part[id_columns])
                blocks.append(sparse.csr_matrix(part[genes].to_numpy()))
        if np.isnan(part[genes[-1]].iloc[-1]):
            raise EOFError
    obs = pd.concat(ids)
    return AnnData(
        sparse.vstack(blocks, "csr"), obs.set_axis(obs.index.astype(str)), {"var_names": genes}
    )


def titles(path: Path) -> list[str]:
    """Return the header of a CSV file of counts."""
    with checked(path, "a table of counts"):
        return list(pd.read_csv(path, nrows=0))
