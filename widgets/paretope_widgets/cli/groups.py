"""`paretope run --groupby`."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from anndata import AnnData

import paretope as pt
from paretope_widgets.cli.output import say
from paretope_widgets.cli.steps import Steps
from paretope_widgets.page.groups import overview

# It gets the cells and a way to print, and returns the tissue if it has mapped one.
Analysis = Callable[[AnnData, Steps, Callable[[str], None]], AnnData | None]


class _Kept(Steps):
    """Keeps its failures to be reported later, since a dask worker's output reaches nobody."""

    def __init__(self) -> None:
        self.failures: list[tuple[str, str, bool]] = []

    def fail(self, name: str, reason: str, asked: bool) -> None:
        self.failures.append((name, reason, asked))


def analyse_groups(groups: pt.Groups, analysis: Analysis, k: int | None, steps: Steps) -> None:
    """Run the analysis on each group, and report the steps that failed."""
    failures = groups.apply(partial(_failures, analysis))
    n_failed = Counter(step for own in failures.values() for step, _, _ in own)
    for name, own in failures.items():
        for step, reason, asked in own:
            # Some groups will lack the cells or samples for a step that the others allow.
            steps.fail(f"{step} in {name}", reason, asked and n_failed[step] == len(failures))
    for name in groups.failures:
        steps.fail(name, "It is listed in the report.", asked=groups[name].n_obs > (k or 0))


def _failures(analysis: Analysis, group: AnnData) -> list[tuple[str, str, bool]]:
    analysis(group, steps := _Kept(), lambda _: None)
    return steps.failures


def print_groups(groups: pt.Groups) -> None:
    """Print what the report's overview says."""
    said = overview(groups, "archetypes")
    say("\n".join(said["opening"]))
    for row in (row for row in said["rows"] if row["archetypes"]):
        say(f"{row['group']}, {row['n_cells']:,} cells: {row['outcome']}")
        for each in row["archetypes"]:
            say(f"  {each['name']} ({each['verdict']}) {each['genes']}".rstrip())
    say(said["recurrence"])
    for name, members in said["programs"].items():
        places = ", ".join(f"{each['group']} {each['archetype']}" for each in members)
        say(f"  {name} ({members[0]['genes']}): {places}")
