"""The options that ask what the archetypes do, which `run` and `project` share."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from anndata import AnnData

from paretope import defaults
from paretope.errors import InputError, unknown
from paretope.plugins import find


def check_columns(adata: AnnData, options: Namespace) -> None:
    """Refuse, before any work, a column or a file of gene sets that is not there."""
    for column in (options.sample_key, options.condition):
        if column is not None and column not in adata.obs:
            raise unknown("obs column", column, adata.obs.columns)
    if options.condition is not None and options.sample_key is None:
        raise InputError("--condition needs --sample-key, because cells are not replicates.")
    sets = Path(options.gene_sets or "")
    if sets.suffix and not sets.expanduser().is_file():
        raise InputError(f"{sets} does not exist.")


def asked_for(options: Namespace) -> list[str]:
    """List the characterizers that the options call for, then those asked for by name."""
    implied = {
        **dict.fromkeys(defaults.GENE_SETS, options.gene_sets),
        defaults.COVARIATES: options.sample_key,
        defaults.CONDITIONS: options.condition,
    }
    named = (find("characterizer", name).full_name for name in options.characterize)
    return [*filter(implied.get, implied), *named]


def shared_parameters(options: Namespace) -> dict[str, Any]:
    """Return the parameters that go to each characterizer that has them."""
    return {
        "sample_key": options.sample_key,
        "condition": options.condition,
        "net": options.gene_sets,
        "encoding": options.encoding,
        "section_key": options.section_key,
    }
