"""The report's methods, written from what was stored."""

from importlib.metadata import version
from typing import Any

import paretope as pt
from paretope.plugins import Result
from paretope_widgets.views.pca import upgraded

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
    findings: list[Result],
    selection: pt.Selection | None,
    preprocessing: pt.Preprocessing | None,
    mapped: list[pt.Placement],
) -> dict[str, Any]:
    """Return a paragraph, and a row for each plugin that ran."""
    record, sentences, steps = fit.record, [], list[tuple[str, Any]]()
    if preprocessing is not None:
        before = upgraded(preprocessing.record)
        steps.append(("embedder", embedder := before["embedder"]))
        own = before["methods"] or f"The embedder was {embedder['name']}: {embedder['summary']}"
        if recovered := before.get("recovered"):
            sentences.append("The counts were recovered from normalised values.")
        sentences += [_NORMALISATION["counts" if recovered else before["values"]], own]
    settings = [f"seed {record['random_state']}"] if record["random_state"] is not None else []
    settings += [f"delta {record['delta']:g}"]
    settings += [f"{record['robust']} weights"] if record["robust"] else []
    settings += [f"best of {record['n_restarts']} starts"] if record["n_restarts"] > 1 else []
    fitted = "One archetype was" if fit.n_archetypes == 1 else f"{fit.n_archetypes} archetypes were"
    sentences.append(
        f"{fitted} fitted to {len(record['dims'])} dimensions of "
        f"{record['use_rep']} with paretope {record['paretope']} ({', '.join(settings)})."
    )
    if selection is not None and selection.recommended == fit.n_archetypes:
        sentences.append(selection.reason)
    if "refiner" in record:
        sentences.append(
            f"The usages were then refined by the optimizer {record['refiner']['name']}."
        )
    if "niches" in record:
        sentences.append(neighbourhood(fit))
    libraries = (f"{name} {version(name)}" for name in ("anndata", "numba", "numpy", "scipy"))
    sentences.append(f"This report was made with {', '.join(libraries)}.")
    steps += [
        (kind, record[kind])
        for kind in ("coreset", "initializer", "optimizer", "refiner")
        if kind in record
    ]
    steps += [("criterion", each) for each in (selection.record["criteria"] if selection else ())]
    steps += [("characterizer", each.findings.record["characterizer"]) for each in findings]
    steps += [("mapper", placed.record["mapper"]) for placed in mapped]
    cited = {_PAPERS[0][0], record["optimizer"]["doi"]}
    papers = {doi: paper for doi, paper in _PAPERS if doi in cited}
    notes = [f"{each.name}: {note}" for each in findings for note in each.findings.notes]
    return {"paragraph": " ".join(sentences), "steps": steps, "notes": notes, "papers": papers}


def mapped_methods(placed: pt.Placement, findings: list[Result]) -> dict[str, Any]:
    """Return the same for cells that were only mapped."""
    record, mapper = placed.record, placed.record["mapper"]
    saved = f" of {record['saved']['n_cells']:,} cells" if "saved" in record else ""
    paragraph = (
        f"The archetypes of a reference{saved} were mapped with paretope {record['paretope']}, by "
        f"its mapper {mapper['name']}."
    )
    steps = [("characterizer", each.findings.record["characterizer"]) for each in findings]
    return {
        "paragraph": paragraph,
        "steps": [("mapper", mapper), *steps],
        "notes": [],
        "papers": {},
    }


def neighbourhood(fit: pt.Fit) -> str:
    """Say what a fit of niches averaged."""
    own = fit.record["niches"]
    what = "expression" if own["by"] is None else f"“{own['by']}”"
    if own.get("radius"):
        return f"Each neighbourhood is the mean of {what} within a radius of {own['radius']:g}."
    return f"Each neighbourhood is the mean of {what} in {own['n_neighbors']} cells."
