"""Training examples that are far stranger than the rest.

As in `scaling`, JAX and NumPy arrays are both accepted.
"""

from typing import Any

from jaxtyping import Float


def suspect_level(
    novelty: Float[Any, " n"], spreads: float = 12.0, ratio: float = 1.5
) -> Float[Any, ""]:
    """The left-out novelty above which an example is suspect, given that of all examples.

    The level lies `spreads` times as far above the 85% quantile as that lies above the median.
    It therefore follows a heavy tail, and the suspects themselves cannot raise it. It is at
    least `ratio` times that quantile, because a few examples can be very alike by chance.
    """
    xp = novelty.__array_namespace__()
    ordered, last = xp.sort(novelty), len(novelty) - 1
    median, high = ordered[last // 2], ordered[int(0.85 * last)]
    return xp.maximum(high + spreads * (high - median), ratio * high)
