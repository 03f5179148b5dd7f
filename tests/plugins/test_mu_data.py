import anndata as ad
import mudata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import paretope as pt
from paretope.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore")  # mudata's own, of shared names and new defaults


def modalities():
    """Two unlike modalities. They share a feature's name, and only most of their cells."""
    rng, rna = np.random.default_rng(0), pt.simulate.counts(200, 80, 3)
    usage = rna.obsm["true_usage"]
    rna.X = sparse.csr_matrix(rna.X)
    rna.obs["donor"], rna.obs["n"] = pd.Categorical(["a", "b"] * 100), np.arange(200)
    rna.var["flag"], rna.uns["note"] = np.arange(80) > 9, {"by": "me"}
    rna.obsp["graph"], rna.raw = sparse.eye(200, format="csr"), rna.copy()
    counts = rng.poisson(usage @ (10 + 300 * np.eye(3, 9))).astype(np.int32)
    var = pd.DataFrame({"clone": list("abcdefghi")}, [rna.var_names[0], *"BCDEFGHI"])
    prot = ad.AnnData(counts, rna.obs[[]], var, layers={"half": counts / 2})[:9:-1].copy()
    prot.obs["good"], prot.obsm["X_own"] = True, rng.normal(size=(190, 2))
    return {"rna": rna[:195].copy(), "prot": prot}


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def assert_same(ours, theirs):
    assert sorted(ours.obs_names) == sorted(theirs.obs_names)
    ours = ours[theirs.obs_names].copy()
    for part in ("obs", "var"):
        pd.testing.assert_frame_equal(getattr(ours, part), getattr(theirs, part))
    assert (ours.X.dtype, sparse.issparse(ours.X)) == (theirs.X.dtype, sparse.issparse(theirs.X))
    np.testing.assert_array_equal(dense(ours.X), dense(theirs.X))
    for part in ("layers", "obsm", "obsp", "varm"):
        assert set(getattr(ours, part)) == set(getattr(theirs, part))
        for name, each in getattr(theirs, part).items():
            np.testing.assert_array_equal(dense(getattr(ours, part)[name]), dense(each))
    assert ours.uns.get("note") == theirs.uns.get("note")
    assert (ours.raw is None) == (theirs.raw is None)
    if theirs.raw is not None:
        np.testing.assert_array_equal(dense(ours.raw.X), dense(theirs.raw.X))


@pytest.fixture
def path(tmp_path):
    mdata = mudata.MuData(modalities())
    mdata.obs["site"], mdata.uns["study"] = pd.Categorical(["x"] * 200), "mine"
    mdata.write(tmp_path / "in.h5mu")
    return tmp_path / "in.h5mu"


@pytest.mark.parametrize("lazy", [False, True])
def test_results_and_modalities_come_back_whole(path, lazy):
    adata = pt.read(path, lazy=lazy)
    assert adata.shape == (200, 89)
    assert adata.obs["donor"].equals(adata.obs["rna:donor"])
    pt.preprocess(adata, "multimodal")
    usage = pd.DataFrame(pt.fit(adata, 3).usage, adata.obs_names)
    assert "from antibodies" in pt.get_preprocessing(adata).dimensions
    pt.characterize(adata, "markers", sample_key=None)
    pt.write(adata, path.with_suffix(".h5ad"))
    pt.write(pt.read(path.with_suffix(".h5ad"), lazy=lazy), out := path.with_name("out.h5mu"))
    with mudata.set_options(pull_on_update=False):
        before, after = mudata.read_h5mu(path), mudata.read_h5mu(out)
    assert list(after.mod) == ["rna", "prot"]
    for name, each in before.mod.items():
        assert_same(after.mod[name], each)
    assert (after.uns["study"], set(after.obs["site"])) == ("mine", {"x"})
    for again in (pt.read(out), after):
        assert not pt.outdated(again)
        np.testing.assert_array_equal(pt.get_fit(again).usage, usage.loc[again.obs_names])
        assert "antibodies" in pt.get_findings(again)["markers"].details


def test_a_subset_is_written_with_its_edits(path):
    adata = pt.read(path)[150:20:-1, 2:-1].copy()
    adata.obs["donor"] = "c"
    pt.write(adata, path, overwrite=True)
    after = mudata.read_h5mu(path)
    rna, prot = (each[adata.obs_names] for each in modalities().values())
    np.testing.assert_array_equal(dense(after["rna"].X), dense(rna.X)[:, 2:])
    np.testing.assert_array_equal(after["prot"].obsm["X_own"], prot.obsm["X_own"])
    assert set(pt.read(path).obs["donor"]) == {"c"}


def test_verbs_store_their_results_in_a_mudata(tmp_path):
    mdata = mudata.MuData(modalities())
    pt.preprocess(mdata, "multimodal")
    usage = pt.fit(mdata, 3).usage
    np.testing.assert_array_equal(mdata.obsm["archetypes"], usage)
    for name, each in modalities().items():
        assert_same(mdata.mod[name], each)
    assert pt.project(mdata, mdata["prot"].copy()).shape == (190, 3)
    mdata.write(tmp_path / "own.h5mu")
    np.testing.assert_array_equal(pt.get_fit(pt.read(tmp_path / "own.h5mu")).usage, usage)
    np.testing.assert_array_equal(pt.get_fit(mdata).usage, usage)


def test_feature_types_become_modalities(tmp_path):
    adata = pt.simulate.counts(100, 60, 3)
    adata.var["feature_types"] = ["Antibody Capture", "Gene Expression", "Gene Expression"] * 20
    pt.preprocess(adata, "multimodal")
    usage = pt.fit(adata, 3).usage
    pt.write(adata, path := tmp_path / "cells.h5mu")
    np.testing.assert_array_equal(dense(mudata.read_h5mu(path)["prot"].X), dense(adata.X)[:, ::3])
    np.testing.assert_array_equal(pt.get_fit(pt.read(path)).usage, usage)
    with pytest.raises(InputError, match="exists"):
        pt.write(adata, path)


def test_a_stale_mudata_is_refused():
    mdata = mudata.MuData(modalities())
    mdata.mod["rna"] = mdata.mod["rna"][:, :50].copy()
    with pytest.raises(InputError, match="update"):
        pt.preprocess(mdata, "multimodal")
