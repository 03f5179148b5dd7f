"""Every verb and plugin through Python, the panels and the command line, beside its peer.

A peer is stopped once it has taken `PATIENCE` times as long, and at least three seconds.
"""

import contextlib
import io
import signal
import sys
from functools import partial

import anndata as ad
import decoupler as dc
import numpy as np
import pandas as pd
import partipy
import scanpy as sc
import squidpy as sq
from common import process, row, scratch, sparse_counts, timed
from partipy import crosstalk

import paretope as pt
from paretope_widgets.plots.style import as_image

K, PATIENCE, KS = 5, 3, [4, 5, 6]
FEWER = {"bootstrap": {"n_replicates": 10}, "t_ratio": {"n_shuffles": 19}}
FEWER |= {f"{name}_stability": {"n_seeds": 5} for name in ("usage", "archetype")}


class Stopped(BaseException):
    pass


def stop(*_):
    raise Stopped


def beside(ours, peer):
    if peer is None:
        return ""
    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, limit := max(3, PATIENCE * ours), 0.5)
    try:
        with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
            seconds = timed(peer, 3, patience=0.5)[0]
            signal.setitimer(signal.ITIMER_REAL, 0)
        return f"{seconds / ours:.1f}"
    except BaseException as error:  # a library may wrap the stop in an error of its own
        signal.setitimer(signal.ITIMER_REAL, 0)
        return (
            f">{limit / ours:.0f}" if isinstance(error, Stopped | SystemError) else repr(error)[:80]
        )


def resources(adata):
    rng, genes = np.random.default_rng(0), adata.var_names.to_numpy()
    net = pd.DataFrame(
        {"source": rng.integers(50, size=5000).astype(str), "target": rng.choice(genes, 5000)}
    )
    pairs = pd.DataFrame({name: rng.choice(genes, 2000) for name in ("ligand", "receptor")})
    net.drop_duplicates().to_csv(scratch("net.csv"), index=False)
    pairs.to_csv(scratch("pairs.csv"), index=False)
    given = {name: {"net": str(scratch("net.csv"))} for name in ("ulm", "ora")}
    given["crosstalk"] = {"resource": str(scratch("pairs.csv"))}
    given["conditions"] = {"condition": "condition", "sample_key": "donor"}
    given["covariates"] = {"sample_key": "donor"}
    given["spatial_structure"] = {"section_key": None}
    given["spatial_crosstalk"] = given["crosstalk"] | {"section_key": None}
    given["region_distance"] = {"region": "donor", "label": "0", "section_key": None}
    given["transitions"] = {"pseudotime": "donor"}
    return given, net.drop_duplicates(), pairs


