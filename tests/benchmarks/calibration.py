"""How often the tests find something where there is nothing, and what they find where there is."""

from functools import partial
from itertools import product

import numpy as np
from anndata import AnnData
from common import data, row, run
from scipy import sparse

import paretope as pt
from paretope.toolkit.matching import correlations, pair_up

GENE_TESTS = ("markers", "quantile", "usage_regression")


def calls(adata, name, **options):
    return pt.characterize(adata, name, **options).table.query("p_adjusted <= 0.05")


def fitted(adata, k=4):
    pt.preprocess(adata, n_dims=10)
    pt.fit(adata, k)
    return adata


def noise(n_sets=30, first_seed=1000):
    row(
        "Dispersion",
        "Depth spread",
        *(f"{name}: with any call, of {n_sets}" for name in GENE_TESTS),
        "Papers' tests: calls",
    )
    for case, (dispersion, spread) in enumerate(product((0, 1), (0, 0.5, 1))):
        any_call = np.zeros(len(GENE_TESTS), int)
        for seed in first_seed + case * n_sets + np.arange(n_sets):
            options = {
                "depth": 1000,
                "depth_spread": spread,
                "dispersion": dispersion,
                "random_state": seed,
            }
            adata = fitted(pt.simulate.counts(2000, 1000, fold_change=1, **options))
            any_call += [len(calls(adata, name)) > 0 for name in GENE_TESTS]
        row(
            dispersion,
            spread,
            *any_call,
            ", ".join(str(len(calls(adata, name, calibrate=False))) for name in GENE_TESTS[1:]),
        )


