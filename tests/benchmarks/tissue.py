"""Compartments against known anatomy, the tissue tests on null data, and the time of each step."""

import time
from functools import partial

import numpy as np
import pandas as pd
from common import data, row, run, scratch, sparse_counts
from scipy import special
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score

import paretope as pt
from paretope_plugins.characterizers.region_distance.trend import trend
from paretope_widgets.plots.style import as_image


def anatomies():
    """Yield each tissue with its authors' regions, which are None for cells that have none."""
    import shapely
    import spatialdata

    cortex = pt.read(data("spatial/osmfish_cortex.h5ad"))
    yield "osmFISH", cortex, cortex.obs["Region"].cat.remove_categories("Excluded").cat.codes
    cortex = pt.read(path := data("spatial/merfish_spatialdata.zarr"))
    shapes = spatialdata.read_zarr(path)["anatomical"].geometry
    within = np.array([shapely.contains_xy(each, *cortex.obsm["spatial"].T) for each in shapes])
    yield "MERFISH", cortex, np.where(within.any(axis=0), within.argmax(axis=0), -1)


def compartments():
    row("Tissue", "K", "Method", "Adjusted Rand index over 5 seeds")
    for name, adata, truth in anatomies():
        truth, scores = np.asarray(truth), {"spatial_pca": [], "niches": [], "no positions": []}
        for seed in range(5):
            k, given = truth.max() + 1, {"random_state": seed}
            pt.preprocess(adata, **given)
            fits = {
                "niches": pt.niches(adata, k, **given),
                "no positions": pt.fit(adata, k, **given),
            }
            pt.preprocess(adata, "spatial_pca", **given)
            for method, fit in (fits | {"spatial_pca": pt.fit(adata, k, **given)}).items():
                found = fit.dominant.codes
                scores[method].append(adjusted_rand_score(truth[truth >= 0], found[truth >= 0]))
        for method, own in scores.items():
            row(name, k, method, f"{min(own):.3f} to {max(own):.3f}")


def waves(points, size, n, rng):
    frequencies = rng.normal(size=(n, 2, 40)) / np.reshape(size, (-1, 1))
    return np.cos(points @ frequencies + rng.uniform(0, 7, (n, 1, 40))).sum(axis=2).T / np.sqrt(20)


def distance_null():
    """The share of p < 0.05 for usages in patches that have nothing to do with the region."""
    rng = np.random.default_rng(0)
    regions = {
        "one edge": lambda points: points[:, 0] < 0.2,
        "a disc": lambda points: np.hypot(*(points - rng.random(2)).T) < 0.15,
        "15 dots": lambda points: KDTree(rng.random((15, 2))).query(points)[0] < 0.04,
    }
    sizes = {"none": 1e-4, "0.03": 0.03, "0.1": 0.1, "0.3": 0.3, "1": 1, "layers": (0.05, 0.5)}
    row("Region", *sizes)
    for name, region in regions.items():
        shares = []
        for size in sizes.values():
            p_values = []
            for sharpness, noise in [(1, 0.5), (4, 0.1)] * 3:
                outside = ~region(points := rng.random((1000, 2)))
                fields = waves(points, size, 60, rng) + noise * rng.normal(size=(1000, 60))
                usage = special.softmax(sharpness * fields.reshape(1000, -1, 4), 2).reshape(
                    1000, -1
                )
                distance = KDTree(points[~outside]).query(points[outside])[0]
                p_values.append(trend(points[outside], distance, usage[outside])[1])
            shares.append(f"{np.mean(np.array(p_values) < 0.05):.1%}")
        row(name, *shares)


def steps(adata):
    rng, one = np.random.default_rng(0), {"section_key": None}
    pairs = pd.DataFrame(rng.choice(adata.var_names, (2000, 2)), columns=["ligand", "receptor"])
    points = adata.obsm["spatial"]
    adata.obs["core"] = np.hypot(*(points - points.mean(axis=0)).T) < 0.1 * points.max()
    adata.obs["quarter"] = (points > points.mean(axis=0)) @ [1, 2]
    describe = partial(pt.characterize, adata, **one)
    yield "spatial_pca", partial(pt.preprocess, adata, "spatial_pca", **one)
    yield "fit of compartments", partial(pt.fit, adata, 5)
    yield "region_distance", partial(describe, "region_distance", region="core")
    yield (
        "spatial_crosstalk",
        partial(describe, "spatial_crosstalk", resource=pairs, min_fraction=0.01),
    )
    yield "niches of 15 cells", partial(pt.niches, adata, 5, by="archetypes", **one)
    yield "niches by radius", partial(pt.niches, adata, 5, by="archetypes", radius=30, **one)
    yield "four sections drawn", partial(as_image, pt.pl.spatial, adata, section_key="quarter")
    del adata.obs["donor"]
    yield "report with niches", partial(pt.widgets.report, adata, scratch("tissue.html"))


def speed():
    seconds = {}
    for n_cells in (1000, 2000, 1_000_000):  # the first compiles
        for name, call in steps(sparse_counts(n_cells, k=5)):
            start = time.process_time()
            call()
            seconds.setdefault(name, []).append(time.process_time() - start)
    row("CPU seconds", "2,000 cells", "1,000,000")
    for name, (_, *own) in seconds.items():
        row(name, *own)


if __name__ == "__main__":
    run(compartments, distance_null, speed)
