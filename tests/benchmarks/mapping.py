"""Mapping real mixtures whose truth is known, beside TACCO, FlashDeconv and rctd-py."""

import contextlib
import io

import numpy as np
import pandas as pd
from anndata import read_h5ad
from common import data, row, run, scratch, sparse_counts, timed
from truth import in_order_of, pools_of, unlabelled

import paretope as pt

ISLET = ["alpha", "beta", "delta", "acinar", "ductal"]
FRESH = ["B", "NK", "CD14+ Mono", "Naive CD4 T"]
CULTURED = ["B cells", "NK cells", "CD14+ Monocytes", "CD4 T cells"]


def on_platform(adata, deviation):
    """Thin each gene by a log-normal factor of its own."""
    rng = np.random.default_rng(1)
    kept = rng.lognormal(-deviation, deviation, adata.n_vars).clip(max=1)
    adata.X.data[:] = rng.binomial(adata.X.data.astype(int), kept[adata.X.indices])
    adata.X.eliminate_zeros()
    return adata


def labelled(cells, column, types):
    cells = cells[cells.obs[column].isin(types)]
    reference = unlabelled(cells)
    reference.obs["type"] = pd.Categorical(cells.obs[column].astype(str), types).rename_categories(
        [f"type{number}" for number in range(len(types))]
    )
    return reference


def fitted(reference):
    """Fit as many archetypes as there are types, and return the order that pairs them."""
    types = pd.get_dummies(reference.obs["type"]).to_numpy(float)
    pt.preprocess(reference)
    usage = pt.fit(reference, types.shape[1]).usage
    return [usage[0].tolist().index(value) for value in in_order_of(types, usage)[0]]


def tacco(reference, target):
    import tacco

    return tacco.tl.annotate(target, reference, "type", verbose=0)


def flashdeconv(reference, target):
    import flashdeconv

    # The spots have no positions, so none are smoothed over.
    target.obsm["spatial"] = np.random.default_rng(0).random((target.n_obs, 2))
    flashdeconv.tl.deconvolve(target, reference, "type", lambda_spatial=0.0)
    return target.obsm["flashdeconv"]


def rctd(reference, target):
    import rctd

    config = rctd.RCTDConfig(UMI_min=0, counts_MIN=0, compile=False)
    result = rctd.run_rctd(target, rctd.Reference(reference, "type", 5), "full", config)
    return pd.DataFrame(result.weights.clip(min=0), columns=result.cell_type_names)


def by_peer(peer, reference, target):
    with contextlib.redirect_stdout(io.StringIO()):
        shares = peer(reference.copy(), target.copy()).sort_index(axis=1).to_numpy()
    return shares / shares.sum(axis=1, keepdims=True)


def pairs():
    islet, fresh, cultured = (
        read_h5ad(data(f"counts/{name}.h5ad")) for name in ("pancreas", "pbmc3k", "pbmc")
    )
    first, second = labelled(islet[::2], "assigned_cluster", ISLET), islet[1::2]
    spots, truth = pools_of(second, "assigned_cluster", ISLET)
    yield "Islet, other cells", first, spots, truth
    yield "The same on another platform", first, on_platform(spots.copy(), 1.0), truth
    panel = np.argsort(-np.ravel(spots.X.sum(axis=0)))[20:300:3]
    yield "The islet pools on 94 abundant genes", first, spots[:, np.sort(panel)].copy(), truth
    spots, truth = pools_of(second, "assigned_cluster", ISLET[:-1])
    yield "Islet without ductal cells", first, spots, np.pad(truth, [(0, 0), (0, 1)])
    pools = pools_of(fresh, "cell_type", FRESH)
    yield "Fresh blood, from cultured", labelled(cultured, "cell_type", CULTURED), *pools
    pools = pools_of(cultured, "cell_type", CULTURED)
    yield "Cultured blood, from fresh", labelled(fresh, "cell_type", FRESH), *pools


def errors():
    """The peers are given the reference's labels, and paretope only their number."""
    row("Target", "mixture", "simplex", "TACCO", "FlashDeconv", "rctd-py")
    for name, reference, target, truth in pairs():
        own, fields = reference.copy(), []
        order = fitted(own)
        methods = [
            *(lambda m=m: pt.project(own, target.copy(), m).to_numpy()[:, order]  # noqa: B023
              for m in ("mixture", "simplex")),
            *(lambda p=p: by_peer(p, reference, target) for p in (tacco, flashdeconv, rctd)),  # noqa: B023
        ]  # fmt: skip
        for method in methods:
            seconds, usage = timed(method, repeats=2, patience=8)
            error = np.sqrt(np.mean((np.nan_to_num(usage, nan=1 / len(order)) - truth) ** 2))
            fields.append(f"{error:.3f} ({seconds:.2g} s)")
        row(name, *fields)


def large(n_spots):
    """Return a labelled reference with its saved fit, and a store of spots on another platform."""
    cells = sparse_counts(20_000 + n_spots)
    reference, path = unlabelled(cells[:20_000]), scratch(f"spots_{n_spots}.zarr")
    if not path.exists():
        on_platform(unlabelled(cells[20_000:]), 0.5).write_zarr(path)
    own = reference.copy()
    pt.preprocess(own)
    reference.obs["type"] = pt.fit(own, 6).dominant
    return reference, pt.save_reference(own, scratch("reference.h5ad"), overwrite=True), path


def million():
    row("Spots", "In memory", "From disk", "TACCO")
    for n_spots in (100_000, 1_000_000):
        reference, saved, path = large(n_spots)
        spots = pt.read(path)
        calls = [
            lambda: pt.project(saved, spots),  # noqa: B023
            lambda: pt.project(saved, pt.read(path, lazy=True)),  # noqa: B023
            lambda: tacco(reference, spots),  # noqa: B023
        ]
        row(f"{n_spots:,}", *(timed(call, repeats=3, patience=12)[0] for call in calls))


if __name__ == "__main__":
    run(errors, million)
