"""Which photos show the same part, and which are the same photo."""

import numpy as np
from PIL import Image

from jaxfew.estimators import groups as grouping
from jaxfew.estimators.patches import Patches

_SIGNATURE = 64, 6, 6
_SAME_PHOTO = 1e-5  # Of the squared length. Features differ this much between machines.
_FEW_SHOTS = 8
_CLOSE_PAIR, _CLOSE_CLUSTER = 0.6, 0.5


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


def same_parts(signatures: np.ndarray, other_product: float) -> np.ndarray:
    """Numbers from 0, equal for images that are far closer to each other than to the rest.

    Clusters whose relative distance from the rest exceeds `other_product` are taken for
    another product, or another side of it, and not for many shots of one part.
    """
    from scipy.sparse.csgraph import connected_components

    distances = squared_distances(signatures, signatures)
    distinct, photo = np.unique(distances.argmin(axis=1), return_inverse=True)
    distances, few = distances[np.ix_(distinct, distinct)], min(_FEW_SHOTS, len(distinct) // 2)
    usual = np.sort(distances, axis=1)[:, few]
    linked = distances <= _CLOSE_PAIR * np.minimum.outer(usual, usual)
    limit = other_product * 2 * np.sum(signatures.astype(float) ** 2, axis=1).mean()
    for shots in _large_clusters(distances, few, limit):
        linked[shots[0], shots] = True
    return grouping.codes(connected_components(linked, directed=False)[1][photo])


def _large_clusters(distances: np.ndarray, few: int, limit: float) -> list[list[int]]:
    """Tight clusters of more than `few` images, which their nearest neighbours cannot reveal."""
    from scipy.cluster.hierarchy import linkage, to_tree
    from scipy.spatial.distance import squareform

    if (count := len(distances)) < 4:
        return []
    # A few odd photos beside all the others do not make those one part.
    most, found = count - max(2, int(0.15 * count) + 1), []
    parents = [to_tree(linkage(squareform(distances, checks=False), "average"))]
    while parents:
        parent = parents.pop()
        for node in (each for each in (parent.left, parent.right) if each.count > few):
            if node.count <= most and node.dist / _CLOSE_CLUSTER <= parent.dist <= limit:
                found.append(node.pre_order())
            else:
                parents.append(node)
    return found
