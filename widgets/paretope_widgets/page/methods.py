"""The report's methods, written from what was stored."""

from importlib.metadata import version
from typing import Any

import paretope as pt

_PAPERS = [
    ("10.1038/s44320-026-00209-6", "The workflow: Schäfer et al., Molecular Systems Biology, 2026"),
    (
        "10.1371/journal.pcbi.1010025",
        "The network: Wang and Zhao, PLOS Computational Biology, 2022",
    ),
]
_NORMALISATION = {
    "counts": "Counts were scaled to the median depth and transformed with log(1 + x).",
    "log": "The values were already log-normalised.",
    "scaled": "The values were already scaled.",
    "traits": "Each trait was standardised.",
}


def methods(
    fit: pt.Fit,
    findings: list[tuple[str, pt.Findings]],
    selection: pt.Selection | None,
    preprocessing: pt.Preprocessing | None,
    mapped: list[pt.Placement],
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
    if "niches" in record:
        sentences.append(f"Each neighbourhood had {record['niches']['n_neighbors']} cells.")
    libraries = (f"{name} {version(name)}" for name in ("anndata", "numba", "numpy", "scipy"))
    sentences.append(f"This report was made with {', '.join(libraries)}.")
    steps: list[tuple[str, Any]] = [
        (kind, record[kind]) for kind in ("coreset", "initializer", "optimizer") if kind in record
    ]
    steps += [("criterion", each) for each in (selection.record["criteria"] if selection else ())]
    steps += [("characterizer", found.record["characterizer"]) for _, found in findings]
    steps += [("mapper", placed.record["mapper"]) for placed in mapped]
    papers = dict(_PAPERS) if record["optimizer"]["name"] == "scaanet" else dict(_PAPERS[:1])
    notes = [f"{name}: {note}" for name, found in findings for note in found.notes]
    return {"paragraph": " ".join(sentences), "steps": steps, "notes": notes, "papers": papers}
