"""scaanet's accuracy, and its CPU time beside the original.

The original needs an environment of its own, which `SCAANET_PYTHON` names: Python 3.10,
tensorflow-cpu 2.10.1, numpy 1.23.5, pandas 1.5.3, scanpy, and scaanet 1.0.0 without dependencies.
"""

import os
import subprocess
import sys

import numpy as np
from common import data, row, run
from sklearn.decomposition import NMF
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import paretope as pt
from paretope.toolkit.matching import correlations, pair_up

SEEDS = range(3)


def prepared(adata):
    pt.preprocess(adata, "pca")
    return adata


def errors(usage, programs, true_usage, true_programs):
    order = pair_up(-correlations(true_usage, usage))
    return np.square(usage[:, order] - true_usage).mean(), np.diag(
        correlations(true_programs, programs[order].T)
    ).mean()


def accuracy():
    row("Data", "Usage MSE, worst of 3 seeds", "Program r, worst", "Recommended K")
    for name in ("zinb", "nb", "zinb_weak"):
        adata = prepared(pt.read(data(f"simulated/{name}.h5ad")))
        fits = (pt.fit(adata, 4, optimizer="scaanet", random_state=seed) for seed in SEEDS)
        mse, r = np.transpose(
            [
                errors(f.usage, f.programs, adata.obsm["true_usage"], adata.varm["true_gep"])
                for f in fits
            ]
        )
        row(
            name,
            f"{mse.max():.4f}",
            f"{r.min():.4f}",
            pt.select(
                adata, range(2, 7), optimizer="scaanet", criteria="reconstruction_loss"
            ).recommended,
        )


def cell_types():
    row("Data", "K", "ARI of 3 seeds")
    for name, column, ks in [
        ("pancreas", "assigned_cluster", (8, 9, 10)),
        ("pbmc", "cell_type", (4,)),
    ]:
        adata = prepared(pt.read(data(f"counts/{name}.h5ad")))
        for k in ks:
            fits = (pt.fit(adata, k, optimizer="scaanet", random_state=seed) for seed in SEEDS)
            scores = [adjusted_rand_score(adata.obs[column], fit.dominant) for fit in fits]
            row(name, k, f"{min(scores):.2f} to {max(scores):.2f}")


def against_linear():
    row("Simulation", "Method", "Usage MSE", "Program r", "Error of the shares")
    for name, simulate in {
        "linear": pt.simulate.scaanet,
        "non-linear": pt.simulate.nonlinear,
    }.items():
        scores = {}
        for seed in SEEDS:
            adata = prepared(simulate(random_state=1000 + seed))
            truth = adata.obsm["true_usage"], adata.varm["true_programs"]
            true_shares = adata.layers.get("true_shares", truth[0] @ truth[1].T)
            results = {}
            for optimizer in ("scaanet", "active_set"):
                fit = pt.fit(adata, 4, optimizer=optimizer)
                programs = pt.characterize(adata, "top_genes").wide("program").to_numpy()
                results[optimizer] = fit.usage, programs, pt.reconstruct(adata).to_numpy()
            nmf = NMF(4, max_iter=400, random_state=0)
            loads = nmf.fit_transform(adata.X.toarray() / np.asarray(adata.X.sum(axis=1)))
            usage = loads * nmf.components_.sum(axis=1)
            results["NMF"] = (
                usage / usage.sum(axis=1, keepdims=True),
                nmf.components_,
                loads @ nmf.components_,
            )
            for method, (usage, programs, shares) in results.items():
                distance = np.abs(shares - true_shares).sum(axis=1).mean() / 2
                scores.setdefault(method, []).append([*errors(usage, programs, *truth), distance])
        for method, values in scores.items():
            row(name, method, *np.mean(values, axis=0))


def soft_against_hard():
    row("Strength", "AUC on usages", "AUC on hard labels")
    for strength in (0.5, 1):
        adata = prepared(pt.simulate.scaanet(strength=strength, overlap=False, random_state=1000))
        usage, areas = pt.fit(adata, 4, optimizer="scaanet").usage, []
        changed = (
            adata.varm["true_log_fold"].T[pair_up(-correlations(usage, adata.obsm["true_usage"]))]
            != 0
        )
        for covariate in (usage, np.eye(4)[usage.argmax(axis=1)]):
            adata.obsm["archetypes"] = covariate
            p = (
                pt.characterize(adata, "usage_regression", calibrate=False)
                .wide("p_value")
                .fillna(1)
            )
            areas.append(roc_auc_score(changed.ravel(), -p.to_numpy().ravel()))
        row(strength, *areas)


def cpu_time():
    """Each side runs in a new process, so that JAX and TensorFlow compile within the time."""

    def seconds(python, setup, call):
        read = f"import anndata, time; a = anndata.read_h5ad({str(data('simulated/zinb.h5ad'))!r})"
        code = f"{read}; {setup}; t = time.process_time(); {call}; print(time.process_time() - t)"
        return float(
            subprocess.check_output([python, "-c", code], stderr=subprocess.DEVNULL).split()[-1]
        )

    setup = "import jax, optax, paretope as pt; pt.preprocess(a, 'pca')"
    ours = np.median(
        [seconds(sys.executable, setup, "pt.fit(a, 4, optimizer='scaanet')") for _ in range(3)]
    )
    theirs = seconds(
        os.environ["SCAANET_PYTHON"],
        "from scAAnet.api import scAAnet; x = a.X.toarray().astype('float32')",
        "scAAnet(x, hidden_size=(128, 4, 128), epochs=200, early_stop=100)",
    )
    row("paretope, CPU s", "scaanet 1.0.0, CPU s", "Times less")
    row(ours, theirs, round(theirs / ours))


if __name__ == "__main__":
    run(accuracy, cell_types, against_linear, soft_against_hard, cpu_time)
