"""One verdict for each archetype, with its evidence. `docs/usage.md` has the rules."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from paretope.errors import InputError
from paretope.plugins import Cells, Characterizer, Context, Criterion, Findings, Subject, create
from paretope.toolkit import Array
from paretope_plugins.characterizers.verdicts import geometry, technical
from paretope_plugins.characterizers.verdicts.geometry import Flag

_DOUBTS = {
    "noise": "no dimension stands above noise",
    "replication": "it does not replicate",
    "mixture": "it is only a mixture of others",
    "markers": "it has no markers",
    "outlier": "it rests on outliers",
    "donor": "it rests on one sample",
    "unused": "no cell needs it",
    "duplicate": "it repeats another",
}
_FOLLOWS = {
    "depth": "sequencing depth",
    "mitochondrial": "the mitochondrial share",
    "ribosomal": "the ribosomal share",
    "cell_cycle": "the cell cycle",
    "stress": "dissociation stress",
    "doublets": "the depth of doublets",
}
_MIN_OWN_MARKERS = 5
_MIN_CELLS = 50  # for markers, and for what an archetype follows
_CARRIES = 3  # cells that an archetype dominates in a sample


@dataclass(frozen=True)
class Verdicts(Characterizer):
    """Say whether each archetype is reliable, doubtful or possibly technical, and why."""

    contract = 1

    def characterize(self, subject: Subject, context: Context) -> Findings:
        """Return a row for each archetype, and its flags as a detail."""
        context.check()
        # The default seed of `characterize`, so that `markers` later finds the very same genes.
        k, quiet = len(subject.names), replace(Context.seeded(0, context.cancel), quiet=True)
        sample, nearest = subject.sample, geometry.nearest_cells(subject.sample.usage)
        judge: Any = create(Criterion, "paretope:replication")
        table = judge.evidence(subject.basis, subject.positions, quiet)
        flags = list(geometry.dimension_flags(subject.basis.n_signal, k))
        table = table.assign(n_markers=np.nan, markers="", excused=False)
        if k > 1:
            flags += geometry.geometry_flags(subject)
            for name in sample.annotations.sample_keys:
                flags += geometry.sample_flags(nearest, sample.annotations.obs[name])
            if subject.basis.sample.expression is not None and len(sample.usage) >= _MIN_CELLS:
                flags += _from_genes(sample, nearest, table, quiet)
            flags += _from_figures(table)
        table = _with_carriers(subject, table)
        kinds = [[kind for owner, kind, _ in flags if owner in (own, None)] for own in range(k)]
        expression = subject.basis.expression
        unit = "row" if expression is not None and expression.values == "traits" else "cell"
        rows = list(zip(table.to_dict("records"), kinds, strict=True))
        table = table.assign(
            verdict=[_verdict(*row) if k > 1 else "the mean of all cells" for row in rows],
            evidence=[_evidence(*row, unit) for row in rows],
            follows=[", ".join(kind for kind in own if kind in _FOLLOWS) for own in kinds],
        )
        named = [(None if own is None else subject.names[own], *rest) for own, *rest in flags]
        head = {"archetype": subject.names, "feature": "replication", "score": table["replication"]}
        first = ["verdict", "evidence"]
        table = table[[*first, *table.columns.difference([*first, "excused"], sort=False)]]
        return Findings(
            pd.concat([pd.DataFrame(head), table], axis=1),
            {"flags": pd.DataFrame(named, columns=["archetype", "flag", "message"], dtype=object)},
        )


def _from_genes(
    sample: Subject, nearest: list[Array], table: pd.DataFrame, context: Context
) -> list[Flag]:
    """Add the markers to `table`, and return the flags of what each archetype follows.

    An archetype is `excused` for what it follows if it has strong markers of other kinds.
    """
    expression, markers = sample.expression, [np.empty(0, int)] * len(nearest)
    if expression.values == "traits":
        return []
    masks = technical.signature_genes(expression)
    with suppress(InputError):  # too few genes vary
        plugin = create(Characterizer, "paretope:markers", sample_key=None)
        top = plugin.characterize(sample, context).top(len(expression.genes))
        markers = [
            expression.genes.get_indexer(top["feature"][top["archetype"] == name])
            for name in sample.names
        ]
        strong = top["feature"][~(top["log2_fold_change"] < 1)]
        own = expression.genes.isin(strong) & ~masks.any(axis=1)
        table["n_markers"] = list(map(len, markers))
        table["excused"] = [own[genes].sum() >= _MIN_OWN_MARKERS for genes in markers]
        table["markers"] = [", ".join(expression.spellings[-1][genes[:3]]) for genes in markers]
    if expression.values == "scaled":
        return []
    flags = list(
        technical.depth_flags(expression.depth, sample.usage, nearest, table["distinct"].to_numpy())
    )
    for flag, grave in technical.signature_flags(expression, masks, nearest, markers):
        flags.append(flag)
        table.loc[flag[0], "excused"] &= not grave
    return flags


def _from_figures(table: pd.DataFrame) -> list[Flag]:
    flags: list[Flag] = []
    for k, row in enumerate(table.to_dict("records")):
        if np.isnan(row["replication"]):
            flags.append((k, "replication", "cannot be sought again, as there are too few cells."))
        elif not row["replicates"]:
            found = _correlation(row)
            flags.append((k, "replication", f"is not found again in halves of the data {found}."))
        elif not row["distinct"]:
            flags.append((k, "mixture", "hardly differs from a mixture of the other archetypes."))
        if row["n_markers"] == 0:
            flags.append((k, "markers", "has no marker gene."))
    return flags


def _correlation(row: dict[str, Any]) -> str:
    return f"(r = {np.floor(100 * row['replication']) / 100:.2f})"


def _with_carriers(subject: Subject, table: pd.DataFrame) -> pd.DataFrame:
    """Add how many cells each archetype dominates, and in how many samples it has a few."""
    k, annotations = len(subject.names), subject.annotations
    dominant = Cells(subject.usage).stack(lambda block: block.values.argmax(axis=1))
    table = table.assign(n_cells=np.bincount(dominant, minlength=k), n_samples=np.nan, of=0)
    for name in annotations.sample_keys[:1]:
        codes, labels = pd.factorize(annotations.obs[name])
        known = codes >= 0
        sizes = np.bincount(codes[known] * k + dominant[known], minlength=k * len(labels))
        table["n_samples"] = (sizes.reshape(-1, k) >= _CARRIES).sum(axis=0)
        table["of"] = len(labels)
    return table.rename(columns={"of": "n_all_samples"})


def _verdict(row: dict[str, Any], kinds: list[str]) -> str:
    follows = (_FOLLOWS.keys() & kinds) - {"cell_cycle"}
    if "doublets" in follows or (follows and not row["excused"]):
        return "possibly technical"
    return "doubtful" if _DOUBTS.keys() & kinds else "reliable"


def _evidence(row: dict[str, Any], kinds: list[str], unit: str) -> str:
    """Return one sentence, with the reasons for doubt first."""
    clauses = [_DOUBTS[kind] for kind in dict.fromkeys(kinds) if kind in _DOUBTS]
    figure = f" {_correlation(row)}"
    if "replication" in kinds:
        too_few = np.isnan(row["replication"])
        place = clauses.index(_DOUBTS["replication"])
        clauses[place] = "there are too few cells to tell" if too_few else clauses[place] + figure
    elif row["replicates"]:
        clauses.append(f"it replicates{figure}")
    if row["n_markers"] > 0:
        n = int(row["n_markers"])
        clauses.append(f"it has {n:,} marker{'s' * (n > 1)} ({row['markers']}{', …' * (n > 3)})")
    carriers = f"it dominates {row['n_cells']:,} {unit}{'s' * (row['n_cells'] != 1)}"
    if row["n_all_samples"]:
        some = f"{row['n_samples']:.0f} of {row['n_all_samples']} samples"
        carriers += f", and at least {_CARRIES} in {some}"
    clauses.append(carriers)
    if follows := [words for kind, words in _FOLLOWS.items() if kind in kinds]:
        clauses.append(f"it follows {' and '.join(follows)}")
    return f"{'; '.join(clauses)}."
