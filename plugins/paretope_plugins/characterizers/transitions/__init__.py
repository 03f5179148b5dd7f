"""The flow of cells between archetypes, along a transition matrix or a pseudotime."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from paretope.errors import InputError
from paretope.plugins import Characterizer, Context, Findings, ObsColumn, ObspKey, Subject
from paretope.toolkit import Array
from paretope.toolkit.stats import adjust
from paretope_plugins.characterizers.transitions.patches import Changes, p_values, patches_of
from paretope_plugins.characterizers.transitions.steps import Edges, along_matrix, along_pseudotime

_USUAL_MATRICES = ("T_fwd", "velocity_graph")  # CellRank's and scVelo's
_SHARPNESS = 10  # scVelo's default scale from cosines to chances
_MIN_CELLS = 100
_MIN_MIXED = 0.4  # of the patch's most mixed pair, for the patch to count in a pair's test
_MIN_HANDED_ON = 0.2  # the least ratio between the one's loss and the other's gain


@dataclass(frozen=True)
class Transitions(Characterizer):
    """Find the flow between archetypes, from CellRank's or scVelo's matrix or a pseudotime."""

    contract = 1

    matrix: Annotated[
        ObspKey | None,
        Field(
            description="The transitions, in obsp or uns, from rows to columns. By default they "
            "are CellRank's T_fwd, or else scVelo's velocity_graph."
        ),
    ] = None
    pseudotime: Annotated[
        ObsColumn | None,
        Field(description="This column of obs orders the cells, in place of a matrix."),
    ] = None
    alpha: Annotated[
        float, Field(gt=0, lt=1, description="Flows and roles need this false discovery rate.")
    ] = 0.05

    @classmethod
    def example_parameters(cls, adata: Any) -> dict[str, Any]:
        """Let the cells head for the first program."""
        return {"pseudotime": "program0"}

    def characterize(self, subject: Subject, context: Context) -> Findings:
        """Return each archetype's net gain and role, and each pair's net flow as `flows`."""
        usage, k = subject.usage, len(subject.names)
        if self.matrix is not None and self.pseudotime is not None:
            raise InputError("Give either matrix or pseudotime, and not both.")
        if k < 2 or len(usage) < _MIN_CELLS:
            raise InputError(
                f"A flow needs 2 archetypes and {_MIN_CELLS} cells; got {k} and {len(usage)}."
            )
        context.check()
        patches = patches_of(usage, context.rng)
        if (name := self.pseudotime) is not None:
            changes = along_pseudotime(usage, patches, _times(subject.column(name), context))
        else:
            keys = subject.annotations.graph_keys
            name = self.matrix or _usual_matrix(keys)
            cosines = name.endswith("_graph") and f"{name}_neg" in keys
            blocks = partial(_edges, subject, name, cosines, context)
            changes = along_matrix(subject, patches, blocks, cosines, context)

        sizes = patches.sum(axis=1).clip(min=1)[:, None]
        flows = self._flows(subject, changes, patches @ usage / sizes)
        table = self._balance(subject, changes, flows).assign(along=name)
        return Findings(table, {"flows": flows})

    def _flows(self, subject: Subject, changes: Changes, centres: Array) -> pd.DataFrame:
        """Give each pair a row, in the direction of its net flow."""
        net, names = changes.net.sum(axis=1), np.array(subject.names, object)
        steps = centres.T @ net / len(subject.usage)
        moved, pairs = steps - steps.T, np.array(np.triu_indices(len(names), 1))
        start, end = pairs = np.where(moved[*pairs] >= 0, pairs, pairs[::-1])
        mixed = centres[:, start] * centres[:, end]
        counted = mixed > _MIN_MIXED * mixed.max(axis=1, keepdims=True)
        weights = counted[:, None] * np.stack([-centres[:, end], centres[:, start]], axis=1)
        # The one must lose and the other gain, or a flow would implicate every bystander.
        handed = np.sum(weights * net[:, pairs], axis=0)
        p_value = p_values(changes, pairs, weights)
        p_value = np.maximum(p_value, handed.min(axis=0) <= _MIN_HANDED_ON * handed.max(axis=0))
        table = pd.DataFrame(
            {"archetype": names[start], "receiver": names[end], "score": moved[start, end]}
        )
        table["share"] = table["score"] / (table["score"].sum() or 1)
        table = table.assign(p_value=p_value, p_adjusted=adjust(p_value))
        table["significant"] = table["p_adjusted"] <= self.alpha
        return table.sort_values("score", ascending=False, kind="stable", ignore_index=True)

    def _balance(self, subject: Subject, changes: Changes, flows: pd.DataFrame) -> pd.DataFrame:
        """Give each archetype a row, with what it gains and loses."""
        names = list(subject.names)
        gain = changes.net.sum(axis=(0, 1)) / len(subject.usage)
        everywhere = np.ones((len(changes.net), 1, len(names)))
        p_value = p_values(changes, np.arange(len(names))[None], everywhere)
        p_adjusted = adjust(p_value)
        inflow, outflow = (
            flows.groupby(end)["score"].sum().reindex(names, fill_value=0.0).to_numpy()
            for end in ("receiver", "archetype")
        )
        found = flows[flows["significant"]]
        passage = np.isin(names, found["receiver"]) & np.isin(names, found["archetype"])
        clear = p_adjusted <= self.alpha
        role = np.select([passage, ~clear, gain > 0], ["passage", "unclear", "sink"], "source")
        columns = {"score": gain, "p_value": p_value, "p_adjusted": p_adjusted}
        columns |= {"inflow": inflow, "outflow": outflow, "role": role.astype(object)}
        return pd.DataFrame({"archetype": names, "feature": "net gain", **columns})


def _usual_matrix(keys: list[str]) -> str:
    for name in _USUAL_MATRICES:
        if name in keys:
            return name
    raise InputError(
        "There is no T_fwd from CellRank and no velocity_graph from scVelo. Call the kernel's "
        "write_to_adata(), name a column of obs as pseudotime, or name another matrix"
        + (f" from: {', '.join(keys)}." if keys else ".")
    )


def _edges(subject: Subject, name: str, cosines: bool, context: Context) -> Iterator[Edges]:
    """Yield a matrix's edges, with chances that sum to one for each cell that has any."""
    first, blocks = 0, subject.annotations.graph_blocks(name)
    if cosines:  # scVelo keeps the negative ones apart
        blocks = map(operator.add, blocks, subject.annotations.graph_blocks(f"{name}_neg"))
    for block in blocks:
        context.check()
        block.sum_duplicates()
        weights = block.data.astype(np.float64)
        weights = np.exp(_SHARPNESS * weights) if cosines else weights
        if not np.all(np.isfinite(weights) & (weights >= 0)):
            raise InputError(
                f"{name!r} has negative, infinite or missing values, so it holds no transition "
                "probabilities. Name CellRank's matrix, or scVelo's velocity_graph."
            )
        starts = np.repeat(np.arange(block.shape[0]), np.diff(block.indptr))
        totals = np.bincount(starts, weights).clip(min=1e-300)
        yield Edges(first + starts, block.indices, weights / totals[starts])
        first += block.shape[0]


def _times(column: pd.Series, context: Context) -> Array:
    """Return a pseudotime as numbers, which are not finite for a cell that has none."""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        column = column.cat.codes.where(column.notna()).rename(column.name)
    try:
        times = column.astype("Float64").to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError):
        raise InputError(
            f"The pseudotime {column.name!r} must hold numbers or ordered categories."
        ) from None
    known = times[np.isfinite(times)]
    if len(known) < _MIN_CELLS or np.ptp(known) == 0:
        raise InputError(
            f"The pseudotime {column.name!r} must vary, and be known for {_MIN_CELLS} cells."
        )
    if missing := len(times) - len(known):
        context.note(f"{missing:,} cells have no finite pseudotime, and take no steps.")
    return times