def peers(adata, net, pairs):
    """Return each step's peer. They share a log-normalised copy, and a fit that is not timed."""
    logged = ad.AnnData(adata.X.copy(), adata.obs.copy(), adata.var[[]], obsm=dict(adata.obsm))
    sc.pp.normalize_total(logged)
    sc.pp.log1p(logged)
    cells = np.array(pt.get_fit(adata).embedding)
    partipy.set_obsm(logged, "X_pca", cells.shape[1])
    partipy.compute_archetypes(
        logged,
        K,
        n_restarts=1,
        max_iter=20,
        coreset_algorithm="uniform",
        coreset_fraction=min(1000 / len(cells), 0.5),
    )
    partipy.compute_archetype_weights(logged)
    profiles = pt.characterize(adata).wide().dropna(axis=1).rename(index=str)
    weighted = profiles.stack().rename_axis(["source", "target"]).rename("weight").reset_index()

    def fresh():
        other = ad.AnnData(shape=(len(cells), 1), obsm={"X_pca": cells})
        partipy.set_obsm(other, "X_pca", cells.shape[1])
        return other

    def preprocess():
        other = ad.AnnData(adata.X.copy())
        sc.pp.normalize_total(other)
        sc.pp.log1p(other)
        sc.pp.highly_variable_genes(other, n_top_genes=2000)
        sc.pp.pca(other, svd_solver="covariance_eigh" if len(cells) > 10_000 else None)
        partipy.compute_shuffled_pca(other, mask_var="highly_variable", n_shuffle=5)

    def scaled_profiles():
        logged.layers["z"] = sc.pp.scale(logged.X, max_value=10, copy=True)
        partipy.compute_archetype_expression(logged, "z")

    def structure():
        sq.gr.spatial_neighbors_knn(logged)
        sq.gr.spatial_autocorr(logged, attr="obsm", layer="archetypes")
        sq.gr.nhood_enrichment(logged, "archetypes_dominant", show_progress_bar=False)

    def covariates():
        partipy.compute_archetype_weights(logged)
        for each in ("donor", "condition"):
            partipy.compute_meta_enrichment(logged, each)

    def fit(**options):
        return lambda: partipy.AA(K, **options).fit(cells)

    metrics = lambda: partipy.compute_selection_metrics(fresh(), n_archetypes_list=KS, n_restarts=1)  # noqa: E731
    return {
        "preprocess": preprocess,
        "embedder pca": preprocess,
        "read": lambda: ad.read_zarr(scratch("written.zarr")),
        "write": lambda: adata.write_zarr(scratch("peer.zarr")),
        "initializer aa++": fit(init="plus_plus"),
        **{f"initializer {name}": fit(init=name) for name in ("furthest_sum", "uniform")},
        **{f"coreset {name}": fit(coreset_algorithm=name) for name in ("standard", "uniform")},
        "coreset lightweight": fit(coreset_algorithm="lightweight_kmeans"),
        "optimizer active_set": fit(),
        "optimizer pcha": fit(),
        "optimizer frank_wolfe": fit(optim="frank_wolfe"),
        "optimizer rnnls": fit(optim="regularized_nnls"),
        "criterion variance_explained": metrics,
        "criterion information_criterion": metrics,
        "criterion bootstrap": lambda: partipy.compute_bootstrap_variance(fresh(), 10, KS),
        "criterion t_ratio": lambda: partipy.t_ratio_significance(logged, n_iter=19),
        "characterizer profiles": scaled_profiles if len(cells) <= 100_000 else None,  # it is dense
        "characterizer covariates": covariates,
        "covariates without samples": covariates,
        "ulm of profiles": lambda: dc.mt.ulm(profiles, net),
        "ora of profiles": lambda: dc.mt.ora(profiles, net),
        "crosstalk of profiles": lambda: crosstalk.get_archetype_crosstalk(
            crosstalk.get_specific_genes_per_archetype(profiles), pairs
        ),
        "characterizer quantile": lambda: partipy.compute_quantile_based_gene_enrichment(logged),
        "characterizer spatial_structure": structure,
        "mapper ulm": lambda: dc.mt.ulm(logged, weighted),
    }


def shipped(kind):
    return [offer.name for offer in pt.plugins.offers(kind) if offer.provider == "paretope"]


def steps(adata, given, net, pairs):
    """Yield each step's name and call."""
    tissue, profiles = ad.AnnData(adata.X, var=adata.var[[]]), pt.characterize(adata).wide()
    yield "embedder pca", partial(pt.preprocess, tissue.copy(), "pca")
    yield "preprocess", partial(pt.preprocess, adata)
    for kind in ("initializer", "coreset", "optimizer"):
        for name in shipped(kind):
            if (
                name != "rnnls" or adata.n_obs <= 100_000
            ):  # it takes a quarter of a millisecond a cell
                yield f"{kind} {name}", partial(pt.fit, adata, K, key="other", **{kind: name})
    for name in shipped("criterion"):
        if name != "reconstruction_loss":  # it only reads what scaanet's fits report
            criterion = pt.plugins.create(pt.plugins.Criterion, name, **FEWER.get(name, {}))
            ks = [K] if name == "t_ratio" else KS
            yield f"criterion {name}", partial(pt.select, adata, ks, criteria=criterion)
    for name in shipped("characterizer"):
        yield f"characterizer {name}", partial(pt.characterize, adata, name, **given.get(name, {}))
    independent = partial(pt.characterize, adata, sample_key=None)
    yield "covariates without samples", partial(independent, "covariates")
    yield "quantile of columns", partial(independent, "quantile", columns=["donor", "condition"])
    for name, resource in (
        ("ulm", {"net": net}),
        ("ora", {"net": net}),
        ("crosstalk", {"resource": pairs}),
    ):
        yield f"{name} of profiles", partial(pt.characterize, profiles, name, **resource)
    yield "mapper ulm", partial(pt.project, profiles, tissue, "ulm")
    yield "mapper mixture", partial(pt.project, adata, tissue)
    yield "mapper simplex", partial(pt.project, adata, tissue, "simplex")
    yield "niches", partial(pt.niches, adata, K, section_key=None)
    yield "match", lambda: pt.match(pt.get_fit(adata), pt.get_fit(adata, "niches"))
    yield "rename", partial(pt.rename, adata, {"A1": "A1"})
    yield "reconstruct", partial(pt.reconstruct, adata, list(adata.var_names[:20]))
    yield "pl.archetypes", partial(as_image, pt.pl.archetypes, adata)
    yield "pl.spatial", partial(as_image, pt.pl.spatial, adata, section_key=None)
    yield "report", partial(pt.widgets.report, adata, scratch("report.html"))
    yield "write", partial(pt.write, adata, scratch("written.zarr"), overwrite=True)
    yield "read", partial(pt.read, scratch("written.zarr"))
    yield "save", partial(pt.save, adata, scratch("written.zarr"))


