"""The panels that make a fit, and that choose its K."""

from dataclasses import replace
from functools import partial

import ipywidgets as w

import paretope as pt
from paretope import defaults
from paretope.errors import InputError, OutOfDateError
from paretope_widgets import forms, plots, results
from paretope_widgets.current import if_current
from paretope_widgets.interactive import actions
from paretope_widgets.interactive.analysis import Analysis, Job
from paretope_widgets.interactive.calls import ADATA, Step, step
from paretope_widgets.interactive.settings import SettingsForms
from paretope_widgets.jupyter.form import Form, PluginForm
from paretope_widgets.jupyter.pages import PageBox
from paretope_widgets.jupyter.panel import Panel
from paretope_widgets.jupyter.parts import SearchableTable, picture, row, say
from paretope_widgets.plots.choices import statistics

_OTHER_SETTINGS = "This comparison was not made with the settings of the present fit."


class FitPanel(Panel):
    """Preprocess and fit, with a form for every installed plugin that takes part.

    Args:
        source: An AnnData, which receives the results, or a path to open lazily.
        key: The key that the fit is stored under.

    Returns:
        A widget, which a notebook shows when it is a cell's last value.

    Example:
        >>> import paretope as pt
        >>> panel = pt.widgets.FitPanel(pt.testing.planted())
        >>> panel.k.values
        {'n_archetypes': 3}
    """

    title = "Fit"

    def build(self) -> list[w.Widget]:
        """Make the forms."""
        self._forms = held = SettingsForms(Form, PluginForm, self.analysis)
        self.k, self.options, self.preprocessing = held.k, held.options, held.preprocessing
        self.plugins, self.analysis.settings = held.plugins, held.read
        self.embedder, self.dimensions = held.embedder, PageBox()
        self.run, self.result = self.button("Fit", partial(_fitting, self.analysis)), w.VBox()
        again = self.button("Preprocess", self._preprocess, button_style="")
        more = [
            w.VBox([self.options, *list(self.plugins.values())[1:]]),
            w.VBox([self.embedder, self.preprocessing, again, self.dimensions]),
        ]
        self.folds = w.Accordion(more, titles=["More options", "Preprocessing"])
        self.folds.observe(self.guarded(lambda _: self._show_dimensions()), "selected_index")
        return [self.k, self.plugins["optimizer"], self.folds, row(self.run), self.result]

    def refresh(self) -> None:
        """Show the fit and its settings."""
        adata, key = self.analysis.adata, self.analysis.key
        self._forms.refresh()
        self._show_dimensions()
        try:
            fit = pt.get_fit(adata, key)
        except InputError as error:
            size = f"{adata.n_obs:,} cells and {adata.n_vars:,} genes. Press Fit to begin."
            self.result.children = [say(error if key in pt.get_keys(adata) else size, "quiet")]
            return
        flags = list(map(say, fit.verdict_sentences()))
        flags += [say(sentence, "flag") for sentence in fit.flag_sentences()]
        verdicts = (results.show(each).page.verdict for each in results.of_findings(adata, fit))
        flags += [say(verdict) for verdict in verdicts if verdict]
        if fit.traits is not None:
            flags.append(traits := SearchableTable())
            traits.show(fit.traits.T.rename_axis(index="trait", columns=None).reset_index())
        overview = picture(plots.archetypes, adata, key=key)
        self.result.children = [say(fit.headline()), *flags, overview]

    def _show_dimensions(self) -> None:
        """Show the latest embedder's evidence, if its fold is open."""
        adata, shown = self.analysis.adata, []
        if self.folds.selected_index == 1 and (made := if_current(pt.get_preprocessing, adata)):
            shown = results.of_embedder(
                adata, made, if_current(pt.get_fit, adata, self.analysis.key)
            )
        self.dimensions.show(shown[0] if shown else None)

    def _preprocess(self) -> list[Step]:
        return [self._forms.read().preprocess(self.analysis.adata)]


class ChooseKPanel(Panel):
    """Compare numbers of archetypes by any installed criteria, and adopt one.

    Args:
        source: An AnnData, which receives the results, or a path to open lazily.
        key: The key that the fit is stored under.

    Returns:
        A widget, which a notebook shows when it is a cell's last value.

    Example:
        >>> import paretope as pt
        >>> panel = pt.widgets.ChooseKPanel(pt.testing.planted())
        >>> panel.span.value
        (2, 8)
    """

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
            names := forms.plugin_names("criterion", defaults.CRITERIA[0])
        ):
            self.criteria.options = names
        for form in self.forms.values():
            form.refresh()
        adata, key = self.analysis.adata, self.analysis.key
        try:
            choice = pt.get_selection(adata, key)
        except InputError as error:
            self.result.children = [say(error, "quiet")] * isinstance(error, OutOfDateError)
            return
        self.adopt = {
            k: self.button(
                f"K = {k}",
                partial(_fitting, self.analysis, k),
                button_style="success" if k == choice.recommended else "",
            )
            for k in sorted({choice.recommended, *choice.table["n_archetypes"].tolist()})
        }
        fit = if_current(pt.get_fit, adata, key)
        doubts = [] if fit is None or choice.describes(fit) else [say(_OTHER_SETTINGS, "flag")]
        curves = [picture(plots.selection, adata, name, key=key) for name in statistics(choice)]
        adopt = row(say("Fit with"), *self.adopt.values())
        pages = map(PageBox, results.of_criteria(adata, choice, fit))
        self.result.children = [say(choice.reason), *doubts, adopt, row(*curves), *pages]

    def _show_forms(self) -> None:
        for name in set(self.criteria.value) - set(self.forms):
            self.forms[name] = PluginForm("criterion", name, lambda: self.analysis.adata, only=True)
        self._settings.children = [self.forms[name] for name in self.criteria.value]

    def _steps(self) -> list[Step]:
        low, high = self.span.value
        before, options = self.analysis.settings().preparing(self.analysis.adata)
        if criteria := [self.forms[name].argument for name in self.criteria.value]:
            options = {"criteria": criteria, **options}
        return [
            *before,
            step("select", ADATA, range(low, high + 1), **options, **self.analysis.keyed),
        ]


def _fitting(analysis: Analysis, k: int | None = None) -> Job:
    """Return the job of a fit with the Fit panel's settings, and with `k` if it is given."""
    settings, key = analysis.settings(), analysis.key
    steps = actions.fitting(analysis.adata, key, replace(settings, k=k or settings.k))
    return [*steps, lambda variables: actions.describing(variables["adata"], key)]
