"""`paretope run`."""

from argparse import Namespace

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
    for column in (options.sample_key, options.batch_key):
        if column is not None and column not in adata.obs:
            raise unknown("obs column", column, adata.obs.columns)

    if not 1 <= (options.n_archetypes or 1) <= MAX_ARCHETYPES:
        raise InputError(f"-k must be from 1 to {MAX_ARCHETYPES}; got {options.n_archetypes}.")

    # Every plugin is configured first, so that a mistake shows before the work.
    settings = Settings(options.set)
    recipe = {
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
    names = options.criterion or (["variance_explained"] if selecting else [])
    criteria = [settings.create(Criterion, name) for name in names]
    usual = {"profiles": has_genes, "shape": adata.n_obs >= _MIN_CELLS_FOR_TESTS}
    names = dict.fromkeys([*filter(usual.get, usual), *options.characterize])
    characterizers = [
        settings.create(Characterizer, name, sample_key=options.sample_key) for name in names
    ]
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
