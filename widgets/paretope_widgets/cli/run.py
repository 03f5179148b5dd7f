"""`paretope run`."""

from argparse import Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from anndata import AnnData

import paretope as pt
from paretope import defaults
from paretope.errors import InputError, import_extra, unknown
from paretope.plugins import (
    Characterizer,
    Coreset,
    Criterion,
    Embedder,
    Initializer,
    Mapper,
    Optimizer,
    shortest,
    usual_criteria,
)
from paretope.toolkit.usage import MAX_ARCHETYPES
from paretope_widgets import results
from paretope_widgets.cli import project
from paretope_widgets.cli.asking import asked_for, check_columns, shared_parameters
from paretope_widgets.cli.groups import Analysis, analyse_groups, print_groups
from paretope_widgets.cli.output import require_writable, say, write_results
from paretope_widgets.cli.settings import Settings
from paretope_widgets.cli.steps import Steps
from paretope_widgets.current import n_genes
from paretope_widgets.page.groups import leading_markers

_CONNECT_SECONDS = 10
_MATRIX = ("layer", "use_raw", "values", "feature_types", "all_rows")
_READING = ("table", "genes_in", "drop_missing", "decimal", "encoding")


def main(options: Namespace) -> None:
    """Analyse the input file."""
    sources = [each for each in (options.input, options.spatial) if each is not None]
    require_writable(options.out, sources, options.overwrite)
    if options.in_place and not pt.can_save(options.input):
        raise InputError(
            "--in-place needs a local h5ad file, or a zarr store on a disk with hard links. It and "
            "its folder must be writable, and its parts must not be links to another store."
        )
    steps, settings = Steps(), Settings(options.set)
    with _client(options.scheduler):
        lazy: Any = options.lazy or options.scheduler is not None or "auto"
        reading = {name: getattr(options, name) for name in _READING}
        adata = settings.read(options.input, options.reader, lazy=lazy, **reading)
        if pt.is_reference(adata):
            return _map_reference(options)
        tissue = None if options.spatial is None else settings.read(options.spatial, lazy=lazy)
        name = Path(options.input.partition("?")[0]).name  # an address may end in a token
        analyse(adata, tissue, options, f"Archetypes of {name}", steps, settings)
    return steps.require_all_done()


def _map_reference(options: Namespace) -> None:
    if options.spatial is None:
        raise InputError(
            f"{options.input} is a reference, which holds no cells. Map it onto some with "
            "--spatial, or with `paretope project`."
        )
    roles = {"reference": options.input, "input": options.spatial, "key": "archetypes"}
    project.main(Namespace(**vars(options) | roles))


def _client(address: str | None) -> AbstractContextManager[Any]:
    if address is None:
        return nullcontext()
    distributed = import_extra("distributed", "dask", "--scheduler")
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"No dask scheduler answers at {address}: {error}") from error


def analyse(
    adata: AnnData,
    tissue: AnnData | None,
    options: Namespace,
    title: str,
    steps: Steps,
    settings: Settings,
) -> None:
    """Run the verbs, write the results, and print a summary."""
    options.sample_key = options.sample_key or options.baseline_key
    _check_options(adata, tissue, options)
    analysis = _configured(adata, tissue, options, settings)
    groups, mapped = None, None
    if options.groupby is None:
        mapped = analysis(adata, steps, say)
    else:
        groups = pt.get_groups(adata, options.groupby)
        analyse_groups(groups, analysis, options.n_archetypes, steps)
    try:
        has_report = write_results(groups or adata, mapped, options, title, steps)
    finally:
        if options.in_place:
            with steps.attempt("saving in place"):
                pt.save(adata, options.input)
    with steps.attempt("the list of archetypes", asked=False):
        print_groups(groups) if groups else _print_archetypes(adata, pt.get_fit(adata))
    if has_report:
        say(f"The report is {options.out / 'report.html'}")


