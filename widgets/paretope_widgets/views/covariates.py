"""The findings of `covariates`, as the shares and means that were measured."""

from dataclasses import dataclass
from typing import Any

from paretope.plugins import Page, Result, View
from paretope_widgets.views.generic import Generic

_N_SAID = 3  # covariates in an archetype's sentence
_COLUMNS = {
    "archetype": "Archetype",
    "feature": "Covariate",
    "mean": "Mean or share near it",
    "mean_all": "In all",
    "score": "Score",
    "p_value": "p",
    "p_adjusted": "q",
}


@dataclass(frozen=True)
class CovariatesView(View):
    """Say how the cells near each archetype differ from all cells."""

    contract = 1

    def show(self, result: Result) -> Page:
        """Return a sentence for each archetype that stands out, and the tests, the best first."""
        unit, rows = result.placement.unit, result.rows
        if "mean_all" not in rows:  # release 0.2.0 stored nothing to compare with
            return Generic().show(result)
        rows = rows.sort_values("p_value", kind="stable", ignore_index=True)
        passed = rows["p_adjusted"] <= 0.05
        # That one category is rare mostly repeats that another is common.
        clear = rows[passed & ((rows["category"] == "") | (rows["score"] > 0))]
        sentences = [
            f"Among the {unit} near {name}, "
            f"{'; '.join(map(_difference, own.head(_N_SAID).to_dict('records')))}."
            for name, own in clear.groupby("archetype", observed=True)
        ]
        verdict = "The differences listed are" if passed.any() else "No difference is"
        sentences.append(f"{verdict} significant at a false discovery rate of 5%.")
        table = rows[list(_COLUMNS)].rename(columns=_COLUMNS)
        plots, details = Generic().show(result).plots, {"All covariates": table}
        return Page("Covariates", sentences, plots, table[passed], details)


def _difference(row: dict[Any, Any]) -> str:
    column, near, overall = row["column"], row["mean"], row["mean_all"]
    if row["category"]:
        return f"{column} is {row['category']} in {near:.0%} (overall {overall:.0%})"
    return f"the mean {column} is {near:,.5g} (overall {overall:,.5g})"
