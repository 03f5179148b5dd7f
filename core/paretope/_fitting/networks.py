"""A fitted optimizer's own ways between counts and usages."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from paretope._types import Array
from paretope.plugins import Network, Optimizer
from paretope.plugins._registry import recreate


def usage_optimizer(record: Mapping[str, Any]) -> Optimizer:
    """Return the plugin that gave the usages of the fit with this record."""
    return recreate(Optimizer, record.get("refiner") or record["optimizer"])


def network_of(record: Mapping[str, Any], genes: Any, state: Mapping[str, Array]) -> Network | None:
    """Return the network of a fit whose optimizer read these `genes`, if it has one."""
    plugin = usage_optimizer(record)
    if type(plugin).encode is Optimizer.encode:
        return None
    order = state["order"]

    def encoder(state: Mapping[str, Array]) -> Callable[[Any], Array]:
        return lambda counts: plugin.encode(state, counts)[:, order]

    return Network(
        pd.Index(genes, dtype=object),
        encoder(state),
        lambda usage: plugin.decode(state, usage[:, np.argsort(order)]),
        lambda measured: encoder(own) if (own := plugin.restrict(state, measured)) else None,
    )
