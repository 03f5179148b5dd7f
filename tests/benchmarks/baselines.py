"""Programs shared between samples: recovery against two peers, conditions, and time."""

import time

import numpy as np
import pandas as pd
from anndata import AnnData, read_h5ad
from common import data, row, run, sparse_counts, stored_counts
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata
from sklearn.decomposition import NMF
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score

import paretope as pt

# Each source's file, and its number of programs.
SOURCES = {
    "blood": ("counts/pbmc3k.h5ad", 4),
    "pancreas": ("counts/pancreas.h5ad", 5),
    "villus": ("counts/enterocytes.h5ad", 2),
    "liver": ("spatial/liver_1.h5ad", 2),
}


def usages(adata, k, **options):
    adata = adata.copy()
    pt.preprocess(adata, **options)
    return np.asarray(pt.fit(adata, k).usage)


def recovery(truth, found):
    """Return the mean correlation of each true program's usages with those of its partner."""
    r = np.nan_to_num(np.corrcoef(truth.T, found.T)[: truth.shape[1], truth.shape[1] :])
    return r[linear_sum_assignment(-r)].sum() / truth.shape[1]


def in_samples(adata, truth, spread, evenness, rng, n_samples=6):
    """Deal cells to samples by their programs, and thin each gene by its sample's own factor.

    A tenth of the genes vary three times as much, and runs of genes vary together, as copy
    numbers make them.
    """
    liking = truth**2 @ rng.dirichlet(np.full(n_samples, evenness), truth.shape[1])
    samples = np.argmax(np.log(liking + 1e-12) + rng.gumbel(size=liking.shape), axis=1)
    shape = n_samples, adata.n_vars
    logs = rng.normal(size=shape) * np.where(rng.random(shape) < 0.1, 3, 1)
    logs += rng.normal(size=shape)[:, np.arange(adata.n_vars) // 200] / 2
    factors = np.exp(spread * (logs - 1))
    counts = sparse.csr_matrix(adata.X, dtype=np.float64, copy=True)
    scaled = factors[np.repeat(samples, np.diff(counts.indptr)), counts.indices]
    whole = np.floor(scaled)
    counts.data = counts.data * whole + rng.binomial(counts.data.astype(int), scaled - whole)
    counts.eliminate_zeros()
    obs = pd.DataFrame({"patient": pd.Categorical(samples)}, adata.obs_names)
    return AnnData(counts, obs, adata.var[[]])


def nmf_by_sample(adata, k):
    """Follow GeneNMF: NMF of each sample at several ranks, clusters of programs, and scores."""
    adata = adata.copy()
    pt.preprocess(adata, n_dims=2)
    counts = adata.X.toarray()
    log = np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))
    genes, programs = np.flatnonzero(adata.var["paretope_variable"]), []
    for rows in adata.obs.groupby("patient", observed=True).indices.values():
        for rank in range(4, 10) if len(rows) >= 10 else ():
            model = NMF(rank, init="nndsvda", max_iter=50).fit(log[np.ix_(rows, genes)])
            weights = model.components_ / (model.components_.sum(axis=1, keepdims=True) + 1e-12)
            weights *= (weights.max(axis=0) / (weights.sum(axis=0) + 1e-12)) ** 5  # specificity
            programs += [each / np.linalg.norm(each) for each in weights if each.any()]
    tree = hierarchy.linkage(hierarchy.distance.pdist(programs, "cosine"), "ward")
    ranks, scores = rankdata(-log, axis=1).clip(max=1500), []
    # Its usual ten meta-programs, of which the score then picks the best.
    for members in pd.DataFrame(programs).groupby(hierarchy.fcluster(tree, 10, "maxclust")):
        mean = members[1].mean().sort_values(ascending=False)
        top = mean.index[: np.clip(np.searchsorted(mean.cumsum(), mean.sum() / 2), 5, 200)]
        scores.append(-ranks[:, genes[top]].mean(axis=1))  # as UCell does
    return np.column_stack(scores)


def peers():
    """The truth is the fit of the same real cells, before they were given sample effects."""
    row("Cells", "Spread", "Composition", "baseline_key", "Harmony", "NMF by sample", "Nothing")
    for name, (path, k) in SOURCES.items():
        adata = read_h5ad(data(path))
        truth = usages(adata, k)
        for spread, evenness in [(0.5, 100), (0.5, 0.5), (1.0, 0.5)]:
            mixed = in_samples(adata, truth, spread, evenness, np.random.default_rng(1))
            found = [
                usages(mixed, k, baseline_key="patient"),
                usages(mixed, k, batch_key="patient"),
                nmf_by_sample(mixed, k),
                usages(mixed, k),
            ]
            composition = "even" if evenness > 1 else "uneven"
            row(name, spread, composition, *(recovery(truth, each) for each in found))


def conditions():
    """Eight donors' blood cells, with each donor in one condition only."""
    blood, rng = read_h5ad(data("conditions/pbmc_interferon.h5ad")), np.random.default_rng(0)
    donors, stimulated = blood.obs["donor"].cat.codes, blood.obs["condition"] == "stim"
    row("Groups", "Options", "Area under the curve", "Draws with a finding")
    for real, n_draws in [(True, 1), (False, 20)]:
        results = {"none": [], "baseline_key": [], "baseline_key, condition": []}
        for _ in range(n_draws):
            group = (rng.permutation(8) < 4)[donors]
            adata = blood[(stimulated == (group & real)).to_numpy()].copy()
            adata.obs = adata.obs[["donor"]].assign(
                group=pd.Categorical(group[stimulated == (group & real)])
            )
            named = [{}, {"baseline_key": "donor"}, {"baseline_key": "donor", "condition": "group"}]
            for name, options in zip(results, named, strict=True):
                pt.preprocess(adata, **options)
                usage, labels = np.asarray(pt.fit(adata, 6).usage), adata.obs["group"].astype(int)
                area = roc_auc_score(labels, LinearRegression().fit(usage, labels).predict(usage))
                tests = pt.characterize(adata, "conditions", condition="group", sample_key="donor")
                results[name].append((area, (tests.table["p_adjusted"] <= 0.05).any()))
        for name, found in results.items():
            areas, hits = np.transpose(found)
            groups = "interferon" if real else "random"
            row(groups, name, areas.mean(), f"{hits.sum():.0f} of {n_draws}")


def speed():
    """CPU seconds of each step, with and without baselines for 16 donors."""
    row("Cells", "baseline_key", "preprocess", "fit", "sharing")
    for n_cells in (300, 2000, 1_000_000):  # the first loads the kernels
        for key in ("donor", None):
            large = n_cells > 2000
            adata = pt.read(stored_counts(n_cells), lazy=True) if large else sparse_counts(n_cells)
            times = [time.process_time()]
            pt.preprocess(adata, baseline_key=key)
            times.append(time.process_time())
            pt.fit(adata, 6)
            times.append(time.process_time())
            pt.characterize(adata, "sharing")
            row(n_cells, key, *np.diff([*times, time.process_time()]))


if __name__ == "__main__":
    run(peers, conditions, speed)
