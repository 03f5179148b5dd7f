"""How often the tests find something where there is nothing, and what they find where there is."""

from itertools import product

import numpy as np
from common import data, row, run

import paretope as pt

GENE_TESTS = ("quantile", "usage_regression")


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
        any_call = np.zeros(2, int)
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
            ", ".join(str(len(calls(adata, name, calibrate=False))) for name in GENE_TESTS),
        )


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


if __name__ == "__main__":
    run(noise, markers, shuffled_donors)
