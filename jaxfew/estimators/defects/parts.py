"""Which photos show the same part, and which are the same photo."""

import numpy as np
from PIL import Image

from jaxfew.estimators.tables import groups as grouping
from jaxfew.features.patches import Patches
from jaxfew.vision.shots import group_shots

_SIGNATURE = 64, 6, 6
_SAME_PHOTO = 1e-5  # Of the squared length. Features differ this much between machines.


def signature(found: Patches) -> np.ndarray:
    """Where in the image its features deviate from their mean, which exposure hardly changes."""
    rows = found.rows[:, : _SIGNATURE[0]].astype(np.float32)
    planes = np.vstack([rows, rows.mean(axis=0)]).T[:, found.grid]
    shrunk = np.array(
        [Image.fromarray(plane).resize(_SIGNATURE[1:], Image.Resampling.BOX) for plane in planes]
    )
    return (shrunk - shrunk.mean(axis=(1, 2), keepdims=True)).ravel().astype(np.float16)


def squared_distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Those that rounding explains are 0."""
    rows, others = rows.astype(float), others.astype(float)
    lengths = np.sum(rows**2, axis=1)[:, None] + np.sum(others**2, axis=1)
    squares = lengths - 2 * rows @ others.T
    return np.where(squares > _SAME_PHOTO * lengths, squares, 0)


def same_photos(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which of these signatures or rows of features are also among the others."""
    return (squared_distances(rows, others) == 0).any(axis=1)


def same_parts(signatures: np.ndarray) -> np.ndarray:
    """Numbers from 0, equal for images that are far closer to each other than to any others."""
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    distances = squared_distances(signatures, signatures)
    distinct, photo = np.unique(distances.argmin(axis=1), return_inverse=True)
    if len(distinct) < 4:
        return photo
    between = squareform(distances[np.ix_(distinct, distinct)], checks=False)
    _, first, codes = np.unique(group_shots(linkage(between, "average")), True, True)
    return grouping.codes(first[codes][photo])
