"""Batch correction with Harmony."""

import numpy as np
import pandas as pd

from paretope._types import Array
from paretope.errors import InputError, import_extra, unknown
from paretope.plugins import Context


def batch_codes(obs: pd.DataFrame, batch_key: str) -> Array:
    """Return each cell's batch as a number, provided that Harmony can run."""
    if batch_key not in obs:
        raise unknown("obs column", batch_key, obs.columns)
    codes, batches = pd.factorize(obs[batch_key])
    if (codes < 0).any():
        raise InputError(
            f"{np.count_nonzero(codes < 0):,} cells have no {batch_key!r}. Remove or label them."
        )
    if not 2 <= len(batches) <= len(obs) / 2:
        raise InputError(
            f"{batch_key!r} has {len(batches):,} values for {len(obs):,} cells, so it is "
            "not a batch."
        )
    import_extra("harmonypy", "harmony", "batch_key")
    return codes


def harmonize(scores: Array, codes: Array, context: Context) -> Array:
    """Return the principal components with the batches' differences removed."""
    import harmonypy

    batches, seed = pd.DataFrame({"batch": codes.astype(str)}), int(context.rng.integers(2**31))
    with context.progress("Harmony"):
        result = harmonypy.run_harmony(scores, batches, "batch", verbose=False, random_state=seed)
    return np.asarray(result.Z_corr, dtype=np.float32)
