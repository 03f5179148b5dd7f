"""What the command line and the panels run without being asked."""

from anndata import AnnData

_MIN_CELLS_FOR_TESTS = 100


def has_genes(adata: AnnData, layer: str | None = None) -> bool:
    """Say whether there is a matrix to read, and not only an embedding."""
    return adata.n_vars > 0 and (adata.X is not None or layer is not None)


def usual_characterizers(adata: AnnData, layer: str | None = None) -> list[str]:
    """List those that follow a fit of this data."""
    genes, testable = has_genes(adata, layer), adata.n_obs >= _MIN_CELLS_FOR_TESTS
    suits = {
        "profiles": genes,
        "shape": testable,
        "quantile": genes and testable and adata.n_vars > 1,
    }
    return list(filter(suits.get, suits))
