"""Comparing the archetypes of two fits."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.spatial.distance import cdist

from paretope._store.embeddings import is_centred
from paretope._store.files import PathLike
from paretope._store.fits import Fit, current_fit, get_fit
from paretope._store.foreign import takes_containers
from paretope._store.lineage import Lineage
from paretope._types import Array
from paretope._verbs.references import opened
from paretope._verbs.subjects import fitted_subject, published
from paretope.errors import InputError, unknown
from paretope.plugins import Context, Published, Reference, Subject
from paretope.toolkit.genes import match_genes, spellings
from paretope.toolkit.matching import correlations, pair_up
from paretope.toolkit.profiles import profile_table
from paretope.toolkit.sameness import compare_profiles, generic_genes
from paretope.toolkit.sampling import bounded_rows
from paretope.toolkit.stats import adjust
from paretope.toolkit.usage import solve_usage

Side: TypeAlias = AnnData | Reference | PathLike | Fit | pd.DataFrame

_LEVEL = 0.05
_MIN_CORRELATION = 0.9  # of usages, as when an archetype replicates in halves of the cells
_N_PLACED = 1000


class _Comparison(NamedTuple):
    """Each archetype on the left against each on the right."""

    names: tuple[tuple[str, ...], tuple[str, ...]]
    columns: dict[str, Array]
    closeness: Array
    alike: Array


@takes_containers
def match(
    left: Side,
    right: Side,
    *,
    by: Literal["genes", "usage", "position"] | None = None,
    key: str | tuple[str, str] = "archetypes",
) -> pd.DataFrame:
    """Pair the archetypes of two fits, one to one, and say which pairs are the same archetype.

    Args:
        left: An AnnData with a fit, a saved reference, or the path of either; a `Fit`; or an
            archetypes × genes table, such as `characterize(adata).wide()`.
        right: Another of these. A `Fit` has no genes, so it goes with a `Fit` or an AnnData.
        by: Different data sets are compared by `"genes"`, fits of the same cells by `"usage"`, and
            fits of different cells in one embedding by `"position"`. The default is `"usage"` if a
            side is a `Fit`, and otherwise `"genes"`.
        key: The key of the fit in an AnnData, or one key for each side.

    Returns:
        A row for each pair, with the names `left` and `right` and their `correlation`, or for
        positions their `distance`. Where the numbers of archetypes differ, each one left over is
        listed with its nearest, and `paired` is False. Nothing is stored.

        `same` is True where each is the other's nearest and they are alike enough. By genes, that
        takes a `p_adjusted` of at most 0.05: `p_value` tests the `similarity` of their leading
        genes against that of unrelated archetypes. By usage and by position nothing is tested,
        and the usages that both give to the same cells must correlate by at least 0.9.

    Example:
        >>> adata = pt.testing.planted()
        >>> pt.match(pt.get_fit(adata), pt.fit(adata, 2, key="two"))["paired"].sum().item()
        2
        >>> halves = adata[::2].copy(), adata[1::2].copy()
        >>> for half in halves:
        ...     pt.preprocess(half)
        ...     _ = pt.fit(half, 3)
        >>> pt.match(*halves)["same"].tolist()
        [True, True, True]
    """
    if by is None:
        by = "usage" if isinstance(left, Fit) or isinstance(right, Fit) else "genes"
    if by not in ("genes", "usage", "position"):
        raise unknown("way to match", by, ["genes", "usage", "position"])
    keys = (key, key) if isinstance(key, str) else key
    if not isinstance(keys, tuple | list) or len(keys) != 2:
        raise InputError(f"key must be one key, or one for each side; got {key!r}.")
    left, right = opened(left), opened(right)
    # Two tables have nothing but genes, whatever was asked for.
    if by == "genes" or (isinstance(left, pd.DataFrame) and isinstance(right, pd.DataFrame)):
        return _pairs(_by_genes(profiles_of(left, keys[0]), profiles_of(right, keys[1])))
    compare = _by_usage if by == "usage" else _by_position
    return _pairs(compare(_fit(left, keys[0]), _fit(right, keys[1])))


def _pairs(comparison: _Comparison) -> pd.DataFrame:
    names, columns, closeness, alike = comparison
    nearest_right, nearest_left = closeness.argmax(axis=1), closeness.argmax(axis=0)
    rows, cols = np.indices(closeness.shape)
    same = alike & (nearest_right[rows] == cols) & (nearest_left[cols] == rows)
    # The same archetypes stay together, whatever the others would gain by parting them.
    partners = pair_up(-closeness - same * (1 + 2 * np.ptp(closeness)))
    pairs = [(i, j if j >= 0 else nearest_right[i], j >= 0) for i, j in enumerate(partners)]
    pairs += [(i, j, False) for j, i in enumerate(nearest_left) if j not in partners]
    ours, theirs, paired = map(list, zip(*pairs, strict=True))
    table = pd.DataFrame(
        {"left": [names[0][i] for i in ours], "right": [names[1][j] for j in theirs]}
        | {name: values[ours, theirs] for name, values in columns.items()}
    )
    table.insert(3, "paired", paired)
    return table.assign(same=same[ours, theirs])


def _fit(side: Side, key: str) -> Fit:
    if isinstance(side, AnnData):
        return get_fit(side, key)
    if not isinstance(side, Fit):
        raise InputError(
            f"Matching by usage or position needs cells, and a {type(side).__name__} has none. To "
            "match by genes, pass each side as an AnnData, a reference or a table of profiles."
        )
    return side


class Profiles(NamedTuple):
    """Archetypes' scores, as genes × K, with each way to spell the genes."""

    names: tuple[str, ...]
    genes: list[pd.Index]
    scores: Array


