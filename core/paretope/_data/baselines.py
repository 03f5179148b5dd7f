"""What each sample adds to the programs that all samples share."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from paretope._types import Array


@dataclass(frozen=True, eq=False)
class Baselines:
    """Each sample's level of each gene, apart from what its cells' usages explain.

    Example:
        >>> both = pt.plugins.Baselines(np.array([0, 1, 1]), np.ones((2, 5)), np.zeros((2, 5)))
        >>> both.subset(np.array([1, 2])).samples.tolist()
        [1, 1]
    """

    samples: Array
    """This is each cell's sample, as a row of the two tables."""
    factors: Array
    """Counts are divided by these positive numbers, which are samples × genes."""
    offsets: Array
    """These, too, are samples × genes. They are what is left of a sample in the log values."""
    key: str = ""
    """This is the column of `obs` that the samples came from."""

    def subset(self, rows: Array | slice) -> "Baselines":
        """Return those of some cells."""
        return replace(self, samples=self.samples[rows])

    def of_genes(self, columns: Array) -> "Baselines":
        """Return those of some genes."""
        return replace(self, factors=self.factors[:, columns], offsets=self.offsets[:, columns])

    def divide(self, block: sparse.csr_array, rows: slice) -> None:
        """Divide the counts of the cells in `rows` by their samples' factors, in place."""
        samples = np.repeat(self.samples[rows], np.diff(block.indptr))
        block.data /= self.factors[samples, block.indices]
