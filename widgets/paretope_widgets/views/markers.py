"""The genes that passed the test of `markers`, in figures that a reader can picture."""

from dataclasses import dataclass

import pandas as pd

from paretope.plugins import Findings, Page, Plot, Result, View
from paretope_widgets.plots.findings import bars, feature_labels

_N_ROWS, _N_EACH = 40, 10  # of the table of all archetypes
_N_NAMED = 3


@dataclass(frozen=True)
class MarkersView(View):
    """List each archetype's markers, with their fold changes and how many cells express them."""

    contract = 1

    def show(self, result: Result) -> Page:
        """Return all markers of the chosen archetype, or else the best of each."""
        found, chosen, unit = result.findings, result.archetype, result.placement.unit
        if (k := result.placement.n_archetypes) == 1:
            return Page("Markers", on_cards=False)
        passed, plots, details = found.top(len(found.table)), [], {}
        if chosen is None:
            counted = f"The archetypes have {_markers(len(passed))}"
            listed = found.top(min(_N_EACH, max(_N_ROWS // k, 1)))
        else:
            listed = passed[passed["archetype"] == chosen]
            counted = f"{chosen} has {_markers(len(listed))}"
            plots = [Plot(f"The best markers of {chosen}.", lambda ax: bars(found, chosen, ax=ax))]
            details = {"All that were tested, markers or not": _readable(result.rows)}
        alpha = found.record["characterizer"]["parameters"]["alpha"]
        sentences = [f"{counted}, at a false discovery rate of {100 * alpha:g}%."]
        if len(listed):
            sentences += ["The best of each are listed."] * (chosen is None)
            sentences += [f"The {unit} that an archetype dominates are compared with the rest."]
        for kind, table in found.details.items():
            rows = Findings(table).top(len(table))
            rows = rows if chosen is None else rows[rows["archetype"] == chosen]
            sentences += [_of_modality(kind, rows)]
            details[f"Markers among the {kind}"] = _readable(rows)
        return Page("Markers", sentences, plots, _readable(listed), details)


def _of_modality(kind: str, rows: pd.DataFrame) -> str:
    best = rows.groupby("archetype", observed=True).head(_N_NAMED)
    groups = best.groupby("archetype", observed=True)
    named = "; ".join(f"{', '.join(feature_labels(own))} for {name}" for name, own in groups)
    lead = f"Among the {kind} there {'is' if len(rows) == 1 else 'are'} {_markers(len(rows))}"
    return f"{lead}, led by {named}." if named else f"{lead}."


def _markers(n: int) -> str:
    return f"{n:,} marker{'s' * (n > 1)}" if n else "no markers"


def _readable(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the columns to show. Scaled values and traits have means, but no ratios or zeros."""
    if rows["log2_fold_change"].notna().any():
        levels = {
            "log₂ fold change": rows["log2_fold_change"],
            "Expressing, %": 100 * rows["fraction_expressing"],
            "In the rest, %": 100 * rows["fraction_expressing_rest"],
        }
    else:
        levels = {"Mean": rows["mean"], "In the rest": rows["mean_rest"]}
    names = {"Archetype": rows["archetype"], "Feature": feature_labels(rows)}
    return pd.DataFrame({**names, **levels, "Score": rows["score"], "q": rows["p_adjusted"]})
