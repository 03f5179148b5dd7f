"""Each group of cells is analysed as it would be alone, and all are kept in one AnnData."""

import threading

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import paretope as pt
from paretope._data import scratch
from paretope._data.splitting import split
from paretope.errors import CancelledError, InputError
from paretope_widgets.cli import main

# Two of them differ only in case, and the others mean something to a store, HTML or a spreadsheet.
FIRST, SECOND, PLAIN, RARE = "a/b", "A/B", "=1+1", "<b>CD14+ Mono"


def simulated():
    """Return shuffled types. The first two share one program, and the third has none."""
    rng, base = np.random.default_rng(0), np.random.default_rng(1).lognormal(0, 0.5, 240)
    programs = base * np.where(np.arange(240) // 30 == np.arange(8)[:, None], 6, 1)
    types = {FIRST: ([0, 1, 2], 300), SECOND: ([0, 3], 200), PLAIN: ([4], 100), RARE: ([5], 3)}
    means = np.vstack([rng.dirichlet([0.3] * len(p), n) @ programs[p] for p, n in types.values()])
    labels = np.repeat(list(types), [n for _, n in types.values()]).astype(object)
    labels[:2] = None
    counts = sparse.csr_matrix(rng.poisson(2 * means).astype(np.float32))
    adata = ad.AnnData(counts, {"type": pd.Categorical(labels, list(types))})
    adata.var_names = [f"gene{n}" for n in range(240)]
    return adata[rng.permutation(adata.n_obs)].copy()


@pytest.fixture(scope="module")
def analysed():
    pt.fit(adata := simulated(), groupby="type")
    pt.characterize(adata, groupby="type")
    return adata


@pytest.fixture
def study(analysed):
    return analysed.copy()


def usage(adata, name=FIRST):
    group = pt.get_groups(adata)[name]
    return pd.DataFrame(pt.get_fit(group).usage, group.obs_names).sort_index()


def outcomes(adata):
    return pt.get_groups(adata).overview().set_index("group")["outcome"].to_dict()


def test_a_group_equals_its_subset_alone(study):
    whole = simulated()
    pt.preprocess(alone := whole[whole.obs["type"] == SECOND].copy())
    pt.fit(alone)
    profiles = pt.characterize(alone)
    group = pt.get_groups(study)[SECOND]
    pd.testing.assert_frame_equal(group.obs, alone.obs, check_like=True)
    pd.testing.assert_frame_equal(group.var, alone.var, check_like=True)
    for part in ("obsm", "varm"):
        assert set(getattr(group, part)) == set(getattr(alone, part))
        for name, expected in getattr(alone, part).items():
            assert not (getattr(group, part)[name] != expected).sum()
    pd.testing.assert_frame_equal(pt.get_findings(group)["profiles"].table, profiles.table)


def test_the_overview_tells_which_groups_have_archetypes(study):
    table = pt.get_groups(study).overview()
    assert list(table["outcome"]) == ["archetypes", "archetypes", "no archetypes", "too small"]
    assert list(table["n_archetypes"][:3]) == [3, 2, 1]
    assert list(table["n_cells"]) == [298, 200, 100, 3]


def test_only_the_shared_program_recurs(study):
    programs = pt.get_groups(study).programs()
    assert list(programs["program"]) == ["P1", "P1"]
    assert list(programs["group"]) == [FIRST, SECOND]
    assert set(programs["genes"][0].split(", ")) <= set(study.var_names[:30])


def test_the_groups_share_their_arrays(study):
    embeddings = [each for each in study.obsm.values() if each.shape[1] > 4]
    assert [each.shape for each in embeddings] == [(study.n_obs, 50)]


def test_results_survive_reordering_and_saving(study, tmp_path):
    expected, path = usage(study), tmp_path / "cells.h5ad"
    pt.write(simulated()[::-1, ::-1].copy(), path)
    pt.save(study[::-1, ::-1].copy(), path)
    assert not pt.outdated(stored := pt.read(path, lazy=True))
    assert usage(stored).equals(expected)
    assert list(pt.get_groups(stored)) == [FIRST, SECOND, PLAIN, RARE]


def test_saving_loses_no_other_analysis(study, tmp_path):
    pt.write(study, path := tmp_path / "cells.h5ad")
    pt.fit(later := pt.read(path), 2, groupby="type", key="two")
    pt.save(later, path)
    with pytest.raises(InputError, match="would drop"):
        pt.save(study, path)
    assert list(pt.get_keys(pt.get_groups(pt.read(path))[FIRST])) == ["archetypes", "two"]


def test_results_follow_cells_and_not_labels(study):
    expected = usage(study)
    study.obs["type"] = study.obs["type"].cat.rename_categories({FIRST: "T"})
    assert usage(study, "T").equals(expected)
    study.obs.loc[expected.index[0], "type"] = SECOND
    assert set(pt.outdated(study)) == {"type/T", f"type/{SECOND}"}
    assert list(outcomes(study).values())[:3] == ["out of date", "out of date", "no archetypes"]


def test_other_counts_outdate_only_their_group(study):
    study.X.data[study.X.indptr[np.argmax(study.obs["type"] == SECOND)]] += 1
    assert [name for name, said in outcomes(study).items() if said == "out of date"] == [SECOND]


def test_a_group_that_fails_is_listed_and_a_mistake_is_raised(study):
    def fussy(group):
        return pt.fit(group, 2, key="two", n_dims=99 if group.n_obs == 100 else None)

    groups = pt.get_groups(study)
    assert list(groups.apply(fussy)) == [FIRST, SECOND]
    assert groups.overview("two")["outcome"][2] == "failed"
    assert "n_dims" in groups.failures[PLAIN]
    before, cancel = study.uns["paretope_by_type"], threading.Event()
    with pytest.raises(InputError, match="Unknown layer"):
        pt.preprocess(study, groupby="type", layer="absent")
    cancel.set()
    with pytest.raises(CancelledError):
        pt.fit(study, groupby="type", cancel=cancel)
    assert study.uns["paretope_by_type"] is before


def test_a_changed_group_is_embedded_anew_as_the_others_were():
    pt.preprocess(adata := simulated(), "pca", groupby="type", n_top_genes=100)
    adata.obs.loc[adata.obs["type"] == RARE, "type"] = FIRST
    adata = adata[adata.obs_names != "400"].copy()
    assert [len(fit.rows) for fit in pt.fit(adata, 2, groupby="type").values()] == [301, 199, 100]
    for group in pt.get_groups(adata).values():
        assert pt.get_preprocessing(group).record["n_variable"] == 100


def test_groups_are_embedded_as_all_cells_were():
    pt.preprocess(adata := simulated(), "pca", n_top_genes=100)
    whole = pt.fit(adata, 2)
    assert pt.fit(adata, 2, groupby="type")[FIRST].usage.shape == (298, 2)
    record = pt.get_preprocessing(pt.get_groups(adata)[FIRST]).record
    assert (record["embedder"]["name"], record["n_variable"]) == ("pca", 100)
    assert np.array_equal(pt.get_fit(adata).usage, whole.usage)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_a_matrix_on_disk_is_split_into_scratch_files(form, tmp_path, monkeypatch):
    values = np.random.default_rng(0).poisson(0.5, (9000, 5)).astype(np.int16)
    ad.AnnData(form(values)).write_h5ad(path := tmp_path / "cells.h5ad")
    monkeypatch.setattr(scratch, "MAX_IN_MEMORY", 0)
    groups = [np.arange(1, 9000, 3), np.array([0]), np.arange(2, 9000, 6)]
    for rows, part in zip(groups, split(pt.read(path, lazy=True).X, groups), strict=True):
        assert scratch.is_mapped(part.data if sparse.issparse(part) else part)
        assert np.array_equal(sparse.csr_matrix(part).toarray(), values[rows])


def test_groups_from_disk_spread_over_workers(study, tmp_path):
    distributed = pytest.importorskip("distributed")
    pt.write(simulated(), path := tmp_path / "cells.h5ad")
    adata, options = pt.read(path, lazy=True), {"n_workers": 2, "threads_per_worker": 1}
    with distributed.Client(processes=False, dashboard_address=None, **options):
        pt.fit(adata, groupby="type", cancel=threading.Event())
        workers = pt.get_groups(adata).apply(lambda _: distributed.get_worker().name)
    assert len(set(workers.values())) == 2
    assert usage(adata).equals(usage(study))


def test_chosen_cells_equal_their_subset_alone(study):
    adata = simulated()
    pt.preprocess(adata, cells=(mask := adata.obs["type"] == FIRST))
    assert pt.select(adata, cells=mask).recommended == 3
    fit = pt.fit(adata, cells=mask)
    assert np.isnan(fit.usage[~mask]).all()
    np.testing.assert_allclose(fit.usage[mask], pt.get_fit(pt.get_groups(study)[FIRST]).usage)
    assert np.isfinite(pt.project(adata, adata).values).all()
    with pytest.raises(InputError, match="without some of these cells"):
        pt.fit(adata, 2, cells=~mask)


def test_chosen_cells_can_be_fitted_in_the_embedding_of_all():
    pt.preprocess(adata := simulated())
    fit = pt.fit(adata, cells=(mask := adata.obs["type"] == SECOND))
    assert fit.n_archetypes == 2
    assert np.array_equal(fit.rows, np.flatnonzero(mask))
    assert pt.get_selection(adata).describes(fit)
    with pytest.raises(InputError, match="no cell"):
        pt.fit(adata, 2, cells=[])


def test_the_command_writes_one_report_and_stacked_tables(study, tmp_path):
    simulated().write_h5ad(path := tmp_path / "cells.h5ad")
    assert main(["run", str(path), "--groupby=type", f"--out={tmp_path / 'out'}"]) == 0
    assert usage(pt.read(tmp_path / "out/result.zarr")).equals(usage(study))
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert all(f'href="#group-{n}"' in page and f'id="group-{n}"' in page for n in (1, 2, 3))
    assert "&lt;b&gt;CD14+ Mono" in page
    assert RARE not in page
    table = pd.read_csv(tmp_path / "out/tables/usage.csv")
    assert list(table) == ["group", "cell", "A1", "A2", "A3", "dominant"]
    assert table.groupby("group")["A3"].count().to_dict() == {FIRST: 298, SECOND: 0, "'=1+1": 0}
