"""What several plugins need, one module a topic.

| Module | Offers |
|---|---|
| `usage` | exact usages for given archetypes |
| `sampling` | importance samples |
| `profiles` | kernel weights and archetype profiles |
| `genes` | matching gene names between data sets and resources |
| `stats`, `samples`, `strata` | adjusted p-values, tests between samples, strata of depth |
| `cross_fit`, `pca` | coordinates that do not depend on the tested gene |
| `resources`, `text` | reading users' gene sets and ligand-receptor tables |
| `quiet` | calling noisy libraries |
| `matching` | pairing archetypes |
| `threads`, `workers` | the shared thread pool; dask workers |
| `jit`, `lanes`, `usage_kernels` | the parts for numba kernels of your own |
"""

from paretope._types import Array, read_only

__all__ = ["Array", "read_only"]
