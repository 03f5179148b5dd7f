import shutil
import threading
from dataclasses import dataclass
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import paretope as pt
from paretope.errors import CancelledError, InputError, PluginError
from paretope.plugins import Characterizer, Findings, Optimizer, Solution

AWKWARD = ["<b>x</b>", "=1+1", "a/b", "$x$", "Müller", "_index", "..", "100%25"]


def snapshot(adata):
    return repr((adata, adata.uns, adata.obs, adata.var, dict(adata.obsm)))


@pytest.mark.filterwarnings("ignore:.*zarr")
@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_plain_anndata_files_hold_everything(counts, suffix, tmp_path):
    def round_trip(adata):
        getattr(adata, f"write_{suffix}")(tmp_path / f"cells.{suffix}")
        return getattr(ad, f"read_{suffix}")(tmp_path / f"cells.{suffix}")

    pt.preprocess(counts)
    adata = round_trip(counts)
    choice = pt.select(adata, range(2, 6))
    adata = round_trip(adata)
    fit = pt.fit(adata, 3)
    adata = round_trip(adata)
    found, mapped = pt.characterize(adata), pt.project(adata, adata)
    adata = round_trip(adata)
    again = pt.get_fit(adata)
    np.testing.assert_array_equal(again.usage, fit.usage)
    np.testing.assert_allclose(again.support.T @ again.embedding, fit.positions, atol=1e-9)
    assert (again.names, again.r2, again.record) == (fit.names, fit.r2, fit.record)
    pd.testing.assert_frame_equal(pt.get_selection(adata).table, choice.table)
    pd.testing.assert_frame_equal(pt.get_findings(adata)["profiles"].table, found.table)
    np.testing.assert_array_equal(adata.obsm["archetypes_mixture"], mapped)


def test_the_first_format_still_opens():
    adata = pt.read(Path(__file__).with_name("format_1.h5ad"))
    fit = pt.get_fit(adata)
    assert fit.names == ("a/b", "A2", "A3")
    assert pt.get_selection(adata).recommended == 3
    stored = pt.get_findings(adata)["profiles"].table
    pd.testing.assert_frame_equal(pt.characterize(adata).table, stored)
    np.testing.assert_allclose(pt.fit(adata, 3).positions, fit.positions, atol=1e-2)


@pytest.mark.parametrize("name", ["format_1_tissue.h5ad", "format_2.h5ad"])
def test_every_kind_of_result_of_each_format_opens_and_can_be_added_to(name, tmp_path):
    path = shutil.copyfile(Path(__file__).with_name(name), tmp_path / name)
    adata = pt.read(path)
    stored = pt.get_findings(adata)["profiles"].table
    pd.testing.assert_frame_equal(pt.characterize(adata, key_added="again").table, stored)
    pt.rename(adata, {"A2": "b"})
    pt.save(adata, path)
    adata = pt.read(path)
    assert not pt.outdated(adata)
    assert list(pt.get_findings(adata)) == ["profiles", "again"]
    assert pt.get_selection(adata).describes(pt.get_fit(adata))
    assert pt.get_preprocessing(adata).same_cells
    assert pt.get_placement(adata, "archetypes_simplex").names == ("a/b", "b", "A3")
    assert list(pt.get_fit(adata, "niches").traits) == ["x", "y"]
    pt.widgets.report(adata, tmp_path / "report.html", tissue=adata)


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_awkward_names_survive(fitted, suffix, tmp_path):
    @dataclass(frozen=True)
    class Names(Characterizer):
        contract = 1

        def characterize(self, subject, context):
            table = pd.DataFrame({"archetype": "A1", "feature": AWKWARD, "score": 1.0})
            return Findings(table, {name: pd.DataFrame({name: [name, None]}) for name in AWKWARD})

    before = pt.characterize(fitted, Names())
    pt.project(fitted, fitted)
    pt.rename(fitted, AWKWARD[:3])
    pt.write(fitted, tmp_path / f"cells.{suffix}")
    adata = pt.read(tmp_path / f"cells.{suffix}")
    after = pt.get_findings(adata)["names"]
    assert list(after.table["feature"]) == AWKWARD
    assert set(after.table["archetype"]) == {AWKWARD[0]}
    assert {name: table.iloc[0].to_dict() for name, table in after.details.items()} == {
        name: table.iloc[0].to_dict() for name, table in before.details.items()
    }
    assert list(adata.obs["archetypes_dominant"].cat.categories) == AWKWARD[:3]
    assert list(adata.uns["archetypes_mixture"]["names"]) == AWKWARD[:3]


