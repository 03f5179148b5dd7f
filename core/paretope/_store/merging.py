"""One AnnData's results added to another's, so that no current result of either is lost."""

from typing import Any

from anndata import AnnData

from paretope._data.held import stamp
from paretope._data.names import assembled
from paretope._store.embeddings import ROLE
from paretope._store.entries import (
    read_entry,
    read_record,
    require_free,
    write_entry,
)
from paretope._store.groups import stored_groupings, take_groups
from paretope._store.lineage import (
    FINDINGS,
    SELECTION,
    Lineage,
    fit_id,
    outdated_groups,
    projections_of,
)
from paretope._store.matrices import GENE_ID
from paretope._store.places import Place, columns_of, holds, places_of
from paretope._store.renaming import rename_results
from paretope.errors import InputError, OutOfDateError
from paretope.plugins import Context
from paretope.toolkit.matching import archetype_names


def merge(
    adata: AnnData, stored: AnnData, columns: list[str]
) -> tuple[dict[Place, Any], list[Place]]:
    """Return what to write to `stored`, and what to drop, to add the current results of `adata`.

    `columns` are further columns of `obs` to take. Both must hold the same cells and genes.
    """
    taken, merged = _current(Lineage(adata)), _twin(stored)
    changed = [("obs", name) for name in columns] + [("var", GENE_ID)] * (GENE_ID in adata.var)
    asked = list(changed)
    keys = list(dict.fromkeys(path[0] for path in taken))
    for key in keys:
        require_free(stored, key, read_entry(adata, key)["role"])
        if (key,) in taken:
            changed += _take_result(adata, merged, key)
        changed += _take_tables(adata, merged, key, taken)
    _copy(adata, merged, asked)
    _copy(adata, merged, [("uns", n) for c in columns if (n := f"{c}_outlines") in adata.uns])
    for key in keys:
        _keep_names(merged, stored, key)
    _require_current(merged, stored, taken)
    for groupby in stored_groupings(adata):
        changed += take_groups(adata, merged, groupby)
        if (lost := outdated_groups(merged, groupby)) and lost != outdated_groups(adata, groupby):
            raise InputError(
                f"The store holds other counts or labels than the groups of {groupby!r} were "
                f"made from. Pass obs={groupby!r} to replace its labels, or use paretope.write."
            )
    changed += [("uns", key) for key, each in merged.uns.items() if each is not stored.uns.get(key)]
    dropped = [
        (part, name)
        for part in ("obs", "var", "obsm", "varm", "uns")
        for name in getattr(stored, part)
    ]
    changed = [place for place in changed if not _is_there(merged, stored, place)]
    values = {(part, name): getattr(merged, part)[name] for part, name in changed}
    return values, [place for place in dropped if not holds(merged, place)]


def _current(lineage: Lineage) -> list[tuple[str, ...]]:
    """List the results to take: embeddings, then fits, then what was mapped from those."""
    problems = {path: lineage.problem(*path) for path in lineage.results()}
    current = [path for path, problem in problems.items() if not problem]
    context = Context.seeded()
    for problem in filter(None, problems.values()):
        if not current and not stored_groupings(lineage.adata):
            raise OutOfDateError(problem)
        context.note(f"One result is not saved. {problem}")
    roles = [ROLE, "fit", "projection"]
    return sorted(current, key=lambda path: roles.index(lineage.adata.uns[path[0]]["role"]))


def _twin(stored: AnnData) -> AnnData:
    parts = {part: dict(getattr(stored, part)) for part in ("obsm", "varm", "uns")}
    layers = {name: layer for name, layer in stored.layers.items() if name}
    obs, var = stored.obs.copy(deep=False), stored.var.copy()
    raw = stored.raw and {"X": stored.raw.X, "var": stored.raw.var}
    return assembled(obs, X=stored.X, layers=layers, raw=raw, var=var, **parts)


