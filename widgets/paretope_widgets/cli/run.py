"""`paretope run`."""

from argparse import Namespace
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from anndata import AnnData

import paretope as pt
from paretope.errors import InputError, import_extra, unknown
from paretope.plugins import Characterizer, Coreset, Criterion, Initializer, Mapper, Optimizer
from paretope.toolkit.usage import MAX_ARCHETYPES
from paretope_widgets.cli.output import require_writable, write_results
from paretope_widgets.cli.settings import Settings
from paretope_widgets.defaults import has_genes, usual_characterizers
from paretope_widgets.plots.findings import feature_labels

_CONNECT_SECONDS = 10
_READING = ("table", "genes_in", "drop_missing", "decimal", "encoding")


def main(options: Namespace) -> None:
    """Analyse the input file."""
    sources = [each for each in (options.input, options.spatial) if each is not None]
    require_writable(options.out, sources, options.overwrite)
    if options.in_place and not pt.can_save(options.input):
        raise InputError("--in-place needs a local zarr store or h5ad file as the input.")
    with _client(options.scheduler):
        lazy: Any = options.lazy or options.scheduler is not None or "auto"
        reading = {name: getattr(options, name) for name in _READING}
        adata = pt.read(options.input, lazy=lazy, **reading)
        tissue = None if options.spatial is None else pt.read(options.spatial, lazy=lazy)
        name = Path(options.input.partition("?")[0]).name  # an address may end in a token
        analyse(adata, tissue, options, f"Archetypes of {name}")
        if options.in_place:
            pt.save(adata, options.input)


def _client(address: str | None) -> AbstractContextManager[Any]:
    if address is None:
        return nullcontext()
    distributed = import_extra("distributed", "dask", "--scheduler")
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"No dask scheduler answers at {address}: {error}") from error


def analyse(adata: AnnData, tissue: AnnData | None, options: Namespace, title: str) -> pt.Fit:
    """Run the verbs, write the results, and print a summary."""
    _check_options(adata, tissue, options)

    # Every plugin is configured first, so that a mistake shows before the work.
    settings = Settings(options.set)
    recipe: dict[str, Any] = {
        "initializer": settings.create(Initializer, options.initializer),
        "optimizer": settings.create(Optimizer, options.optimizer),
        "coreset": options.coreset and settings.create(Coreset, options.coreset),
        "delta": options.delta,
        "n_restarts": options.restarts,
        "robust": options.robust,
        "use_rep": options.use_rep,
        "n_dims": options.n_dims,
        "random_state": options.seed,
    }
    selecting = options.n_archetypes is None
    names = options.criterion or (recipe["optimizer"].criteria if selecting else [])
    criteria = [settings.create(Criterion, name) for name in names]
    shared = {
        "sample_key": options.sample_key,
        "condition": options.condition,
        "net": options.gene_sets,
        "section_key": options.section_key,
    }
    names = _characterizers(adata, options)
    characterizers = [settings.create(Characterizer, name, **shared) for name in names]
    mapper = None if tissue is None else settings.create(Mapper, options.mapper)
    spatial = find_spec("squidpy") and (tissue is not None or pt.has_tissue(adata))
    structure = settings.create(Characterizer, "spatial_structure", **shared) if spatial else None
    settings.require_all_used()

    if has_genes(adata, options.layer):
        pt.preprocess(
            adata,
            layer=options.layer,
            values=options.values,
            batch_key=options.batch_key,
            random_state=options.seed,
        )
    k = options.n_archetypes
    if criteria:
        choice = pt.select(adata, criteria=criteria, **recipe)
        print(choice.reason)
        k = choice.recommended if selecting else k
    fit = pt.fit(adata, k, sample_key=options.sample_key, **recipe)
    print(fit.summary())
    for each in characterizers:
        pt.characterize(adata, each, random_state=options.seed)
    if fit.unit == "rows" and "covariates" not in names:
        # Each row of a table is an individual, unless --sample-key says otherwise.
        _if_possible(adata, "covariates", sample_key=None)
    if structure is not None and pt.has_tissue(adata):
        _if_possible(adata, structure)
    if tissue is not None and mapper is not None:
        key = f"{fit.key}_{options.mapper.rpartition(':')[2]}"
        pt.project(adata, tissue, mapper, key_added=key, random_state=options.seed)
        if structure is not None:
            _if_possible(tissue, structure, key=key)
    write_results(adata, tissue, options, title)
    _print_archetypes(adata, fit)
    print(f"The report is {options.out / 'report.html'}")
    return fit


def _print_archetypes(adata: AnnData, fit: pt.Fit) -> None:
    if fit.unit == "rows":
        for name, rows in fit.nearest().groupby("archetype", observed=True):
            print(f"  Nearest to {name}: {', '.join(rows['name'])}")
    elif (profiles := pt.get_findings(adata).get("profiles")) is not None:
        top = profiles.top(6)
        for name, labels in feature_labels(top).groupby(top["archetype"], observed=True):
            print(f"  {name}: {', '.join(labels)}")


def _if_possible(adata: AnnData, plugin: str | Characterizer, **options: Any) -> None:
    """Run a step that nobody asked for, whose refusal must not cost the other results."""
    try:
        pt.characterize(adata, plugin, **options)
    except InputError as error:
        print(f"Skipped: {error}")


def _check_options(adata: AnnData, tissue: AnnData | None, options: Namespace) -> None:
    for column in (options.sample_key, options.batch_key, options.condition):
        if column is not None and column not in adata.obs:
            raise unknown("obs column", column, adata.obs.columns)
    if options.n_archetypes is not None and not 1 <= options.n_archetypes <= MAX_ARCHETYPES:
        raise InputError(f"-k must be from 1 to {MAX_ARCHETYPES}; got {options.n_archetypes}.")
    if options.condition is not None and options.sample_key is None:
        raise InputError("--condition needs --sample-key, because cells are not replicates.")
    if options.section_key is not None:
        pt.get_sections(adata if tissue is None else tissue, options.section_key)
    elif tissue is not None:
        pt.get_sections(tissue)
    sets = Path(options.gene_sets or "")
    if sets.suffix and not sets.expanduser().is_file():
        raise InputError(f"{sets} does not exist.")


def _characterizers(adata: AnnData, options: Namespace) -> list[str]:
    """List those that the data and the options call for, then those asked for by name."""
    usual = usual_characterizers(adata, options.layer)
    implied = {
        "ulm": options.gene_sets,
        "ora": options.gene_sets,
        "covariates": options.sample_key,
        "conditions": options.condition,
    }
    return list(dict.fromkeys([*usual, *filter(implied.get, implied), *options.characterize]))