def panels(adata, given):
    """Yield each panel's main action, which lasts until the panel is drawn anew."""

    def pressing(panel, button):
        return lambda: (button.click(), panel.analysis.wait())

    for name in ("Fit", "ChooseK", "Archetype", "Conditions", "Crosstalk"):
        panel = getattr(pt.widgets, f"{name}Panel")(adata)
        for field, value in (
            {"n_archetypes": str(K)} if name == "Fit" else given.get(name.lower(), {})
        ).items():
            (panel.k if name == "Fit" else panel.form.form).controls[field].value = value
        yield f"panel {name}", pressing(panel, panel.run)
        assert panel.analysis.error is None, panel.analysis.error
        panel.analysis.listeners.clear()


def commands(given):
    job = "paretope", "run", scratch("input.zarr"), "-o", scratch("out"), "--overwrite"
    more = ["top_genes", "usage_regression", "crosstalk"]
    more = [f"--characterize={name}" for name in more]
    more += [
        f"--set=crosstalk.resource={given['crosstalk']['resource']}",
        "--gene-sets",
        given["ulm"]["net"],
    ]
    yield "paretope run", partial(process, *job)
    yield (
        "paretope run, every characterizer",
        partial(process, *job, "-k", K, "--sample-key=donor", "--condition=condition", *more),
    )


def measure(n_cells, only=None, show=row):
    adata = sparse_counts(n_cells, 3000, K, seed=11)
    ad.AnnData(adata.X, adata.obs, adata.var).write_zarr(scratch("input.zarr"))
    pt.preprocess(adata)
    pt.fit(adata, K)
    given, net, pairs = resources(adata)
    with contextlib.redirect_stdout(io.StringIO()):
        others = peers(adata, net, pairs)
    if n_cells < 1000:  # so that no peer is stopped while it compiles
        for name in ("ora of profiles", "criterion information_criterion", "mapper ulm"):
            others[name]()
    for group in (steps(adata, given, net, pairs), panels(adata, given), commands(given)):
        for name, call in group:
            if only is None or any(part in name for part in only):
                if name == "read":  # the first reader pays for fresh memory, whoever it is
                    call()
                seconds = timed(call, 3, patience=1.5)[0]
                show(name, f"{n_cells:,}", seconds, beside(seconds, others.get(name)))


if __name__ == "__main__":
    sizes = [int(each) for each in sys.argv[1:] if each.isdigit()] or [2000, 100_000, 1_000_000]
    parts = [each for each in sys.argv[1:] if not each.isdigit()] or None
    measure(
        500,
        [*(parts or ["preprocess", "zer ", "set ", "ion ", "per ", "pl.", " of "])],
        lambda *_: None,
    )  # compiles
    row("Step", "Cells", "Seconds", "Times faster than the peer")
    for size in sizes:
        measure(size, parts)
