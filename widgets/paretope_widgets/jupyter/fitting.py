"""The panels that make a fit, and that choose its K."""

from contextlib import suppress
from functools import partial
from typing import Any

import ipywidgets as w

import paretope as pt
from paretope.errors import InputError
from paretope_widgets import forms, plots
from paretope_widgets.interactive.analysis import ADATA
from paretope_widgets.interactive.calls import Step, step
from paretope_widgets.jupyter.form import Form, PluginForm
from paretope_widgets.jupyter.panel import Panel
from paretope_widgets.jupyter.parts import SearchableTable, picture, row, say
from paretope_widgets.plots.choices import statistics

_DEFAULTS = {"optimizer": "active_set", "initializer": "aa++", "coreset": None}


class FitPanel(Panel):
    """Preprocess and fit, with a form for every installed optimizer, initializer and coreset."""

    title = "Fit"

    def build(self) -> list[w.Widget]:
        """Make the forms."""
        self.k, self.options, self.preprocessing = Form([forms.K]), Form([]), Form([])
        self.plugins = {
            kind: PluginForm(kind, first, lambda: self.analysis.adata)
            for kind, first in _DEFAULTS.items()
        }
        self.run, self.result = self.button("Fit", self._steps), w.VBox()
        self.analysis.recipe = self._recipe
        again = self.button("Preprocess", lambda: [self._preprocess()], button_style="")
        more = [
            w.VBox([self.options, *list(self.plugins.values())[1:]]),
            w.VBox([self.preprocessing, again]),
        ]
        folded = w.Accordion(more, titles=["More options", "Preprocessing"])
        return [self.k, self.plugins["optimizer"], folded, row(self.run), self.result]

    def refresh(self) -> None:
        """Offer the data's layers and embeddings, and show the fit."""
        adata, key = self.analysis.adata, self.analysis.key
        layer = forms.data_field("layer", "Read this layer instead of X.", adata.layers)
        batches = forms.data_field(
            "batch_key", "Merge these batches with Harmony.", pt.get_columns(adata)
        )
        self.preprocessing.offer([layer, *forms.PREPROCESS, batches])
        ours = tuple(pt.get_keys(adata))
        embeddings = [name for name in adata.obsm if not name.startswith(ours)]
        rep = forms.data_field("use_rep", "The embedding; by default the PCA.", embeddings)
        self.options.offer([rep, *forms.FIT])
        for form in self.plugins.values():
            form.refresh()
        try:
            fit = pt.get_fit(adata, key)
        except InputError as error:
            size = f"{adata.n_obs:,} cells and {adata.n_vars:,} genes. Press Fit to begin."
            self.result.children = [say(error if key in pt.get_keys(adata) else size, "quiet")]
            return
        flags = [say(sentence, "flag") for sentence in fit.flag_sentences()]
        shape = pt.get_findings(adata, key).get("shape")
        flags += [say(verdict) for verdict in (shape.notes if shape else ())]
        if fit.traits is not None:
            flags.append(traits := SearchableTable())
            traits.show(fit.traits.T.rename_axis(index="trait", columns=None).reset_index())
        overview = picture(plots.archetypes, adata, key=key)
        self.result.children = [say(fit.summary().partition("\n")[0]), *flags, overview]

    def _preprocess(self) -> Step:
        return step("preprocess", ADATA, **self.preprocessing.values)

    def _recipe(self) -> tuple[list[Step], dict[str, Any]]:
        chosen = {kind: form.argument for kind, form in self.plugins.items()}
        plugins = {kind: each for kind, each in chosen.items() if each != _DEFAULTS[kind]}
        done = [each for each in self.analysis.history if each.call.function == "preprocess"]
        asked = self.preprocessing.values != (done[-1].call.options if done else {})
        before = [self._preprocess()] if asked or self.analysis.preparation() else []
        return before, {**self.options.values, **plugins}

    def _steps(self) -> list[Step]:
        return self.analysis.fitting(self.k.values.get("n_archetypes"))


class ChooseKPanel(Panel):
    """Compare numbers of archetypes by any installed criteria, and adopt one."""

    title = "Choose K"

    def build(self) -> list[w.Widget]:
        """Make the controls."""
        self.span = w.IntRangeSlider(value=(2, 8), min=1, max=30, description="K from")
        self.criteria = w.SelectMultiple(description="criteria", rows=7)
        self.forms: dict[str, PluginForm] = {}
        self._settings, self.result, self.adopt = w.VBox(), w.VBox(), dict[int, w.Button]()
        self.watch(self._show_forms, self.criteria)
        self.run = self.button("Compare", self._steps)
        hint = say("Hold Ctrl or ⌘ to choose several. With none, the optimizer chooses.", "quiet")
        return [self.span, row(self.criteria, hint), self._settings, row(self.run), self.result]

    def refresh(self) -> None:
        """Show the criteria side by side."""
        if list(self.criteria.options) != (
            names := forms.plugin_names("criterion", "variance_explained")
        ):
            self.criteria.options = names
        for form in self.forms.values():
            form.refresh()
        adata, key = self.analysis.adata, self.analysis.key
        self.result.children = []
        with suppress(InputError):
            choice = pt.get_selection(adata, key)
            self.adopt = {
                k: self.button(
                    f"K = {k}",
                    partial(self.analysis.fitting, k),
                    button_style="success" if k == choice.recommended else "",
                )
                for k in choice.table["n_archetypes"].tolist()
            }
            curves = [picture(plots.selection, adata, name, key=key) for name in statistics(choice)]
            adopt = row(say("Fit with"), *self.adopt.values())
            self.result.children = [say(choice.reason), adopt, row(*curves)]

    def _show_forms(self) -> None:
        for name in set(self.criteria.value) - set(self.forms):
            self.forms[name] = PluginForm("criterion", name, lambda: self.analysis.adata, only=True)
        self._settings.children = [self.forms[name] for name in self.criteria.value]

    def _steps(self) -> list[Step]:
        (low, high), (before, options) = self.span.value, self.analysis.recipe()
        if criteria := [self.forms[name].argument for name in self.criteria.value]:
            options = {"criteria": criteria, **options}
        return [
            *before,
            step("select", ADATA, range(low, high + 1), **options, **self.analysis.keyed),
        ]