def _take_result(adata: AnnData, merged: AnnData, key: str) -> list[Place]:
    """Put an embedding, a fit or a mapped result in the place of the one under its key."""
    entry, theirs = read_entry(adata, key), read_entry(merged, key)
    kept = {SELECTION, FINDINGS} if _identity(theirs) == _identity(entry) else {SELECTION}
    if "positions" in theirs and FINDINGS not in kept:
        if theirs.get(FINDINGS) and _identity(theirs) not in entry.get("replaces", ""):
            raise InputError(
                f"The store has another fit under {key!r}, with findings that this would drop. "
                "Fit under another key, read the store again, or use paretope.write."
            )
        for name in projections_of(merged, key):
            columns = columns_of(merged, read_entry(merged, name))
            _remove(merged, [("uns", name), *columns, *places_of(merged, name, "projection")])
    _remove(merged, places_of(merged, key, entry["role"]))
    _remove(merged, columns_of(merged, {n: each for n, each in theirs.items() if n not in kept}))
    own = {name: value for name, value in entry.items() if name not in (SELECTION, FINDINGS)}
    places = [*places_of(adata, key, entry["role"]), *columns_of(adata, own)]
    if entry["role"] == "fit" and (rep := read_record(entry)["use_rep"]) not in merged.obsm:
        places += [("obsm", rep)] * (("obsm", rep) not in places)
    _add(adata, merged, places)
    if FINDINGS in kept and list(theirs.get("names", ())) != list(entry.get("names", ())):
        rename_results(merged, key, list(entry["names"]))
        theirs = read_entry(merged, key)
    write_entry(merged, key, own | {name: theirs[name] for name in kept & theirs.keys()})
    return places


def _take_tables(
    adata: AnnData, merged: AnnData, key: str, taken: list[tuple[str, ...]]
) -> list[Place]:
    """Add the current selection and findings to those that the store has of the same result."""
    ours, entry, places = read_entry(adata, key), read_entry(merged, key), []
    if (key, SELECTION) in taken:
        entry |= {"role": "fit", SELECTION: ours[SELECTION]}
    for name, findings in ours.get(FINDINGS, {}).items():
        if (key, FINDINGS, name) in taken:
            _remove(merged, columns_of(merged, entry.get(FINDINGS, {}).get(name, {})))
            places += _add(adata, merged, columns_of(adata, findings))
            entry[FINDINGS] = {**entry.get(FINDINGS, {}), name: findings}
    write_entry(merged, key, entry)
    return places


def _add(adata: AnnData, merged: AnnData, places: list[Place]) -> list[Place]:
    """Copy elements to places that must be vacant, and return those."""
    for part, name in places:
        if holds(merged, (part, name)):
            raise InputError(
                f"The store holds another {part}[{name!r}], which is not replaced. "
                "Use paretope.write."
            )
    _copy(adata, merged, places)
    return places


def _keep_names(merged: AnnData, stored: AnnData, key: str) -> None:
    """Keep the names that the store has for a fit, if the one that is added was never renamed."""
    entry, theirs = read_entry(merged, key), read_entry(stored, key)
    if "positions" in entry and _identity(entry) == _identity(theirs):
        default = archetype_names(len(entry["names"]))
        if tuple(entry["names"]) == default != tuple(theirs["names"]):
            rename_results(merged, key, list(theirs["names"]))


def _require_current(merged: AnnData, stored: AnnData, taken: list[tuple[str, ...]]) -> None:
    after, before, keys = Lineage(merged), Lineage(stored), {path[0] for path in taken}
    for path in after.results():
        name = "/".join(path)
        if FINDINGS in path[1:2] or not after.problem(*path):
            continue
        if path in taken:
            raise InputError(
                f"The store holds other counts, or another embedding, than {name!r} was made from. "
                "Use paretope.write."
            )
        if (path[0] not in keys or len(path) == 1) and not before.problem(*path):
            raise InputError(
                f"The store's result {name!r} rests on something that this would replace. Make "
                "that result anew too, preprocess with another key_added, or use paretope.write."
            )


def _identity(entry: dict[str, Any]) -> str | None:
    if "positions" in entry:
        return fit_id(entry)
    record = read_record(entry)
    return record.get("id", entry.get("record"))


def _copy(source: AnnData, target: AnnData, places: list[Place]) -> None:
    for part, name in places:
        value = getattr(source, part)[name]
        getattr(target, part)[name] = value.array if part in ("obs", "var") else value


def _remove(adata: AnnData, places: list[Place]) -> None:
    for part, name in places:
        del getattr(adata, part)[name]


def _is_there(merged: AnnData, stored: AnnData, place: Place) -> bool:
    """Say whether an element was left on disk, in the very files where it would be written."""
    if place[0] != "obsm" or not holds(stored, place):
        return False
    return stamp(merged.obsm[place[1]]) == (stamp(stored.obsm[place[1]]) or "")
