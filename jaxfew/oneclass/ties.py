"""Whether rows occur more often than independent draws could explain.

As in `scaling`, JAX and NumPy arrays are both accepted. The functions cannot be traced.
"""

import math
from typing import Any

from jaxtyping import Int

from jaxfew.scaling import Table

Counts = Int[Any, " rows"]

_CHANCE = 1e-3  # How rarely ties may be taken for copies.
_MOST_REPEATS = 100


def too_fine_to_tie(distinct: Table) -> bool:
    """Whether two columns nearly tell these rows apart, or one does with room to spare."""
    xp = distinct.__array_namespace__()
    gaps = xp.diff(xp.sort(distinct, axis=0), axis=0)
    fine = gaps[:, 1 + (gaps > 0).sum(axis=0) >= max(0.6 * len(distinct), 5)]
    steps = fine[fine > 0]
    return fine.shape[1] > 1 or bool(len(steps) and xp.median(steps) >= 4 * steps.min())


def common_factor(counts: Counts) -> int | None:
    """The greatest common divisor, if so many counts would hardly share it by chance."""
    factor = math.gcd(*counts.tolist())
    return factor if (len(counts) - 1) * math.log(factor) > -math.log(_CHANCE) else None


def excess_count(counts: Counts) -> int | None:
    """A number of occurrences that more rows have than independent draws could give them.

    Whatever their distribution, independent rows occur a Poisson number of times each. With
    N[k] rows occurring k times, k! N[k] is then log-convex, which bounds N[k] by its neighbours.
    """
    xp = counts.__array_namespace__()
    rows = xp.bincount(counts, minlength=_MOST_REPEATS + 2)[: _MOST_REPEATS + 2]
    times, seen = xp.arange(2, _MOST_REPEATS + 1), rows[2:-1]
    generous = rows + xp.sqrt(rows) + 1
    bound = xp.sqrt((times + 1) / times * generous[1:-2] * generous[3:])
    surprise = seen * xp.log(xp.maximum(seen, bound) / bound) - (seen - bound)  # Chernoff's.
    found = (seen > bound) & (surprise > -math.log(_CHANCE))
    return int(times[found.argmax()]) if found.any() else None
