import os
from pathlib import Path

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

    return lambda values: AnnData(shape=(len(values), 0), obsm={"X_pca": values})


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
