"""Rows in float32 that keep the order of each column's values, which is all that trees see."""

import numpy as np

from jaxfew import scaling
from jaxfew.common.padding import device_dtype
from jaxfew.common.tracing import maybe, namespace


def design_rows(features: np.ndarray) -> np.ndarray:
    """Each column's centre, scale and filling, so that float32 keeps its values apart.

    Columns stay as they are unless they need it: any shift erases the smallest values.
    """
    middle = features.mean(axis=0)
    middle = scaling.mean(features) if np.isnan(middle).any() else middle
    sample = np.sort(features[:: -(-len(features) // 16)], axis=0)
    sample = np.where(np.isnan(sample), middle, sample)
    low, centre, high = (sample[len(sample) * quarter // 4] for quarter in (1, 2, 3))
    centre = np.where(abs(high - low) < 1e-3 * abs(centre), centre, 0)
    size = np.maximum(
        abs(np.fmax.reduce(features) - centre), abs(np.fmin.reduce(features) - centre)
    )
    exponent = np.frexp(np.nan_to_num(size))[1]
    return np.stack([centre, np.ldexp(1.0, np.where(abs(exponent) > 40, exponent - 1, 0)), middle])


def prepare_rows(design: np.ndarray, features: np.ndarray) -> np.ndarray:
    xp, (centre, unit, filling) = namespace(features), design
    with np.errstate(over="ignore", invalid="ignore"):  # Infinity is still higher than all else.
        if centre.any() or (unit != 1).any():
            features = (features - centre) / unit
        rows = features.astype(device_dtype())
        if maybe(xp.isnan(rows.max())):
            rows = xp.where(xp.isnan(rows), ((filling - centre) / unit).astype(rows.dtype), rows)
    return rows
