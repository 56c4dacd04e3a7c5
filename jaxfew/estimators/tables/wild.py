"""Keep wild cells, such as a typing error or a meter's overload code, out of any scaling."""

import numpy as np

from jaxfew import scaling
from jaxfew.common.sampling import seeded_sample

_MOST_ROWS = 4096
_FAR = 10.0


def tame_range(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median and its `scaling.tame_reach`."""
    if len(values) <= _MOST_ROWS:
        centre = scaling.median(values)
        return centre, scaling.tame_reach(values, centre)
    # Sorting all columns would take as long as a fit, so a sample says which of them need it.
    sample = values[seeded_sample(len(values), _MOST_ROWS // 4)]
    centre, reach = tame_range(sample)
    near = np.minimum(np.nan_to_num(abs(sample - centre)).max(axis=0), reach)
    far = np.fmax(np.fmax.reduce(values) - centre, centre - np.fmin.reduce(values))
    doubtful = np.isfinite(reach) | (far > _FAR * near)
    reach[doubtful] = scaling.tame_reach(values[:, doubtful], centre[doubtful])
    return centre, reach


def tamed(values: np.ndarray, exempt: np.ndarray | bool = False) -> np.ndarray:
    """`values` with each wild cell moved in to the edge of its column's other cells.

    It is the same array if no cell is wild. The columns that are `exempt` stay as they are.
    """
    centre, reach = tame_range(values)
    if not (wild := np.isfinite(reach) & np.logical_not(exempt)).any():
        return values
    own, centre, reach, tame = values[:, wild], centre[wild], reach[wild], values.copy()
    edge = np.clip(own, centre - reach, centre + reach)
    tame[:, wild] = np.where(abs(own - centre) > 2 * reach, edge, own)
    return tame


def emptied(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """`values` with NaN for each wild cell, unless half of its class lies that far out."""
    if (tame := tamed(values)) is values:
        return values
    wild = abs(values - tame) > 0
    counts = np.zeros((classes.max() + 1, values.shape[1]))
    np.add.at(counts, (classes[wild.nonzero()[0]], wild.nonzero()[1]), 1)
    return np.where(wild & (2 * counts < np.bincount(classes)[:, None])[classes], np.nan, values)
