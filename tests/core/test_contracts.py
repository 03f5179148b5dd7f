"""What a plugin written from the guide alone can get and give."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import softmax

import paretope as pt
from paretope.errors import InputError, OutOfDateError, PluginError
from paretope.plugins import (
    Characterizer,
    Embedder,
    Embedding,
    Findings,
    Mapped,
    Mapper,
    Optimizer,
    Solution,
    create,
)
from paretope_plugins.characterizers.profiles import Profiles


@dataclass(frozen=True)
class Cubes(Embedder):
    """Sum the cube roots of each program's markers."""

    contract = 1

    def embed(self, expression, context):
        state = {"sums": np.eye(4)[pt.testing.planted().var["marker_of"], :3]}
        return Embedding(expression.stack(lambda block: self.place(state, block)), state=state)

    def place(self, state, block):
        return np.cbrt(block.linear.toarray()) @ state["sums"]


@dataclass(frozen=True)
class Sharp(Optimizer):
    """Give usages that are not the nearest points of the polytope."""

    contract = 1
    supports = ("weights",)

    def optimize(self, problem, context):
        positions = create(Optimizer, "active_set").optimize(problem, context).positions
        state = {"positions": positions}
        return Solution(positions, usage=kernel_usage(problem.cells.load(), positions), state=state)


@dataclass(frozen=True)
class Kernel(Sharp):
    """Also place other cells."""

    def place(self, state, coordinates):
        return kernel_usage(coordinates, state["positions"])


def kernel_usage(coordinates, positions):
    return softmax(-cdist(coordinates, positions), axis=1)


def test_another_embedder_stands_beside_the_default_and_maps_by_its_own_map(fitted, register):
    register(Cubes)
    pt.preprocess(fitted, "cubes")
    fit = pt.fit(fitted, 3, key="cubes")
    assert (fit.record["use_rep"], fit.positions.shape) == ("X_cubes", (3, 3))
    assert pt.get_fit(fitted).record["use_rep"] == "X_pca"
    assert pt.get_preprocessing(fitted).record["embedder"]["name"] == "cubes"
    target = pt.testing.planted()[:50, ::-1].copy()
    mapped = pt.project(fitted, target, "simplex", key="cubes")
    np.testing.assert_allclose(mapped, fit.usage[:50], atol=1e-6)
    assert len(pt.characterize(fitted, "quantile", key="cubes").top())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"coordinates": np.zeros((5, 2))}, "600 rows"),
        ({"dims": [7]}, "dims"),
        ({"loadings": np.zeros((3, 3))}, "loadings"),
        ({"variable": [1]}, "mask"),
        ({"state": {"a": "text"}}, "numeric"),
    ],
)
def test_an_embedders_result_is_checked(fitted, change, message):
    @dataclass(frozen=True)
    class Wrong(Cubes):
        def embed(self, expression, context):
            return replace(super().embed(expression, context), **change)

    with pytest.raises(PluginError, match=f"'wrong' broke its contract.*{message}"):
        pt.preprocess(fitted, Wrong())


def test_an_embedder_gets_the_samples_and_positions_of_the_cells_with_counts(counts):
    seen = {}

    @dataclass(frozen=True)
    class Looks(Embedder):
        contract = 1

        def embed(self, expression, context):
            seen.update(samples=expression.annotations.samples)
            return Embedding(expression.annotations.spatial)

    counts.X = sparse.csr_matrix(counts.X.multiply(np.arange(400)[:, None] >= 2))
    counts.obs["donor_id"], counts.obsm["spatial"] = (
        np.arange(400) // 100,
        counts.obsm["true_usage"],
    )
    pt.preprocess(counts, Looks())
    np.testing.assert_array_equal(seen["samples"], counts.obs["donor_id"][2:])
    np.testing.assert_array_equal(counts.obsm["X_looks"][2:], counts.obsm["spatial"][2:])
    pt.fit(counts, 3)
    counts.obsm["spatial"] = counts.obsm["spatial"][::-1]
    with pytest.raises(OutOfDateError, match=r"obsm\['spatial'\] has changed.*key_added='X_looks'"):
        pt.get_fit(counts)


@pytest.mark.parametrize("coreset", [None, "uniform"])
def test_an_optimizer_gets_the_graph_and_batches_of_the_cells_that_it_fits(fitted, coreset):
    @dataclass(frozen=True)
    class Looks(Sharp):
        def optimize(self, problem, context):
            rows = problem.annotations.column("row").to_numpy()
            np.testing.assert_array_equal(problem.cells.load(), fitted.obsm["X_pca"][rows, :5])
            assert (problem.annotations.obsp("graph") != graph[rows][:, rows]).nnz == 0
            assert len(set(problem.annotations.samples)) == 2
            return super().optimize(problem, context)

    fitted.obs["row"] = np.arange(fitted.n_obs)
    fitted.obsp["graph"] = graph = sparse.random_array((600, 600), format="csr", rng=0)
    pt.fit(fitted, 3, optimizer=Looks(), coreset=coreset, sample_key="condition")
    assert not pt.outdated(fitted[::-1].copy()) and not pt.outdated(fitted[::2])
    fitted.obs["condition"] = fitted.obs["condition"].cat.rename_categories(["x", "y"])
    assert not pt.outdated(fitted)
    fitted.obsp["graph"] = graph.T.tocsr()
    assert "obsp['graph'] has changed" in pt.outdated(fitted)["archetypes"]


