"""Rows in time order: how long each column remembers, where it trends, and its recent past.

NaN marks an empty cell. As in `scaling`, JAX and NumPy arrays are both accepted.
"""

import functools
import math
from typing import Any, Self

import equinox as eqx
from jaxtyping import Bool, Float

from jaxfew import scaling
from jaxfew.scaling import PerColumn, Table

_FALSE_DETECTIONS = 1e-4  # The share of shuffled tables that may be taken for a log.
_THIN, _EVEN = 2.6, 0.9
_SLOW, _FEWEST_SLOW, _LONGER = 0.1, 4.0, 3.0
_SHORTEST_PART, _MOST_PARTS = 8, 40
_LITTLE = 0.25  # Of autocorrelation.
_FEWEST_STAIRS = 4
_RETURN, _GROWTH = 0.35, 0.15
_STUCK = 0.02  # A step this much smaller than usual is as good as none.


def centred_ranks(x: Table) -> Table:
    """Each column's ranks with mean 0 and length 1. Ties share a rank, and empty cells get 0."""
    xp = x.__array_namespace__()

    def ranks(column: Any, ordered: Any) -> Any:
        sums = sum(xp.searchsorted(ordered, column, side=side) for side in ("left", "right"))
        return xp.where(xp.isnan(column), xp.nan, sums)

    ranked = xp.stack(list(map(ranks, x.T, xp.sort(x.T))), axis=1).astype(x.dtype)
    return _unit_columns(xp.nan_to_num(ranked - scaling.mean(ranked)))


def _unit_columns(x: Table) -> Table:
    xp = x.__array_namespace__()
    length = xp.sqrt(xp.sum(x**2, axis=0))
    return xp.where(length > 1e-5, x, 0) / xp.maximum(length, 1e-5)


def _time(ranks: Table) -> Float[Any, "n 1"]:
    xp = ranks.__array_namespace__()
    return _unit_columns(xp.arange(len(ranks), dtype=ranks.dtype)[:, None] - (len(ranks) - 1) / 2)


def _along_time(ranks: Table) -> PerColumn:
    """Each column's correlation with the row number."""
    return (_time(ranks) * ranks).sum(axis=0)


def _autocorrelations(ranks: Table) -> Table:
    xp, rows = ranks.__array_namespace__(), len(ranks)
    return xp.fft.irfft(abs(xp.fft.rfft(ranks, 2 * rows, axis=0)) ** 2, axis=0)[:rows]


def correlation_times(ranks: Table) -> PerColumn:
    """How many rows count as one independent row, for each column of `centred_ranks`.

    It is the integrated autocorrelation time, summed over pairs of lags until one of those is
    not positive (Geyer, 1992).
    """
    xp, pairs = ranks.__array_namespace__(), len(ranks) // 2
    lagged = _autocorrelations(ranks)[: 2 * pairs].reshape(pairs, 2, ranks.shape[1]).sum(axis=1)
    return xp.maximum(2 * xp.sum(lagged * xp.cumprod(lagged > 0, axis=0), axis=0) - 1, 1)


