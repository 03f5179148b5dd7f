"""Expression as the fit expects it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope._store.fits import current_fit
from paretope._store.lineage import Lineage
from paretope._verbs.choosing import CellChoice, chosen_rows
from paretope._verbs.subjects import fitted_subject
from paretope.errors import InputError, unknown
from paretope.plugins import Context
from paretope.toolkit.genes import find_gene, spellings
from paretope.toolkit.profiles import regressed_programs

_MAX_VALUES = 250_000_000  # 2 GB


def reconstruct(
    adata: AnnData,
    genes: Sequence[str] | None = None,
    *,
    cells: CellChoice | None = None,
    key: str = "archetypes",
) -> pd.DataFrame:
    """Return the expression that the fit expects in each cell, free of noise.

    A network decodes the usages. A linear fit mixes gene programs that are regressed from them.

    Args:
        adata: An AnnData with a fit.
        genes: The names of the genes to return. By default all are returned.
        cells: Use only these cells: a mask, row numbers or names.
        key: The fit's key.

    Returns:
        Cells × genes, with each gene's expected share of a cell's counts. Multiply by
        `obs["paretope_depth"]` for expected counts. Nothing is stored.

    Example:
        >>> shares = pt.reconstruct(pt.testing.planted(), cells=[0, 1])
        >>> shares.sum(axis=1).round(3).to_dict()
        {'cell0': 1.0, 'cell1': 1.0}
    """
    fit = current_fit(lineage := Lineage(adata), key)
    subject = fitted_subject(lineage, fit, fit.rows, Context.seeded())
    rows, network = chosen_rows(adata, fit, cells), subject.network
    names = subject.expression.genes if network is None else network.genes
    wanted = names if genes is None else pd.Index([genes] if isinstance(genes, str) else genes)
    columns = names.get_indexer(wanted)
    for place in np.flatnonzero(columns < 0):
        known = spellings(subject, names) if network is None else [names]
        if (column := find_gene(known, wanted[place])) is None:
            raise unknown("gene", wanted[place], dict.fromkeys(np.concatenate(known)))
        columns[place] = column
    if len(rows) * len(wanted) > _MAX_VALUES:
        raise InputError(
            f"{len(rows):,} cells × {len(wanted):,} genes exceeds the limit of {_MAX_VALUES:,} "
            "values. Pass fewer genes or cells."
        )
    usage = fit.usage[rows]
    if network is None:
        shares = usage @ regressed_programs(subject.expression, subject.usage)[:, columns]
    else:
        blocks = np.array_split(usage, len(rows) // 256 + 1)
        shares = np.concatenate([network.decode(block)[:, columns] for block in blocks])
    return pd.DataFrame(shares, adata.obs_names[rows], wanted)
