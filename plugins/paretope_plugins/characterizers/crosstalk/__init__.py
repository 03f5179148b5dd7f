"""Signals between archetypes."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from paretope.errors import InputError
from paretope.plugins import Characterizer, Context, Findings, Published, Subject
from paretope.toolkit.genes import spellings
from paretope.toolkit.profiles import profile_table, specificity
from paretope_plugins.characterizers.crosstalk.pairs import (
    Encoding,
    Resource,
    planted_pairs,
    read_pairs,
)


@dataclass(frozen=True)
class Crosstalk(Characterizer):
    """List the ligands specific to one archetype whose receptors are specific to one."""

    contract = 1
    supports = ("profiles",)
    doi = "10.1038/s44320-026-00209-6"

    resource: Resource = "consensus"
    min_score: Annotated[
        float,
        Field(
            ge=0,
            description="A ligand and its receptor must each exceed this specificity for their "
            "archetype.",
        ),
    ] = 0.1
    encoding: Encoding = None

    @classmethod
    def example_parameters(cls, adata: Any) -> dict[str, Any]:
        """Pair the planted markers with each other."""
        return {"resource": planted_pairs(adata)}

    def characterize(self, subject: Subject | Published, context: Context) -> Findings:
        """Return one row a pair, with the sender as `archetype`, and the network's edges."""
        context.check()
        if len(subject.names) < 2:
            raise InputError("crosstalk needs at least 2 archetypes.")
        profiles = profile_table(subject, context)
        pairs, subunits = read_pairs(
            self.resource, self.encoding, spellings(subject, profiles.columns), context
        )
        places = subunits.to_numpy()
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
