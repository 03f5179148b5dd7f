"""From a matrix to an embedding."""

import threading
from typing import get_args

import numpy as np
from anndata import AnnData

from paretope._data.cells import Cells
from paretope._data.survey import Values
from paretope._fitting.recipe import whole_number
from paretope._preprocess.batches import batch_codes, harmonize
from paretope._preprocess.dimensions import Rule, shuffled_pca
from paretope._preprocess.variable_genes import N_TOP_GENES, variable_genes
from paretope._store import preprocessing as stored
from paretope._store.entries import pack_table, require_free, to_record, write_entry
from paretope._store.fits import for_all_cells, per_gene
from paretope._store.origin import read_origin
from paretope.errors import InputError, unknown
from paretope.plugins import Context, hooks
from paretope.plugins._context import Seed
from paretope.toolkit.pca import gene_components, project_genes

_N_COMPONENTS = 50
_MAX_GENES = 10_000  # their covariance matrix takes 800 MB
_READINGS = {
    "counts": "counts, which are normalised and logged as they are read",
    "log": "log-normalised values, which are used as they are",
    "scaled": "scaled values, which are used as they are",
    "traits": "traits, which are standardised",
}


def preprocess(
    adata: AnnData,
    *,
    layer: str | None = None,
    values: Values | None = None,
    n_top_genes: int = N_TOP_GENES,
    n_dims: int | None = None,
    dimension_rule: Rule = "leading",
    batch_key: str | None = None,
    random_state: Seed = 0,
    cancel: threading.Event | None = None,
) -> None:
    """Record size factors, variable genes, 50 principal components, and how many exceed noise.

    `X` is not changed, and an embedding of your own is not overwritten.

    Args:
        adata: Cells × genes, or individuals × traits.
        layer: Read this layer instead of `X`.
        values: What the matrix holds. By default the values themselves tell.
        n_top_genes: How many variable genes go into the PCA.
        n_dims: Record this number of dimensions, and skip the shuffles.
        dimension_rule: `leading` keeps the first components above the null; `paper` keeps any
            that exceeds the null's mean by one standard deviation, as ParTIpy does.
        batch_key: An `obs` column of batches for Harmony to merge.
        random_state: Seeds the shuffles and Harmony.
        cancel: Set it, from another thread, to stop.
    """
    n_top_genes = whole_number("n_top_genes", n_top_genes, 1, _MAX_GENES)
    if dimension_rule not in get_args(Rule):
        raise unknown("dimension_rule", dimension_rule, get_args(Rule))
    require_free(adata, stored.KEY, "preprocessing")
    context = Context.seeded(random_state, cancel)
    matrix, values = stored.read_matrix(adata, layer), values or read_origin(adata).get("values")
    everything, survey = stored.survey_expression(adata, matrix, context, layer, values)
    rows = np.flatnonzero(everything.size_factors)
    expression = everything.subset(rows)
    batches = None if batch_key is None else batch_codes(adata.obs.iloc[rows], batch_key)
    context.note(f"Read {adata.n_obs:,} × {adata.n_vars:,} {_READINGS[expression.values]}.")
    if n_empty := adata.n_obs - len(rows):
        context.note(f"{n_empty:,} cells have no counts, and are left out of fits.")

    with context.progress("Preprocessing", 3) as advance:
        variable = variable_genes(expression, n_top_genes)
        genes, (mean, std) = np.flatnonzero(variable), expression.moments
        if not 0 < len(genes) <= _MAX_GENES:
            raise InputError(
                f"PCA needs 1 to {_MAX_GENES:,} columns that vary; got {len(genes):,}."
            )
        n_components = min(_N_COMPONENTS, len(genes), len(rows) - 1)
        if n_dims is not None:
            n_dims = whole_number("n_dims", n_dims, 1, n_components)
        advance()
        variances, loadings = gene_components(expression, genes, n_components)
        advance()
        scores = project_genes(expression, loadings)
        advance()

    entry: dict[str, object] = {"role": "preprocessing"}
    if n_dims is None:
        table = shuffled_pca(expression, genes, variances, dimension_rule, context)
        entry["dimensions"], dims = pack_table(table), np.flatnonzero(table["kept"]).tolist()
        context.note(f"{len(dims)} of {n_components} principal components stand above noise.")
    else:
        dims = list(range(n_dims))

    # Cells without counts lie at the origin, since other tools cannot take NaN.
    own = stored.own_embeddings(adata)
    embeddings = {_free_name(adata, "X_pca", own): for_all_cells(scores, rows, adata.n_obs, 0)}
    use_rep = "X_pca"
    if batches is not None:
        use_rep = _free_name(adata, "X_pca_harmony", own)
        embeddings[use_rep] = for_all_cells(
            harmonize(scores, batches, context), rows, adata.n_obs, 0
        )
    elif use_rep not in embeddings:
        context.note(
            "obsm['X_pca'] is yours. It is kept, and fits use it unless use_rep says otherwise."
        )
    entry["record"] = to_record(
        layer=layer,
        values=expression.values,
        looks_like=survey.looks_like,
        median_depth=float(np.median(survey.totals[rows])),
        cells_checksum=stored.checksum(expression),
        n_variable=len(genes),
        dims=dims,
        dimension_rule=dimension_rule if n_dims is None else None,
        batch_key=batch_key,
        embeddings=list(embeddings),
        use_rep=use_rep,
        notes=context.notes,
    )
    fingerprints = np.column_stack([Cells(each).fingerprints() for each in embeddings.values()])
    context.check()

    adata.obs[stored.SIZE_FACTOR] = everything.size_factors
    adata.obs[stored.DEPTH] = everything.depth
    for name, column in {stored.MEAN: mean, stored.STD: std, stored.VARIABLE: variable}.items():
        adata.var[name] = per_gene(adata, column)
    adata.varm[stored.LOADINGS] = per_gene(adata, loadings)
    for name in own:
        del adata.obsm[name]
    adata.obsm.update({**embeddings, stored.FINGERPRINTS: fingerprints})
    write_entry(adata, stored.KEY, entry)
    hooks.hook.paretope_stored(adata=adata, key=stored.KEY)


def _free_name(adata: AnnData, wanted: str, own: list[str]) -> str:
    return wanted if wanted in own or wanted not in adata.obsm else f"paretope_{wanted[2:]}"
