"""The plugin contracts and the registry. `docs/plugins.md` is the guide."""

from numba.core import event

from paretope._data.annotations import Annotations
from paretope._data.baselines import Baselines
from paretope._data.cells import BLOCK_ROWS, Block, Cells
from paretope._data.expression import Expression, ExpressionBlock
from paretope.plugins._base import CONTRACT, Layer, ObsColumn, ObsmKey, ObspKey, Plugin
from paretope.plugins._basis import Basis
from paretope.plugins._console import CompileNotice, Console
from paretope.plugins._context import Context
from paretope.plugins._describing import (
    Characterizer,
    Encoder,
    Findings,
    Mapped,
    Mapper,
    Network,
    Projection,
    Published,
    Reference,
    Subject,
)
from paretope.plugins._embedding import Embedder, Embedding
from paretope.plugins._fitting import (
    Coreset,
    Criterion,
    Initializer,
    Model,
    Optimizer,
    Problem,
    Solution,
    Support,
    Sweep,
    Verdict,
    usual_criteria,
)
from paretope.plugins._hooks import Hooks, Offer, Task, hookimpl, hooks
from paretope.plugins._reading import LAZY_BYTES, Contents, Lazy, Reader, Region
from paretope.plugins._registry import (
    available,
    create,
    find,
    load_offer,
    names,
    offers,
    register,
    shortest,
    unregister,
)
from paretope.plugins._viewing import Page, Plot, Result, View
from paretope.toolkit.sampling import Sample

__all__ = [
    "BLOCK_ROWS",
    "CONTRACT",
    "LAZY_BYTES",
    "Annotations",
    "Baselines",
    "Basis",
    "Block",
    "Cells",
    "Characterizer",
    "Contents",
    "Context",
    "Coreset",
    "Criterion",
    "Embedder",
    "Embedding",
    "Encoder",
    "Expression",
    "ExpressionBlock",
    "Findings",
    "Hooks",
    "Initializer",
    "Layer",
    "Lazy",
    "Mapped",
    "Mapper",
    "Model",
    "Network",
    "ObsColumn",
    "ObsmKey",
    "ObspKey",
    "Offer",
    "Optimizer",
    "Page",
    "Plot",
    "Plugin",
    "Problem",
    "Projection",
    "Published",
    "Reader",
    "Reference",
    "Region",
    "Result",
    "Sample",
    "Solution",
    "Subject",
    "Support",
    "Sweep",
    "Task",
    "Verdict",
    "View",
    "available",
    "create",
    "find",
    "hookimpl",
    "hooks",
    "load_offer",
    "names",
    "offers",
    "register",
    "shortest",
    "unregister",
    "usual_criteria",
]

hooks.register(Console(), "console")
event.register("numba:compile", CompileNotice())