def profiles_of(side: Side, key: str) -> Profiles:
    """Return the profiles of a fit, a reference or a table."""
    context = Context.seeded()
    subject: Subject | Published
    if isinstance(side, AnnData):
        # A mapper's result will not do: its cells were placed by the very genes that are compared.
        fit = current_fit(lineage := Lineage(side), key)
        subject = fitted_subject(lineage, fit, fit.rows, context)
    elif isinstance(side, pd.DataFrame):
        subject = published(side.loc[:, ~side.columns.duplicated(keep=False)])
    elif isinstance(side, Reference):
        subject = side
    else:
        raise InputError(
            f"Matching by genes cannot use a side of type {type(side).__name__}. Pass the AnnData "
            "that holds the fit, a reference or a table of profiles."
        )
    names = tuple(side.index) if isinstance(side, pd.DataFrame) else subject.names
    table = profile_table(subject, context)
    return Profiles(names, spellings(subject, table.columns), table.to_numpy(float).T)


def _by_genes(left: Profiles, right: Profiles) -> _Comparison:
    places = match_genes(left.genes, right.genes, "the second side", Context.seeded())
    shared = np.flatnonzero(places >= 0)
    ours, theirs = left.scores[places[shared]], right.scores[shared]
    generic = generic_in(left.genes)[places[shared]] | generic_in(right.genes)[shared]
    similarity, p_values = compare_profiles(ours[~generic], theirs[~generic])
    adjusted = adjust(p_values)  # over all pairs, since those that are listed were chosen
    columns = {
        "correlation": correlations(ours, theirs),
        "similarity": similarity,
        "p_value": p_values,
        "p_adjusted": adjusted,
    }
    return _Comparison((left.names, right.names), columns, similarity, adjusted <= _LEVEL)


def generic_in(ways: list[pd.Index]) -> Array:
    """Return a mask of the genes that are generic by any of their spellings."""
    return np.any([generic_genes(names) for names in ways], axis=0)


def _by_usage(left: Fit, right: Fit) -> _Comparison:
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
            "or else the two AnnData objects, which are matched by their genes."
        )
    values = correlations(ours[fitted], theirs[fitted])
    return _Comparison(
        (left.names, right.names), {"correlation": values}, values, values >= _MIN_CORRELATION
    )


def _by_position(left: Fit, right: Fit) -> _Comparison:
    if left.record["use_rep"] != right.record["use_rep"] or not _share_axes(left, right):
        raise InputError(
            f"The fits are in different embeddings ({left.record['use_rep']!r} and "
            f"{right.record['use_rep']!r}), whose dimensions do not correspond. Embed all cells "
            "together and pass use_rep to both fits, or match the two AnnData objects by genes."
        )
    _, ours, theirs = np.intersect1d(left.record["dims"], right.record["dims"], return_indices=True)
    positions = left.positions[:, ours], right.positions[:, theirs]
    distances = cdist(*positions)
    cells = np.vstack([_some_cells(left)[:, ours], _some_cells(right)[:, theirs]])
    agreement = correlations(*(solve_usage(cells, each).usage for each in positions))
    return _Comparison(
        (left.names, right.names),
        {"distance": distances},
        -distances,
        agreement >= _MIN_CORRELATION,
    )


def _some_cells(fit: Fit) -> Array:
    return fit.cells.take(fit.rows[bounded_rows(len(fit.rows), _N_PLACED)])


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
