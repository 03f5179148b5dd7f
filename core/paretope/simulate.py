"""Simulated cells with known archetypes."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from paretope._types import Array
from paretope.toolkit.matching import correlations, pair_up

__all__ = ["Points", "counts", "nonlinear", "points", "recovery", "scaanet", "tissue"]

if TYPE_CHECKING:
    from anndata import AnnData


class Points(NamedTuple):
    """Cells × D coordinates, with the archetypes and usages that made them."""

    cells: Array
    """These are the coordinates, as cells × D."""
    positions: Array
    """These are the true archetypes, as K × D."""
    usage: Array
    """These are the true usages, as cells × K."""


def points(
    n_cells: int = 2000,
    n_dims: int = 10,
    n_archetypes: int = 4,
    *,
    noise: float = 0.3,
    concentration: float = 0.6,
    random_state: int = 0,
) -> Points:
    """Mix standard normal archetypes by Dirichlet usages, and add Student-t noise (5 df).

    Args:
        n_cells: The number of cells.
        n_dims: The number of dimensions.
        n_archetypes: The number of archetypes.
        noise: The scale of the noise in each dimension.
        concentration: The Dirichlet parameter. Lower values put more cells near the archetypes.
        random_state: This seeds every random choice.

    Returns:
        The coordinates, with the true archetypes and usages.

    Example:
        >>> cells, positions, usage = pt.simulate.points(100, 5, 3, noise=0)
        >>> np.allclose(cells, usage @ positions)
        True
    """
    rng = np.random.default_rng(random_state)
    positions = rng.normal(size=(n_archetypes, n_dims))
    usage = rng.dirichlet(np.full(n_archetypes, concentration), n_cells)
    cells = usage @ positions + noise * rng.standard_t(5, (n_cells, n_dims))
    return Points(cells.astype(np.float32), positions, usage)


def counts(
    n_cells: int = 2000,
    n_genes: int = 1000,
    n_archetypes: int = 4,
    *,
    fold_change: float = 8.0,
    depth: float = 2500,
    depth_spread: float = 0.3,
    dispersion: float = 0.1,
    usage: Array | None = None,
    random_state: int = 0,
) -> "AnnData":
    """Return raw counts from gene programs mixed by Dirichlet(0.5) usages.

    Args:
        n_cells: The number of cells.
        n_genes: The number of genes.
        n_archetypes: The number of archetypes.
        fold_change: Each archetype raises a twentieth of the genes by this factor. A factor of 1
            gives pure noise.
        depth: The median number of counts in a cell.
        depth_spread: The standard deviation of the logarithm of the depth.
        dispersion: The dispersion of the negative binomial counts. At 0 they are Poisson.
        usage: Cells × archetypes usages to take the place of the random ones.
        random_state: This seeds every random choice.

    Returns:
        Sparse counts. The truth is in `obsm["true_usage"]`, `varm["true_programs"]` and
        `var["marker_of"]`, which is -1 for a gene that marks no archetype.

    Example:
        >>> pt.simulate.counts(50, 100, 2).var["marker_of"].value_counts().sort_index().to_dict()
        {-1: 90, 0: 5, 1: 5}
    """
    rng = np.random.default_rng(random_state)
    marker_of = rng.permutation(n_genes) % max(20, n_archetypes)
    marker_of[marker_of >= n_archetypes] = -1
    raised = marker_of == np.arange(n_archetypes)[:, None]
    programs = _shares(rng.lognormal(0, 1, n_genes) * np.where(raised, fold_change, 1))
    truth = rng.dirichlet(np.full(n_archetypes, 0.5), n_cells) if usage is None else usage
    depths = rng.lognormal(np.log(depth), depth_spread, (len(truth), 1))

    def draw(rows: Array) -> Array:
        return _negative_binomial(truth[rows] * depths[rows] @ programs, dispersion, rng)

    return _assemble(draw, truth, programs, marker_of=marker_of)


def tissue(
    n_cells: int = 4000, n_genes: int = 1000, n_archetypes: int = 4, *, random_state: int = 0
) -> "AnnData":
    """Return a section with a picture, in which each archetype has patches of its own.

    Args:
        n_cells: The number of cells.
        n_genes: The number of genes.
        n_archetypes: The number of archetypes.
        random_state: This seeds every random choice. The genes and programs are those of `counts`
            with the same seed.

    Returns:
        Counts with the truth as in `counts`. `obs["region"]` is the true dominant archetype, and
        the positions and the picture are stored as for Visium.

    Example:
        >>> pt.simulate.tissue(200, 50).obsm["spatial"].shape
        (200, 2)
    """
    from scipy.ndimage import gaussian_filter

    rng, side, step = np.random.default_rng([random_state, 1]), 400, 10
    fields = gaussian_filter(rng.normal(size=(n_archetypes, side, side)), (0, 22, 22))
    fields = np.exp(2 * fields / fields.std())
    fields /= fields.sum(axis=0)
    # A sunflower's spiral fills a disc evenly.
    turns, radius = np.arange(n_cells) + 0.5, 0.46 * side
    places = radius * np.sqrt(turns / n_cells) * np.exp(1j * turns * np.pi * (3 - np.sqrt(5)))
    x, y = places.real + side / 2, places.imag + side / 2
    usage = fields[:, y.astype(int), x.astype(int)].T
    adata = counts(n_cells, n_genes, n_archetypes, usage=usage, random_state=random_state)
    adata.obs["region"] = np.array([f"region {k + 1}" for k in usage.argmax(axis=1)], object)
    adata.obs["region"] = adata.obs["region"].astype("category")
    adata.obsm["spatial"] = step * np.column_stack([x, y])
    inside = np.hypot(*(np.indices((side, side)) - side / 2)) < 1.03 * radius
    stain = gaussian_filter(inside * (0.3 + 0.6 * fields[0]) * rng.gamma(8, 1 / 8, inside.shape), 1)
    picture = (245 * np.exp(-stain[..., None] * [0.2, 0.4, 0.15])).astype(np.uint8)
    diameter = 1.55 * step * radius / np.sqrt(n_cells)
    factors = {"tissue_hires_scalef": 1 / step, "spot_diameter_fullres": diameter}
    adata.uns["spatial"] = {"simulated": {"images": {"hires": picture}, "scalefactors": factors}}
    return adata


def scaanet(
    n_cells: int = 3000,
    n_genes: int = 2000,
    n_archetypes: int = 4,
    *,
    strength: float = 1.0,
    dropout_decay: float | None = 0.3,
    overlap: bool = True,
    random_state: int = 0,
) -> "AnnData":
    """Return the scAAnet paper's simulation, which mixes its gene programs linearly.

    Args:
        n_cells: The number of cells.
        n_genes: The number of genes.
        n_archetypes: The number of archetypes.
        strength: The mean log fold change of a program's genes.
        dropout_decay: A count with mean μ is zeroed with probability exp(−`dropout_decay` × μ²).
            With None, no count is.
        overlap: Whether a gene may change in more than one program.
        random_state: This seeds every random choice.

    Returns:
        Counts with `obsm["true_usage"]`, `varm["true_programs"]`, and the log fold changes in
        `varm["true_log_fold"]`.

    Example:
        >>> pt.simulate.scaanet(50, 100, 3).varm["true_log_fold"].shape
        (100, 3)
    """
    rng = np.random.default_rng(random_state)
    usage, shape = _half_on_facets(n_cells, n_archetypes, rng), (n_archetypes, n_genes)
    if overlap:
        changed = rng.random(shape) < 0.1
    else:
        changed = (
            rng.integers(max(10, n_archetypes), size=n_genes) == np.arange(n_archetypes)[:, None]
        )
    log_fold = changed * np.abs(rng.normal(strength, 1, shape)) * rng.choice([-1, 1], shape)
    programs = _shares(rng.gamma(0.34, 1 / 7.68, n_genes) * np.exp(log_fold))
    depths = rng.lognormal(7.64, 0.78, (n_cells, 1))
    gene_spread = np.sqrt(22.087 / rng.chisquare(22.087, n_genes))

    def draw(rows: Array) -> Array:
        expected = (usage[rows] * depths[rows] @ programs).clip(min=1e-100)
        dispersion = ((0.448 + expected**-0.5) * gene_spread) ** 2
        rates = rng.gamma(1 / dispersion, expected * dispersion)
        kept = (
            True
            if dropout_decay is None
            else rng.random(rates.shape) >= np.exp(-dropout_decay * rates**2)
        )
        return rng.poisson(rates) * kept

    adata = _assemble(draw, usage, programs)
    adata.varm["true_log_fold"] = log_fold.T
    return adata


def nonlinear(
    n_cells: int = 3000,
    n_genes: int = 1000,
    n_archetypes: int = 4,
    *,
    depth: float = 3000,
    random_state: int = 0,
) -> "AnnData":
    """Return counts whose genes do not mix linearly.

    Of the genes, a fifth switch on as one usage passes a threshold of their own. Another fifth peak
    between two archetypes, as the genes of a transition do.

    Args:
        n_cells: The number of cells.
        n_genes: The number of genes.
        n_archetypes: The number of archetypes.
        depth: The median number of counts in a cell.
        random_state: This seeds every random choice.

    Returns:
        Counts with `obsm["true_usage"]`, `varm["true_programs"]`, and each gene's expected share of
        each cell in `layers["true_shares"]`.

    Example:
        >>> np.allclose(pt.simulate.nonlinear(50, 100).layers["true_shares"].sum(axis=1), 1)
        True
    """
    rng = np.random.default_rng(random_state)
    usage, base = _half_on_facets(n_cells, n_archetypes, rng), rng.lognormal(0, 1, n_genes)
    kind, owner = rng.integers(5, size=n_genes), rng.integers(n_archetypes, size=n_genes)
    partner = (owner + rng.integers(1, max(n_archetypes, 2), n_genes)) % n_archetypes
    threshold, log_fold = rng.uniform(0.15, 0.85, n_genes), rng.uniform(1, 3, n_genes)
    depths = rng.lognormal(np.log(depth), 0.3, (n_cells, 1))

    def shares(mixtures: Array) -> Array:
        switched = 1 / (1 + np.exp(-10 * (mixtures[:, owner] - threshold)))
        between = 4 * mixtures[:, owner] * mixtures[:, partner]
        return _shares(
            base * np.exp(log_fold * np.select([kind == 0, kind == 1], [switched, between]))
        )

    def draw(rows: Array) -> Array:
        return _negative_binomial(depths[rows] * shares(usage[rows]), 0.1, rng)

    adata = _assemble(draw, usage, shares(np.eye(n_archetypes)))
    adata.layers["true_shares"] = shares(usage).astype(np.float32)
    return adata


def recovery(usage: Array, true_usage: Array) -> Array:
    """Measure how well a fit has found the true usages, whatever the order of its archetypes.

    Args:
        usage: The fitted usages, as cells × archetypes.
        true_usage: The true usages of the same cells.

    Returns:
        The correlation of each true archetype's usage with that of its match, or 0 if it has none.

    Example:
        >>> truth = pt.simulate.points(100, 5, 3).usage
        >>> pt.simulate.recovery(truth[:, [2, 0]], truth).round(2)
        array([1., 0., 1.])
    """
    matrix = correlations(true_usage, usage)
    partners = pair_up(-matrix)
    return np.where(partners >= 0, matrix[np.arange(len(matrix)), partners], 0.0)


def _shares(values: Array) -> Array:
    return values / values.sum(axis=1, keepdims=True)


def _half_on_facets(n_cells: int, k: int, rng: np.random.Generator) -> Array:
    """Return uniform usages; every second cell lacks one archetype."""
    usage = rng.exponential(size=(n_cells, k))
    if k > 1:
        usage[np.arange(1, n_cells, 2), rng.integers(k, size=n_cells // 2)] = 0
    return _shares(usage)


def _negative_binomial(means: Array, dispersion: float, rng: np.random.Generator) -> Array:
    return rng.poisson(
        means * rng.gamma(1 / dispersion, dispersion, means.shape) if dispersion else means
    )


def _assemble(
    draw: Callable[[Array], Array], usage: Array, programs: Array, **var: Array
) -> "AnnData":
    """Draw the counts block by block, so that only the sparse matrix is ever whole."""
    import pandas as pd
    from anndata import AnnData
    from scipy import sparse

    blocks = np.array_split(np.arange(len(usage)), len(usage) // 2000 + 1)
    return AnnData(
        sparse.vstack(
            [sparse.csr_matrix(draw(rows).astype(np.float32)) for rows in blocks], format="csr"
        ),
        obs=pd.DataFrame(index=[f"cell{i}" for i in range(len(usage))]),
        var=pd.DataFrame(var, index=[f"gene{i}" for i in range(programs.shape[1])]),
        obsm={"true_usage": usage},
        varm={"true_programs": programs.T},
    )
