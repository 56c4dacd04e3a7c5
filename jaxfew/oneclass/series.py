"""Rows in time order: their ranks, and how long each column remembers.

NaN marks an empty cell. The functions compute with the library of their input, as in `scaling`.
"""

from typing import Any

from jaxfew import scaling
from jaxfew.scaling import PerColumn, Table


def centred_ranks(x: Table) -> Table:
    """Each column's ranks with mean 0 and length 1. Ties share a rank, and empty cells get 0."""
    xp = x.__array_namespace__()

    def ranks(column: Any, ordered: Any) -> Any:
        sums = sum(xp.searchsorted(ordered, column, side=side) for side in ("left", "right"))
        return xp.where(xp.isnan(column), xp.nan, sums)

    ranked = xp.stack(list(map(ranks, x.T, xp.sort(x.T), strict=True)), axis=1).astype(x.dtype)
    return unit_columns(xp.nan_to_num(ranked - scaling.mean(ranked)))


def unit_columns(x: Table) -> Table:
    """Each column with length 1, or 0 if it has none."""
    xp = x.__array_namespace__()
    length = xp.sqrt(xp.sum(x**2, axis=0))
    return xp.where(length > 1e-5, x, 0) / xp.maximum(length, 1e-5)


def along_time(ranks: Table) -> PerColumn:
    """Each column's correlation with the row number."""
    time = ranks.__array_namespace__().arange(len(ranks), dtype=ranks.dtype) - (len(ranks) - 1) / 2
    return (unit_columns(time[:, None]) * ranks).sum(axis=0)


def autocorrelations(ranks: Table) -> Table:
    """A row for each lag from 0, for the columns of `centred_ranks`."""
    xp, rows = ranks.__array_namespace__(), len(ranks)
    return xp.fft.irfft(abs(xp.fft.rfft(ranks, 2 * rows, axis=0)) ** 2, axis=0)[:rows]


def correlation_times(ranks: Table) -> PerColumn:
    """How many rows count as one independent row, for each column of `centred_ranks`.

    It is the integrated autocorrelation time, summed over pairs of lags until one of those is
    not positive (Geyer, 1992).
    """
    xp, pairs = ranks.__array_namespace__(), len(ranks) // 2
    lagged = autocorrelations(ranks)[: 2 * pairs].reshape(pairs, 2, ranks.shape[1]).sum(axis=1)
    return xp.maximum(2 * xp.sum(lagged * xp.cumprod(lagged > 0, axis=0), axis=0) - 1, 1)


def held(x: Table) -> Table:
    """`x` with each empty cell taken from the last filled one above it, or else from the first."""
    xp, filled = x.__array_namespace__(), ~x.__array_namespace__().isnan(x)
    places = xp.where(filled, xp.arange(len(x))[:, None], xp.argmax(filled, axis=0))
    return xp.take_along_axis(x, xp.maximum.accumulate(places, axis=0), axis=0)
