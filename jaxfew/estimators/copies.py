"""Tell copies of a row from the ties that independent, coarse rows produce anyway.

Left out one at a time, copies would explain each other, and every new row would look novel.
"""

import math

import numpy as np

_CHANCE = 1e-3  # How rarely ties may be taken for copies.
_MOST_REPEATS = 100


def number_rows(values: np.ndarray) -> np.ndarray:
    """For each row, the position of the first row that equals it."""
    plain = np.ascontiguousarray(values + 0.0)
    plain[np.isnan(plain)] = np.nan  # Neither -0.0 nor a NaN with other bits is another value.
    first: dict[bytes, int] = {}
    rows = plain.view(f"V{plain.itemsize * plain.shape[1]}").ravel().tolist()
    return np.fromiter(map(first.setdefault, rows, range(len(rows))), int, len(rows))


def is_among(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which rows of `values` equal a row of `others`."""
    if not len(others) or not len(values):
        return np.zeros(len(values), bool)
    return number_rows(np.vstack([others, values]))[len(others) :] < len(others)


def originals(values: np.ndarray) -> np.ndarray:
    """For each row, its own position, or that of an equal row if it is a copy."""
    first, kept = number_rows(values), np.arange(len(values))
    distinct = first == kept
    if distinct.all() or not first.any():
        return kept
    if _too_fine_to_tie(values[distinct]):
        return first
    while len(fewer := kept[_without_repeats(first[kept])]) < len(kept):
        kept = fewer
    first[kept] = kept
    return first


def sole_matches(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which rows are the same example as one of `others`: equal to it, and tied with no other."""
    if not (matches := is_among(values, others)).any():
        return matches
    first, independent = number_rows(values), originals(values) == np.arange(len(values))
    return matches & (np.bincount(first, independent)[first] == 1)


def _too_fine_to_tie(distinct: np.ndarray) -> bool:
    """Whether two columns nearly tell these rows apart, or one does with room to spare."""
    gaps = np.diff(np.sort(distinct, axis=0), axis=0)
    fine = gaps[:, 1 + (gaps > 0).sum(axis=0) >= max(0.6 * len(distinct), 5)]
    steps = fine[fine > 0]
    return fine.shape[1] > 1 or bool(len(steps) and np.median(steps) >= 4 * steps.min())


def _without_repeats(first: np.ndarray) -> np.ndarray:
    """The rows that remain if the table, or much of it, was given several times."""
    counts = np.unique(first, return_counts=True)[1]
    common = int(np.gcd.reduce(counts))
    for times in (each for each in range(common, 1, -1) if not common % each):
        size = len(first) // times
        if (first[size:] == first[:-size]).all():
            return np.arange(size)
    # Rows that are each written twice in a row come in runs of even length.
    runs = np.diff(np.flatnonzero(np.diff(first, prepend=-1, append=-1)))
    times = _common_factor(runs) or _common_factor(counts) or _excess_count(counts) or 1
    order = np.argsort(first, kind="stable")
    rank = np.arange(len(first)) - np.searchsorted(first[order], first[order])
    return np.sort(order[rank % times == 0])


def _common_factor(counts: np.ndarray) -> int | None:
    """The greatest common divisor, if so many counts would hardly share it by chance."""
    factor = int(np.gcd.reduce(counts))
    return factor if (len(counts) - 1) * math.log(factor) > -math.log(_CHANCE) else None


def _excess_count(counts: np.ndarray) -> int | None:
    """A number of occurrences that more rows have than independent draws could give them.

    Whatever their distribution, independent rows occur a Poisson number of times each. With
    N[k] rows occurring k times, k! N[k] is then log-convex, which bounds N[k] by its neighbours.
    """
    rows = np.bincount(counts, minlength=_MOST_REPEATS + 2)[: _MOST_REPEATS + 2]
    times, seen = np.arange(2, _MOST_REPEATS + 1), rows[2:-1]
    generous = rows + np.sqrt(rows) + 1
    bound = np.sqrt((times + 1) / times * generous[1:-2] * generous[3:])
    surprise = seen * np.log(np.maximum(seen, bound) / bound) - (seen - bound)  # Chernoff's.
    found = (seen > bound) & (surprise > -math.log(_CHANCE))
    return int(times[found.argmax()]) if found.any() else None
