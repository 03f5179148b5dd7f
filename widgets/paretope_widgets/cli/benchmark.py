"""`paretope benchmark`."""

from argparse import Namespace

import paretope as pt
from paretope_widgets.cli.settings import Settings


def main(options: Namespace) -> None:
    """Compare the fitting plugins on the input's embedding, making one if there is none."""
    settings = Settings(options.set)
    adata = settings.read(options.input, options.reader, lazy="auto")
    settings.require_all_used()
    if adata.n_vars and options.use_rep is None:
        pt.preprocess(adata)
    result = pt.benchmark(
        adata,
        options.n_archetypes,
        use_rep=options.use_rep,
        n_dims=options.n_dims,
        n_seeds=options.seeds,
        max_seconds=options.max_seconds,
    )
    print(result)
