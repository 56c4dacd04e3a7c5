"""Whether a batch is still distributed as the training rows were.

The test is Kolmogorov and Smirnov's, on counts that can be added up over a stream of blocks.
NaN marks an empty cell. As in `scaling`, JAX and NumPy arrays are both accepted.
"""

from typing import Any

from jaxtyping import Float, Int

from jaxfew.scaling import PerColumn, Table

Counts = Int[Any, "d edges+1"]

_QUANTILES = 64


def bin_edges(x: Table) -> Float[Any, "d edges"]:
    """Each column's quantiles, each also just below itself, so that tied values get a bin."""
    xp = x.__array_namespace__()
    last = xp.maximum(xp.sum(~xp.isnan(x), axis=0) - 1, 0)
    places = last[:, None] * xp.arange(_QUANTILES + 1) // _QUANTILES
    quantiles = xp.take_along_axis(xp.sort(x.T), places, axis=1)
    return xp.concat([quantiles, xp.nextafter(quantiles, -xp.inf)], axis=1)


def count_below(x: Table, edges: Float[Any, "d edges"]) -> Counts:
    """How many cells of each column are at most each edge and, last, how many are filled."""
    xp = x.__array_namespace__()
    edges = xp.concat([edges, xp.full_like(edges[:, :1], xp.inf)], axis=1)
    pairs = zip(xp.sort(x.T), edges, strict=True)
    return xp.stack([xp.searchsorted(column, own, side="right") for column, own in pairs])


def shifts(
    training: Counts, batch: Counts, training_rows: Any, batch_rows: Any, level: float, least: Any
) -> tuple[PerColumn, PerColumn]:
    """How far each column moved down and up, in units of what chance or indifference allows.

    Args:
        training: From `count_below`.
        batch: The same, with the same edges.
        training_rows: How many training rows count as one independent row, for each column.
        batch_rows: The same for the batch.
        level: Without drift, any result exceeds 1 with at most this probability.
        least: The gap between the two distribution functions that is too small to matter.
    """
    xp = training.__array_namespace__()
    old, new = (xp.maximum(each[:, -1], 1) for each in (training, batch))
    filled = (training[:, -1:] > 0) & (batch[:, -1:] > 0)
    gaps = filled * (batch / new[:, None] - training / old[:, None])
    variance = xp.minimum(training_rows / old, 1) + xp.minimum(batch_rows / new, 1)
    allowed = xp.maximum(xp.sqrt(xp.log(2 * len(old) / level) * variance / 2), least)
    return gaps.max(axis=1) / allowed, -gaps.min(axis=1) / allowed
