"""What several plugins need, one module a topic. Each module's `__all__` lists what is public."""

from paretope._types import Array, read_only

__all__ = ["Array", "read_only"]
