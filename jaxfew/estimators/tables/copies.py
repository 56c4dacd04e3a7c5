"""Tell copies of a row from the ties that independent, coarse rows produce anyway.

Left out one at a time, copies would explain each other, and every new row would look novel.
"""

import numpy as np

from jaxfew.oneclass import ties


def number_rows(values: np.ndarray) -> np.ndarray:
    """For each row, the position of the first row that equals it."""
    plain = np.ascontiguousarray(values + 0.0)
    plain[np.isnan(plain)] = np.nan  # Neither -0.0 nor a NaN with other bits is another value.
    first: dict[bytes, int] = {}
    rows = plain.view(f"V{plain.itemsize * plain.shape[1]}").ravel().tolist()
    return np.fromiter(map(first.setdefault, rows, range(len(rows)), strict=True), int, len(rows))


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
    if ties.too_fine_to_tie(values[distinct]):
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
    times = ties.common_factor(runs) or ties.common_factor(counts) or ties.excess_count(counts) or 1
    order = np.argsort(first, kind="stable")
    rank = np.arange(len(first)) - np.searchsorted(first[order], first[order])
    return np.sort(order[rank % times == 0])
