"""Batch correction with Harmony."""

import numpy as np
import pandas as pd

from paretope.errors import InputError, import_extra
from paretope.plugins import Context
from paretope.toolkit import Array


def batch_codes(column: pd.Series) -> Array:
    """Return each cell's batch as a number, provided that Harmony can run."""
    (codes, batches), batch_key = pd.factorize(column), column.name
    if (codes < 0).any():
        raise InputError(
            f"{np.count_nonzero(codes < 0):,} cells have no {batch_key!r}. Remove or label them."
        )
    if not 2 <= len(batches) <= len(codes) / 2:
        raise InputError(
            f"{batch_key!r} has {len(batches):,} values for {len(codes):,} cells, so it is "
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
