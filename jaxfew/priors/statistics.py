"""What a prior gets to know about each column. Units, signs and the order of rows do not matter.

As in `scaling`, JAX and NumPy arrays are both accepted.
"""

from typing import Any

from jaxtyping import Bool, Float

from jaxfew.scaling import Table, product

STATISTICS = 13
"""How many numbers describe a column."""

_TIE = 1e-6  # Smaller gaps, in spreads, may be the rounding errors of a change of units.


def column_statistics(
    scaled: Table, filled: Bool[Any, "n d"] | None = None
) -> Float[Any, "d statistics"]:
    """Describe each column by its ties, skew, tails, gaps and correlations, and the table's size.

    Args:
        scaled: The rows must have been through `scaling.standardise`.
        filled: It is false for an empty cell. A row or a column without a filled cell is padding,
            and changes nothing for the others.
    """
    xp, dtype = scaled.__array_namespace__(), scaled.dtype
    filled = xp.ones(scaled.shape, bool) if filled is None else filled
    cells = filled.sum(axis=0).astype(dtype)
    rows, count = xp.maximum(filled.any(axis=1).sum(), 1).astype(dtype), xp.maximum(cells, 1)
    scaled = xp.where(filled, scaled, 0)
    ordered = xp.sort(xp.where(filled, scaled, xp.nan), axis=0)
    distinct = 1 + (ordered[1:] - ordered[:-1] > _TIE).sum(axis=0).astype(dtype)
    varies, size = (distinct > 1).astype(dtype), abs(scaled)
    columns = xp.maximum(varies.sum(), 1)
    tame = xp.arcsinh(scaled)
    centred = xp.where(filled, tame - tame.sum(axis=0) / count, 0)
    unit = centred / xp.sqrt((centred * centred).sum(axis=0) + _TIE)
    squares = unit * unit
    # Each column's squared correlations add up to this, whichever product is smaller.
    if len(unit) < unit.shape[1]:
        shared = (unit * product(product(unit, unit.T), unit)).sum(axis=0)
    else:
        shared = (product(unit.T, unit) ** 2).sum(axis=0)
    others = xp.maximum(shared - varies, 0)
    statistics = [
        varies,
        1 - cells / rows,
        2 * distinct / count - 1,
        xp.log(distinct) / 2 - 1,
        2 * (filled & (size <= _TIE)).sum(axis=0).astype(dtype) / count,
        2 * xp.minimum(size, 0.2).sum(axis=0) / (0.2 * count) - 1,
        xp.log1p(size.max(axis=0)) - 1.5,
        xp.log1p(abs((squares * unit).sum(axis=0)) * count**0.5),
        xp.log1p((squares * squares).sum(axis=0) * count) - 1.5,
        3 * (others / xp.maximum(columns - 1, 1) - varies / rows),
        xp.arcsinh(others - varies * (columns - 1) / rows),
        xp.full_like(count, xp.log(rows) / 1.5 - 2.5),
        xp.full_like(count, xp.log(columns) / 1.5 - 1.5),
    ]
    return xp.stack(statistics, axis=1)
