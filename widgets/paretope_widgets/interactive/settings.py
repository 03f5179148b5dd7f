"""How a fit is made: as it was stored, as the forms hold it, and as the steps that make it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from anndata import AnnData

import paretope as pt
from paretope import defaults
from paretope.errors import InputError
from paretope_widgets import forms
from paretope_widgets.current import if_current, n_genes
from paretope_widgets.interactive.calls import (
    ADATA,
    Step,
    applying,
    configured,
    free_name,
    keyed,
    step,
)
from paretope_widgets.results import full_name
from paretope_widgets.views.pca import upgraded

Choice = tuple[str | None, dict[str, Any]]  # a plugin's name, and its changed parameters

_FITTING = ("optimizer", "initializer", "coreset")
_SCANPY_SLOT = "X_pca"  # `preprocess` steps around a user's own embedding of this name


@dataclass(frozen=True)
class Settings:
    """What differs from the defaults of `preprocess` and `fit`."""

    k: int | None = None
    preprocessing: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    plugins: dict[str, Choice] = field(default_factory=dict)
    embedder: Choice = field(default_factory=lambda: _usual("embedder"))

    @classmethod
    def stored(cls, adata: AnnData, key: str) -> "Settings":
        """Return those of the fit or, without one, of the latest preprocessing."""
        if (fit := if_current(pt.get_fit, adata, key)) is not None:
            return replace(cls.recorded(adata, fit.record), k=fit.n_archetypes)
        return cls(**_preprocessing(if_current(pt.get_preprocessing, adata)))

    @classmethod
    def recorded(cls, adata: AnnData, record: Mapping[str, Any]) -> "Settings":
        """Return those in the record of a fit or a selection."""
        made = if_current(pt.get_preprocessing, adata, record["use_rep"])
        options = _changed(forms.fit_fields(adata), record)
        if made is not None and made.record["use_rep"] == record["use_rep"]:
            del options["use_rep"]
        chosen = {kind: recorded_choice(kind, record[kind]) for kind in _FITTING if kind in record}
        before = _preprocessing(made or if_current(pt.get_preprocessing, adata))
        return cls(options=options, plugins=changed_plugins(chosen), **before)

    def preparing(
        self, adata: AnnData, replaced: str | None = None
    ) -> tuple[list[Step], dict[str, Any]]:
        """Return the steps that must precede a fit or a comparison, and its options.

        An embedding that was made with these settings is used again. A new one leaves every fit
        usable, apart from the one under `replaced`.
        """
        plugins = {
            kind: name and configured(kind, name, p) for kind, (name, p) in self.plugins.items()
        }
        options = {**self.options, **plugins}
        if not n_genes(adata, self.preprocessing.get("layer")):
            return [], options
        for made in _preprocessings(adata):
            if made.same_cells and replace(self, **_preprocessing(made)) == self:
                return [], {"use_rep": made.record["use_rep"], **options}
        return [self.preprocess(adata, replaced)], options

    def preprocess(self, adata: AnnData, replaced: str | None = None) -> Step:
        """Return the step that makes the embedding, in the first slot that no fit rests on."""
        fits = (if_current(pt.get_fit, adata, key) for key in pt.get_keys(adata) if key != replaced)
        used = {fit.record["use_rep"] for fit in fits if fit} | {self.options.get("use_rep")}
        ours = {
            rep: _slot(made) for made in _preprocessings(adata) for rep in made.record["embeddings"]
        }
        foreign = set(adata.obsm) - {*ours, _SCANPY_SLOT}
        taken = {slot for rep, slot in ours.items() if rep in used}
        return self._preprocess_into(free_name(self._first_slot, taken | foreign))

    def remaking(self, adata: AnnData, key: str) -> list[Step]:
        """Return the steps that make what `adata` holds anew, given its stored settings."""
        steps, (_, options) = [], self.preparing(adata)
        if (made := if_current(pt.get_preprocessing, adata, options.get("use_rep"))) is not None:
            steps.append(self._preprocess_into(_slot(made)))
        if self.k is not None:
            steps.append(step("fit", ADATA, self.k, **options, **keyed(key)))
        return steps

    @property
    def _first_slot(self) -> str:
        """Where the embedder puts its embedding unless it is told otherwise."""
        offer = pt.plugins.find("embedder", str(self.embedder[0]))
        embedder: Any = pt.plugins.load_offer(offer)
        return embedder.obsm_key or f"X_{offer.name}"

    def _preprocess_into(self, slot: str) -> Step:
        options = self.preprocessing | ({} if slot == self._first_slot else {"key_added": slot})
        if self.embedder == _usual("embedder"):
            return step("preprocess", ADATA, **options)
        return applying(
            "preprocess", "embedder", str(self.embedder[0]), self.embedder[1], **options
        )


class SettingsForms:
    """The forms of a fit, in either toolkit. They take over the stored settings as those change."""

    def __init__(self, form: type[Any], plugin_form: type[Any], analysis: Any) -> None:
        self._analysis, self._stored = analysis, Settings()
        self.k, self.options, self.preprocessing = form([forms.K]), form([]), form([])
        self.plugins = {
            kind: plugin_form(kind, _default(kind), lambda: analysis.adata) for kind in _FITTING
        }
        self.embedder = plugin_form("embedder", defaults.EMBEDDER, lambda: analysis.adata)

    def refresh(self) -> None:
        """Offer the data's layers, columns and embeddings, and follow the stored fit."""
        adata = self._analysis.adata
        self.preprocessing.offer(forms.preprocess_fields(adata))
        self.options.offer(forms.fit_fields(adata))
        for each in (self.embedder, *self.plugins.values()):
            each.refresh()
        if (stored := Settings.stored(adata, self._analysis.key)) == self._stored:
            return
        self._stored = stored
        self.preprocessing.show_values(stored.preprocessing)
        self.embedder.show_plugin(*stored.embedder)
        if stored.k is not None:  # without a fit, what was entered for one stays
            self.k.show_values({forms.K.name: stored.k})
            self.options.show_values(stored.options)
            for kind, each in self.plugins.items():
                each.show_plugin(*stored.plugins.get(kind, _usual(kind)))

    def read(self) -> Settings:
        """Return what the forms hold."""
        self.refresh()  # they may have been out of sight
        chosen = {kind: (each.menu.value, each.parameters) for kind, each in self.plugins.items()}
        k = self.k.values.get(forms.K.name)
        before, embedder = (
            self.preprocessing.values,
            (self.embedder.menu.value, self.embedder.parameters),
        )
        return Settings(k, before, self.options.values, changed_plugins(chosen), embedder)


