"""Which images are shots of one part, from the tree of their average-linkage clustering."""

import math
from typing import Any

from jaxtyping import Float

_TIGHT, _LOOSE = 0.45, 0.75  # Squared distances within a part, over those to the nearest others.


def group_shots(merges: Float[Any, "merges 4"]) -> list[int]:
    """For each image, a number that it shares with those far closer to it than to any others.

    Each row of `merges` holds two clusters, their distance and their joint size, as in SciPy.
    """
    parts = _clusters(merges.tolist(), _LOOSE)
    # Looser clusters can be chance, but not if the images fall into several with none left over.
    several = len(set(parts)) >= 3 and min(map(parts.count, set(parts))) >= 4
    return parts if several else _clusters(merges.tolist(), _TIGHT)


def _clusters(merges: list[list[float]], limit: float) -> list[int]:
    count = len(merges) + 1
    heights = [0.0] * count + [merge[2] for merge in merges]
    # A few odd photos beside all the others do not make those one part.
    most = count - max(2, math.ceil(0.15 * count) + 1)
    part, above = dict[int, int](), dict[int, float]()
    for node in reversed(range(count, len(heights))):
        *halves, height, size = merges[node - count]
        if node in above and node not in part:
            tightness = height / above[node]
            # Two similar parts are tight together, but each is tighter on its own.
            split = all(0 < heights[int(each)] < tightness * height for each in halves)
            if size <= most and tightness <= limit and not split:
                part[node] = node
        for half in map(int, halves):
            above[half] = height
            if node in part:
                part[half] = part[node]
    return [part.get(image, image) for image in range(count)]
