"""What finding the planted truth means for each kind of plugin."""

from collections.abc import Callable
from typing import Any
from unittest import SkipTest

import numpy as np
from anndata import AnnData

import paretope as pt
from paretope.plugins import Plugin
from paretope.testing._cases import K, planted, run
from paretope.testing._probes import expect, probed
from paretope.toolkit.matching import correlations, pair_up


def recovers_planted_truth(plugin: Plugin) -> None:
    """The plugin finds the three planted archetypes, their number, their markers or their cells."""
    adata, calls = planted(), []

    def record(call: Callable[[], Any], inputs: tuple[Any, ...]) -> Any:
        calls.append((inputs[0], call()))
        return calls[-1][1]

    run(probed(plugin, record), adata)
    (given, result), fit, truth = calls[0], pt.get_fit(adata), adata.obsm["true_usage"]
    true_of = pair_up(-correlations(fit.usage, truth))
    if plugin.kind == "criterion":
        expect(K not in result.ruled_out, f"it rules out the true K of {K}")
        expect(result.preferred in (None, K), f"it prefers {result.preferred} to the true K of {K}")
    elif plugin.kind == "characterizer":
        _ranks_planted_features_first(result, adata, dict(zip(fit.names, true_of, strict=True)))
    else:
        usage = adata.obsm["checked"] if plugin.kind == "mapper" else fit.usage
        lowest = correlations(np.nan_to_num(usage), truth)[np.arange(K), true_of].min()
        expect(
            lowest > 0.8, f"an archetype correlates with its true usage at only r = {lowest:.2f}"
        )
    if plugin.kind == "coreset":
        share = np.sum(result.weights * given.spread[result.rows]) / given.total
        expect(2 / 3 < share < 1.5, f"its weights give {share:.2f} times the cells' sum of squares")


def _ranks_planted_features_first(
    findings: pt.Findings, adata: AnnData, true_of: dict[str, int]
) -> None:
    markers = adata.var["marker_of"]
    owners = {**markers[markers >= 0].to_dict(), **{f"program{k}": k for k in range(K)}}
    table = findings.table.dropna(subset=["archetype", "score"])
    table = table[table["feature"].isin(owners)]
    if table.empty:
        raise SkipTest("it scores none of the planted genes, gene sets or covariates")
    for name, rows in table.groupby("archetype", observed=True):
        best = rows["feature"].iloc[rows["score"].argmax()]
        expect(
            owners[best] == true_of[str(name)],
            f"it ranks {best} first for {name}, whose marker it is not",
        )
