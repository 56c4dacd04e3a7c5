"""Recognise rows that sum up the examples, or state their limits."""

import functools
import re
from collections.abc import Callable

import numpy as np

from jaxfew.readers import cells
from jaxfew.readers.table import TEXT, Table

_TOTAL = r"(?:grand |sub-? ?)?totals?|totale|sum|summe|zwischensumme|gesamt\w*|suma|somme"
_STATISTICS: dict[str, list[Callable[[np.ndarray], float]]] = {
    _TOTAL: [np.sum],
    r"mean|average|avg|mittelwert|durchschnitt|moyenne": [np.mean],
    r"median": [np.median],
    r"min|minimum": [np.min],
    r"max|maximum": [np.max],
    r"sd|std|stdev|stddev|deviation": [np.std, functools.partial(np.std, ddof=1)],
    r"count|n": [len],
}
_LIMITS = r"usl|lsl|nominal|tolerance|(?:upper|lower) (?:spec )?limit"
_ANY = re.compile(rf"\b(?:{'|'.join([*_STATISTICS, _LIMITS])})\b")
_MOST_LABELLED = 200  # More rows than this with one such word are a category.


def _labels(table: Table) -> dict[int, str]:
    found: dict[int, str] = {}
    for column in list(table.columns.values())[:3]:
        if column.dtype != TEXT:
            continue
        words = column[~np.strings.isdigit(np.strings.lstrip(column, "+-").astype("U1"))]
        for cell, count in zip(*np.unique(words, return_counts=True), strict=True):
            if count <= _MOST_LABELLED and len(cell) <= 40 and _ANY.search(cell.casefold()):
                found |= dict.fromkeys(np.flatnonzero(column == cell).tolist(), cell.casefold())
    return found


def _rounding(value: float) -> float:
    """Half a unit of the last decimal shown."""
    decimals = next((count for count in range(6) if round(value, count) == value), 6)
    return 0.501 * 10.0**-decimals


def drop_summaries(table: Table) -> Table:
    """Leave out labelled rows whose arithmetic adds up, and a total at the end."""

    @functools.cache
    def numbers(name: str) -> np.ndarray:
        try:
            return cells.numbers(table, name)
        except ValueError:
            return np.full(len(table), np.nan)

    def states(row: int, statistic: Callable[[np.ndarray], float], rows: np.ndarray) -> bool:
        telling, worded = 0, False
        for name in table.columns:
            claimed, values = numbers(name)[row], numbers(name)[rows]
            values = values[~np.isnan(values)]
            if np.isnan(claimed):
                worded |= table.columns[name].dtype == TEXT and table.columns[name][row] != ""
                continue
            # With no label and few columns, rounding would let an example match by chance.
            exact = row not in labels and (claimed % 1 == 0 or len(table.columns) < 4)
            slack = 1e-9 if exact else _rounding(claimed)
            if len(values) < 2 or not np.isclose(statistic(values), claimed, 1e-6, slack):
                return False
            # Zeros, or a lone 1, can equal their column's sum by chance.
            unique = claimed % 1 > 0 or abs(claimed) > np.abs(values).max()
            telling += row in labels or bool(unique and len(values) >= 3)
        # A row with a name of its own is an example, unless several columns add up.
        return telling > (worded and row not in labels)

    labels, kept, block = _labels(table), np.ones(len(table), bool), 0
    last = max(
        (row for row in range(len(table) - 1, -1, -1)[:300] if row not in labels), default=-1
    )
    for row in sorted({*labels, len(table) - 1} - {-1}):
        label, above = labels.get(row, "total"), np.flatnonzero(kept[:row])
        alone = list(labels.values()).count(label) == 1
        candidates = [
            statistic
            for words, statistics in _STATISTICS.items()
            for statistic in statistics
            # Among the examples, only a sum is unlikely to match by chance.
            if re.search(rf"\b(?:{words})\b", label) and (words is _TOTAL or (alone and row > last))
        ]
        evident = alone and re.fullmatch(rf"(?:{_TOTAL if row > last else _LIMITS}):?", label)
        # Without limits beside it, "nominal" may well name an example.
        evident = None if label.startswith("nominal") and len(labels) == 1 else evident
        spans = above, above[above >= block]
        if evident or any(states(row, each, span) for each in candidates for span in spans):
            kept[row], block = False, row
    return table.keep(kept, "it sums up other rows, or holds their limits")
