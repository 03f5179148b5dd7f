"""Saving a fit without its cells, and opening it again."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope import defaults
from paretope._fitting.networks import network_of
from paretope._store.files import PathLike, local_path, replacing
from paretope._store.fits import Fit, current_fit
from paretope._store.foreign import takes_containers
from paretope._store.lineage import Lineage
from paretope._store.references import Saved, is_reference, pack_reference, unpack_reference
from paretope._store.tables import get_findings
from paretope._verbs.read import read
from paretope._verbs.subjects import fitted_subject
from paretope.errors import InputError
from paretope.plugins import Characterizer, Context, Mapper, Network, Reference, Subject, create
from paretope.plugins._context import Seed
from paretope.plugins._registry import blame, provenance, require
from paretope.toolkit.profiles import profile_table, regressed_programs

_N_MARKERS = 50
_GENES = "genes of the network"
# The rest of a fit's record ties it to its cells.
_PROVENANCE = (
    *("id", "n_cells", "random_state", "use_rep", "dims", "delta", "robust"),
    *("initializer", "optimizer", "coreset", "refiner"),
)


@takes_containers
def save_reference(
    adata: AnnData,
    path: PathLike,
    *,
    key: str = "archetypes",
    mapper: str | Mapper = defaults.MAPPER,
    overwrite: bool = False,
    random_state: Seed = 0,
    cancel: threading.Event | None = None,
) -> Reference:
    """Save a fit's archetypes as a small file without cells, which others can map their data to.

    Args:
        adata: An AnnData with a fit, and the expression that was fitted.
        path: Where to write. The name ends in `.h5ad`.
        key: The fit's key.
        mapper: The mapper that the reference is for. Those that need only profiles take any.
        overwrite: Replace a reference that is already there. No other file is ever replaced.
        random_state: This seeds every random choice.
        cancel: Set this event from another thread to stop the call.

    Returns:
        The reference: the archetypes' names, programs, profiles, leading markers and verdicts, and
        how they were fitted. `project` gives the same usages with it as with the fit.

    Example:
        >>> pt.save_reference(pt.testing.planted(), "reference.h5ad")
        Reference of A1, A2, A3 in 300 genes, from 600 cells
    """
    path, plugin, lineage = local_path(path), create(Mapper, mapper), Lineage(adata)
    _require_free(path, overwrite)
    if "references" not in plugin.supports:
        raise InputError(f"The mapper {provenance(plugin)['name']!r} saves nothing in a reference.")
    fit, context = current_fit(lineage, key), Context.seeded(random_state, cancel)
    subject = fitted_subject(lineage, fit, fit.rows, context)
    expression = subject.expression
    with blame(plugin):
        state = plugin.learn(subject, context)
    arrays = isinstance(state, Mapping) and all(isinstance(a, np.ndarray) for a in state.values())
    require(plugin, arrays, "learn must return arrays by name")
    programs = subject.programs
    if programs is None and expression.values in ("counts", "log"):
        programs = regressed_programs(expression, subject.usage)
    record = {name: fit.record[name] for name in _PROVENANCE if name in fit.record}
    record |= {"key": key, "r2": fit.r2, "values": expression.values, "mapper": provenance(plugin)}
    record["shape"] = [fit.n_archetypes, len(expression.genes)]
    network = subject.network
    saved = Saved(
        fit.names,
        profile_table(subject, context),
        expression.spellings,
        None if programs is None else pd.DataFrame(programs),
        _markers(adata, fit, subject, context),
        fit.verdicts,
        record,
        state,
        None if network is None else {**fit.state, _GENES: network.genes.to_numpy(object)},
    )
    context.check()
    with replacing(path) as scratch:
        (packed := pack_reference(saved)).write_h5ad(scratch, compression="gzip")
    return read_reference(packed)


def read_reference(source: PathLike | AnnData) -> Reference:
    """Open a saved reference.

    Args:
        source: The file that `save_reference` wrote, or the AnnData that `read` made of it.

    Returns:
        The reference, for `project`, `match` and the characterizers that need only profiles.

    Example:
        >>> _ = pt.save_reference(pt.testing.planted(), "reference.h5ad")
        >>> pt.read_reference("reference.h5ad").programs.shape
        (3, 300)
    """
    adata = source if isinstance(source, AnnData) else read(source, lazy="auto")
    if not is_reference(adata):
        name = "The AnnData" if adata is source else source
        raise InputError(f"{name} is not a reference. paretope.save_reference makes one of a fit.")
    saved = unpack_reference(adata)

    def network() -> Network | None:
        if (state := saved.network) is None:
            return None
        return network_of(saved.record, state[_GENES], {n: state[n] for n in state if n != _GENES})

    return Reference(*saved[:-1], network)


def opened(source: Any) -> Any:
    """Return what a verb was given, with a path read and a reference recognised."""
    if isinstance(source, str | Path):
        source = read(source, lazy="auto")
    return (
        read_reference(source) if isinstance(source, AnnData) and is_reference(source) else source
    )


def _require_free(path: Path, overwrite: bool) -> None:
    if path.suffix != ".h5ad":
        raise InputError(f"A reference is an h5ad file, so its name must end in .h5ad; got {path}.")
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist.")
    if path.exists() and not is_reference(read(path, lazy=True)):
        raise InputError(f"{path} is not a reference, so it is not replaced.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Pass overwrite=True to replace it.")


def _markers(adata: AnnData, fit: Fit, subject: Subject, context: Context) -> pd.DataFrame:
    """Return the leading rows of the latest marker test on all cells, or of a new one."""
    if defaults.MARKERS not in defaults.after_fit(len(fit.rows), len(subject.expression.genes)):
        return pd.DataFrame({"archetype": [], "feature": [], "score": []})
    plugin = create(Characterizer, defaults.MARKERS, sample_key=fit.record.get("sample_key"))
    for found in reversed(get_findings(adata, fit.key).values()):
        same = found.record["characterizer"]["name"] == provenance(plugin)["name"]
        if same and "n_cells" not in found.record:
            return found.top(_N_MARKERS)
    return plugin.characterize(subject, context).top(_N_MARKERS)
