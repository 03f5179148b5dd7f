"""What the views say of markers, covariates and conditions is true of their tables."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import paretope as pt
from paretope_widgets import results


def latest(adata):
    return pt.widgets.get_results(adata)[-1]


def page_of(result, table=None, **changes):
    if table is not None:
        changes["findings"] = replace(result.findings, table=table)
    shown = results.show(replace(result, **changes))
    assert shown.problem == ""
    return shown.page


@pytest.fixture
def compared(fitted):
    pt.characterize(fitted, "conditions", condition="condition", sample_key="donor")
    return latest(fitted)


def shifts(result, effects, follows):
    effects = np.array(effects)
    return result.findings.table.assign(
        score=effects, effect=effects, ci_low=effects - 2, ci_high=effects + 3, p_adjusted=0.01
    ).assign(follows=follows)


def test_a_shift_is_given_in_points_with_its_interval(compared):
    table = shifts(compared, [10.0, -9.0, -1.0], "").assign(p_adjusted=[0.01, 0.01, 0.5])
    page = page_of(compared, table)
    assert page.sentences[0] == (
        "In treated vs control, samples shift toward A1 (+10.0 percentage points, 95% interval "
        "+8.0 to +13.0), and away from A2 (-9.0 percentage points, 95% interval -11.0 to -6.0), "
        "at a false discovery rate of 5%."
    )
    assert "Only follows" not in page.table


@pytest.mark.parametrize(
    ("sign", "words"), [(1, "only make room for A1"), (-1, "only fill the room that A1 leaves")]
)
def test_archetypes_that_follow_another_are_not_said_to_shift(compared, sign, words):
    page = page_of(compared, shifts(compared, sign * np.array([20.0, -12, -8]), ["", "A1", "A1"]))
    shift, following = page.sentences[:2]
    assert re.findall(r"A\d", shift) == ["A1"]
    assert following.startswith("A2 (") and " and A3 (" in following and words in following
    assert list(page.table["Only follows"]) == ["", "A1", "A1"]


def test_no_shift_is_said_to_be_none(compared):
    page = page_of(compared, compared.findings.table.assign(p_adjusted=0.5))
    assert "no shift is significant" in page.sentences[0]


def test_only_genes_that_passed_are_listed_as_markers(fitted):
    table = pt.characterize(fitted, "markers", sample_key=None).table
    own = table[(table["archetype"] == "A2") & table["enriched"]].set_index("feature")
    page = page_of(latest(fitted), archetype="A2")
    listed = page.table.set_index("Feature")
    assert 0 < len(own) < fitted.n_vars and set(listed.index) == set(own.index)
    assert page.sentences[0].startswith(f"A2 has {len(own)} markers")
    own = own.loc[listed.index]
    np.testing.assert_allclose(listed["log₂ fold change"], own["log2_fold_change"])
    np.testing.assert_allclose(listed["Expressing, %"], 100 * own["fraction_expressing"])
    assert page_of(latest(fitted)).table["Archetype"].value_counts().tolist() == [10, 10, 10]
    for chosen in (None, "A2"):
        page = page_of(latest(fitted), table.assign(enriched=False), archetype=chosen)
        assert page.table.empty and "no markers" in page.sentences[0]


def test_covariates_are_described_by_the_cells_that_were_counted(fitted):
    first = np.asarray(pt.get_fit(fitted).dominant == "A1")
    fitted.obs["side"] = pd.Categorical(np.where(first, "left", "right"))
    fitted.obs["age"] = np.where(first, 70.0, 20.0)
    fitted.obs["turn"] = pd.Categorical(np.arange(fitted.n_obs) % 2)
    pt.characterize(fitted, "covariates", columns=["side", "age", "turn"], sample_key=None)
    page = page_of(latest(fitted), archetype="A1")
    assert f"side is left in 100% (overall {first.mean():.0%})" in page.sentences[0]
    assert f"the mean age is 70 (overall {fitted.obs['age'].mean():.5g})" in page.sentences[0]
    assert "right" not in page.sentences[0] and "turn" not in page.sentences[0]
    assert set(page.table["Covariate"]) == {"side=left", "side=right", "age"}


def test_covariates_without_overall_means_keep_their_table(fitted):
    table = pt.characterize(fitted, "covariates", sample_key=None).table.drop(columns="mean_all")
    assert list(page_of(latest(fitted), table).table) == list(table)


def test_the_report_lists_no_genes_for_a_single_archetype(fitted, tmp_path):
    pt.fit(fitted, 1)
    pt.characterize(fitted, "profiles")
    pt.characterize(fitted, "markers", sample_key=None)
    pt.widgets.report(fitted, tmp_path / "report.html", strict=True)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<h4>" not in page and "extreme state" not in page
    assert "no markers" in page and "One archetype was fitted" in page
