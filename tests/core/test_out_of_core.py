"""On disk and on dask workers, every step gives what it gives in memory."""

import os
import threading
import time
import tracemalloc
from functools import partial

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import zarr

import paretope as pt
from paretope.errors import CancelledError, InputError, PluginError
from paretope.plugins import Cells, Context, Criterion, create, hookimpl, hooks
from paretope_widgets.cli import main

POINTS = pt.simulate.points(100_000, 6, 4).cells


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(processes=True, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with cluster.get_client() as client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture(scope="module")
def raw():
    planted = pt.testing.planted()
    adata = ad.AnnData(
        planted.X.copy(), planted.obs[["donor", "condition", "program0"]], planted.var[[]]
    )
    adata.X = adata.X.multiply(np.arange(adata.n_obs)[:, None] % 97 > 0).tocsr()
    adata.obsm["spatial"] = planted.obsm["spatial"]
    return adata


def everything(adata):
    """Run each verb and each characterizer that is installed."""
    pt.preprocess(adata)
    results = {"selection": pt.select(adata, [2, 3]).table}
    results["usage"] = pd.DataFrame(pt.fit(adata, 3).usage)
    for offer in pt.plugins.offers("characterizer"):
        try:
            plugin = pt.testing.example(pt.plugins.load_offer(offer))
        except PluginError:
            continue
        results[offer.name] = pt.characterize(adata, plugin).table
    results["gene"] = pt.get_values(adata, "gene5").to_frame().reset_index(drop=True)
    mapped = {
        f"by {n}": pt.project(adata, adata, n).reset_index(drop=True)
        for n in ("mixture", "ulm", "simplex")
    }
    return results | mapped


@pytest.fixture(scope="module")
def expected(raw):
    return everything(raw.copy())


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, table in expected.items():
        pd.testing.assert_frame_equal(found[name], table, rtol=1e-3, atol=1e-4, obj=name)


def stored(adata, path, form="csr", version=3):
    matrix = {"csr": adata.X, "csc": adata.X.tocsc(), "dense": adata.X.toarray()}[form]
    copy = ad.AnnData(matrix, adata.obs, adata.var, obsm=adata.obsm)
    if str(path).endswith(".h5ad"):
        copy.write_h5ad(path)
    else:
        ad.io.write_elem(zarr.open_group(path, mode="w", zarr_format=version), "/", copy)
    return path


@pytest.mark.parametrize(
    ("name", "form", "version"),
    [
        ("a.zarr", "csr", 2),
        ("a.zarr", "dense", 3),
        ("a.zarr", "csc", 3),
        ("a.h5ad", "csr", None),
        ("memory://a.zarr", "csr", 3),
    ],
)
def test_a_store_gives_the_results_of_memory(
    raw, expected, small_blocks, tmp_path, name, form, version
):
    adata = pt.read(
        stored(raw, name if "://" in name else tmp_path / name, form, version), lazy=True
    )
    assert_same(everything(adata), expected)
    pt.write(adata, tmp_path / "result.zarr")
    again = pt.read(tmp_path / "result.zarr", lazy=True)
    assert isinstance(again.obsm["X_pca"], zarr.Array) and list(again.obs_names) == list(
        raw.obs_names
    )
    pd.testing.assert_frame_equal(pt.characterize(again).table, pt.characterize(adata).table)
    pt.write(again, tmp_path / "result.h5ad")
    assert pt.get_fit(pt.read(tmp_path / "result.h5ad")).r2 == pt.get_fit(adata).r2
    assert pt.get_fit(again[::2]).usage.shape == (300, 3)


def test_anndatas_own_lazy_reading_works(raw, expected, tmp_path):
    pytest.importorskip("xarray")
    zarr.consolidate_metadata(stored(raw, tmp_path / "a.zarr"))
    adata = ad.experimental.read_lazy(tmp_path / "a.zarr")
    assert_same(everything(adata), expected)
    pt.save(adata, tmp_path / "a.zarr")
    again = ad.experimental.read_lazy(tmp_path / "a.zarr")
    pd.testing.assert_frame_equal(pt.characterize(again).table, pt.characterize(adata).table)


def test_a_fit_on_disk_never_holds_the_embedding(small_blocks, tmp_path, monkeypatch):
    monkeypatch.setattr("paretope.toolkit.threads.N_THREADS", 2)  # each holds a window
    monkeypatch.setattr("paretope._data.blocks.N_THREADS", 2)
    wide = pt.simulate.points(800_000, 30, 3).cells
    array = zarr.create_array(tmp_path / "x.zarr", data=wide, chunks=(5000, 30))
    expected = pt.Archetypes(3).fit(wide)
    tracemalloc.start()
    model = pt.Archetypes(3).fit(array)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(model.usage_, expected.usage_)
    assert peak < wide.nbytes / 2


def test_large_input_stays_on_disk_on_the_command_line(raw, tmp_path, monkeypatch):
    path = stored(raw, tmp_path / "a.zarr")
    monkeypatch.setattr("paretope._store.stores._MAX_AUTO_CELLS", 100)
    assert main(["run", str(path), "-o", str(tmp_path / "out"), "-k", "3", "--in-place"]) == 0
    assert ad.read_zarr(tmp_path / "out/result.zarr").X is None
    assert "markers" in pt.get_findings(ad.read_zarr(path))


def test_workers_give_the_results_of_memory(raw, expected, small_blocks, client, tmp_path):
    from distributed import get_task_stream

    with get_task_stream() as stream:
        found = everything(pt.read(stored(raw, tmp_path / "a.zarr"), lazy=True))
    assert_same(found, expected)
    assert len({task["worker"] for task in stream.data}) == 2


def test_the_command_line_takes_a_scheduler(raw, cluster, tmp_path, capsys):
    command = ["run", str(stored(raw, tmp_path / "a.zarr")), "-o", str(tmp_path / "out"), "-k", "3"]
    before = cluster.scheduler.n_tasks
    assert main([*command, "--scheduler", cluster.scheduler_address]) == 0
    assert cluster.scheduler.n_tasks > before


def test_a_dask_array_is_fitted_where_it_lies(client, monkeypatch):
    import dask.array

    many = pt.simulate.points(600_000, 6, 4).cells
    expected, gather, fetched = pt.Archetypes(4).fit(many), client.gather, []

    def counting(futures, **options):
        from cloudpickle import dumps

        results = gather(futures, **options)
        fetched.append(len(dumps(results)))
        return results

    values = dask.array.from_array(many, (130_000, 4))
    with monkeypatch.context() as patch:
        patch.setattr(client, "gather", counting)
        model = pt.Archetypes(4).fit(values)
    np.testing.assert_array_equal(model.archetypes_, expected.archetypes_)
    assert model.r2_ == expected.r2_ and 0 < sum(fetched) < 8 * len(
        many
    )  # not even one number a cell
    np.testing.assert_array_equal(model.usage_.compute(), expected.usage_)


FEW_STEPS = pt.plugins.create(pt.plugins.Optimizer, "pcha", max_iter=15)  # each asks the workers


@pytest.mark.parametrize(
    "options", [{"optimizer": FEW_STEPS}, {"coreset": "standard"}, {"robust": "huber"}]
)
def test_other_recipes_give_the_same_on_workers(client, options):
    import dask.array

    few = POINTS[:20_000]
    model = pt.Archetypes(4, **options).fit(dask.array.from_array(few, 7000))
    np.testing.assert_allclose(model.archetypes_, pt.Archetypes(4, **options).fit(few).archetypes_)


def test_a_worker_killed_in_mid_fit_changes_nothing(client, tmp_path):
    array, killed = zarr.create_array(tmp_path / "x.zarr", data=POINTS, chunks=(9000, 6)), []

    class Killer:
        @hookimpl
        def paretope_progress(self, task):
            if task.label == "Converging" and task.done == 1 and not killed:
                holding = client.has_what()
                victim = max(holding, key=lambda worker: len(holding[worker]))
                killed.append(client.run(os.getpid)[victim])
                os.kill(killed[0], 9)

    hooks.register(killer := Killer())
    try:
        model = pt.Archetypes(4).fit(array)
    finally:
        hooks.unregister(killer)
    assert killed
    np.testing.assert_array_equal(model.archetypes_, pt.Archetypes(4).fit(POINTS).archetypes_)


@pytest.mark.parametrize("lazy", [False, True])
def test_replicates_spread_over_workers_and_give_the_same(cluster, embedded, tmp_path, lazy):
    few = POINTS[:3000]
    criteria = [
        create(Criterion, "bootstrap", n_replicates=4),
        create(Criterion, "t_ratio", n_shuffles=4),
    ]
    expected = pt.select(embedded(few), [3, 4], criteria=criteria).table
    adata = embedded(zarr.create_array(tmp_path / "x.zarr", data=few) if lazy else few)
    with cluster.get_client() as client:
        client.wait_for_workers(2)
        pd.testing.assert_frame_equal(pt.select(adata, [3, 4], criteria=criteria).table, expected)
        places = Context.seeded().map(lambda *_: time.sleep(0.1) or os.getpid(), range(24), "")
    assert len(set(places)) == 2 and os.getpid() not in places


def test_map_stays_here_so_that_it_may_write_to_the_callers_arrays(client, tmp_path):
    cells, out = Cells(zarr.create_array(tmp_path / "x.zarr", data=POINTS)), np.zeros(len(POINTS))
    cells.map(lambda block: out.__setitem__(block.rows, block.values[:, 0]))
    np.testing.assert_array_equal(out, POINTS[:, 0])
    assert os.getpid() not in cells.collect(lambda _: os.getpid())


def test_an_error_on_a_worker_names_the_plugin_and_cancelling_works(client, fitted, register):
    from dataclasses import dataclass

    @dataclass(frozen=True)
    class Faulty(Criterion):
        contract = 1

        def evaluate(self, sweep, context):
            context.map(lambda item, _: 1 / item, [1, 0], "Dividing")

    with pytest.raises(PluginError, match="'faulty' failed: ZeroDivisionError"):
        pt.select(fitted, [3], criteria=register(Faulty)())
    threading.Timer(0.5, (cancel := threading.Event()).set).start()
    with pytest.raises(CancelledError):
        pt.select(
            fitted, [3], criteria=create(Criterion, "bootstrap", n_replicates=1500), cancel=cancel
        )


@pytest.mark.parametrize("form", ["dense", "csr"])
def test_a_store_that_moved_or_was_written_anew_is_never_read_as_zeros(
    raw, small_blocks, tmp_path, monkeypatch, form
):
    monkeypatch.chdir(tmp_path)
    adata = pt.read(stored(raw, "a.zarr", form), lazy=True)
    monkeypatch.chdir(tmp_path.parent)
    pt.preprocess(adata, n_dims=3)
    pt.fit(adata, 3)
    expected = pt.characterize(adata).table
    for store in (partial(pt.write, overwrite=True), pt.save):
        store(adata, tmp_path / "a.zarr")
        pd.testing.assert_frame_equal(pt.characterize(adata).table, expected)
        adata = pt.read(tmp_path / "a.zarr", lazy=True)
    (tmp_path / "a.zarr").rename(tmp_path / "b.zarr")
    pd.testing.assert_frame_equal(pt.characterize(adata).table, expected)


def test_a_store_that_the_workers_cannot_reach_is_refused(raw, client):
    adata = pt.read(stored(raw, "memory://only-here.zarr"), lazy=True)
    with pytest.raises(InputError, match="every worker must reach it"):
        pt.preprocess(adata)