def recorded_choice(kind: str, made_by: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the plugin that a result's record describes."""
    name, parameters = full_name(made_by), made_by["parameters"]
    try:
        name = pt.plugins.shortest(kind, name)
    except InputError:  # it is no longer installed
        return name, dict(parameters)
    return name, _changed(forms.plugin_choice(kind, name, None).fields, parameters)


def changed_plugins(chosen: Mapping[str, Choice]) -> dict[str, Choice]:
    """Leave out the default plugins."""
    return {kind: each for kind, each in chosen.items() if each != _usual(kind)}


def _default(kind: str) -> str | None:
    return getattr(defaults, kind.upper(), None)


def _usual(kind: str) -> Choice:
    """Return the default plugin as a menu names it, with no parameter changed."""
    name = _default(kind)
    return name and pt.plugins.shortest(kind, name), {}


def _changed(fields: list[forms.Field], record: Mapping[str, Any]) -> dict[str, Any]:
    known = (each for each in fields if each.name in record)
    return {each.name: record[each.name] for each in known if record[each.name] != each.default}


def _preprocessing(made: pt.Preprocessing | None) -> dict[str, Any]:
    """Return the two fields of `Settings` that say how an embedding was made."""
    if made is None:
        return {}
    record = dict(upgraded(made.record))
    if record["values"] == record["looks_like"]:
        del record["values"]
    record |= record.get("asked", {})
    return {
        "preprocessing": _changed(forms.preprocess_fields(None), record),
        "embedder": recorded_choice("embedder", record["embedder"]),
    }


def _preprocessings(adata: AnnData) -> list[pt.Preprocessing]:
    found = (if_current(pt.get_preprocessing, adata, rep) for rep in adata.obsm)
    return [made for made in found if made is not None]


def _slot(made: pt.Preprocessing) -> str:
    """Return the name that was asked for, which the embedding may have had to step around."""
    return made.record.get("key_added") or made.record["embeddings"][0].replace("paretope_", "X_")