def unsorted(x: Table) -> Table:
    """`centred_ranks`, less what a column explains that the table seems to be sorted by.

    Such a column only rises or only falls, as a counter does, but not at a counter's even pace.
    Where its values are many, they thin out at one end. It cannot be traced.
    """
    xp, ranks, end = x.__array_namespace__(), centred_ranks(x), max(len(x) // 20, 1)
    steps, whole = xp.diff(x, axis=0), abs(x[-1] - x[0])
    one_way = ((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)) & (whole > 0)
    for key, step, span in zip(x.T[one_way], steps.T[one_way], whole[one_way], strict=True):
        cuts = xp.flatnonzero(step) + 1
        if len(cuts) > len(x) // 3:
            if max(abs(key[end] - key[0]), abs(key[-1] - key[-1 - end])) > _THIN * span * end / len(
                x
            ):
                return 0 * ranks
        elif (
            len(cuts) < _FEWEST_STAIRS - 1
            or abs(_along_time(_unit_columns((key - key.mean())[:, None] / span))[0]) < _EVEN
        ):
            return _unit_columns(
                xp.concat([run - run.mean(axis=0) for run in xp.split(ranks, cuts)])
            )
    return ranks


def dependent_columns(ranks: Table) -> Bool[Any, " d"]:
    """The columns in which neighbouring rows are more alike than shuffling would leave them."""
    xp, (rows, columns) = ranks.__array_namespace__(), ranks.shape
    # Bernstein's bound, since two rare values side by side are less surprising than they look.
    surprise, largest = math.log(columns / _FALSE_DETECTIONS), xp.max(ranks**2, axis=0)
    chance = xp.maximum(math.sqrt(1.4 * surprise / rows), largest * surprise / 3)
    return xp.sum(ranks[1:] * ranks[:-1], axis=0) > chance


def is_stacked(ranks: Table) -> bool:
    """Whether the rows are a few shuffled tables, one after another, as when sorted by class.

    They are if cutting them at a few places removes the dependence, and if those steps fit
    better than a smooth curve with as many parameters. Four or more steps in one direction are
    a coarse trend instead. It cannot be traced.
    """
    xp, rows = ranks.__array_namespace__(), len(ranks)
    sums = xp.cumulative_sum(ranks, axis=0, include_initial=True)
    shortest, time = max(_SHORTEST_PART, rows // 100), xp.linspace(0, 1, rows)

    def best_cut(start: int, stop: int) -> tuple[float, int, int, int]:
        cuts = xp.arange(start + shortest, stop - shortest + 1)
        if not len(cuts):
            return 0.0, start, start, stop
        share = (cuts - start) / (stop - start)
        gaps = sums[cuts] - sums[start] - share[:, None] * (sums[stop] - sums[start])
        gains = xp.sum(gaps**2, axis=1) / (share * (stop - cuts))
        return float(gains.max()), start, int(cuts[gains.argmax()]), stop

    parts = [best_cut(0, rows)]
    while len(parts) < min(max(rows // 20, 3), _MOST_PARTS) and (best := max(parts))[0] > 0:
        _, start, cut, stop = best
        parts.remove(best)
        parts += [best_cut(start, cut), best_cut(cut, stop)]
        rest = xp.concat([ranks[a:b] - ranks[a:b].mean(axis=0) for _, a, _, b in parts])
        left = xp.sum(rest**2, axis=0)
        lagged = xp.sum(rest[1:] * rest[:-1], axis=0) - 1e-9
        if lagged.sum() < _LITTLE * left.sum() and (lagged < 2 * _LITTLE * left).all():
            levels = xp.stack([ranks[a:b].mean(axis=0) for a, b in sorted(p[1::2] for p in parts)])
            rises = xp.diff(levels, axis=0)
            if (
                len(parts) >= _FEWEST_STAIRS
                and (abs(rises.sum(axis=0)) > 0.95 * abs(rises).sum(axis=0)).any()
            ):
                return False
            orders = xp.arange(2 * len(parts))
            curves = xp.linalg.qr(xp.cos(orders * xp.arccos(2 * time - 1)[:, None]))[0]
            smooth = xp.sum(
                (ranks - scaling.product(curves, scaling.product(curves.T, ranks))) ** 2, axis=0
            )
            return bool(left.sum() < smooth.sum() and (left < 1.5 * smooth + 1e-9).all())
    return False


def _extent(x: Table) -> PerColumn:
    low, high = _ends(x)
    return high - low


def _ends(x: Table) -> tuple[PerColumn, PerColumn]:
    xp = x.__array_namespace__()
    filled = xp.where(xp.isnan(x), scaling.mean(x), x)
    return filled.min(axis=0), filled.max(axis=0)


def trending_columns(ranks: Table) -> tuple[Bool[Any, " d"], Bool[Any, " d"]]:
    """The columns whose level moves too slowly for these rows to show its range.

    The second result holds those with a long correlation time. The first also holds columns in
    which noise hides such a level: they remember far longer than neighbouring rows suggest.
    """
    xp = ranks.__array_namespace__()
    times, longest = correlation_times(ranks), max(_SLOW * len(ranks), _FEWEST_SLOW)
    near = _autocorrelations(ranks)[1:3].mean(axis=0).clip(0)
    hidden = (times * (1 - near) > _LONGER * (1 + near)) & (2 * times > longest * near)
    # A cycle is slow too, but it returns, and both halves of the log show all of its range.
    lagged, means = _autocorrelations(ranks), _stretch_means(ranks)
    returns = xp.max(lagged * (xp.cumsum(lagged < 0, axis=0) > 0), axis=0) > _RETURN
    grows = _extent(means) * (1 - _GROWTH) > xp.minimum(*map(_extent, xp.split(means, 2)))
    slow = (times > longest) & (grows | ~returns)
    return slow | (hidden & (times <= longest)), slow


def _stretch_means(x: Table) -> Table:
    xp = x.__array_namespace__()
    return xp.stack([part.mean(axis=0) for part in xp.array_split(x, min(16, len(x) // 2 * 2))])


def held(x: Table) -> Table:
    """`x` with each empty cell taken from the last filled one above it, or else from the first."""
    xp, filled = x.__array_namespace__(), ~x.__array_namespace__().isnan(x)
    places = xp.where(filled, xp.arange(len(x))[:, None], xp.argmax(filled, axis=0))
    return xp.take_along_axis(x, xp.maximum.accumulate(places, axis=0), axis=0)


def trend_limits(x: Table, ranks: Table, reach: PerColumn) -> tuple[PerColumn, PerColumn]:
    """The lowest and highest value to expect of each column, if it goes on as it has so far.

    The range of these rows is widened on both sides by `reach` times the movement of the level,
    or less if that has died down. A steady trend is easier to foresee: it needs four fifths of
    that ahead of it, and one fifth behind.
    """
    xp, (low, high), along = x.__array_namespace__(), _ends(x), _along_time(ranks)
    means = _stretch_means(xp.nan_to_num(held(x)))
    movement = xp.minimum(_extent(means), 4 * _extent(means[len(means) // 2 :]))
    margin, lean = reach * movement * (1 - 0.5 * along**8), 0.6 * along**9
    return low - margin * (1 - lean), high + margin * (1 + lean)


def _trailing(x: Table, size: int) -> tuple[Table, Table]:
    """The sum and the number of the filled cells among each row and the `size - 1` before it."""
    xp = x.__array_namespace__()
    # A running sum would be quicker, but one wild cell would spoil it for all later rows.
    both = xp.stack([xp.nan_to_num(x), (~xp.isnan(x)).astype(x.dtype)])
    both = xp.pad(both, ((0, 0), (size - 1, 0), (0, 0)))
    sums, counts = functools.reduce(xp.add, (both[:, lag : lag + len(x)] for lag in range(size)))
    return sums, counts


def _steps(x: Table) -> Table:
    xp = x.__array_namespace__()
    return xp.diff(x, axis=0, prepend=xp.full_like(x[:1], xp.nan))


class Window(eqx.Module):
    """Describes each row's recent past by every column's mean and by the size of its steps.

    A trending column has no usual level, so its mean is that of its steps. History that is
    missing, as it is for the first rows, is replaced by its expected value.
    """

    size: int
    trending: Bool[Any, " d"]
    centre: PerColumn
    persistence: PerColumn
    """The mean autocorrelation over the lags within a window."""
    step: PerColumn
    """The usual absolute difference between one row and the next."""

    @classmethod
    def design(cls, x: Table, size: int, trending: Bool[Any, " d"]) -> Self:
        """The window of `size` rows for these training rows."""
        xp, steps = x.__array_namespace__(), _steps(x)
        levels = xp.where(trending, steps, x)
        persistence = xp.maximum(_autocorrelations(centred_ranks(levels))[1:size].mean(axis=0), 0)
        return cls(size, trending, scaling.mean(levels), persistence, scaling.mean(abs(steps)))

    def __call__(self, x: Table) -> tuple[Table, Table]:
        """The trailing means less their usual value, and the logarithms of the relative steps."""
        xp, steps = x.__array_namespace__(), _steps(x)
        gaps = xp.where(self.trending, steps, x) - self.centre
        # Rounding must not turn a constant column, or a counter, into one that varies.
        gaps = xp.where(abs(gaps) <= 1e-9 * abs(self.centre), 0, gaps)
        sums, counts = _trailing(gaps, self.size)
        expected = self.persistence * sums / xp.maximum(counts, 1)
        means = (sums + (self.size - counts) * expected) / self.size
        usual = xp.where(self.step > 0, self.step, xp.nan)
        excess = _trailing(xp.round(abs(steps) / usual - 1, 9), self.size - 1)[0]
        return means, xp.log1p(excess / (self.size - 1) * (1 - _STUCK))