@pytest.mark.filterwarnings("ignore:Observation names")
def test_results_follow_reordered_cells_with_duplicate_barcodes(fitted):
    fitted.obs_names = ["same"] * fitted.n_obs
    fit, order = pt.get_fit(fitted), np.random.default_rng(0).permutation(fitted.n_obs)
    np.testing.assert_array_equal(pt.get_fit(fitted[order[:99]]).usage, fit.usage[order[:99]])
    shuffled = pt.characterize(fitted[order].copy()).table["score"]
    np.testing.assert_allclose(shuffled, pt.characterize(fitted).table["score"], atol=1e-9)


def test_a_replaced_embedding_makes_the_fit_stale(fitted):
    pt.select(fitted, [2, 3, 4])
    fitted.obsm["X_pca"] = fitted.obsm["X_pca"][::-1, :7].copy() * 2
    for verb in (pt.get_fit, pt.characterize, lambda adata: pt.project(adata, adata)):
        with pytest.raises(InputError, match="stale.*paretope.fit"):
            verb(fitted)
    assert pt.fit(fitted, 3).positions.shape == (3, 7)
    with pytest.raises(InputError, match="no selection"):
        pt.get_selection(fitted)


def test_a_new_fit_drops_what_described_the_old_one(fitted):
    pt.characterize(fitted)
    pt.project(fitted, fitted)
    pt.fit(fitted, 2, key="other")
    assert list(pt.get_findings(fitted)) == ["profiles"]
    pt.fit(fitted, 4)
    assert not pt.get_findings(fitted)
    assert "archetypes_mixture" not in {*fitted.obsm, *fitted.uns}


VERBS = {
    "preprocess": pt.preprocess,
    "select": pt.select,
    "fit": pt.fit,
    "characterize": pt.characterize,
    "project": lambda adata, **options: pt.project(adata, adata, **options),
}


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize("n_checks", [0, 1, 3])
def test_cancelling_at_any_point_changes_nothing(fitted, verb, n_checks):
    class Late(threading.Event):
        answers = iter([False] * n_checks)

        def is_set(self):
            return next(self.answers, True)

    before = snapshot(fitted)
    with pytest.raises(CancelledError):
        VERBS[verb](fitted, cancel=Late())
    assert snapshot(fitted) == before


def test_a_failing_fit_keeps_the_earlier_one(fitted):
    @dataclass(frozen=True)
    class Nan(Optimizer):
        contract = 1

        def optimize(self, problem, context):
            return Solution(np.nan * problem.cells.take(problem.start))

    before = snapshot(fitted)
    with pytest.raises(PluginError, match="'nan' broke its contract: positions"):
        pt.fit(fitted, optimizer=Nan())
    assert snapshot(fitted) == before


def test_a_users_data_is_never_overwritten(fitted):
    with pytest.raises(InputError, match="other data under 'true_usage'"):
        pt.fit(fitted, 3, key="true_usage")
    with pytest.raises(InputError, match="holds a preprocessing"):
        pt.fit(fitted, 3, key="paretope")
    with pytest.raises(InputError, match="holds a fit"):
        pt.project(fitted, fitted, key_added="archetypes")


def test_a_newer_format_is_refused(fitted):
    fitted.uns["archetypes"]["paretope_format"] = 99
    with pytest.raises(InputError, match="version 99.*Upgrade"):
        pt.get_fit(fitted)


