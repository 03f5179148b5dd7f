"""Old h5ad files, stores on a web server, and files that are not what their names say."""

import gzip
import io
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import sparse

import paretope as pt
from paretope._data import names
from paretope.errors import InputError

X = sparse.csr_matrix(np.arange(12, dtype=np.float32).reshape(4, 3))
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


@pytest.fixture
def cells():
    obs = pd.DataFrame({"type": pd.Categorical(list("xyxy"))}, list("abcd"))
    return ad.AnnData(X, obs, layers={"counts": X}, obsm={"spatial": np.ones((4, 2))})


@pytest.mark.parametrize("lazy", [True, "auto"])
@pytest.mark.parametrize("version", ["0.6", "0.7"])
def test_an_old_h5ad_opens_lazily_as_it_does_whole(tmp_path, monkeypatch, version, lazy):
    monkeypatch.setattr(names, "MAX_AS_OBJECTS", 2)
    with h5py.File(path := tmp_path / "old.h5ad", "w") as file:
        file.create_group("X").update(data=X.data, indices=X.indices, indptr=X.indptr)
        ids, codes = np.array(list("abcd"), "S"), np.int8([0, 1, 0, 1])
        if version == "0.6":
            file["X"].attrs.update(h5sparse_format="csr", h5sparse_shape=X.shape)
            file["obs"] = np.rec.fromarrays([ids, codes], names="index,type")
            file["var"] = np.rec.fromarrays([ids[:3]], names="index")
            file["uns/type_categories"] = np.array(["x", "y"], "S")
        else:
            file["X"].attrs.update({"encoding-type": "csr_matrix", "shape": X.shape})
            file["X"].attrs["encoding-version"] = "0.1.0"
            file.update({"obs/_index": list("abcd"), "obs/type": codes, "var/_index": list("abc")})
            file["obs/__categories/type"] = ["x", "y"]
            file["obs/__categories/type"].attrs["ordered"] = False
            file["obs/type"].attrs["categories"] = file["obs/__categories/type"].ref
            for table, columns in (("obs", ["type"]), ("var", [])):
                facts = {"encoding-type": "dataframe", "encoding-version": "0.1.0"}
                file[table].attrs.update(facts | {"_index": "_index", "column-order": columns})
    adata = pt.read(path, lazy=lazy)
    assert [*adata.obs["type"]] == list("xyxy") and (adata.X[:] != X).nnz == 0


def test_a_gzipped_h5ad_opens(cells, tmp_path):
    cells.write_h5ad(plain := tmp_path / "cells.h5ad")
    (path := tmp_path / "cells.h5ad.gz").write_bytes(gzip.compress(plain.read_bytes()))
    assert (pt.read(path, lazy="auto").X != X).nnz == 0


@pytest.mark.parametrize("listing", [200, 403, 404])
def test_a_store_over_http_opens_whole_or_names_the_cause(cells, tmp_path, listing):
    pytest.importorskip("aiohttp")

    class Handler(SimpleHTTPRequestHandler):
        def list_directory(self, path):
            return super().list_directory(path) if listing == 200 else self.send_error(listing)

        def log_message(self, *words):
            pass

    for name in ("plain", "consolidated"):
        ad.io.write_elem(zarr.create_group(tmp_path / name, zarr_format=2), "/", cells)
    zarr.consolidate_metadata(tmp_path / "consolidated")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        try:
            for name, lazy in [("consolidated", True)] + [("plain", False)] * (listing == 200):
                adata = pt.read(f"{address}/{name}", lazy=lazy)
                assert (adata.layers["counts"][:] != X).nnz == 0 and "spatial" in adata.obsm
            if listing != 200:
                with pytest.raises(InputError, match="does not list folders.*consolidate_metadata"):
                    pt.read(f"{address}/plain")
            with pytest.raises(InputError, match="There is no zarr store at"):
                pt.read(f"{address}/cells.h5ad")
        finally:
            server.shutdown()


def test_a_truncated_chunk_is_refused(cells, tmp_path):
    ad.io.write_elem(zarr.create_group(tmp_path, zarr_format=2), "/", cells)
    (chunk := tmp_path / "X/data/0").write_bytes(chunk.read_bytes()[:-4])
    with pytest.raises(InputError, match="one of its chunks is truncated"):
        pt.read(tmp_path)


def hdf5(group):
    with h5py.File(buffer := io.BytesIO(), "w") as file:
        file.create_group(group)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("cells.RDS.gz", gzip.compress(b"X\n"), "R objects.*write_h5ad"),
        ("cells.h5seurat", hdf5("assays"), "h5Seurat"),
        ("cells.h5", hdf5("assays"), "h5Seurat"),
        ("cells.h5ad", hdf5("mod"), "MuData"),
        ("cells.h5", hdf5("obs"), "an h5ad file. End its name with .h5ad"),
        ("cells.h5", hdf5("weights"), "no matrix of features"),
        ("GSE1_RAW.tar", tarfile.TarInfo("a").tobuf(), "an archive. Unpack"),
        (
            "cells.h5ad",
            b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
            "git lfs pull",
        ),
        ("cells.csv", b"\n<!DOCTYPE html>\n<html>1,2\n3,4</html>", "a web page"),
        ("cells.h5ad", gzip.compress(hdf5("obs")), "Add .gz to its name"),
        ("cells.loom", b"", "It is empty"),
        ("cells.h5ad", b"some words", "signature not found"),
        ("cells.h5ad", hdf5("obs")[:900], "It is truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_read_is_called_what_it_is(tmp_path, name, content, cause):
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause) as error:
        pt.read(path, lazy="auto")
    said = str(error.value).replace(str(path), "")
    assert ("truncated" in said) == ("truncated" in cause)


def test_a_folder_of_archives_says_so(tmp_path):
    (tmp_path / "GSM1_filtered_feature_bc_matrix.tar.gz").write_bytes(gzip.compress(b"a"))
    with pytest.raises(InputError, match="GSM1_filtered.*It is an archive"):
        pt.read(tmp_path)
