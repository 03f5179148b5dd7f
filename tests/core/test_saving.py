"""Results added to a store in place."""

import subprocess
import sys
import time

import anndata as ad
import numpy as np
import pytest
import zarr

import paretope as pt
from paretope.errors import InputError


def written(adata, path, version):
    group = zarr.open_group(path, mode="w", zarr_format=version)
    ad.io.write_elem(group, "/", adata)
    zarr.consolidate_metadata(path)
    return path


def files_of_x(path):
    chunks = [each for each in (path / "X").rglob("*") if each.is_file() and each.name.isdigit()]
    return {
        each: (each.stat().st_ino, each.stat().st_mtime_ns, each.read_bytes()) for each in chunks
    }


@pytest.fixture
def store(counts, tmp_path):
    counts.obs["kept"] = np.arange(counts.n_obs)
    counts.uns["mine"] = "text"
    pt.preprocess(counts, n_dims=3)
    pt.fit(counts, 3)
    return written(counts, tmp_path / "cells.zarr", 3)


@pytest.mark.parametrize("version", [2, 3])
def test_results_are_added_and_x_is_the_same_files(counts, tmp_path, version):
    path = written(counts, tmp_path / "cells.zarr", version)
    before, adata = files_of_x(path), pt.read(path, lazy=True)
    pt.preprocess(adata)
    fit, found = pt.fit(adata, 3), pt.characterize(adata)
    adata.obs["chosen"], adata.obs["private"] = fit.usage[:, 0] > 0.5, 1
    pt.save(adata, path, obs="chosen")
    assert before and files_of_x(path) == before
    back = ad.read_zarr(zarr.open_consolidated(path))
    np.testing.assert_array_equal(pt.get_fit(back).usage, fit.usage)
    assert pt.get_findings(back)["profiles"].table.equals(found.table)
    assert back.obs["chosen"].equals(adata.obs["chosen"]) and "private" not in back.obs
    assert pt.characterize(adata).table.equals(found.table)  # its lazy X still reads


def test_an_h5ad_file_takes_results_too(counts, tmp_path):
    counts.write_h5ad(tmp_path / "cells.h5ad")
    adata = pt.read(tmp_path / "cells.h5ad", lazy=True)
    pt.preprocess(adata)
    for k in (2, 3):
        pt.fit(adata, k)
        pt.save(adata, tmp_path / "cells.h5ad")
    back = ad.read_h5ad(tmp_path / "cells.h5ad")
    assert pt.get_fit(back).n_archetypes == 3 and (back.X != counts.X).nnz == 0


def test_a_new_fit_drops_what_it_outdates_and_keeps_other_writers_results(store):
    first, second = pt.read(store, lazy=True), pt.read(store, lazy=True)
    pt.project(first, first, "ulm")
    pt.fit(first, 2, key="other")
    pt.save(first, store)
    pt.fit(second, 4, optimizer="min_volume")
    pt.save(second, store)
    back = ad.read_zarr(store)
    assert pt.get_keys(back) == {"archetypes": "fit", "other": "fit"}
    assert pt.get_fit(back).support is None and "archetypes_ulm" not in back.obsm
    assert back.uns["mine"] == "text" and "kept" in back.obs


def test_other_cells_and_the_users_own_embedding_are_refused(store):
    adata = pt.read(store)
    with pytest.raises(InputError, match="another order"):
        pt.save(adata[::-1].copy(), store)
    changed = pt.read(store)
    changed.obsm["X_pca"] = changed.obsm["X_pca"] + 1
    pt.write(changed, store, overwrite=True)
    with pytest.raises(InputError, match="another obsm"):
        pt.save(adata, store)
    np.testing.assert_array_equal(pt.read(store).obsm["X_pca"], changed.obsm["X_pca"])
    with pytest.raises(InputError, match="only read"):
        pt.save(adata, "memory://cells.zarr")


WRITER = """
import sys, paretope as pt
fits = [pt.read(sys.argv[1], lazy=True) for _ in range(2)]
pt.fit(fits[1], 4)
print(flush=True)
while True:
    fits.reverse()
    pt.save(fits[0], sys.argv[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere paretope.read mends the store")
def test_a_kill_at_any_moment_leaves_a_whole_result(store):
    before = files_of_x(store)
    for delay in np.random.default_rng(0).uniform(0.1, 1.5, 5):
        with subprocess.Popen(
            [sys.executable, "-c", WRITER, store], stdout=subprocess.PIPE
        ) as writer:
            writer.stdout.readline()
            time.sleep(delay)
            assert writer.poll() is None
            writer.kill()
        for consolidated in (True, False):
            back = ad.read_zarr(zarr.open_group(store, mode="r", use_consolidated=consolidated))
            fit = pt.get_fit(back)
            assert fit.usage.shape[1] == len(fit.positions) == fit.support.shape[1]
            assert list(back.obs["archetypes_dominant"]) == list(fit.dominant)
    pt.save(pt.read(store), store)
    assert files_of_x(store) == before and not list(store.parent.glob("*.partial"))


def test_a_second_writer_is_refused(store):
    code = (
        "import sys, pathlib, paretope as pt\nwith pt.locked(pathlib.Path(sys.argv[1])): "
        "input('held\\n')"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, store], **pipes) as holder:
        holder.stdout.readline()
        for write in (pt.save, lambda *given: pt.write(*given, overwrite=True)):
            with pytest.raises(InputError, match="Another writer"):
                write(pt.read(store), store)
        holder.kill()
    pt.save(pt.read(store), store)


def test_results_without_expression_find_it_again_or_say_where_it_was(store, tmp_path):
    pt.write(pt.read(store, lazy=True), tmp_path / "result.zarr", input_path=store)
    assert not (tmp_path / "result.zarr/X/data").exists()
    expected = pt.characterize(pt.read(store)).table
    assert pt.characterize(pt.read(tmp_path / "result.zarr")).table.equals(expected)
    with pytest.raises(InputError, match="would lose it"):
        pt.write(pt.read(store), store, overwrite=True, input_path=store)
    store.rename(tmp_path / "moved.zarr")
    with pytest.raises(InputError, match="It was in .*cells.zarr"):
        pt.characterize(pt.read(tmp_path / "result.zarr"))


def test_an_address_is_recorded_without_its_secrets(counts, tmp_path):
    address = "memory://me:secret@bucket/a.zarr?token=secret"
    pt.write(
        pt.read(written(counts, address, 3), lazy=True), tmp_path / "r.zarr", input_path=address
    )
    record = pt.read(tmp_path / "r.zarr").uns["paretope_origin"]["record"]
    assert "secret" not in record and "bucket/a.zarr" in record
