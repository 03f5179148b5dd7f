"""Simulated cells with known archetypes."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from paretope._types import Array
from paretope.toolkit.matching import correlations, pair_up

if TYPE_CHECKING:
    from anndata import AnnData


class Points(NamedTuple):
    """Cells × D coordinates, with the archetypes and usages that made them."""

    cells: Array
    positions: Array
    usage: Array


def points(
    n_cells: int = 2000,
    n_dims: int = 10,
    n_archetypes: int = 4,
    *,
    noise: float = 0.3,
    concentration: float = 0.6,
    random_state: int = 0,
) -> Points:
    """Mix standard normal archetypes by Dirichlet usages, and add Student-t noise (5 df)."""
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

    Each archetype raises a twentieth of the genes by `fold_change`; 1 gives pure noise. Depth is
    log-normal, and counts are negative binomial (Poisson at `dispersion=0`). The truth is in
    `obsm["true_usage"]`, `varm["true_programs"]` and `var["marker_of"]`, which is -1 for others.
    A given `usage`, cells × archetypes, takes the place of the random one.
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

    Its genes and programs are those of `counts` with the same seed. `obs["region"]` is the true
    dominant archetype, and the positions and picture are stored as for Visium.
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

    `strength` is the mean log fold change of a program's genes. A count with mean μ is zeroed with
    probability exp(−`dropout_decay` × μ²), or never for None. Without `overlap`, a gene changes in
    at most one program. `varm["true_log_fold"]` holds the changes.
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
    """Return counts whose genes do not mix linearly, with the truth as in `counts`.

    Of the genes, a fifth switch on as one usage passes a threshold of their own. Another fifth
    peak between two archetypes, as the genes of a transition do.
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
    """Return the correlation of each true archetype's usage with that of its match in a fit."""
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
