"""The panel that writes files."""

from functools import partial
from pathlib import Path

import ipywidgets as w
from anndata import AnnData

import paretope as pt
from paretope.errors import InputError
from paretope_widgets.current import if_current, maps_of
from paretope_widgets.interactive.calls import ADATA, Step, Variable, located, step
from paretope_widgets.jupyter.panel import Panel
from paretope_widgets.jupyter.parts import row, say, text_box

_WIDE = {"width": "14em"}


class ExportPanel(Panel):
    """Write the report, the script and the results. Each button names the files that it changes."""

    title = "Export"

    def build(self) -> list[w.Widget]:
        """Make the buttons."""
        names = "report.html", "analysis.py", "result.zarr", "reference.h5ad"
        self.files = {name: text_box("", value=name) for name in names}
        self.reference = self.button("Save a reference", self._reference, layout=_WIDE)
        self.report = self.button("Write the report", self._report, layout=_WIDE)
        self.store = self.button("Write a new store", self._store, layout=_WIDE)
        self.script = w.Button(description="Write the script", button_style="primary", layout=_WIDE)
        self.script.on_click(self.guarded(lambda _: self._script()))
        self.save = self.button(
            "Add results to the input", partial(self._save, "adata"), layout=_WIDE
        )
        self.save_tissue: dict[str, w.Button] = {}
        self._beside, self._saving = w.VBox(), w.VBox()
        self.watch(self.refresh, self.files["result.zarr"])
        buttons = self.report, self.script, self.store, self.reference
        rows = [row(*pair) for pair in zip(buttons, self.files.values(), strict=True)]
        return [*rows, self._beside, self._saving]

    def refresh(self) -> None:
        """Name the files of the input and of each tissue."""
        analysis, paths = self.analysis, self.analysis.paths
        self._beside.children = [
            say(f"The maps of {name} go to {path}.", "quiet")
            for name, path in self._tissue_stores().items()
        ]
        self.save_tissue = {
            name: self.button(f"Add maps to {name}", partial(self._save, name), layout=_WIDE)
            for name in self._tissue_stores()
        }
        self._saving.children = [
            row(button, say(f"Changes {paths[name]}, but not its expression.", "quiet"))
            for name, button in {"adata": self.save, **self.save_tissue}.items()
            if analysis.has_store(name)
        ]

    def _mapped(self) -> dict[str, AnnData]:
        fit = if_current(pt.get_fit, self.analysis.adata, self.analysis.key)
        return {
            name: each for name, each in self.analysis.tissues.items() if fit and maps_of(fit, each)
        }

    def _typed(self, name: str) -> str:
        return self.files[name].value.strip()

    def _tissue_stores(self) -> dict[str, str]:
        """Name a store for each tissue with maps, after the new store."""
        path = Path(self._typed("result.zarr"))
        return {
            name: str(path.parent / f"{path.stem}_{name}{path.suffix}") for name in self._mapped()
        }

    def _report(self) -> list[Step]:
        paths = self.analysis.paths
        labels = {name: f"{name.capitalize()} ({Path(paths[name]).name})" for name in paths}
        tissues = {labels.get(name, name.capitalize()): Variable(name) for name in self._mapped()}
        options = {"tissue": tissues} if tissues else {}
        path = _new(self._typed("report.html"))
        return [step("widgets.report", ADATA, path, **options, **self.analysis.keyed)]

    def _store(self) -> list[Step]:
        stores = {"adata": self._typed("result.zarr"), **self._tissue_stores()}
        return [step("write", Variable(name), _new(path)) for name, path in stores.items()]

    def _reference(self) -> list[Step]:
        path = _new(self._typed("reference.h5ad"))
        return [step("save_reference", ADATA, path, **self.analysis.keyed)]

    def _save(self, name: str) -> list[Step]:
        return [self.analysis.saving(name)]

    def _script(self) -> None:
        path = _new(self._typed("analysis.py"))
        Path(path).write_text(self.analysis.script(), encoding="utf-8")
        self.analysis.notes = [f"Saved to {path}."]


def _new(path: str) -> str:
    if Path(located(path)).exists():
        raise InputError(f"{path} exists. Choose another name.")
    return located(path)
