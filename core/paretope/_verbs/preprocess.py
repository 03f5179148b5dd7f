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
from paretope._store import embeddings as stored
from paretope._store.embeddings import Embedded
from paretope._store.entries import MATRIX, pack_table, require_free, to_record, write_entry
from paretope._store.expression import checksum, survey_expression
from paretope._store.fits import for_all_cells, per_gene
from paretope._store.matrices import GENE_ID, describe, gene_ids, surveyed
from paretope.errors import InputError, unknown
from paretope.plugins import Context, hooks
from paretope.plugins._context import Seed, seed_record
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
    key_added: str | None = None,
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
        key_added: Store the embedding in `obsm` under this name, beside any others.
        random_state: Seeds the shuffles and Harmony.
        cancel: Set it, from another thread, to stop.
    """
    n_top_genes = whole_number("n_top_genes", n_top_genes, 1, _MAX_GENES)
    if dimension_rule not in get_args(Rule):
        raise unknown("dimension_rule", dimension_rule, get_args(Rule))
    key = stored.KEY if key_added is None else key_added
    require_free(adata, key, stored.ROLE)
    before, latest = Embedded.under(adata, key), Embedded.find(adata)
    own = before.own_reps()
    if key_added in adata.obsm and key_added not in own:
        raise InputError(f"obsm[{key_added!r}] holds other data. Choose another key_added.")
    context = Context.seeded(random_state, cancel)
    everything = survey_expression(adata, context, layer, values)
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

    entry: dict[str, object] = {"role": stored.ROLE}
    if n_dims is None:
        table = shuffled_pca(expression, genes, variances, dimension_rule, context)
        entry["dimensions"], dims = pack_table(table), np.flatnonzero(table["kept"]).tolist()
        context.note(f"{len(dims)} of {n_components} principal components stand above noise.")
    else:
        dims = list(range(n_dims))

    # Cells without counts lie at the origin, since other tools cannot take NaN.
    results = [scores] if batches is None else [scores, harmonize(scores, batches, context)]
    wanted = Embedded(adata, key, {}).reps
    embeddings = {
        _free_name(adata, name, own): for_all_cells(each, rows, adata.n_obs, 0)
        for name, each in zip(wanted, results, strict=False)
    }
    *_, use_rep = embeddings
    if (taken := wanted[len(results) - 1]) != use_rep:
        context.note(
            f"obsm[{taken!r}] is yours, and is kept. Fits use the new obsm[{use_rep!r}] unless you "
            f"pass use_rep={taken!r}."
        )
    fingerprints = np.column_stack([Cells(each).fingerprints() for each in embeddings.values()])
    identity, survey = stored.identity(fingerprints), surveyed(adata, layer)
    matrix, of_matrix = describe(adata, layer, expression.values, identity)
    entry["record"] = to_record(
        id=identity,
        order=1 + (latest.record.get("order", 0) if latest else 0),
        matrix=matrix,
        layer=layer,
        values=expression.values,
        looks_like=survey.looks_like,
        median_depth=float(np.median(survey.totals[rows])),
        cells_checksum=checksum(expression),
        n_top_genes=n_top_genes,
        n_variable=len(genes),
        n_dims=n_dims,
        dims=dims,
        dimension_rule=dimension_rule if n_dims is None else None,
        batch_key=batch_key,
        key_added=key_added,
        random_state=seed_record(random_state),
        embeddings=list(embeddings),
        use_rep=use_rep,
        notes=context.notes,
    )
    context.check()

    prefix = before.prefix
    adata.obs[prefix + stored.SIZE_FACTOR] = everything.size_factors
    adata.obs[prefix + stored.DEPTH] = everything.depth
    for name, column in {stored.MEAN: mean, stored.STD: std, stored.VARIABLE: variable}.items():
        adata.var[prefix + name] = per_gene(adata, column)
    adata.var[GENE_ID] = gene_ids(adata)
    adata.varm[prefix + stored.LOADINGS] = per_gene(adata, loadings)
    for name in own:
        del adata.obsm[name]
    adata.obsm.update(
        {**embeddings, prefix + stored.FINGERPRINTS: fingerprints, prefix + MATRIX: of_matrix}
    )
    write_entry(adata, key, entry)
    hooks.hook.paretope_stored(adata=adata, key=key)


def _free_name(adata: AnnData, wanted: str, own: list[str]) -> str:
    free = wanted in own or wanted not in adata.obsm
    return wanted if free else f"paretope_{wanted.removeprefix('X_')}"
