"""Storing a fit, and dropping what rested on the one before it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from paretope._data.cells import Cells
from paretope._store.entries import (
    DOMINANT,
    FINGERPRINT,
    MATRIX,
    SUPPORT,
    digest,
    own_columns,
    pack_state,
    pack_table,
    read_entry,
    salt,
    to_record,
    with_archetypes,
    write_entry,
)
from paretope._store.fits import Fit, as_fit, for_all_cells, pack_traits
from paretope._store.genes import gene_rows, per_gene
from paretope._store.inputs import Inputs
from paretope._store.lineage import FINDINGS, SELECTION, Lineage, fit_id, projections_of
from paretope._store.matrices import GENE_ID, describe, gene_ids
from paretope._store.placements import drop_columns
from paretope._store.space import Space
from paretope._types import Array
from paretope.plugins import Model, hooks
from paretope.toolkit.matching import archetype_names


@dataclass(frozen=True)
class NewFit:
    """A fit that is ready to be stored. Making it changes nothing, and storing it cannot fail."""

    adata: AnnData
    fit: Fit
    entry: dict[str, Any]
    obsm: dict[str, Any]
    repeats: bool  # whether it is the stored fit again, whose names and findings then stay

    @classmethod
    def of(
        cls,
        adata: AnnData,
        key: str,
        model: Model,
        space: Space,
        rows: Array,
        traits: pd.DataFrame | None,
        counts: Sequence[str | None],
        record: dict[str, Any],
        read: Iterable[str],
    ) -> "NewFit":
        """Prepare a model of the cells in `rows`.

        `counts` lists the layer that the optimizer read, if any, and `read` its other inputs.
        """
        old, identity = read_entry(adata, key), fit_id({"positions": model.positions})
        if model.own_usage is not None:
            identity = digest(identity, Cells(model.usage).fingerprints().sum())
        earlier = [fit_id(old)] if "positions" in old else []
        repeats = earlier == [identity] and "names" in old
        usage = for_all_cells(model.usage, rows, adata.n_obs, np.nan)
        everyone = model.cells if len(rows) == adata.n_obs else space.all_cells(adata)
        fingerprints = everyone.fingerprints(salt(identity, np.int64))[:, None]
        obsm = {key: usage, key + FINGERPRINT: fingerprints}
        if model.support is not None:
            archetypes, members, shares = model.support
            places = rows[members], archetypes
            obsm[key + SUPPORT] = sparse.csr_matrix((shares, places), usage.shape)
        record = {**record, **space.record, "id": identity, "n_cells": len(rows)}
        for layer in counts:
            record["matrix"], obsm[key + MATRIX] = describe(adata, layer, "counts", identity)
        record |= {"metrics": model.metrics, "own_usage": model.own_usage is not None}
        record["inputs"] = Inputs(adata, fingerprints).record(read)
        names = old["names"] if repeats else archetype_names(len(model.positions))
        entry = {
            "role": "fit",
            "positions": model.positions,
            "names": np.array(names, dtype=object),
            "rss": record.pop("rss"),
            "r2": record.pop("r2"),
            "state": pack_state(model.state),
            "record": to_record(**record),
            "replaces": " ".join(dict.fromkeys([*old.get("replaces", "").split(), *earlier])),
        }
        if traits is not None:
            entry["traits"] = pack_traits(traits)
        programs = None
        if model.programs is not None:
            genes = gene_rows(adata, space.made(adata))
            programs = per_gene(genes, model.programs.T)
            if model.state:  # it is laid out by these genes
                entry["genes"] = np.array(adata.var_names[genes], dtype=object)
        if SELECTION in old and not Lineage(adata).problem(key, SELECTION):
            entry[SELECTION] = old[SELECTION]
        if repeats and FINDINGS in old:
            entry[FINDINGS] = old[FINDINGS]
        return cls(adata, as_fit(adata, key, entry, obsm, programs), entry, obsm, repeats)

    def store(self, verdicts: pd.DataFrame, flags: pd.DataFrame) -> None:
        """Write it to the AnnData, with the verdicts on its archetypes."""
        adata, fit, key = self.adata, self.fit, self.fit.key
        tables = {"verdicts": verdicts, "flags": flags}
        tables = {name: pack_table(with_archetypes(t, fit.names)) for name, t in tables.items()}
        adata.obs[key + DOMINANT] = fit.dominant
        if not self.repeats:
            drop_columns(adata, own_columns(read_entry(adata, key)))
            for derived in projections_of(adata, key):
                drop_columns(adata, own_columns(adata.uns.pop(derived)))
                adata.obsm.pop(derived, None)
                adata.obsm.pop(derived + MATRIX, None)
            adata.uns.pop(key + DOMINANT + "_colors", None)
        adata.obsm.pop(key + SUPPORT, None)
        adata.obsm.pop(key + MATRIX, None)
        adata.varm.pop(key, None)
        adata.obsm.update(self.obsm)
        if key + MATRIX in self.obsm:
            adata.var[GENE_ID] = gene_ids(adata)
        if fit.programs is not None:
            adata.varm[key] = fit.programs.T.copy()
        write_entry(adata, key, self.entry | tables)
        hooks.hook.paretope_stored(adata=adata, key=key)