def random_panel(rng, n_cells):
    """Return noise with a random number of genes, depth, dispersion and dropout."""
    shares = rng.lognormal(0, 1.3, rng.choice([25, 60, 150, 400]))
    dispersions = rng.choice([1e-9, 0.1, 0.4, 1]) * rng.lognormal(0, rng.integers(2), len(shares))
    depths = rng.lognormal(np.log(rng.choice([30, 100, 500, 3000])), rng.uniform(0, 1.2), n_cells)
    drops, blocks = rng.random() < 1 / 3, []
    for part in np.array_split(depths, n_cells // 20_000 + 1):
        rates = rng.gamma(1 / dispersions, np.outer(part, shares / shares.sum()) * dispersions)
        kept = rng.random(rates.shape) > drops * np.exp(-0.3 * rates**2)
        blocks.append(sparse.csr_matrix(rng.poisson(rates) * kept, dtype=np.float32))
    counts = sparse.vstack(blocks, "csr")
    return AnnData(counts[counts.getnnz(axis=1) > 0])


def panels(n_sets=50, sizes=(400, 2000, 20_000, 200_000)):
    variants = [f"{name}{how}" for name in GENE_TESTS[:2] for how in ("", ", samples", ", logs")]
    row("Cells", *variants, "usage_regression", "Most calls")
    for n_cells in sizes:
        rng, n_calls = np.random.default_rng(n_cells), []
        for _ in range(n_sets):
            adata = random_panel(rng, n_cells)
            logged = AnnData(adata.X.multiply(1e4 / adata.X.sum(axis=1)).log1p().tocsr())
            adata.obs["donor"] = rng.integers(max(n_cells // 1000, 3), size=adata.n_obs)
            inputs = (fitted(adata), None), (adata, "donor"), (fitted(logged), None)
            tables = [
                calls(each, name, sample_key=key) for name in GENE_TESTS[:2] for each, key in inputs
            ]
            tables.append(calls(adata, "usage_regression"))
            n_calls.append([len(table) for table in tables])
        row(f"{n_cells:,}", *np.count_nonzero(n_calls, axis=0), np.max(n_calls))


def markers():
    row("Fold change", *(f"{name}: of 200 markers" for name in GENE_TESTS))
    for fold in (2, 3, 8):
        adata = fitted(
            pt.simulate.counts(2000, 1000, fold_change=fold, depth=1000, depth_spread=0.5)
        )
        found = (set(calls(adata, name).query("score > 0")["feature"]) for name in GENE_TESTS)
        row(fold, *(np.sum(adata.var["marker_of"][list(genes)] >= 0) for genes in found))


def shuffled_donors(n_shuffles=200):
    row(
        "Data",
        "Design",
        *(f"{name}: % rejected" for name in ("covariates", "quantile", "conditions")),
    )
    rng = np.random.default_rng(0)
    for file, donor, paired in [
        ("counts/pbmc", "donor", False),
        ("conditions/glioblastoma", "sample_id", False),
        ("conditions/pbmc_interferon", "donor", True),
    ]:
        adata = fitted(pt.read(data(f"{file}.h5ad")), 5)
        codes, rejected = adata.obs[donor].cat.codes.to_numpy(), []
        for _ in range(n_shuffles):
            labels = rng.permutation(codes.max() + 1) % 2 == 1
            if paired:  # each donor's two labels are swapped, or not
                labels = rng.random(len(labels)) < 0.5
            adata.obs["label"] = labels[codes] ^ (paired and adata.obs["condition"].cat.codes == 1)
            tables = [
                pt.characterize(adata, "covariates", columns=["label"], sample_key=donor),
                pt.characterize(adata, "quantile", columns=["label"], sample_key=donor),
                pt.characterize(adata, "conditions", condition="label", sample_key=donor),
            ]
            rejected.append([np.mean(found.table["p_value"] <= 0.05) for found in tables])
        row(file, "paired" if paired else "unpaired", *(100 * np.mean(rejected, axis=0)))


def traded(rng, n_donors, paired):
    """Return each sample's shares of five archetypes. In the second half, 1 gives most to 0."""
    shares = rng.dirichlet(np.full(5, 30), 2 * n_donors)
    if paired:
        shares[n_donors:] = shares[:n_donors]
    shares[n_donors:, :2] += np.outer(0.6 * shares[n_donors:, 1], [1, -1])
    return shares


def mixed_cells(rng, shares, size):
    usage = np.vstack([rng.dirichlet(2.5 * each, size) for each in shares])
    seed = rng.integers(2**31)
    adata = pt.simulate.counts(len(usage), 200, 5, usage=usage, depth=500, random_state=seed)
    return fitted(adata, 5), usage


def resampled_cells(adata, refit, rng, shares, size):
    """Draw real cells by their dominant archetype, with a random pair as the one that trades."""
    kinds = np.concatenate([rng.choice(5, size, p=each) for each in shares])
    dominant, rows = rng.permutation(5)[adata.obsm["archetypes"].argmax(axis=1)], kinds.copy()
    for kind in range(5):
        rows[kinds == kind] = rng.choice(np.flatnonzero(dominant == kind), np.sum(kinds == kind))
    drawn = fitted(AnnData(adata.X[rows]), 5) if refit else adata[rows].copy()
    drawn.obs = (
        drawn.obs.filter(regex="^(paretope|archetypes)_").reset_index(drop=True).rename(index=str)
    )
    return drawn, np.eye(5)[kinds]


def trades(n_studies=40, size=200):
    row(
        "Cells",
        "Donors",
        "Design",
        "% of the two found",
        "% of the three with p ≤ 0.05",
        "With q ≤ 0.05",
    )
    sources = {"simulated": mixed_cells}
    for file in ("counts/pbmc", "conditions/glioblastoma"):
        adata = pt.read(data(f"{file}.h5ad"))
        common = np.argsort(-adata.X.getnnz(axis=0))[:600]
        adata = fitted(adata[:, common].copy(), 5)
        sources[file] = partial(resampled_cells, adata, False)
        sources[f"{file}, fitted again"] = partial(resampled_cells, adata, True)
    designs = (3, False), (6, False), (4, True), (8, True)
    for (name, draw), (n_donors, paired) in product(sources.items(), designs):
        rng, rates = np.random.default_rng(n_donors), []
        for _ in range(n_studies):
            adata, truth = draw(rng, traded(rng, n_donors, paired), size)
            samples = np.arange(adata.n_obs) // size
            adata.obs["donor"] = samples % n_donors if paired else samples
            adata.obs["treated"] = samples >= n_donors
            order = pair_up(-correlations(truth, adata.obsm["archetypes"]))
            found = pt.characterize(adata, "conditions", condition="treated", sample_key="donor")
            p, q = found.table[["p_value", "p_adjusted"]].to_numpy()[order].T <= 0.05
            rates.append([q[:2].mean(), p[2:].mean(), q[2:].mean()])
        row(name, n_donors, "paired" if paired else "unpaired", *(100 * np.mean(rates, axis=0)))


if __name__ == "__main__":
    run(noise, panels, markers, shuffled_donors, trades)
