"""`paretope run`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from anndata import AnnData

import paretope as pt
from paretope.errors import InputError, unknown
from paretope.plugins import Characterizer, Coreset, Criterion, Initializer, Optimizer
from paretope.toolkit.usage import MAX_ARCHETYPES
from paretope_widgets.cli.output import require_writable, write_results
from paretope_widgets.cli.settings import Settings
from paretope_widgets.plots.findings import feature_labels

_MIN_CELLS_FOR_TESTS = 100


def main(options: Namespace) -> None:
    """Analyse the input file."""
    require_writable(options.out, options.input, options.overwrite)
    analyse(pt.read(options.input), options, f"Archetypes of {options.input.name}")


def analyse(adata: AnnData, options: Namespace, title: str) -> pt.Fit:
    """Run the verbs, write the results, and print a summary."""
    has_genes = adata.n_vars > 0 and (adata.X is not None or options.layer is not None)
    _check_options(adata, options)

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
    }
    names = _characterizers(adata, options, has_genes)
    characterizers = [settings.create(Characterizer, name, **shared) for name in names]
    settings.require_all_used()

    if has_genes:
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
    findings = [pt.characterize(adata, each, random_state=options.seed) for each in characterizers]
    write_results(adata, options.out, title)
    if has_genes:
        top = findings[0].top(6)
        for name, labels in feature_labels(top).groupby(top["archetype"], observed=True):
            print(f"  {name}: {', '.join(labels)}")
    print(f"The report is {options.out / 'report.html'}")
    return fit


def _check_options(adata: AnnData, options: Namespace) -> None:
    for column in (options.sample_key, options.batch_key, options.condition):
        if column is not None and column not in adata.obs:
            raise unknown("obs column", column, adata.obs.columns)
    if options.n_archetypes is not None and not 1 <= options.n_archetypes <= MAX_ARCHETYPES:
        raise InputError(f"-k must be from 1 to {MAX_ARCHETYPES}; got {options.n_archetypes}.")
    if options.condition is not None and options.sample_key is None:
        raise InputError("--condition needs --sample-key, because cells are not replicates.")
    sets = Path(options.gene_sets or "")
    if sets.suffix and not sets.expanduser().is_file():
        raise InputError(f"{sets} does not exist.")


def _characterizers(adata: AnnData, options: Namespace, has_genes: bool) -> list[str]:
    """List those that the data and the options call for, then those asked for by name."""
    testable = adata.n_obs >= _MIN_CELLS_FOR_TESTS
    usual = {
        "profiles": has_genes,
        "shape": testable,
        "quantile": has_genes and testable and adata.n_vars > 1,
        "ulm": options.gene_sets,
        "ora": options.gene_sets,
        "covariates": options.sample_key,
        "conditions": options.condition,
    }
    return list(dict.fromkeys([*filter(usual.get, usual), *options.characterize]))
