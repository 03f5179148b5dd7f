"""What several plugins need, one module a topic.

| Module | Offers |
|---|---|
| `usage` | exact usages for given archetypes |
| `sampling` | importance samples |
| `profiles` | kernel weights and archetype profiles |
| `genes` | matching gene names between data sets and resources |
| `threads` | the shared thread pool |
| `jit`, `lanes`, `usage_kernels` | the parts for numba kernels of your own |
"""

from paretope._types import Array, read_only

__all__ = ["Array", "read_only"]
