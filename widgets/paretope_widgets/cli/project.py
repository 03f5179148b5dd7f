"""`paretope project`."""

from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from anndata import AnnData

import paretope as pt
from paretope import defaults
from paretope.errors import InputError
from paretope.plugins import Characterizer, Mapper, shortest
from paretope_widgets import results
from paretope_widgets.cli.asking import asked_for, check_columns, shared_parameters
from paretope_widgets.cli.output import require_writable, say, write_results
from paretope_widgets.cli.settings import Settings
from paretope_widgets.cli.steps import Steps
from paretope_widgets.interactive.reference import read_reference


def main(options: Namespace) -> None:
    """Map a reference onto the input, and describe the result."""
    require_writable(options.out, [options.reference, options.input], options.overwrite)
    steps, settings = Steps(), Settings(options.set)
    reference = read_reference(options.reference)
    target = settings.read(
        options.input, options.reader, lazy=options.lazy or "auto", encoding=options.encoding
    )
    check_columns(target, options)
    if isinstance(reference, AnnData) and not pt.get_keys(reference):
        raise InputError(
            "The reference holds cells but no archetypes. Give a saved reference, or the "
            "result.zarr of `paretope run`, before the cells to map."
        )
    mapper = settings.create(Mapper, options.mapper)
    asked, usual = asked_for(options), []
    if mapper.returns == "usages" and defaults.MARKERS in defaults.after_fit(*target.shape):
        usual.append(defaults.MARKERS)
    if pt.has_tissue(target) and find_spec("squidpy"):
        usual.append(defaults.STRUCTURE)
    characterizers = {
        name: settings.create(Characterizer, name, **shared_parameters(options))
        for name in dict.fromkeys([*usual, *asked])
    }
    settings.require_all_used()

    key = f"{options.key}_{options.mapper.rpartition(':')[2]}"
    chosen = {"layer": options.layer, "key": options.key, "key_added": key}
    pt.project(reference, target, mapper, random_state=options.seed, **chosen)
    placed = pt.get_placement(target, key)
    for name, each in characterizers.items():
        if name in asked or len(placed.explained) > 1:
            with steps.attempt(shortest("characterizer", name), asked=name in asked):
                added = results.key_added(name)
                pt.characterize(target, each, key=key, random_state=options.seed, **added)
    title = f"Archetypes mapped onto {Path(options.input.partition('?')[0]).name}"
    has_report = write_results(target, None, options, title, steps, key)
    if placed.returns == "usages" and len(rows := placed.explained):
        means = np.mean(placed.values[rows], axis=0)
        shares = ", ".join(f"{n} {m:.1%}" for n, m in zip(placed.names, means, strict=True))
        say(f"The mean usages of the {len(rows):,} explained cells are {shares}.")
    if has_report:
        say(f"The report is {options.out / 'report.html'}")
    steps.require_all_done()
