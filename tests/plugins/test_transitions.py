from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData, read_h5ad
from scipy import sparse

import paretope as pt
from paretope._data import annotations, scratch
from paretope.errors import InputError
from paretope.toolkit.matching import correlations, pair_up
from paretope.toolkit.neighbours import nearest_others
from paretope_widgets.cli import main

FIXTURE = Path(__file__).with_name("cellrank.h5ad")  # from make_cellrank_fixture.py
CHAIN = {("first", "second"), ("second", "third")}


def named_by_truth(adata, truth):
    order = pair_up(-correlations(pt.get_fit(adata).usage, truth))
    pt.rename(adata, [["first", "second", "third"][k] for k in order])


@pytest.fixture(scope="module")
def fitted_chain():
    adata = read_h5ad(FIXTURE)
    pt.preprocess(adata, n_dims=4)
    pt.fit(adata, 3)
    named_by_truth(adata, adata.obsm["true_usage"])
    return adata


@pytest.fixture
def chain(fitted_chain):
    return fitted_chain.copy()


@pytest.fixture(scope="module")
def lopsided():
    return triangle([2, 1, 0.6])


def triangle(concentrations):
    """Return a filled triangle, and each cell's neighbours amid noise."""
    rng = np.random.default_rng(0)
    usage = rng.dirichlet(concentrations, 1500)
    points = np.column_stack([usage, np.zeros((1500, 3))]) + rng.normal(0, 0.03, (1500, 6))
    adata = AnnData(shape=(1500, 0), obsm={"points": points, "truth": usage})
    pt.fit(adata, 3, use_rep="points")
    named_by_truth(adata, usage)
    return adata, nearest_others(points, np.arange(1500), 15)[1]


def graph(weights, nearest):
    starts = np.repeat(np.arange(len(nearest)), nearest.shape[1])
    matrix = sparse.csr_matrix((1.0 * weights.ravel(), (starts, nearest.ravel())))
    matrix.resize(len(nearest), len(nearest))
    matrix.eliminate_zeros()
    return matrix


def along(velocity, points, nearest):
    steps = points[nearest] - points[:, None]
    cosines = np.einsum("ckd,cd->ck", steps, velocity) / np.linalg.norm(steps, axis=2)
    return graph(np.exp(4 * cosines / np.linalg.norm(velocity, axis=1)[:, None]), nearest)


def flow(adata, matrix=None, **given):
    if not isinstance(matrix, str | None):
        adata.obsp["T_fwd"], matrix = matrix, None
    return pt.characterize(adata, "transitions", matrix=matrix, **given)


def arrows(findings, share=0.1):
    found = findings.details["flows"].query(f"significant and share > {share}")
    return set(zip(found["archetype"], found["receiver"], strict=True))


def roles(findings):
    return dict(findings.table[["archetype", "role"]].to_numpy())


def p_values(findings):
    return [*findings.table["p_value"], *findings.details["flows"]["p_value"].dropna()]


@pytest.mark.parametrize(
    "given", [{}, {"matrix": "T_velocity"}, {"matrix": "velocity_graph"}, {"pseudotime": "time"}]
)
def test_cellrank_scvelo_and_pseudotime_give_the_true_chain(chain, given):
    found = flow(chain, **given)
    assert arrows(found) == CHAIN
    assert roles(found) == {"first": "source", "second": "passage", "third": "sink"}
    table = found.table
    np.testing.assert_allclose(table["inflow"] - table["outflow"], table["score"], atol=1e-6)


def test_cellranks_plain_walk_is_no_flow(chain):
    found = flow(chain, "T_plain")
    assert not arrows(found, 0)
    assert set(found.table["role"]) == {"unclear"}


def test_turning_the_directions_round_turns_the_arrows(chain):
    chain.obs["back"] = -chain.obs["time"]
    backwards = {(end, start) for start, end in CHAIN}
    assert arrows(flow(chain, pseudotime="back")) == backwards
    uns = chain.uns
    uns["turned_graph"], uns["turned_graph_neg"] = (
        -uns["velocity_graph_neg"],
        -uns["velocity_graph"],
    )
    assert arrows(flow(chain, "turned_graph")) == backwards


