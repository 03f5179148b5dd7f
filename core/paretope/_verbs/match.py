"""Comparing the archetypes of two fits."""

from typing import Literal

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from paretope._store.embeddings import is_centred
from paretope._store.fits import Fit
from paretope._types import Array
from paretope.errors import InputError, unknown
from paretope.plugins import Context
from paretope.toolkit.genes import match_genes
from paretope.toolkit.matching import correlations, pair_up


def match(
    left: Fit | pd.DataFrame,
    right: Fit | pd.DataFrame,
    *,
    by: Literal["usage", "position"] = "usage",
) -> pd.DataFrame:
    """Pair the archetypes of two fits, one to one, by the Hungarian method.

    Args:
        left: A fit. To compare different data sets, pass an archetypes × genes table, such as
            `characterize(adata).wide()`.
        right: Another fit, or another table.
        by: Fits of the same cells are compared by `"usage"`. Fits of different cells in one
            embedding are compared by `"position"`.

    Returns:
        A row for each pair, with the names `left` and `right` and their `correlation`, or for
        positions their `distance`. Where the numbers of archetypes differ, each one left over is
        listed with its nearest, and `paired` is False. Nothing is stored.

    Example:
        >>> adata = pt.testing.planted()
        >>> pt.match(pt.get_fit(adata), pt.fit(adata, 2, key="two"))["paired"].sum().item()
        2
    """
    if by not in ("usage", "position"):
        raise unknown("way to match", by, ["usage", "position"])
    if isinstance(left, pd.DataFrame) and isinstance(right, pd.DataFrame):
        names, measure, values = (left.index, right.index), "correlation", _by_genes(left, right)
    elif not (isinstance(left, Fit) and isinstance(right, Fit)):
        raise InputError("match takes two fits, or two tables of profiles.")
    elif by == "usage":
        names, measure, values = (left.names, right.names), "correlation", _by_usage(left, right)
    else:
        names, measure, values = (left.names, right.names), "distance", _by_position(left, right)
    costs = values if measure == "distance" else -values
    partners = pair_up(costs)
    pairs = [
        (i, j, True) if j >= 0 else (i, costs[i].argmin(), False) for i, j in enumerate(partners)
    ]
    pairs += [
        (int(costs[:, j].argmin()), j, False) for j in range(costs.shape[1]) if j not in partners
    ]
    rows = [(names[0][i], names[1][j], values[i, j], paired) for i, j, paired in pairs]
    return pd.DataFrame(rows, columns=["left", "right", measure, "paired"])


def _by_genes(left: pd.DataFrame, right: pd.DataFrame) -> Array:
    left, right = (table.dropna(axis=1).rename(columns=str) for table in (left, right))
    places = match_genes([left.columns], [right.columns], "the second table", Context.seeded())
    return correlations(
        left.to_numpy(float).T[places[places >= 0]], right.to_numpy(float).T[places >= 0]
    )


def _by_usage(left: Fit, right: Fit) -> Array:
    ours, theirs = left.usage, right.usage
    if not left.obs_names.equals(right.obs_names):
        if not (left.obs_names.is_unique and right.obs_names.is_unique):
            raise InputError(
                "The fits' cells differ and their names repeat, so they cannot be aligned."
            )
        places = right.obs_names.get_indexer(left.obs_names)
        ours, theirs = ours[places >= 0], theirs[places[places >= 0]]
    fitted = ~np.isnan(ours[:, 0] + theirs[:, 0])
    if fitted.sum() < 10:
        raise InputError(
            f"The fits share {fitted.sum()} cells. Pass by='position' if they share an embedding, "
            "or else two tables of profiles."
        )
    return correlations(ours[fitted], theirs[fitted])


def _by_position(left: Fit, right: Fit) -> Array:
    if left.record["use_rep"] != right.record["use_rep"] or not _share_axes(left, right):
        raise InputError(
            f"The fits are in different embeddings ({left.record['use_rep']!r} and "
            f"{right.record['use_rep']!r}), whose dimensions do not correspond. Embed all cells "
            "together and pass use_rep to both fits, or match two tables of profiles."
        )
    _, ours, theirs = np.intersect1d(left.record["dims"], right.record["dims"], return_indices=True)
    return cdist(left.positions[:, ours], right.positions[:, theirs])


def _share_axes(left: Fit, right: Fit) -> bool:
    if left.record["axes"] and right.record["axes"]:
        return bool(left.record["axes"] == right.record["axes"])
    # Of a user's embeddings nothing is recorded, but one PCA is not centred on two sets of cells.
    if left.obs_names.sort_values().equals(right.obs_names.sort_values()):
        _, ours, theirs = np.intersect1d(
            left.record["dims"], right.record["dims"], return_indices=True
        )
        return np.allclose(
            np.sort(left.embedding[:, ours], 0), np.sort(right.embedding[:, theirs], 0)
        )
    return not all(fit.record["axes"] or is_centred(fit.cells) for fit in (left, right))
