"""Analysing each group of cells, such as each cell type, on its own."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial, wraps
from typing import Any, ParamSpec, Protocol, TypeVar, cast, overload

import pandas as pd
from anndata import AnnData

from paretope._store.fits import Fit, get_fit
from paretope._store.foreign import takes_containers
from paretope._store.groups import Grouping, stored_groupings
from paretope._store.matrices import has_expression
from paretope._store.tables import get_selection
from paretope._verbs.match import profiles_of
from paretope._verbs.recurring import recurring
from paretope._verbs.spreading import outcomes
from paretope.errors import InputError, NoFitError, OutOfDateError, unknown
from paretope.plugins import Context
from paretope.toolkit import workers

MIN_CELLS = 20

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Returned = TypeVar("Returned", covariant=True)
Preparation = Callable[[Grouping, Mapping[str, Any]], Callable[[AnnData], None] | None]


class Groups(Mapping[str, AnnData]):
    """The groups of one column by their names, each as an AnnData with its own results.

    Every function and plot takes such an AnnData. It is a copy, so only `apply` stores anything.
    """

    def __init__(self, adata: AnnData, groupby: str) -> None:
        self.adata = adata
        """The AnnData of all cells."""
        self.groupby = groupby
        """The column of `obs` that names the groups."""
        self._grouping = Grouping(adata, groupby)
        self._subsets: dict[str, AnnData] = {}

    def __getitem__(self, name: str) -> AnnData:
        if (name := str(name)) not in self:
            raise KeyError(str(unknown("group", name, self)))
        if name not in self._subsets:
            self._subsets[name] = self._grouping.subset(name)
        return self._subsets[name]

    def __contains__(self, name: object) -> bool:
        return str(name) in self._grouping.rows

    def __iter__(self) -> Iterator[str]:
        return iter(self._grouping.rows)

    def __len__(self) -> int:
        return len(self._grouping.rows)

    def __repr__(self) -> str:
        return self.overview().drop(columns="reason").to_string(index=False)

    @property
    def failures(self) -> dict[str, str]:
        """The error that ended the latest analysis, for each group that had one."""
        return {name: why for name in self if (why := self._grouping.failure(name))}

    def apply(
        self, function: Callable[[AnnData], Result], *, cancel: threading.Event | None = None
    ) -> dict[str, Result]:
        """Call a function with each group's AnnData, and store the results that its verbs leave.

        A group that has under 20 cells, or whose analysis fails, is noted and is missing from what
        is returned. If all fail, the largest one's error is raised and nothing is stored. With a
        dask client active, the groups are spread over its workers.
        """
        grouping, context = Grouping(self.adata, self.groupby), Context.seeded(cancel=cancel)
        grouping.require_free()
        sizes = {name: len(rows) for name, rows in grouping.rows.items()}
        # The largest go first, so that no worker begins one when the others are done.
        names = sorted((n for n in sizes if sizes[n] >= MIN_CELLS), key=lambda n: -sizes[n])
        if not names:
            raise InputError(
                f"No group of obs[{self.groupby!r}] has {MIN_CELLS} cells, which an analysis "
                "needs. Group by a column of labels, such as the cell types."
            )
        done, noted = {}, dict[str, list[str]]()
        with context.progress("Analysing each group", len(names)) as advance:
            for outcome, name in zip(
                outcomes(function, grouping, names, context), names, strict=True
            ):
                done[name] = outcome
                for text in dict.fromkeys(outcome.notes):
                    noted.setdefault(text, []).append(name)
                advance()
        for text, those in noted.items():
            everywhere = len(those) == len(done) > 1
            context.note(f"{'Each group' if everywhere else ', '.join(those)}: {text}")
        errors = {name: each.error for name, each in done.items() if each.error is not None}
        if len(errors) == len(done):
            raise errors[names[0]]
        results = {name: done[name].results if name in done else {} for name in sizes}
        grouping.store(results, {name: str(error) for name, error in errors.items()})
        self._grouping, self._subsets = Grouping(self.adata, self.groupby), {}
        for name, error in errors.items():
            context.note(f"{name} failed: {error}")
        if small := [f"{name} ({size})" for name, size in sizes.items() if name not in done]:
            context.note(f"Left out for having under {MIN_CELLS} cells: {', '.join(small)}.")
        if n_unlabelled := self.adata.n_obs - sum(sizes.values()):
            context.note(f"{n_unlabelled:,} cells have no {self.groupby}, and are in no group.")
        return {name: done[name].value for name in sizes if name in done and name not in errors}

    def overview(self, key: str = "archetypes") -> pd.DataFrame:
        """Return a row for each group, which says whether it has archetypes, and why.

        The columns are `group`, `n_cells`, `outcome`, `n_archetypes`, `n_reliable` and `reason`.
        """
        columns = ["group", "n_cells", "outcome", "n_archetypes", "n_reliable", "reason"]
        rows = [
            {"group": name, "n_cells": len(rows), **self._outcome(name, key)}
            for name, rows in self._grouping.rows.items()
        ]
        counts = dict.fromkeys(["n_archetypes", "n_reliable"], "Int64")
        return pd.DataFrame(rows, columns=columns).astype(counts)

    def programs(self, key: str = "archetypes") -> pd.DataFrame:
        """Return the programs that recur: a row for each archetype that another group has too.

        The columns are `program`, `group`, `archetype`, its `verdict`, the `similarity` and
        `p_adjusted` of its best match in that program, and the program's leading `genes`.
        """
        table = self.overview(key)
        names = table["group"][table["outcome"] == "archetypes"]
        names = [name for name in names if has_expression(self[name])]
        table = recurring({name: profiles_of(self[name], key) for name in names})
        verdicts = {name: _verdicts(get_fit(self[name], key)) for name in set(table["group"])}
        members = zip(table["group"], table["archetype"], strict=True)
        table.insert(3, "verdict", [verdicts[name][archetype] for name, archetype in members])
        return table

    def _outcome(self, name: str, key: str) -> dict[str, Any]:
        if len(self._grouping.rows[name]) < MIN_CELLS:
            return {"outcome": "too small", "reason": f"It has under {MIN_CELLS} cells."}
        if problem := self._grouping.problem(name):
            return {"outcome": "out of date", "reason": problem}
        try:
            fit = get_fit(self[name], key)
        except OutOfDateError as error:
            return {"outcome": "out of date", "reason": str(error)}
        except NoFitError:
            failure = self._grouping.failure(name)
            return {"outcome": "failed" if failure else "not fitted", "reason": failure or ""}
        reason = "The number of archetypes was given."
        with suppress(InputError):  # there is no selection, or none that is current
            selection = get_selection(self[name], key)
            if selection.describes(fit) and selection.recommended == fit.n_archetypes:
                reason = selection.reason
        several = fit.n_archetypes > 1
        return {
            "outcome": "archetypes" if several else "no archetypes",
            "n_archetypes": fit.n_archetypes,
            "n_reliable": list(_verdicts(fit).values()).count("reliable") * several,
            "reason": reason,
        }


def _verdicts(fit: Fit) -> dict[str, str]:
    assert fit.verdicts is not None  # only fits of version 0.2 have none
    return dict(zip(fit.names, fit.verdicts["verdict"], strict=True))


@takes_containers
def get_groups(adata: AnnData, groupby: str | None = None) -> Groups:
    """Return the groups of cells that a column names, with the results that `groupby=` stored.

    Args:
        adata: An AnnData of all cells.
        groupby: The column of `obs`. If only one has been analysed, it needs no naming.

    Returns:
        A mapping from each group's name to an AnnData of its cells. Printing it gives an overview.

    Example:
        >>> adata = pt.testing.planted()
        >>> adata.obs["kind"] = ["common"] * 590 + ["rare"] * 10
        >>> _ = pt.fit(adata, 3, groupby="kind")
        >>> groups = pt.get_groups(adata)
        >>> groups.overview()["outcome"].tolist(), pt.get_fit(groups["common"]).usage.shape
        (['archetypes', 'too small'], (590, 3))
    """
    stored = stored_groupings(adata)
    if groupby is None and not stored:
        raise NoFitError("No groups have been analysed. Call paretope.fit with groupby= first.")
    if groupby is None and len(stored) > 1:
        raise InputError(f"Pass groupby, one of {', '.join(map(repr, stored))}.")
    return Groups(adata, stored[0] if groupby is None else groupby)


class Verb(Protocol[Arguments, Returned]):
    """A verb that returns what it finds in each group, by its name, if it gets `groupby`."""

    @overload
    def __call__(self, *args: Any, groupby: str, **kwargs: Any) -> Mapping[str, Returned]: ...
    @overload
    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned: ...


def by_group(
    prepare: Preparation | None = None,
) -> Callable[[Callable[Arguments, Result]], Verb[Arguments, Result]]:
    """Make a verb run on each group if it gets `groupby`, and on all cells otherwise.

    `prepare` sees the groups and the verb's options, and returns what each group needs first.
    """

    def decorate(verb: Callable[..., Any]) -> Any:
        @wraps(verb)
        def dispatch(adata: AnnData, *args: Any, **options: Any) -> Any:
            if (groupby := options.pop("groupby", None)) is None:
                return verb(adata, *args, **options)
            if options.get("cells") is not None:
                raise InputError(
                    "Pass either cells or groupby. To leave cells out of all groups, set their "
                    "label to NaN."
                )
            first = prepare and prepare(Grouping(adata, groupby), options)
            # An event cannot reach a worker. The client cancels the worker's tasks instead.
            own = options | {"cancel": None} if workers.active_client() else options
            call = partial(_prepared, first, dispatch, args, own)
            found = Groups(adata, groupby).apply(call, cancel=options.get("cancel"))
            return found if any(each is not None for each in found.values()) else None

        return dispatch

    return cast("Any", decorate)


def _prepared(first: Any, verb: Any, args: Any, options: Any, group: AnnData) -> Any:
    if first is not None:
        first(group)
    return verb(group, *args, **options)
