"""Training examples that are far stranger than the rest.

As in `scaling`, JAX and NumPy arrays are both accepted.
"""

import math
from typing import Any

from jaxtyping import Float

_SPREADS, _LEAST_RATIO = 12.0, 1.5
_DEVIATIONS, _USUAL_DEVIATION = 2.6, 0.2


def suspect_level(novelty: Float[Any, " n"]) -> Float[Any, ""]:
    """The left-out novelty above which a row is suspect, given that of all rows.

    The level lies 12 times as far above the 85% quantile as that lies above the median. It
    therefore follows a heavy tail, and the suspects themselves cannot raise it. It is at least
    1.5 times that quantile, because a few rows can be very alike by chance.
    """
    xp = novelty.__array_namespace__()
    ordered, last = xp.sort(novelty), len(novelty) - 1
    median, high = ordered[last // 2], ordered[int(0.85 * last)]
    return xp.maximum(high + _SPREADS * (high - median), _LEAST_RATIO * high)


def image_suspect_level(novelty: Float[Any, " n"]) -> Float[Any, ""]:
    """The same for the `image_novelty` of distinct parts, in which a flaw stands out far less.

    Without the most novel tenth, their logarithms are taken to be normal. A few parts can be
    very alike by chance, so a small variance is averaged with the usual one. The level lies 2.6
    deviations above the mean of ten parts, and further for more, which include stranger good ones.
    """
    xp, count = novelty.__array_namespace__(), len(novelty)
    logs = xp.log(xp.maximum(xp.sort(novelty)[: -max(count // 10, 1)], 1e-3))
    variance = logs.var(ddof=1)
    deviation = xp.sqrt(xp.maximum(variance, (variance + _USUAL_DEVIATION**2) / 2))
    return xp.exp(logs.mean() + (_DEVIATIONS + max(0.6 * math.log(count / 11), 0)) * deviation)
