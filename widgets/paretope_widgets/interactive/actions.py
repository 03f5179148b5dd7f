"""The steps that the buttons stand for."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from inspect import signature
from typing import Any

from anndata import AnnData

import paretope as pt
from paretope_widgets.current import if_current, maps_of
from paretope_widgets.defaults import usual_characterizers
from paretope_widgets.interactive.calls import ADATA, Call, Step, Variable, configured, keyed, step
from paretope_widgets.interactive.settings import Settings, recorded_choice


def fitting(adata: AnnData, key: str, settings: Settings) -> list[Step]:
    """Return the steps of a fit. With no K, a comparison that had these settings gives it."""
    (before, options), k = settings.preparing(adata, key), settings.k
    if k is None and not before and (choice := if_current(pt.get_selection, adata, key)):
        # A selection does not record every option, such as the seed.
        made_with = Settings.recorded(adata, {**settings.options, **choice.record})
        k = choice.recommended if made_with == settings else None
    return [*before, step("fit", ADATA, *([] if k is None else [k]), **options, **keyed(key))]


def describing(adata: AnnData, key: str) -> list[Step]:
    """Return the steps that say what a fit found, less those whose findings it still has."""
    done = {*pt.get_findings(adata, key), "quantile"}  # the gene test would make a fit feel slow
    missing = [name for name in usual_characterizers(adata) if name not in done]
    return [replace(characterizing(key, name, {}), unasked=True) for name in missing]


def characterizing(key: str, name: str, parameters: Mapping[str, Any]) -> Step:
    """Return the step that runs a characterizer."""
    if parameters.keys() & signature(pt.characterize).parameters.keys():
        plugin = configured("characterizer", name, parameters)
        return step("characterize", ADATA, plugin, **keyed(key))
    return step("characterize", ADATA, name, **parameters, **keyed(key))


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