def test_a_cycle_has_flows_but_no_source():
    adata, nearest = triangle([1, 1, 1])
    points, truth = adata.obsm["points"], adata.obsm["truth"]
    turning = truth * (np.roll(truth, 1, axis=1) - np.roll(truth, -1, axis=1))
    velocity = np.pad(turning, [(0, 0), (0, 3)])
    found = flow(adata, along(velocity, points, nearest))
    assert arrows(found, 0) == {*CHAIN, ("third", "first")}
    assert set(found.table["role"]) == {"passage"}


def test_a_bystander_has_no_part_in_a_flow(lopsided):
    adata, nearest = lopsided
    velocity = np.tile([-1.0, 1, 0, 0, 0, 0], (adata.n_obs, 1))
    found = flow(adata, along(velocity, adata.obsm["points"], nearest))
    assert arrows(found, 0) == {("first", "second")}
    assert roles(found) == {"first": "source", "second": "sink", "third": "unclear"}


def test_branches_do_not_flow_into_each_other(lopsided):
    adata, nearest = lopsided
    time = -adata.obsm["truth"][:, 0]
    found = flow(adata, graph(time[nearest] > time[:, None], nearest))
    assert arrows(found, 0) == {("first", "second"), ("first", "third")}
    assert roles(found) == {"first": "source", "second": "sink", "third": "sink"}


def test_the_drift_of_plain_walks_to_the_dense_region_is_no_flow(lopsided):
    adata, nearest = lopsided
    walk, usage = graph(np.full(nearest.shape, 1 / 15), nearest), pt.get_fit(adata).usage
    pure = usage.max(axis=1) > 0.8
    assert np.mean((walk @ usage).max(axis=1)[pure] < usage.max(axis=1)[pure]) > 0.6
    for matrix in (walk, walk + walk.T, (walk + walk @ walk > 0).astype(float)):
        assert min(p_values(flow(adata, matrix))) > 0.05


@pytest.mark.parametrize("kind", ["velocities", "shared velocities", "edges", "pseudotime"])
def test_shuffled_directions_are_seldom_rejected(lopsided, kind):
    (adata, nearest), rng, found = lopsided, np.random.default_rng(1), []
    for _ in range(15):
        noise = rng.normal(size=(adata.n_obs, 6))
        adata.obs["time"] = time = noise[:, 0]
        if kind == "pseudotime":
            found += p_values(flow(adata, pseudotime="time"))
        elif kind == "edges":
            found += p_values(flow(adata, graph(time[nearest] > time[:, None], nearest)))
        else:
            velocity = noise[nearest].mean(axis=1) if kind == "shared velocities" else noise
            found += p_values(flow(adata, along(velocity, adata.obsm["points"], nearest)))
    assert np.mean(np.array(found) < 0.05) <= 0.07


@pytest.mark.parametrize("suffix", [".h5ad", ".zarr"])
def test_blocks_from_disk_give_the_same(chain, tmp_path, monkeypatch, suffix):
    cells = chain.obs["time"].to_numpy() > 0.1
    cases = [{}, {"matrix": "velocity_graph"}, {"cells": cells}]
    expected = [flow(chain, **given).table for given in cases]
    pt.write(chain, path := tmp_path / f"cells{suffix}")
    monkeypatch.setattr(scratch, "MAX_IN_MEMORY", 5000)
    monkeypatch.setattr(annotations, "_ROWS_AT_ONCE", 128)
    stored = pt.read(path, lazy=True)
    assert not sparse.issparse(stored.obsp["T_fwd"])
    assert "transitions" in pt.get_findings(stored)
    for given, table in zip(cases, expected, strict=True):
        pd.testing.assert_frame_equal(flow(stored, **given).table, table, rtol=1e-4)


