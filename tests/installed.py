"""Uses an installed paretope once: `python installed.py [EXTRA]`, from an empty folder."""

import sys

import paretope as pt
from paretope_widgets.cli import main


def base(adata):
    assert main(["demo", "--overwrite"]) == 0
    adata.to_df().iloc[:, :5].add_prefix("trait ").to_csv("traits.csv", sep=";")
    assert main(["run", "traits.csv", "-o", "traits", "-k", "2", "--overwrite"]) == 0
    lazy = pt.read("paretope-demo/result.zarr", lazy=True)
    pt.fit(lazy, 3)
    pt.save(lazy, "paretope-demo/result.zarr")
    assert pt.get_fit(pt.read("paretope-demo/result.zarr")).n_archetypes == 3


def estimator():
    assert main(["plugins"]) == 0
    assert pt.Archetypes(3).fit(pt.simulate.counts().obsm["true_usage"][:, :2]).r2_ > 0.9


def harmony(adata):
    pt.preprocess(adata, batch_key="condition", n_dims=5)
    assert pt.fit(adata, 3).record["use_rep"] == "X_pca_harmony"


def crosstalk(adata):
    profiles = pt.characterize(adata).wide().iloc[:, :2] * 0
    profiles.loc["A1"] = 1.0
    assert len(pt.characterize(profiles.set_axis(["CCL2", "CCR2"], axis=1), "crosstalk").table) == 1


def deep(adata):
    assert pt.fit(adata, 3, optimizer="scaanet").programs.shape == (3, adata.n_vars)


def dask(adata):
    import dask.array
    from distributed import Client

    with Client(n_workers=1, threads_per_worker=1, dashboard_address=None):
        assert pt.Archetypes(3).fit(dask.array.from_array(adata.obsm["X_pca"][:, :2])).r2_ > 0.9


def jupyter(adata):
    explorer = pt.widgets.explore(adata)
    explorer.tabs.selected_index = 2
    assert explorer.panels["Space"].plot.ax is not None


def spatial(adata):
    import spatialdata

    assert (pt.characterize(adata, "spatial_structure").table["score"] > 0.3).all()
    spatialdata.SpatialData(tables={"table": pt.simulate.counts(50, 40)}).write("spatial.zarr")
    assert pt.read("spatial.zarr").n_obs == 50


def napari(adata):
    viewer = pt.widgets.view(adata)
    assert viewer.screenshot(flash=False)[..., :3].any()
    viewer.close()


if __name__ == "__main__":
    name = sys.argv[1] if len(sys.argv) > 1 else "base"
    # The planted cells alone take most of the time, since all of the default fit is compiled.
    estimator() if name == "estimator" else globals()[name](pt.testing.planted())