def _configured(
    adata: AnnData, tissue: AnnData | None, options: Namespace, settings: Settings
) -> Analysis:
    """Configure every plugin, so that a mistake shows before the work, and return that work."""
    merging = {"batch_key": options.batch_key, "baseline_key": options.baseline_key}
    kept = options.baseline_key and options.condition
    embedder = settings.create(Embedder, options.embedder, **merging, condition=kept)
    for parameter in filter(merging.get, merging):
        if parameter not in embedder.parameters():
            name, option = shortest("embedder", options.embedder), parameter.replace("_", "-")
            raise InputError(f"The embedder {name!r} cannot merge batches. Leave out --{option}.")
    recipe: dict[str, Any] = {
        "initializer": settings.create(Initializer, options.initializer),
        "optimizer": settings.create(Optimizer, options.optimizer),
        "coreset": options.coreset and settings.create(Coreset, options.coreset),
        "delta": options.delta,
        "n_restarts": options.restarts,
        "robust": options.robust,
        "use_rep": options.use_rep,
        "n_dims": options.n_dims,
        "sample_key": options.sample_key,
        "random_state": options.seed,
    }
    selecting = options.n_archetypes is None
    own = None if options.use_rep else embedder.criteria
    names = options.criterion or (usual_criteria(recipe["optimizer"], own) if selecting else [])
    criteria = [settings.create(Criterion, name, condition=options.condition) for name in names]
    shared = shared_parameters(options)
    asked, genes = asked_for(options), n_genes(adata, options.layer)
    characterizers = {
        name: settings.create(Characterizer, name, **shared)
        for name in dict.fromkeys([*defaults.after_fit(adata.n_obs, genes), *asked])
    }
    mapper = None if tissue is None else settings.create(Mapper, options.mapper)
    spatial = find_spec("squidpy") and (tissue is not None or pt.has_tissue(adata))
    structure = settings.create(Characterizer, defaults.STRUCTURE, **shared) if spatial else None
    settings.require_all_used()

    def analysis(adata: AnnData, steps: Steps, say: Callable[[str], None]) -> AnnData | None:
        if genes:
            pt.preprocess(
                adata,
                embedder,
                random_state=options.seed,
                **{name: getattr(options, name) for name in _MATRIX},
            )
        k = options.n_archetypes
        if criteria:
            with nullcontext() if selecting else steps.attempt("comparing numbers of archetypes"):
                choice = pt.select(adata, criteria=criteria, **recipe)
                k = choice.recommended if selecting else k
                say(choice.reason)
        fit = pt.fit(adata, k, **recipe)
        with steps.attempt("the summary", asked=False):
            say(fit.summary())
        for name, each in characterizers.items():
            if name in asked or name in defaults.after_fit(
                adata.n_obs, genes
            ):  # a group is smaller
                with steps.attempt(_label(name), asked=name in asked):
                    pt.characterize(
                        adata, each, random_state=options.seed, **results.key_added(name)
                    )
        if options.baseline_key and fit.n_archetypes > 1 and defaults.SHARING not in asked:
            with steps.attempt(_label(defaults.SHARING), asked=False):
                for row in pt.characterize(adata, defaults.SHARING).table.itertuples():
                    say(f"{row.archetype} is found in {row.n_found} of {row.n_samples} samples.")
        if fit.unit == "rows" and defaults.COVARIATES not in asked:
            # Each row of a table is an individual, unless --sample-key says otherwise.
            with steps.attempt(_label(defaults.COVARIATES), asked=False):
                pt.characterize(adata, defaults.COVARIATES, sample_key=None)
        if structure is not None and pt.has_tissue(adata) and defaults.STRUCTURE not in asked:
            with steps.attempt(_label(defaults.STRUCTURE), asked=False):
                pt.characterize(adata, structure)
        mapped = None
        if tissue is not None and mapper is not None:
            key = f"{fit.key}_{options.mapper.rpartition(':')[2]}"
            with steps.attempt("mapping the tissue"):
                pt.project(adata, tissue, mapper, key_added=key, random_state=options.seed)
                mapped = tissue
            if mapped is not None and structure is not None:
                with steps.attempt(f"{_label(defaults.STRUCTURE)} of the tissue", asked=False):
                    pt.characterize(mapped, structure, key=key)
        return mapped

    return analysis


def _label(characterizer: str) -> str:
    return shortest("characterizer", characterizer)


def _print_archetypes(adata: AnnData, fit: pt.Fit) -> None:
    if fit.unit == "rows":
        for name, rows in fit.nearest().groupby("archetype", observed=True):
            say(f"  Nearest to {name}: {', '.join(rows['name'])}")
    else:
        for name, markers in leading_markers(adata, fit).items():
            say(f"  Markers of {name}: {markers}")


def _check_options(adata: AnnData, tissue: AnnData | None, options: Namespace) -> None:
    check_columns(adata, options)
    if options.groupby is not None and tissue is not None:
        raise InputError(
            "--spatial maps one fit, and --groupby makes one for each group. In Python, pass one "
            "of paretope.get_groups to paretope.project."
        )
    for column in (options.batch_key, options.baseline_key):
        if column is not None and column not in adata.obs:
            raise unknown("obs column", column, adata.obs.columns)
    if options.n_archetypes is not None and not 1 <= options.n_archetypes <= MAX_ARCHETYPES:
        raise InputError(f"-k must be from 1 to {MAX_ARCHETYPES}; got {options.n_archetypes}.")
    if options.section_key is not None:
        pt.get_sections(adata if tissue is None else tissue, options.section_key)
    elif tissue is not None:
        pt.get_sections(tissue)
