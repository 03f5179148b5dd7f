"""The characterizers that score gene sets against the archetypes' profiles."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import sparse

from paretope.errors import InputError
from paretope.plugins import Characterizer, Context, Published, Subject
from paretope.toolkit import Array
from paretope.toolkit.genes import match_genes, spellings
from paretope.toolkit.profiles import profile_table
from paretope_plugins.characterizers.gene_sets.network import load_network


class Aligned(NamedTuple):
    """Profiles and gene sets over the same genes."""

    genes: pd.Index  # as a reader knows them: symbols where there are any
    scores: Array  # K × genes
    sets: pd.Index
    weights: sparse.csr_array  # sets × genes


@dataclass(frozen=True)
class GeneSetTest(Characterizer):
    """The parameters that choose the gene sets."""

    contract = 1
    supports = ("profiles",)

    net: Annotated[
        str | Path | pd.DataFrame,
        Field(
            description="The gene sets come from here. Give a GMT file; a table or file with the "
            "columns source, target and perhaps weight; or hallmark, progeny, "
            "collectri or dorothea, which decoupler downloads."
        ),
    ]
    organism: Annotated[
        str, Field(description="Gene sets that are downloaded are fetched for this organism.")
    ] = "human"
    min_size: Annotated[
        int, Field(ge=1, description="A gene set with fewer measured genes than this is left out.")
    ] = 5
    max_size: Annotated[
        int | None,
        Field(ge=1, description="A gene set with more measured genes than this is left out."),
    ] = None
    include: Annotated[
        str | None,
        Field(description="Only gene sets whose name matches this regular expression are tested."),
    ] = None
    exclude: Annotated[
        str | None,
        Field(description="Gene sets whose name matches this regular expression are left out."),
    ] = None
    encoding: Annotated[
        str | None, Field(description="The file has this encoding, if it is not UTF-8.")
    ] = None

    @classmethod
    def example_parameters(cls, adata: Any) -> dict[str, Any]:
        """Use the planted markers."""
        return {"net": adata.uns["gene_sets"]}

    def align(self, subject: Subject | Published, context: Context) -> Aligned:
        """Return the profiles, and the sets that pass the filters."""
        context.check()
        net = load_network(self.net, self.organism, self.encoding)
        table = profile_table(subject, context)
        targets, genes = net["target"].factorize()
        names = spellings(subject, table.columns)
        columns = match_genes(names, [pd.Index(genes)], "the gene sets", context)[targets]
        rows, sets = net["source"].factorize(sort=True)
        edges = np.flatnonzero(columns >= 0)
        # Two spellings of one gene count once.
        edges = edges[np.unique((rows * table.shape[1] + columns)[edges], return_index=True)[1]]
        sizes = np.bincount(rows[edges], minlength=len(sets))
        kept = (sizes >= self.min_size) & (sizes <= (self.max_size or np.inf))
        for pattern, wanted in ((self.include, True), (self.exclude, False)):
            if pattern is not None:
                kept &= [bool(_compiled(pattern).search(name)) == wanted for name in sets]
        if not kept.any():
            raise InputError(
                f"None of the {len(sizes):,} gene sets passes the filters. They have "
                f"{sizes.min()} to {sizes.max()} measured genes, and min_size is {self.min_size}."
            )
        entries = net["weight"].to_numpy()[edges], (rows[edges], columns[edges])
        weights = sparse.csr_array(entries, (len(sets), table.shape[1]))
        return Aligned(names[-1], table.to_numpy(), sets[kept], weights[np.flatnonzero(kept)])


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise InputError(f"{pattern!r} is not a regular expression: {error}.") from None