@pytest.mark.parametrize("name", ["T_fwd", "velocity_graph", "velocity_graph_neg"])
def test_findings_go_out_of_date_with_their_matrix(chain, name):
    flow(chain, name.removesuffix("_neg"))
    assert "transitions" in pt.get_findings(chain)
    holder = chain.uns if name in chain.uns else chain.obsp
    holder[name] = holder[name].T.tocsr()
    assert "transitions" not in pt.get_findings(chain)


def test_scvelos_graph_is_found_and_checked_against_the_cells(chain):
    del chain.obsp["T_fwd"]
    assert set(flow(chain).table["along"]) == {"velocity_graph"}
    with pytest.raises(InputError, match="has 500 rows, and there are 400 cells"):
        flow(chain[:400].copy())
    assert "reordered" in flow(chain[::-1].copy()).notes[-1]


def test_pseudotimes_may_be_ordered_stages_or_have_gaps(chain):
    chain.obs["stage"] = pd.cut(chain.obs["time"], 6, labels=list("fedcba"))
    assert arrows(flow(chain, pseudotime="stage")) == CHAIN
    chain.obs.loc[chain.obs_names[:40], "time"] = np.tile([np.nan, np.inf], 20)
    found = flow(chain, pseudotime="time")
    assert arrows(found) == CHAIN
    assert "40 cells" in found.notes[-1]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"matrix": "T_fwd", "pseudotime": "time"}, "not both"),
        ({"matrix": "T_fdw"}, "T_fwd"),
        ({"matrix": "velocity_graph_neg"}, "negative"),
        ({"matrix": "still"}, "no transition"),
        ({"pseudotime": "word"}, "numbers or ordered categories"),
        ({"pseudotime": "constant"}, "must vary"),
        ({"cells": np.arange(50)}, "100 cells"),
    ],
)
def test_bad_input_is_refused(chain, given, message):
    chain.obs["word"], chain.obs["constant"] = "late", 1
    chain.obsp["still"] = np.eye(chain.n_obs)
    with pytest.raises(InputError, match=message):
        flow(chain, **given)


def test_without_directions_the_error_says_where_to_get_them():
    with pytest.raises(InputError, match="write_to_adata"):
        flow(pt.testing.planted())


def test_arrows_join_the_archetypes_of_a_fit_and_of_mapped_cells(chain):
    flow(chain)
    pt.rename(chain, {"first": "stem"})
    fit = pt.get_fit(chain)
    corners = dict(zip(fit.names, fit.positions[:, :2], strict=True))
    (arrow,) = pt.pl.transitions(chain, archetype="stem").patches
    np.testing.assert_allclose(arrow._posA_posB, [corners["stem"], corners["second"]])

    target = read_h5ad(FIXTURE)
    pt.project(chain, target)
    assert arrows(flow(target)) == {("stem", "second"), ("second", "third")}
    ax = pt.pl.transitions(target)
    assert len(ax.patches) >= 2
    assert not ax.axison


def test_the_command_line_reports_the_flow(tmp_path):
    options = "-k 3 --characterize transitions --set transitions.matrix=velocity_graph"
    main(["run", str(FIXTURE), "-o", str(tmp_path / "out"), *options.split()])
    report = (tmp_path / "out/report.html").read_text()
    assert "Transitions along velocity_graph" in report
    assert report.count("Cells move from") >= 2


def test_enterocytes_flow_from_the_bottom_of_the_villus_to_its_tip(data):
    adata = pt.read(data / "counts/enterocytes.h5ad")
    pt.preprocess(adata)
    usage = pt.fit(adata, 3).usage
    heights = adata.obs["zone"].to_numpy() @ usage / usage.sum(axis=0)
    pt.rename(adata, [["first", "second", "third"][k] for k in heights.argsort().argsort()])
    found = flow(adata, pseudotime="zone")
    assert arrows(found) == CHAIN
    assert roles(found) == {"first": "source", "second": "passage", "third": "sink"}
