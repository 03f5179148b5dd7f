"""The ParTIpy paper's workflow as a whole process, beside scanpy with partipy's defaults."""

import subprocess
import sys

from common import data, process, row, run, scratch, sparse_counts, timed

OURS = """
import sys, paretope as pt
adata = pt.read(sys.argv[1])
pt.preprocess(adata, "pca")
pt.select(adata, range(2, 9))
bootstrap = pt.plugins.create(pt.plugins.Criterion, "bootstrap", n_replicates=20)
pt.select(adata, [5], criteria=bootstrap)
pt.fit(adata, 5)
pt.characterize(adata, "profiles")
pt.characterize(adata, "ulm", net=sys.argv[2])
pt.characterize(adata, "quantile")
pt.characterize(adata, "crosstalk")
"""
PEER = """
import sys, decoupler as dc, liana, partipy as pp, scanpy as sc
from partipy import crosstalk
def begin(step): print(step, flush=True)
adata = sc.read_h5ad(sys.argv[1])
sc.pp.normalize_total(adata)
sc.pp.log1p(adata)
sc.pp.highly_variable_genes(adata, n_top_genes=2000)
sc.pp.pca(adata, mask_var="highly_variable")
begin("shuffled PCA")
pp.compute_shuffled_pca(adata, mask_var="highly_variable")
pp.set_obsm(adata, "X_pca", int(sys.argv[3]))
begin("selection")
pp.compute_selection_metrics(adata, n_archetypes_list=list(range(2, 9)))
begin("bootstrap")
pp.compute_bootstrap_variance(adata, 20, [5])
pp.compute_archetypes(adata, 5)
begin("profiles")
chosen = {"result_filters": {"n_archetypes": 5}}
adata.layers["z"] = sc.pp.scale(adata.X, max_value=10, copy=True)
pp.compute_archetype_weights(adata, **chosen)
profiles = pp.compute_archetype_expression(adata, "z", **chosen)
dc.mt.ulm(profiles, dc.pp.read_gmt(sys.argv[2]))
begin("quantile")
pp.compute_quantile_based_gene_enrichment(adata, **chosen)
specific = crosstalk.get_specific_genes_per_archetype(profiles, min_score=0.1)
pairs = liana.rs.select_resource("consensus")
crosstalk.get_archetype_crosstalk(specific, pairs)
"""


def compare(label, path, limit=None):
    import paretope as pt

    sets, adata = data("gene_sets/hallmark_v7.0_human.gmt"), pt.read(path)
    pt.preprocess(adata, "pca")
    n_dims = len(pt.get_preprocessing(adata).record["dims"])
    ours = timed(lambda: process(sys.executable, "-c", OURS, path, sets), 3, 30)[0]
    command = [sys.executable, "-c", PEER, str(path), str(sets), str(n_dims)]
    try:
        call = {"capture_output": True, "check": True, "timeout": limit and limit * ours}
        theirs = timed(lambda: subprocess.run(command, **call), 1)[0]
        row(label, ours, theirs, round(theirs / ours))
    except subprocess.TimeoutExpired as stopped:
        step = (stopped.stdout or b"PCA").decode().splitlines()[-1]
        row(label, ours, f"stopped after {limit * ours:.0f}, in its {step}", f"over {limit}")


def small():
    row("Input", "paretope, s", "scanpy and partipy, s", "Times faster")
    compare("pancreas, 1,908 × 2,002", data("counts/pancreas.h5ad"))


def large():
    import paretope as pt

    adata = sparse_counts(100_000, 2511, 5, seed=11)
    adata.var_names = pt.read(data("counts/pbmc.h5ad")).var_names  # so that the resources match
    adata.write_h5ad(path := scratch("workflow.h5ad"))
    compare("100,000 × 2,511", path, limit=55)


if __name__ == "__main__":
    run(small, large)
