import os
from pathlib import Path

import pandas as pd
import pytest

import paretope as pt


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets. Tests that need it skip without it."""
    if "PARETOPE_TEST_DATA" not in os.environ:
        pytest.skip("PARETOPE_TEST_DATA is not set")
    return Path(os.environ["PARETOPE_TEST_DATA"]).resolve()


@pytest.fixture
def counts():
    return pt.simulate.counts(400, 200, 3)


@pytest.fixture
def fitted():
    return pt.testing.planted()


@pytest.fixture
def embedded():
    """Make an AnnData that holds only an embedding."""
    from anndata import AnnData

    return lambda values: AnnData(shape=(values.shape[0], 0), obsm={"X_pca": values})


@pytest.fixture
def register():
    """Register plugins for one test."""
    classes = []

    def add(cls, name=None):
        classes.append(cls)
        return pt.plugins.register(cls, name)

    yield add
    for cls in classes:
        pt.plugins.unregister(cls)


@pytest.fixture
def small_blocks(monkeypatch):
    """Make small data take the paths of large: many blocks, scratch files, compact names."""
    monkeypatch.setattr("paretope._data.scratch.MAX_IN_MEMORY", 1000)
    monkeypatch.setattr("paretope._data.matrix._BLOCK_ENTRIES", 30_000)
    monkeypatch.setattr("paretope._data.names.MAX_AS_OBJECTS", 100)


@pytest.fixture
def spatial_store(tmp_path):
    """Make a SpatialData store of 30 square cells, whose table is in another order than they are.

    Cell 7 is the one bright spot of the picture, and its centre is at x = 1,120 and y = -110.
    """
    sd = pytest.importorskip("spatialdata")
    import numpy as np
    from spatialdata.models import Image2DModel, Labels2DModel, ShapesModel, TableModel
    from spatialdata.transformations import Affine

    def make(region):
        ids = np.arange(1, 31)
        labels = np.kron(ids.reshape(5, 6), np.pad(np.ones((12, 12), int), 4)).astype(np.int32)
        # Turned by a right angle, stretched and moved.
        matrix = [[0, 4, 1000], [-2, 0, -90], [0, 0, 1]]
        placed = lambda: {"slide": Affine(matrix, ("x", "y"), ("x", "y"))}  # noqa: E731
        picture = (20 + 200 * (labels == 7)).astype(np.uint8)[None]
        centres = np.column_stack([(ids - 1) % 6, (ids - 1) // 6]) * 20 + 10.0
        table = pt.simulate.counts(30, 60, 2)
        table.obs["id"] = np.random.default_rng(0).permutation(ids)
        table.obs["region"] = pd.Categorical([region] * 30)
        raster = {"transformations": placed(), "scale_factors": [2], "chunks": 32}
        store = sd.SpatialData(
            images={"stain": Image2DModel.parse(picture, dims=("c", "y", "x"), **raster)},
            labels={
                "masks": Labels2DModel.parse(
                    labels, dims=("y", "x"), **raster | {"transformations": placed()}
                )
            },
            shapes={
                "circles": ShapesModel.parse(
                    centres, geometry=0, radius=4, index=ids, transformations=placed()
                )
            },
            tables={
                "table": TableModel.parse(
                    table, region=region, region_key="region", instance_key="id"
                )
            },
        )
        store.write(tmp_path / f"{region}.zarr")
        return tmp_path / f"{region}.zarr"

    return make
