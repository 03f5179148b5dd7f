"""Write cellrank.h5ad: simulated cells, with the matrices that CellRank and scVelo make of them.

The cells move from the first true archetype through the second to the third. The file was made with
cellrank 2.0.7 and scvelo 0.3.4, which the tests do not need.
"""

from pathlib import Path

import numpy as np
import scanpy as sc
import scvelo
from anndata import AnnData
from cellrank.kernels import ConnectivityKernel, PseudotimeKernel, VelocityKernel

import paretope as pt


def usage_at(time):
    return np.maximum(1 - np.abs(2 * time[:, None] - np.arange(3)), 0)


def main():
    rng = np.random.default_rng(0)
    time = rng.uniform(0, 0.99, 500)
    cells = pt.simulate.counts(n_genes=100, n_archetypes=3, usage=usage_at(time))
    fixture = AnnData(cells.X.copy(), cells.obs, obsm={"true_usage": usage_at(time)})
    fixture.obs["time"] = cells.obs["time"] = time

    sc.pp.normalize_total(cells, target_sum=1)
    cells.layers["Ms"] = cells.layers["spliced"] = cells.X.toarray()
    velocity = (usage_at(time + 0.01) - usage_at(time)) @ cells.varm["true_programs"].T
    cells.layers["velocity"] = velocity + rng.normal(0, velocity.std(), velocity.shape)
    cells.X = np.log1p(2500 * cells.X)
    sc.pp.pca(cells, 10)
    sc.pp.neighbors(cells, 10)

    serial = {"show_progress_bar": False, "n_jobs": 1, "backend": "threading"}
    PseudotimeKernel(cells, "time").compute_transition_matrix(**serial).write_to_adata()
    VelocityKernel(cells).compute_transition_matrix(**serial).write_to_adata("T_velocity")
    ConnectivityKernel(cells).compute_transition_matrix().write_to_adata("T_plain")
    scvelo.tl.velocity_graph(cells, **serial)
    for name in ("T_fwd", "T_velocity", "T_plain"):
        fixture.obsp[name] = cells.obsp[name].astype(np.float32)
    for name in ("velocity_graph", "velocity_graph_neg"):
        fixture.uns[name] = cells.uns[name]
    fixture.write_h5ad(Path(__file__).with_name("cellrank.h5ad"), compression="gzip")


if __name__ == "__main__":
    main()
