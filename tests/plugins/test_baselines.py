import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse

import paretope as pt
from paretope.errors import InputError, OutOfDateError
from paretope.toolkit.matching import correlations, pair_up
from paretope_plugins.embedders.pca.design import Design
from paretope_widgets.cli import main

N_PATIENTS, N_GENES = 6, 400


def cohort(effect=0.0, lacking=(), n_cells=900):
    """Three programs, under baselines that are larger than they, in patients who favour some."""
    rng = np.random.default_rng(0)
    patients = np.arange(n_cells) % N_PATIENTS
    liking = 0.15 + 0.5 * np.eye(3)[patients % 3]
    usage = rng.gamma(liking) * np.where(np.isin(patients, lacking)[:, None], [1, 1, 0], 1) + 1e-9
    usage /= usage.sum(axis=1, keepdims=True)
    programs = rng.lognormal(0, 0.7, N_GENES) * np.where(rng.random((3, N_GENES)) < 0.08, 8, 1)
    means = usage @ (programs / programs.sum(axis=1, keepdims=True)) * 2000
    means *= rng.lognormal(0, 0.7, (N_PATIENTS, N_GENES))[patients]
    means[patients >= 3, :40] *= np.exp(effect)
    obs = pd.DataFrame({"who": patients, "arm": patients >= 3}).astype(str).rename(index=str)
    adata = AnnData(sparse.csr_matrix(rng.poisson(means).astype(np.float32)), obs)
    adata.obsm["truth"] = usage
    return adata


def matched(adata, fit):
    """Return the archetype of each true program, and the worst correlation."""
    r = correlations(adata.obsm["truth"], fit.usage)
    order = pair_up(-r)
    return order, r[np.arange(3), order].min()


@pytest.fixture(scope="module")
def fitted():
    adata = cohort(lacking=(0, 1))
    pt.preprocess(adata, baseline_key="who")
    pt.fit(adata)
    return adata


def test_the_programs_and_their_number_are_found_under_the_baselines(fitted):
    fit, plain = pt.get_fit(fitted), cohort(lacking=(0, 1))
    assert list(fit.verdicts["verdict"]) == ["reliable"] * 3
    assert matched(fitted, fit)[1] > 0.97
    pt.preprocess(plain)
    assert matched(plain, pt.fit(plain, 3))[1] < 0.94


def test_composition_is_not_taken_for_a_baseline(fitted):
    fit = pt.get_fit(fitted)
    errors = fit.usage[:, matched(fitted, fit)[0]] - fitted.obsm["truth"]
    assert pd.DataFrame(errors).groupby(fitted.obs["who"].to_numpy()).mean().abs().max().max() < 0.1


def test_a_program_is_counted_only_in_the_samples_that_have_it(fitted):
    found, order = pt.characterize(fitted, "sharing"), matched(fitted, pt.get_fit(fitted))[0]
    assert found.table["n_found"].to_numpy()[order].tolist() == [6, 6, 4]
    assert found.details["samples"].query("not found")["sample"].tolist() == ["0", "1"]


def test_noise_is_found_in_no_sample():
    counts = np.random.default_rng(0).poisson(2, (300, 200)).astype(np.float32)
    adata = AnnData(counts, {"donor": np.arange(300) % 5})
    pt.preprocess(adata)
    pt.fit(adata, 3)
    assert pt.characterize(adata, "sharing").table["n_found"].tolist() == [0, 0, 0]


@pytest.mark.parametrize(("column", "named"), [("arm", "arm"), ("treatment", None)])
def test_a_condition_of_whole_samples_stays(column, named):
    adata = cohort(effect=2.5)
    adata.obs[column], treated = adata.obs["arm"], adata.obs["arm"] == "True"

    def parting():
        return np.abs(correlations(adata.obsm["X_pca"][:, :4], treated.to_numpy(float)[:, None]))

    pt.preprocess(adata, baseline_key="who", condition=named)
    assert parting().max() > 0.7
    adata.obs = adata.obs[["who"]]
    pt.preprocess(adata, baseline_key="who")
    assert parting().max() < 0.2


