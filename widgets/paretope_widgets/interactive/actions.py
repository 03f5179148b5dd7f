"""The steps that the buttons stand for."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from anndata import AnnData

import paretope as pt
from paretope import defaults
from paretope_widgets import results
from paretope_widgets.current import if_current, maps_of, n_genes
from paretope_widgets.interactive.calls import (
    ADATA,
    Call,
    Step,
    Variable,
    applying,
    configured,
    keyed,
    step,
)
from paretope_widgets.interactive.settings import Settings, recorded_choice


def fitting(adata: AnnData, key: str, settings: Settings) -> list[Step]:
    """Return the steps of a fit. With no K, a comparison that had these settings gives it."""
    (before, options), k = settings.preparing(adata, key), settings.k
    if k is None and not before and (choice := if_current(pt.get_selection, adata, key)):
        # A selection does not record every option, such as the seed.
        made_with = Settings.recorded(adata, {**settings.options, **choice.record})
        k = choice.recommended if made_with == settings else None
    return [*before, step("fit", ADATA, *([] if k is None else [k]), **options, **keyed(key))]


def comparing(adata: AnnData, key: str, settings: Settings, criterion: str | Call) -> list[Any]:
    """Return the job that compares numbers of archetypes, and then fits the given or best one."""
    before, options = settings.preparing(adata, key)

    def fit(variables: dict[str, Any]) -> list[Step]:
        k = settings.k or pt.get_selection(variables["adata"], key).recommended
        return [step("fit", ADATA, k, **options, **keyed(key))]

    return [*before, step("select", ADATA, criteria=[criterion], **options, **keyed(key)), fit]


def describing(adata: AnnData, key: str) -> list[Step]:
    """Return the steps that say what a fit found, less those whose findings it still has."""
    done = set(map(results.maker, results.of_findings(adata, pt.get_fit(adata, key))))
    done.add(defaults.MARKERS)  # the gene test would make a fit feel slow
    missing = [name for name in defaults.after_fit(adata.n_obs, n_genes(adata)) if name not in done]
    return [replace(characterizing(key, name, {}), unasked=True) for name in missing]


def characterizing(key: str, name: str, parameters: Mapping[str, Any]) -> Step:
    """Return the step that runs a characterizer."""
    options = {**results.key_added(name), **keyed(key)}
    return applying("characterize", "characterizer", name, parameters, **options)


def renaming(fit: pt.Fit, place: int, name: str) -> Step:
    """Return the step that renames one archetype. It lists all names, so it can be repeated."""
    names = [name if number == place else old for number, old in enumerate(fit.names)]
    return step("rename", ADATA, names, **keyed(fit.key))


def following(old: pt.Fit, new: pt.Fit, tissues: Mapping[str, AnnData]) -> Iterator[Step]:
    """Yield the steps that bring the tissues' maps of a fit up to date with its successor."""
    for name, tissue in tissues.items():
        for placed in maps_of(old, tissue):
            if old.record["id"] != new.record["id"]:
                mapper = configured("mapper", *recorded_choice("mapper", placed.record["mapper"]))
                options = {"key_added": placed.key, **keyed(new.key)}
                if layer := placed.record.get("matrix", {}).get("layer"):
                    options["layer"] = layer
                yield Step(Call("project", (ADATA, Variable(name), mapper), options), unasked=True)
            elif placed.names != new.names:
                yield step("rename", Variable(name), list(new.names), key=placed.key)
