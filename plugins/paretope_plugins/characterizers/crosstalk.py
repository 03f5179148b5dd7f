"""Signals between archetypes."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from paretope.errors import InputError, PluginError, install_command, unknown
from paretope.plugins import Characterizer, Context, Findings, Published, Subject
from paretope.toolkit.genes import match_genes, spellings
from paretope.toolkit.profiles import profile_table, specificity
from paretope.toolkit.resources import named_columns, read_resource

_COLUMNS = {"ligand": ("source_genesymbol", "source"), "receptor": ("target_genesymbol", "target")}


@dataclass(frozen=True)
class Crosstalk(Characterizer):
    """List the ligands specific to one archetype whose receptors are specific to one."""

    contract = 1
    supports = ("profiles",)
    doi = "10.1038/s44320-026-00209-6"

    resource: Annotated[
        str | Path | pd.DataFrame,
        Field(
            description="The ligand-receptor pairs come from here. Give the name of a LIANA "
            "resource, such as mouseconsensus, or a table or file with the columns "
            "ligand and receptor."
        ),
    ] = "consensus"
    min_score: Annotated[
        float,
        Field(
            ge=0,
            description="A ligand and its receptor must each exceed this specificity for their "
            "archetype.",
        ),
    ] = 0.1
    encoding: Annotated[
        str | None, Field(description="The file has this encoding, if it is not UTF-8.")
    ] = None

    @classmethod
    def example_parameters(cls, adata: Any) -> dict[str, Any]:
        """Pair the planted markers with each other."""
        markers = adata.uns["gene_sets"]["target"].to_numpy()
        return {"resource": pd.DataFrame({"ligand": markers[1:], "receptor": markers[:-1]})}

    def characterize(self, subject: Subject | Published, context: Context) -> Findings:
        """Return one row a pair, with the sender as `archetype`, and the network's edges."""
        context.check()
        if len(subject.names) < 2:
            raise InputError("crosstalk needs at least 2 archetypes.")
        pairs = named_columns(self._table(), _COLUMNS, "A ligand-receptor table").drop_duplicates()
        profiles = profile_table(subject, context)
        names = spellings(subject, profiles.columns)
        partners = pd.Index(pairs.to_numpy().ravel()).unique().to_series()
        # An underscore joins the subunits of a complex, unless the whole is a gene's name.
        subunits = (
            partners.str.split("_").mask(partners.isin(np.concatenate(names)), partners).explode()
        )
        codes, genes = subunits.factorize()
        places = match_genes(names, [pd.Index(genes)], "the resource", context, at_least=2)[codes]
        margins = np.where(places >= 0, specificity(profiles.to_numpy())[:, places], -np.inf)
        weakest = pd.DataFrame(margins.T, subunits.index, subject.names).groupby(level=0).min()
        owner, margin = weakest.idxmax(axis=1), weakest.max(axis=1)
        ligand, receptor = pairs["ligand"], pairs["receptor"]
        table = pd.DataFrame(
            {
                "archetype": ligand.map(owner),
                "feature": ligand + " → " + receptor,
                "score": np.minimum(ligand.map(margin), receptor.map(margin)),
                "ligand": ligand,
                "receptor": receptor,
                "receiver": receptor.map(owner),
                "ligand_specificity": ligand.map(margin),
                "receptor_specificity": receptor.map(margin),
            }
        )
        table = table[table["score"] > self.min_score].sort_values(
            "score", ascending=False, kind="stable"
        )
        network = table.groupby(["archetype", "receiver"]).size().reset_index(name="n_pairs")
        return Findings(table, {"network": network})

    def _table(self) -> pd.DataFrame:
        if isinstance(self.resource, pd.DataFrame):
            return self.resource
        path = Path(self.resource).expanduser()
        if path.suffix or path.is_file():
            return read_resource(path, self.encoding)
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