def test_a_step_out_of_order_names_the_missing_call(counts):
    with pytest.raises(InputError, match="paretope.preprocess first"):
        pt.fit(counts, 3)
    with pytest.raises(InputError, match="paretope.fit first"):
        pt.characterize(counts)
    with pytest.raises(InputError, match="Expected an AnnData; got str.*paretope.read"):
        pt.preprocess("cells.h5ad")


def test_a_kill_between_the_two_renames_loses_nothing(fitted, tmp_path):
    pt.write(fitted, tmp_path / ".cells.zarr.previous")
    assert pt.get_fit(pt.read(tmp_path / "cells.zarr")).n_archetypes == 3


def test_a_failed_write_keeps_the_earlier_store(fitted, tmp_path):
    pt.write(fitted, tmp_path / "cells.zarr")
    fitted.uns["unwritable"] = {"a": object()}
    with pytest.raises(Exception, match="object"):
        pt.write(fitted, tmp_path / "cells.zarr", overwrite=True)
    assert pt.get_fit(pt.read(tmp_path / "cells.zarr")).n_archetypes == 3
    assert not list(tmp_path.glob("*.partial"))


@pytest.mark.parametrize("name", ["cells.h5ad", "cells.h5", "cells.npy", "cells.pdf", "cells.zarr"])
def test_a_damaged_file_is_named_with_what_was_expected(fitted, name, tmp_path):
    fitted.write_h5ad(tmp_path / "whole")
    path = tmp_path / name
    path.mkdir() if path.suffix == ".zarr" else path.write_bytes(
        (tmp_path / "whole").read_bytes()[:9000]
    )
    with pytest.raises(InputError, match=rf"{name} (cannot be read as|has an unknown format)"):
        pt.read(path)


def test_10x_files_agree(data):
    h5, mtx = (
        pt.read(data / f"vendor/10x_v3/filtered_feature_bc_matrix{end}") for end in (".h5", "")
    )
    assert list(h5.var_names) == list(mtx.var_names)
    assert (h5.X != mtx.X).nnz == 0


def test_a_lazily_read_store_is_saved_whole_over_itself(fitted, tmp_path):
    fitted.raw, fitted.layers["dense"] = fitted.copy(), fitted.X.toarray()
    pt.write(fitted, tmp_path / "cells.zarr")
    lazy = pt.read(tmp_path / "cells.zarr", lazy=True)
    pt.fit(lazy, 2)
    pt.write(lazy, tmp_path / "cells.zarr", overwrite=True)
    again = pt.read(tmp_path / "cells.zarr")
    assert (again.X != fitted.X).nnz == (again.raw.X != fitted.X).nnz == 0
    np.testing.assert_array_equal(again.layers["dense"], fitted.layers["dense"])
    assert pt.get_fit(again).n_archetypes == 2


def test_concatenated_results_are_made_anew(fitted):
    other = pt.simulate.counts(200, 300, 3)
    pt.preprocess(other)
    pt.fit(other, 3)
    both = ad.concat([fitted, other], index_unique="-")
    with pytest.raises(InputError, match="preprocess again"):
        pt.fit(both, 3)
    pt.preprocess(both)
    assert "paretope_pca" not in both.obsm
    assert pt.fit(both, 3).usage.shape == (800, 3)


def test_nullable_numbers_stay_numbers(fitted):
    @dataclass(frozen=True)
    class Nullable(Characterizer):
        contract = 1

        def characterize(self, subject, context):
            table = pd.DataFrame(
                {"archetype": "A1", "feature": ["a", "b"], "score": [1.5, None], "n": 2}
            )
            return Findings(table.convert_dtypes())

    pt.characterize(fitted, Nullable())
    stored = pt.get_findings(fitted)["nullable"].table[["score", "n"]]
    np.testing.assert_array_equal(stored, [[1.5, 2], [np.nan, 2]])
