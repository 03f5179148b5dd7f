"""The one table of the plugins that run unless the user names others.

Each has its provider, so that another package that offers the same name changes nothing.
"""

EMBEDDER = "paretope:depth_free_pca"
INITIALIZER = "paretope:aa++"
OPTIMIZER = "paretope:active_set"
CRITERIA = ("paretope:replication",)
CHARACTERIZER = "paretope:profiles"
MAPPER = "paretope:mixture"
PROFILE_MAPPER = "paretope:ulm"
"""Maps archetypes that are known only by a table of profiles."""

PROFILES = "paretope:profiles"
"""Gives the archetypes × genes scores that gene sets, crosstalk and mapping start from."""
VERDICTS = "paretope:verdicts"
"""Says of each archetype of a new fit whether it can be trusted, and raises the flags."""
COMPARISON = "paretope:reconstruction_loss"
"""The criterion by which several optimizers are compared."""
ELLIPSOIDS = "paretope:bootstrap"
"""The criterion that tells how far the archetypes move when cells are resampled."""

MARKERS = "paretope:markers"
"""Tests which genes mark each archetype."""
SHAPE = "paretope:shape"
"""Tells whether the cells really fill a polytope."""
GENE_SETS = ("paretope:ulm", "paretope:ora")
"""These score the gene sets that the user gives."""
COVARIATES = "paretope:covariates"
"""Tests the columns of `obs`."""
CONDITIONS = "paretope:conditions"
"""Compares conditions between samples."""
SHARING = "paretope:sharing"
"""Counts the samples in which each program is found."""
CROSSTALK = "paretope:crosstalk"
"""Finds the ligands and receptors that link archetypes."""
STRUCTURE = "paretope:spatial_structure"
"""Measures how the archetypes are arranged in a tissue."""

_MIN_CELLS_FOR_TESTS = 100


def after_fit(n_cells: int, n_genes: int) -> list[str]:
    """List the characterizers that the command line and the panels run after a fit.

    Args:
        n_cells: The number of cells.
        n_genes: The number of genes, which is 0 where there is only an embedding.

    Returns:
        The names of those that suit data of this size, each with its provider.

    Example:
        >>> import paretope as pt
        >>> pt.defaults.after_fit(50, 2000) == [pt.defaults.CHARACTERIZER]
        True
    """
    testable = n_cells >= _MIN_CELLS_FOR_TESTS
    suits = {MARKERS: testable and n_genes > 1, CHARACTERIZER: n_genes > 0, SHAPE: testable}
    return [name for name, suited in suits.items() if suited]
