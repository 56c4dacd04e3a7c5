"""Which photos show the same part, and which are the same photo."""

from typing import Any

import numpy as np
from PIL import Image

from jaxfew.estimators import groups as grouping
from jaxfew.estimators.patches import Patches

_SIGNATURE = 64, 6, 6
_SAME_PHOTO = 1e-5  # Of the squared length. Features differ this much between machines.
_TIGHT, _LOOSE = 0.45, 0.75  # Squared distances within a part, over those to the nearest others.


def signature(found: Patches) -> np.ndarray:
    """Where in the image its features deviate from their mean, which exposure hardly changes."""
    planes = np.moveaxis(found.features[:, :, : _SIGNATURE[0]], 2, 0).astype(np.float32)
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
    from scipy.cluster.hierarchy import linkage, to_tree
    from scipy.spatial.distance import squareform

    distances = squared_distances(signatures, signatures)
    distinct, photo = np.unique(distances.argmin(axis=1), return_inverse=True)
    if len(distinct) < 4:
        return photo
    between = squareform(distances[np.ix_(distinct, distinct)], checks=False)
    tree = to_tree(linkage(between, "average"))
    # Looser clusters can be chance, but not if the images fall into several with none left over.
    sizes = np.bincount(parts := _clusters(tree, _LOOSE))
    return (parts if len(sizes) >= 3 and sizes.min() >= 4 else _clusters(tree, _TIGHT))[photo]


def _clusters(tree: Any, limit: float) -> np.ndarray:
    count = tree.count
    parents, parts = [tree], np.arange(count)
    # A few odd photos beside all the others do not make those one part.
    most = count - max(2, int(0.15 * count) + 1)
    while parents:
        parent = parents.pop()
        for node in (each for each in (parent.left, parent.right) if each.count > 1):
            tightness = node.dist / parent.dist
            # Two similar parts are tight together, but each is tighter on its own.
            halves = node.left, node.right
            split = all(0 < each.dist < tightness * node.dist for each in halves)
            if node.count <= most and tightness <= limit and not split:
                parts[node.pre_order()] = min(node.pre_order())
            else:
                parents.append(node)
    return grouping.codes(parts)
