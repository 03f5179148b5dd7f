"""The report's methods, written from what was stored."""

from collections.abc import Mapping
from typing import Any

import paretope as pt

_NORMALISATION = {
    "counts": "Counts were scaled to the median depth and transformed with log(1 + x).",
    "log": "The values were already log-normalised.",
    "scaled": "The values were already scaled.",
    "traits": "Each trait was standardised.",
}


def methods(
    fit: pt.Fit,
    findings: Mapping[str, pt.Findings],
    selection: pt.Selection | None,
    preprocessing: pt.Preprocessing | None,
) -> dict[str, Any]:
    """Return a paragraph, and a row for each plugin that ran."""
    record, sentences = fit.record, []
    if preprocessing is not None:
        before = preprocessing.record
        what = "traits" if before["values"] == "traits" else "variable genes"
        sentences += [
            _NORMALISATION[before["values"]],
            f"Principal components were computed from {before['n_variable']:,} {what}.",
        ]
        if before["dimension_rule"]:
            sentences.append(f"{len(before['dims'])} stood above those of shuffled data.")
        if before["batch_key"]:
            sentences.append(f"Harmony merged the batches in {before['batch_key']}.")
    settings = [f"seed {record['random_state']}"] if record["random_state"] is not None else []
    settings += [f"delta {record['delta']:g}"]
    settings += [f"{record['robust']} weights"] if record["robust"] else []
    settings += [f"best of {record['n_restarts']} starts"] if record["n_restarts"] > 1 else []
    sentences.append(
        f"{fit.n_archetypes} archetypes were fitted to {len(record['dims'])} dimensions of "
        f"{record['use_rep']} with paretope {record['paretope']} ({', '.join(settings)})."
    )
    steps = [
        (kind, record[kind]) for kind in ("coreset", "initializer", "optimizer") if kind in record
    ]
    steps += [("criterion", each) for each in (selection.record["criteria"] if selection else ())]
    steps += [("characterizer", found.record["characterizer"]) for found in findings.values()]
    notes = [f"{name}: {note}" for name, found in findings.items() for note in found.notes]
    return {"paragraph": " ".join(sentences), "steps": steps, "notes": notes}
