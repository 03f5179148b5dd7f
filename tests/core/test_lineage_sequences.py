"""After any sequence of steps, each result equals a fresh computation or is refused."""

import re
from dataclasses import dataclass

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import paretope as pt
from paretope.errors import OutOfDateError


def bare(adata):
    return ad.AnnData(adata.X.copy(), adata.obs[["group"]].copy(), adata.var[[]])


@dataclass
class Made:
    """A result as a fresh AnnData gave it, and the counts that it came from."""

    source: ad.AnnData
    values: pd.DataFrame | None = None

    def holds_for(self, adata):
        return (self.source[adata.obs_names].X != adata.X).nnz == 0


class Study:
    """Takes each step on one AnnData, and keeps its own account of what should be current."""

    def __init__(self, seed, folder):
        self.rng, self.path = np.random.default_rng(seed), folder / "cells.h5ad"
        simulated = pt.simulate.counts(160, 60, 3, random_state=seed)
        simulated.obs["group"] = pd.Categorical(self.rng.choice(["a", "b"], 160))
        self.adata, self.n_top_genes = bare(simulated), 60
        self.embedding = self.fitted = self.mapped = self.names = None
        self.findings = set()
        self.preprocess()
        self.fit()

    @property
    def has_fit(self):
        return self.fitted is not None and self.fitted.holds_for(self.adata)

    def subset(self):
        self.adata = self.adata[self.rng.random(self.adata.n_obs) < 0.9].copy()
        self.findings = set()

    def reorder(self):
        self.adata = self.adata[self.rng.permutation(self.adata.n_obs)].copy()

    def replace_counts(self):
        way = self.rng.integers(3)
        if way == 0:
            self.adata.X = self.adata.X[self.rng.permutation(self.adata.n_obs)]
        elif way == 1:  # the depths stay
            self.adata.X = self.adata.X[:, self.rng.permutation(self.adata.n_vars)]
        else:
            self.adata.X.data[self.rng.integers(self.adata.X.nnz)] += 1

    def relabel(self):
        self.adata.obs["group"] = self.rng.permutation(self.adata.obs["group"])
        self.findings.discard("covariates")

    def preprocess(self):
        before, self.n_top_genes = self.adata.obsm.get("X_pca"), int(self.rng.choice([40, 60]))
        pt.preprocess(self.adata, n_dims=3, n_top_genes=self.n_top_genes)
        self.embedding = Made(bare(self.adata))
        if before is not None and not np.array_equal(
            before[:, :3], self.adata.obsm["X_pca"][:, :3]
        ):
            self.fitted = None

    def fit(self):
        k = int(self.rng.integers(2, 4))
        same_cells = self.embedding.source.n_obs == self.adata.n_obs
        if not (same_cells and self.embedding.holds_for(self.adata)):
            with pytest.raises(OutOfDateError, match="Call paretope.preprocess again"):
                pt.fit(self.adata, k)
            self.preprocess()
        before = self.adata.obsm.get("archetypes")
        fit, fresh = pt.fit(self.adata, k), bare(self.adata)
        pt.preprocess(fresh, n_dims=3, n_top_genes=self.n_top_genes)
        if not (self.has_fit and np.array_equal(before, fit.usage)):
            self.findings, self.mapped, self.names = set(), None, fit.names
        self.fitted = Made(bare(fresh), pd.DataFrame(pt.fit(fresh, k).usage, fresh.obs_names))

    def rename(self):
        if self.has_fit:
            self.names = tuple(f"n{self.rng.integers(1e9)}" for _ in self.names)
            pt.rename(self.adata, self.names)

    def characterize(self):
        if self.has_fit:
            self.findings.add(name := str(self.rng.choice(["profiles", "covariates"])))
            pt.characterize(self.adata, name)

    def map(self):
        if self.has_fit:
            self.mapped = pt.project(self.adata, self.adata, "ulm")

    def write_and_reopen(self):
        pt.write(self.adata, self.path, overwrite=True)
        self.adata = pt.read(self.path)

    def save_and_reopen(self):
        if self.has_fit:
            pt.write(bare(self.adata), self.path, overwrite=True)
            pt.save(self.adata, self.path)
            self.adata = pt.read(self.path)

    def check(self):
        adata, problems = self.adata, pt.outdated(self.adata)
        assert all(re.search(r"Call paretope\.\w+", each) for each in problems.values())
        assert ("archetypes" not in problems) == self.has_fit
        if not self.has_fit:
            for get in (pt.get_fit, pt.get_findings, pt.characterize, pt.reconstruct):
                with pytest.raises(OutOfDateError, match="paretope.fit"):
                    get(adata)
            assert self.mapped is None or "archetypes_ulm" in problems
            return
        fit, found = pt.get_fit(adata), pt.get_findings(adata)
        assert fit.names == self.names
        np.testing.assert_allclose(fit.usage, self.fitted.values.loc[adata.obs_names], atol=5e-3)
        assert found.keys() >= self.findings
        for name, findings in found.items():
            fresh = pt.characterize(adata.copy(), name)
            pd.testing.assert_frame_equal(findings.table, fresh.table, atol=1e-6)
        if self.mapped is not None:
            placed = pt.get_placement(adata, "archetypes_ulm")
            assert placed.names == self.names
            np.testing.assert_array_equal(placed.values, self.mapped.loc[adata.obs_names])


WEIGHTS = {
    Study.subset: 2,
    Study.reorder: 2,
    Study.replace_counts: 1,
    Study.relabel: 1,
    Study.preprocess: 1,
    Study.fit: 4,
    Study.rename: 2,
    Study.characterize: 4,
    Study.map: 2,
    Study.write_and_reopen: 1,
    Study.save_and_reopen: 1,
}


@pytest.mark.parametrize("seed", range(12))
def test_each_result_is_fresh_or_refused(seed, tmp_path):
    study, steps = Study(seed, tmp_path), [s for s, n in WEIGHTS.items() for _ in range(n)]
    for step in study.rng.permutation(steps):
        print(step.__name__)
        step(study)
        study.check()
