"""Ligand-receptor pairs, and the genes of which they are made."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from paretope.errors import PluginError, install_command, unknown
from paretope.plugins import Context
from paretope.toolkit.genes import match_genes
from paretope.toolkit.resources import named_columns, read_resource

Resource = Annotated[
    str | Path | pd.DataFrame,
    Field(
        description="The ligand-receptor pairs come from here. Give the name of a LIANA "
        "resource, such as mouseconsensus, or a table or file with the columns "
        "ligand and receptor."
    ),
]
Encoding = Annotated[
    str | None, Field(description="The file has this encoding, if it is not UTF-8.")
]

_COLUMNS = {"ligand": ("source_genesymbol", "source"), "receptor": ("target_genesymbol", "target")}


def planted_pairs(adata: Any) -> pd.DataFrame:
    """Pair the planted markers with each other."""
    markers = adata.uns["gene_sets"]["target"].to_numpy()
    return pd.DataFrame({"ligand": markers[1:], "receptor": markers[:-1]})


def read_pairs(
    resource: Resource, encoding: str | None, names: list[pd.Index], context: Context
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the pairs, and by partner the place of each subunit among `names`, or -1."""
    pairs = named_columns(
        _table(resource, encoding), _COLUMNS, "A ligand-receptor table"
    ).drop_duplicates()
    partners = pd.Index(pairs.to_numpy().ravel()).unique().to_series()
    # An underscore joins the subunits of a complex, unless the whole is a gene's name.
    subunits = (
        partners.str.split("_").mask(partners.isin(np.concatenate(names)), partners).explode()
    )
    codes, genes = subunits.factorize()
    places = match_genes(names, [pd.Index(genes)], "the resource", context, at_least=2)
    return pairs, pd.Series(places[codes], subunits.index)


def _table(resource: Resource, encoding: str | None) -> pd.DataFrame:
    if isinstance(resource, pd.DataFrame):
        return resource
    path = Path(resource).expanduser()
    if path.suffix or path.is_file():
        return read_resource(path, encoding)
    if (liana := find_spec("liana")) is None:
        raise PluginError(
            f"The resource {path.name!r} comes with liana. Install it with: "
            f"{install_command('crosstalk')}. A table of your own needs nothing."
        )
    # Importing liana takes seconds, and would only read this file.
    pairs = pd.read_csv(Path(str(liana.origin)).parent / "resource" / "omni_resource.csv")
    if path.name not in (known := sorted(set(pairs["resource"]))):
        raise unknown("LIANA resource", path.name, known)
    return pairs[pairs["resource"] == path.name][["source_genesymbol", "target_genesymbol"]]
