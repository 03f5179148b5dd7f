"""Whatever happens to a file, nothing is lost and no other content is taken for it."""

import errno
import gc
import json
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import sparse

import paretope as pt
from paretope._data.held import stamp
from paretope.errors import InputError

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX links and permissions"),
]


def cells(seed=0, dense=False):
    values = np.random.default_rng(seed).poisson(2, (60, 20)).astype(np.float32)
    adata = ad.AnnData(values if dense else sparse.csr_matrix(values))
    adata.raw = adata.copy()
    adata.layers["twice"] = adata.X * 2
    adata.obsp["graph"] = sparse.eye(60, k=seed + 1, format="csr")
    return adata


def values(matrix):
    matrix = matrix[:] if not hasattr(matrix, "compute") else matrix.compute()
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def assert_holds(adata, expected):
    for get in (lambda a: a.X, lambda a: a.layers["twice"], lambda a: a.raw.X):
        np.testing.assert_array_equal(values(get(adata)), values(get(expected)))


def listed(folder="."):
    return {path.name for path in Path(folder).iterdir()}


def python(code, *arguments):
    command = [sys.executable, "-c", f"import os, sys, paretope as pt\n{code}", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def refuse_link(*_):
    raise OSError(errno.EXDEV, "Invalid cross-device link")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("dense", [False, True])
def test_lazy_matrices_outlive_their_path_and_leave_nothing(here, dense):
    cells(dense=dense).write_zarr("a.zarr")
    adata = pt.read("a.zarr", lazy=True)
    adata.write_zarr("a.zarr")
    assert_holds(ad.read_zarr("a.zarr"), cells())
    cells(1, dense).write_zarr("a.zarr")
    assert_holds(adata, cells())
    del adata
    gc.collect()
    assert not listed("scratch")


def test_the_links_of_a_killed_process_go_and_those_of_a_living_one_stay():
    cells().write_zarr("a.zarr")
    adata = pt.read("a.zarr", lazy=True)
    living = listed("scratch")
    python("adata = pt.read('a.zarr', lazy=True); os.kill(os.getpid(), 9)")
    assert listed("scratch") > living
    pt.read("a.zarr", lazy=True)
    gc.collect()
    assert listed("scratch") == living and adata.X[:].sum() == cells().X.sum()


@pytest.mark.parametrize("path", ["a.zarr", "memory://changing.zarr"])
@pytest.mark.parametrize("dense", [False, True])
def test_without_links_other_content_is_refused(monkeypatch, path, dense):
    ad.io.write_elem(zarr.open_group(path, mode="w"), "/", cells(dense=dense))
    with monkeypatch.context() as patch:
        patch.setattr(os, "link", refuse_link)
        adata = pt.read(path, lazy=True)
    assert_holds(adata, cells())
    ad.io.write_elem(zarr.open_group(path, mode="w"), "/", cells(dense=dense)[::-1].copy())
    for use in (pt.preprocess, lambda each: pt.write(each, "b.zarr")):
        with pytest.raises(InputError, match="has changed since"):
            use(adata)


def test_an_h5ad_file_rewritten_where_it_lies_is_refused_and_can_be_read_again(here):
    cells().write_h5ad("a.h5ad")
    cells(1).write_h5ad("b.h5ad")
    adata = pt.read("a.h5ad", lazy=True)
    assert python("pt.read('b.h5ad').write_h5ad('a.h5ad')").returncode == 0
    for use in (pt.preprocess, lambda each: pt.write(each, "c.h5ad")):
        with pytest.raises(InputError, match="a.h5ad is gone or has changed"):
            use(adata)
    for lazy in (False, True):
        assert_holds(pt.read("a.h5ad", lazy=lazy), cells(1))
    with pytest.raises(InputError, match="has changed"):
        pt.preprocess(adata)


@pytest.mark.parametrize("path", ["a.zarr", "a.h5ad"])
@pytest.mark.parametrize("dense", [False, True])
def test_anndatas_lazy_arrays_are_not_written_over_their_own_store(path, dense):
    pytest.importorskip("xarray")
    pt.write(cells(dense=dense), path)
    adata = ad.experimental.read_lazy(path)
    with pytest.raises(InputError, match="reads its matrices from"):
        pt.write(adata, path, overwrite=True)
    pt.write(adata, f"other{path}")
    assert_holds(pt.read(f"other{path}"), cells())


def test_a_stamp_lasts_through_saving_and_not_through_rewriting():
    pt.write(adata := cells(), "a.zarr")
    before, adata.obs["new"] = stamp(pt.read("a.zarr", lazy=True).X), 1
    pt.save(adata, "a.zarr", obs="new")
    assert stamp(pt.read("a.zarr", lazy=True).X) == before is not None
    pt.write(adata[::-1], "a.zarr", overwrite=True)
    assert stamp(pt.read("a.zarr", lazy=True).X) != before and stamp(adata.X) is None


@pytest.mark.parametrize("path", ["project/a.zarr", "project/a.h5ad"])
def test_a_result_finds_the_same_content_and_no_other(path):
    Path("project").mkdir()
    pt.write(adata := cells(), path)
    pt.write(adata, "project/r.zarr", input_path=path)
    plain = ad.read_zarr("project/r.zarr")
    assert plain.X is plain.raw is None and not plain.layers and not plain.obsp
    adata.obs["new"] = 1
    pt.save(adata, path, obs="new")
    shutil.copytree("project", "copy")
    adata.X.data[-1] += 1
    pt.write(adata, path, overwrite=True)
    assert_holds(copy := pt.read("copy/r.zarr"), cells())
    assert "graph" in copy.obsp and not sparse.issparse(copy.raw.X)
    with pytest.raises(InputError, match="needs X.* has changed since"):
        pt.preprocess(pt.read("project/r.zarr"))


def test_what_the_input_does_not_hold_is_written():
    pt.write(cells(), "a.zarr")
    adata, other = pt.read("a.zarr", lazy=True), cells(1)
    adata.layers["twice"], adata.layers["new"] = other.layers["twice"], other.X
    adata.raw, adata.obsp["graph"] = other, other.obsp["graph"]
    pt.write(adata, "r.zarr", input_path="a.zarr")
    assert ad.read_zarr("r.zarr").X is None
    assert_holds(back := pt.read("r.zarr"), adata)
    assert "new" in back.layers and (back.obsp["graph"] != other.obsp["graph"]).nnz == 0
    pt.write(cells()[:30], "part.zarr", input_path="a.zarr")
    assert_holds(ad.read_zarr("part.zarr"), cells()[:30].copy())


def test_a_result_of_a_result_needs_only_the_first_input_and_may_replace_it():
    pt.write(cells(), "a.zarr")
    pt.write(cells(), "r.zarr", input_path="a.zarr")
    pt.write(pt.read("r.zarr"), "rr.zarr", input_path="r.zarr")
    shutil.rmtree("r.zarr")
    assert ad.read_zarr("rr.zarr").X is None
    pt.write(pt.read("rr.zarr"), "a.zarr", overwrite=True, input_path="rr.zarr")
    assert_holds(ad.read_zarr("a.zarr"), cells())


def test_a_result_that_names_only_a_path_finds_its_input(here):
    pt.write(cells(), "a.zarr")
    for name, source in (("r.zarr", "a.zarr"), ("rr.zarr", "r.zarr")):
        record = json.dumps({"paretope": "0.2.0", "expression": str(here / source)})
        origin = {"role": "origin", "record": record, "paretope_format": 1}
        ad.AnnData(shape=(60, 20), uns={"paretope_origin": origin}).write_zarr(name)
        np.testing.assert_array_equal(values(pt.read(name).layers["twice"]), values(cells().X) * 2)
        assert pt.read(name).X is not None


def test_only_an_anndata_store_is_replaced_and_foreign_files_stay(here):
    for folder in ("project/obs", "project/var"):
        Path(folder).mkdir(parents=True)
    (here / "thesis.h5ad").write_text("text")
    for path in ("project", "thesis.h5ad"):
        with pytest.raises(InputError, match="not an AnnData store"):
            pt.write(cells(), path, overwrite=True)
    pt.write(cells(), "a.zarr")
    (here / "a.zarr/figures").mkdir()
    foreign = [here / "a.zarr" / name for name in ("README", "figures/1", "obs/notes.txt")]
    for file in foreign:
        file.write_text("mine")
    pt.write(ad.AnnData(cells(1).X), "a.zarr", overwrite=True)
    assert [file.read_text() for file in foreign] == ["mine"] * 3
    assert not pt.read("a.zarr").layers


@pytest.mark.parametrize("name", ["a.zarr", "a.h5ad"])
def test_permissions_stay(here, name):
    def modes():
        return {(each.is_dir(), stat.S_IMODE(each.stat().st_mode)) for each in everything()}

    def everything():
        return [here / name, *(here / name).rglob("*")]

    pt.write(adata := cells(), name)
    (here / "usual").touch()
    assert (False, stat.S_IMODE((here / "usual").stat().st_mode)) in modes()
    for each in everything():
        each.chmod(0o770 if each.is_dir() else 0o660)
    before, adata.obs["new"] = modes(), 1
    pt.save(adata, name, obs="new")
    assert modes() == before
    adata.obs["newer"] = 2
    pt.write(adata, name, overwrite=True)
    assert modes() == before


def test_scratch_is_private_and_a_leftover_is_in_nobodys_way(here):
    (here / ".a.txt.partial/inner").mkdir(parents=True)
    (here / ".a.txt.partial").chmod(0o500)
    with pt.replacing(here / "a.txt") as scratch:
        assert scratch.stat().st_mode & 0o077 == 0
    assert sorted(listed()) == ["a.txt", "scratch"]


def test_saving_never_goes_through_a_link(here):
    adata = cells()
    adata.obs["shared"] = 1
    for name in ("theirs.zarr", "mine.zarr"):
        pt.write(adata, name)
    for part in ("X", "obs/shared"):
        shutil.rmtree(f"mine.zarr/{part}")
        Path("mine.zarr", part).symlink_to("../" * (1 + part.count("/")) + f"theirs.zarr/{part}")
    adata.obs["shared"] = 2
    pt.save(adata, "mine.zarr", obs="shared")
    assert [pt.read(f"{n}.zarr").obs["shared"].iloc[0] for n in ("theirs", "mine")] == [1, 2]
    assert_holds(pt.read("mine.zarr", lazy=True), adata)
    shutil.rmtree("mine.zarr/obs")
    Path("mine.zarr/obs").symlink_to("../theirs.zarr/obs")
    assert not pt.can_save("mine.zarr")
    with pytest.raises(InputError, match="obs is a link"):
        pt.save(adata, "mine.zarr", obs="shared")


@pytest.mark.parametrize("moment", ["twin._list_anew", "files._swapped"])
def test_what_another_program_adds_during_a_save_stays(here, monkeypatch, moment):
    pt.write(adata := cells(), "a.zarr")
    module, name = moment.split(".")
    real = getattr(module := __import__(f"paretope._store.{module}", fromlist=[name]), name)

    def meanwhile(*arguments):
        monkeypatch.setattr(module, name, real)
        (here / "a.zarr/uns/theirs").touch()
        return real(*arguments)

    monkeypatch.setattr(module, name, meanwhile)
    adata.obs["new"] = 1
    with pytest.raises(InputError, match="Another program"):
        pt.save(adata, "a.zarr", obs="new")
    assert (here / "a.zarr/uns/theirs").exists()


FULL_DISK = """
import resource
adata = pt.read("a.h5ad")
adata.obs["text"] = [f"{number:0200}" for number in range(adata.n_obs)]
size, n_errors = os.path.getsize("a.h5ad"), 0
for limit in range(1000, size + 9000, size // 25):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
    for write in (lambda: pt.write(adata, "b.h5ad"), lambda: pt.save(adata, "a.h5ad", obs="text")):
        try:
            write()
            sys.exit("it fitted")
        except OSError as error:
            assert "too large" in str(error), error
"""


def test_a_full_disk_is_an_error_wherever_it_strikes():
    cells().write_h5ad("a.h5ad")
    done = python(FULL_DISK)
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted(name for name in listed() if "lock" not in name) == ["a.h5ad", "scratch"]
    assert_holds(pt.read("a.h5ad"), cells())


@pytest.mark.parametrize("path", ["a.zarr", "a.h5ad"])
def test_a_users_names_survive_writing(path, capsys):
    adata = cells()
    adata.obs["type"], adata.obs["Type"], adata.obs["a/b"] = 1, 2, 3
    adata.obs["text"] = pd.array([f"t{number}" for number in range(60)], dtype="string")
    adata.uns["colors"] = {"type": 4, "Type": 5}
    adata.raw.var["_index"] = [f"gene{number}" for number in range(20)]
    pt.write(adata, path)
    back, second = pt.read(path), "Type_2" if path == "a.zarr" else "Type"
    assert back.obs.iloc[0].to_dict() == {"type": 1, second: 2, "a_b": 3, "text": "t0"}
    assert back.uns["colors"] == {"type": 4, second: 5} and back.raw.var_names[3] == "gene3"
    assert "written as 'a_b'" in capsys.readouterr().err and "a/b" in adata.obs


def test_keys_that_a_store_would_confuse_are_refused(counts):
    counts.obsm["X_PCA"] = np.ones((counts.n_obs, 2))
    pt.preprocess(counts, n_dims=3)
    pt.fit(counts, 2, key="fit")
    pt.write(counts, "a.zarr")
    back = pt.read("a.zarr")
    assert pt.get_fit(back, "fit").n_archetypes == 2 and "X_PCA_2" in back.obsm
    for write in (pt.save, lambda *given: pt.write(*given, overwrite=True)):
        with pytest.raises(InputError, match="differs only in case"):
            pt.fit(back, 3, key="Fit")
            write(back, "a.zarr")
    assert pt.get_keys(pt.read("a.zarr")) == {"fit": "fit"}


def test_saving_into_an_h5ad_file_does_not_change_one_that_it_links_to():
    for name in ("theirs.h5ad", "mine.h5ad"):
        pt.write(adata := cells(), name)
    with h5py.File("mine.h5ad", "r+") as file:
        del file["obs"]
        file["obs"] = h5py.ExternalLink("theirs.h5ad", "obs")
    adata.obs["new"] = 1
    with pytest.raises(InputError, match="is a link"):
        pt.save(adata, "mine.h5ad", obs="new")


def test_an_install_and_a_home_that_take_no_cache_still_compile(here, monkeypatch):
    (here / "kernels.py").write_text(
        "from paretope.toolkit.jit import kernel\n@kernel\ndef one(): return 1"
    )
    for name in ("__pycache__", "home"):
        (here / name).touch()
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(here / "home"))
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    assert python("import kernels; print(kernels.one())").stdout == "1\n"
    assert not listed("scratch")