@pytest.mark.parametrize(
    ("samples", "conditions"),
    [
        ([0, 1, 2, 3, 4, 5], [0, 0, 0, 1, 1, 1]),
        ([0, 1, 2, 0, 1, 2], [0, 0, 0, 1, 1, 1]),
        ([0, 1, 2, 0, 3, 4], [0, 0, 0, 1, 1, 1]),
        ([0, 1, 0, 1, 2, 3], [0, 0, 1, 1, 2, 2]),
    ],
)
def test_any_design_keeps_a_real_difference_and_not_one_by_chance(samples, conditions):
    rng, samples, conditions = np.random.default_rng(0), np.array(samples), np.array(conditions)
    effects = rng.normal(size=(6, 1000))[samples]
    effects[conditions == conditions.max(), :50] += 20
    design = Design("who", samples, np.arange(6), samples, conditions, "")
    left = effects - design.sample_effects(effects, np.full(effects.shape, 0.01))[samples]
    difference = left[-1] - left[0]
    assert difference[:50].mean() == pytest.approx(20, abs=1)
    assert np.median(np.abs(difference[50:])) < 0.1


def test_values_without_counts_get_baselines_too():
    adata = cohort()
    logs = np.log1p(1e3 * adata.X.toarray() / np.asarray(adata.X.sum(axis=1)))
    adata.X = (logs - logs.mean(axis=0)) / (logs.std(axis=0) + 1e-9)
    pt.preprocess(adata, baseline_key="who", values="scaled")
    assert matched(adata, pt.fit(adata, 3))[1] > 0.9


def test_the_command_gives_the_same_from_disk_and_reports_it(fitted, tmp_path, capsys):
    cohort(lacking=(0, 1)).write_h5ad(path := tmp_path / "cohort.h5ad")
    options = ["--baseline-key", "who", "-k", "3", "--lazy", "--in-place"]
    main(["run", str(path), "--out", str(tmp_path / "out"), *options])
    assert "is found in 4 of 6 samples" in capsys.readouterr().out
    assert "4 of 6 samples: all but 0, 1." in (tmp_path / "out" / "report.html").read_text()
    np.testing.assert_allclose(pt.get_fit(pt.read(path)).usage, pt.get_fit(fitted).usage, atol=1e-3)


def test_baselines_rest_on_their_column_and_go_with_their_embedding(fitted):
    adata = fitted.copy()
    adata.obs["who"] = adata.obs["arm"]
    with pytest.raises(OutOfDateError, match="who"):
        pt.get_preprocessing(adata)
    pt.preprocess(adata)
    assert "paretope_baseline" not in adata.obs
    assert not {"paretope_factors", "paretope_offsets"} & set(adata.varm)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline_key": "gaps"}, "cells have no 'gaps'"),
        ({"baseline_key": "barcode"}, "does not hold samples"),
        ({"baseline_key": "arm", "condition": "arm"}, "has one sample"),
        ({"baseline_key": "who", "batch_key": "arm"}, "does not go with batch_key"),
    ],
)
def test_what_cannot_be_samples_is_refused(options, message):
    adata = cohort(n_cells=120)
    adata.obs["gaps"], adata.obs["barcode"] = adata.obs["who"].shift(), adata.obs_names
    with pytest.raises(InputError, match=message):
        pt.preprocess(adata, **options)


def test_tumours_share_an_astrocyte_like_program(data):
    adata = pt.read(data / "counts/oligodendroglioma.h5ad")
    adata = adata[adata.obs["label"].str.startswith("malignant")].copy()
    pt.preprocess(adata, baseline_key="patient")
    pt.fit(adata, 2)
    top = pt.characterize(adata, "markers").top(20).groupby("archetype", observed=True)["feature"]
    (name,) = [name for name, genes in top if {"APOE", "ALDOC", "CLU"} <= set(genes)]
    assert pt.characterize(adata, "sharing").table.set_index("archetype")["n_found"][name] >= 3


def test_livers_share_their_zonation_and_no_archetype_is_a_mouse(data):
    adata = pt.read(data / "spatial/liver_three_mice.h5ad")[::3].copy()
    pt.preprocess(adata, baseline_key="section")
    usage = pt.fit(adata, 3).usage
    by_mouse = pd.DataFrame(usage).groupby(adata.obs["mouse"].to_numpy()).transform("mean")
    assert (by_mouse.var() / usage.var(axis=0)).max() < 0.3
    zones = np.log1p(adata[:, ["Sds", "Glul"]].to_df().to_numpy(float))
    assert correlations(zones, usage).max(axis=1).min() > 0.4