@pytest.mark.parametrize("n_cells", [300, 600], ids=["repeats merged", "all cells"])
@pytest.mark.parametrize("coreset", [None, "uniform"])
@pytest.mark.parametrize(("optimizer", "tolerance"), [(Kernel, 1e-4), (Sharp, 0.07)])
def test_an_optimizers_own_usages_are_used_wherever_it_places_cells(
    fitted, register, optimizer, tolerance, coreset, n_cells
):
    adata, name = fitted[:n_cells].copy(), register(optimizer).__name__.lower()
    fit = pt.fit(adata, 3, optimizer=name, coreset=coreset, use_rep="X_pca")
    expected = kernel_usage(fit.embedding, fit.positions)
    assert np.abs(fit.usage - expected).mean() < (tolerance if coreset else 1e-6)
    assert np.abs(pt.fit(adata, 3, key="plain", use_rep="X_pca").usage - expected).mean() > 0.1
    pt.rename(adata, ["c", "b", "a"])
    mapped = pt.project(adata, adata, "simplex").to_numpy()
    assert np.abs(mapped - fit.usage).mean() < 0.02


@dataclass(frozen=True)
class Purity(Characterizer):
    """Give values for each cell."""

    contract = 1

    def characterize(self, subject, context):
        table = pd.DataFrame({"archetype": subject.names, "feature": "x", "score": 1.0})
        highest = subject.usage.max(axis=1)
        kinds = np.where(highest > 0.8, "pure", "mixed")
        return Findings(table, per_cell={"highest": highest, "pure": highest > 0.8, "kind": kinds})


@dataclass(frozen=True)
class Sure(Mapper):
    """Map by position, with a confidence."""

    contract = 1

    def map(self, reference, target, context):
        ((rows, points),) = target.annotations.sections(None).values()
        return Mapped(points[:, [0, 1, 1]], {"confidence": rows / 600})


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_values_for_each_cell_go_to_obs_and_leave_with_their_fit(fitted, tmp_path, suffix):
    path, columns = tmp_path / f"cells.{suffix}", list(fitted.obs)
    pt.write(fitted, path)
    pt.characterize(fitted, Purity(), cells=np.arange(100))
    assert fitted.obs["archetypes_purity_highest"].notna().sum() == 100
    pt.characterize(fitted, Purity(), cells=np.arange(200))
    pt.project(fitted, fitted, Sure())
    assert len(pt.get_columns(fitted, results=True)) == len(pt.get_columns(fitted)) + 4
    pt.save(fitted, path)
    adata = pt.read(path)
    highest = pt.get_findings(adata)["purity"].per_cell["highest"]
    np.testing.assert_array_equal(highest[:200], pt.get_fit(adata).usage[:200].max(axis=1))
    confidence = pt.get_placement(adata[::-1], "archetypes_sure").per_cell["confidence"]
    np.testing.assert_array_equal(confidence, np.arange(600)[::-1] / 600)
    pt.fit(adata, 2)
    pt.save(adata, path)
    assert set(adata.obs) == set(pt.read(path).obs) == set(columns)


def test_values_for_each_cell_never_replace_a_users_column(fitted):
    fitted.obs["archetypes_purity_pure"] = 1
    with pytest.raises(InputError, match="already has a column 'archetypes_purity_pure'"):
        pt.characterize(fitted, Purity())
    assert "archetypes_purity_highest" not in fitted.obs and not pt.get_findings(fitted)


def test_stored_profiles_are_not_computed_again(fitted, monkeypatch):
    net = fitted.uns["gene_sets"]
    expected, calls, compute = pt.characterize(fitted, "ulm", net=net), [], Profiles.characterize
    monkeypatch.setattr(Profiles, "characterize", lambda *a: calls.append(1) or compute(*a))
    pt.characterize(fitted, "profiles", clip=1)
    pt.characterize(fitted, "profiles", key_added="usual")
    found = pt.characterize(fitted, "ulm", net=net)
    pt.project(fitted, fitted, "ulm")
    assert len(calls) == 2
    pd.testing.assert_frame_equal(found.table, expected.table)
    assert found.record["inputs"] == expected.record["inputs"]
    pt.characterize(fitted, "ulm", net=net, cells=np.arange(300))
    assert len(calls) == 3
