import numpy as np
import pytest

import paretope as pt


def simulate(kind, rng, n=1000):
    corners, noise = 3 * np.eye(4, 8), rng.normal(0, 0.2, (n, 8))
    if kind == "polytope":
        return rng.dirichlet(np.full(4, 0.7), n) @ corners + noise
    if kind == "clusters":
        return corners[rng.integers(3, size=n)] + noise
    if kind == "curve":
        angles = rng.uniform(0, 4, n)
        return np.column_stack([np.cos(angles), np.sin(angles)]) @ corners[:2] + noise
    return noise * np.linspace(3, 1, 8)


@pytest.mark.parametrize("kind", ["polytope", "clusters", "curve", "none"])
@pytest.mark.parametrize("seed", range(3))
def test_each_shape_is_recognised(embedded, kind, seed):
    adata = embedded(simulate(kind, np.random.default_rng(seed)))
    pt.fit(adata, 4)
    assert set(pt.characterize(adata, "shape").table["shape"]) == {kind}


@pytest.mark.parametrize(("name", "kind"), [("enterocytes", "curve"), ("pancreas", "clusters")])
def test_real_shapes_are_recognised(data, name, kind):
    adata = pt.read(data / f"counts/{name}.h5ad")
    pt.preprocess(adata)
    pt.fit(adata, 4)
    assert set(pt.characterize(adata, "shape").table["shape"]) == {kind}
