"""How often the choices of dimensions, K and shape are right, on simulations."""

from collections import Counter
from itertools import count, product

import numpy as np
from anndata import AnnData
from common import row, run
from scipy.interpolate import CubicSpline

import paretope as pt

BEND = "variance_explained"
FIRST_SEED = 1000  # the rules were tuned on seeds below this


def embedded(values):
    return AnnData(shape=(len(values), 0), obsm={"X_pca": values})


def shaped(kind, seed):
    """Return cells of one shape, with random size, dimension and noise, and a K to fit."""
    rng = np.random.default_rng(seed)
    n, n_dims, k = (
        rng.choice([300, 1000, 3000, 10_000]),
        rng.choice([6, 10, 20]),
        rng.integers(3, 7),
    )
    vertices = rng.normal(size=(k, n_dims)) * np.sqrt(10 / n_dims)
    noise = rng.uniform(0.05, 0.3) * rng.normal(size=(n, n_dims))
    if kind == "polytope":
        cells = rng.dirichlet(np.full(k, rng.uniform(0.4, 1.2)), n) @ vertices
    elif kind == "clusters":
        cells = vertices[rng.choice(k, n, p=rng.dirichlet(np.full(k, 8)))] + 0.5 * noise
    elif kind == "curve":
        cells = CubicSpline(np.linspace(0, 1, min(k, 4)), vertices[:4])(rng.random(n))
    else:
        tails = rng.normal(size=(n, n_dims)) if seed % 2 else rng.standard_t(5, (n, n_dims))
        cells = (
            tails
            * np.arange(1, n_dims + 1) ** -rng.uniform(0, 1.2)
            @ np.linalg.qr(rng.normal(size=(n_dims, n_dims)))[0]
        )
    return cells + noise, int(k if kind == "polytope" else rng.integers(3, 6))


def shape():
    row("Truth", "Right of 100", "Wrong answers")
    for kind in ("polytope", "clusters", "curve", "none"):
        answers = Counter()
        for seed in range(FIRST_SEED, FIRST_SEED + 100):
            cells, k = shaped(kind, seed)
            pt.fit(adata := embedded(cells), k)
            answers[pt.characterize(adata, "shape").table["shape"][0]] += 1
        row(kind, answers.pop(kind, 0), ", ".join(f"{n} {name}" for name, n in answers.items()))


def number_of_archetypes():
    noises, seeds = (0.15, 0.3, 0.45), count(2 * FIRST_SEED)
    row("Cells", *(f"Noise {noise}, of 20" for noise in noises), "Counts, of 10")
    for n_cells in (500, 5000, 50_000):
        right = Counter()
        for noise, k, n_dims, alpha in product(noises, range(3, 8), (10, 20), (0.5, 1)):
            options = {"noise": noise, "concentration": alpha, "random_state": next(seeds)}
            cells = pt.simulate.points(n_cells, n_dims, k, **options).cells
            right[noise] += pt.select(embedded(cells), criteria=BEND).recommended == k
        for k, fold in product(range(3, 8), (4, 8)):
            counts = pt.simulate.counts(
                n_cells, 600, k, fold_change=fold, depth=1500, random_state=next(seeds)
            )
            pt.preprocess(counts, "pca")
            right["counts"] += pt.select(counts).recommended == k
        row(f"{n_cells:,}", *right.values())


def dimensions_in_noise():
    row("Dispersion", "Depth spread", "Data sets with any dimension, of 10")
    for dispersion, spread in product((0, 0.5), (0, 0.5)):
        found = 0
        for seed in range(FIRST_SEED, FIRST_SEED + 10):
            noise = pt.simulate.counts(
                fold_change=1,
                depth=1000,
                depth_spread=spread,
                dispersion=dispersion,
                random_state=seed,
            )
            pt.preprocess(noise, "pca")
            found += bool(pt.get_preprocessing(noise).record["dims"])
        row(dispersion, spread, found)


def t_ratio_on_gaussians():
    row("K", "Rejected at 0.05, of 200")
    test = pt.plugins.create(pt.plugins.Criterion, "t_ratio", n_shuffles=19)
    for k in (3, 4):
        rngs = map(np.random.default_rng, range(FIRST_SEED, FIRST_SEED + 200))
        nulls = (embedded(rng.normal(size=(300, 5)) @ rng.normal(size=(5, 5))) for rng in rngs)
        row(
            k,
            sum(pt.select(null, k, criteria=test).table["t_ratio_p"][0] <= 0.05 for null in nulls),
        )


if __name__ == "__main__":
    run(shape, number_of_archetypes, dimensions_in_noise, t_ratio_on_gaussians)
