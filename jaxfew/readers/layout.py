"""Find the header and the examples among titles, units, blank rows and totals."""

import dataclasses
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxfew.readers import cells
from jaxfew.readers.table import TEXT, Table, fold

_HEAD = 60  # The layout is judged from this many rows.
_TOTAL = re.compile(r"((grand |sub-? ?)?totals?|totale|sum|summe|gesamt|suma|somme):?")
_STATISTIC = re.compile(r"(mean|average|avg|mittelwert|moyenne):?")


class Grid(NamedTuple):
    """Cells as text, before anything is known about their roles."""

    cells: np.ndarray
    lines: np.ndarray
    widths: np.ndarray
    """How many fields each line had before it was padded."""
    separator: str | None = None


def _value(cell: str) -> float:
    return min(cells.readings(cell).values(), key=abs, default=np.nan)


def _values(texts: np.ndarray) -> np.ndarray:
    return np.vectorize(_value, otypes=[float])(texts.astype(object))


def _is_axis(values: np.ndarray) -> bool:
    """Whether the first row holds numeric column names, such as wavelengths or years."""
    first, rest = values[0], values[1:]
    steps = np.diff(values, axis=1)
    if len(first) < 2 or not len(rest) or not ((steps[0] > 0).all() or (steps[0] < 0).all()):
        return False
    whole = not (first % 1).any() and (rest % 1 > 0).any()
    counting = first[0] == 0 and (steps[0] == 1).all() and not (steps[1] == 1).all()
    even = len(first) >= 4 and np.ptp(steps[0]) <= 0.01 * abs(steps[0, 0])
    outside = np.mean(~((rest <= first).any(axis=0) & (rest >= first).any(axis=0))) > 0.9
    if counting:
        return bool(whole or len(first) >= 4)
    return bool(outside and (whole or even or (len(first) >= 8 and len(rest) >= 3)))


def _where(test: Callable[[str], bool], texts: np.ndarray) -> np.ndarray:
    return np.vectorize(test, otypes=[bool])(texts.astype(object))


def _find_header(grid: Grid, expected: list[str]) -> tuple[int | None, int]:
    """The index of the header, if there is one, and that of the first example."""
    head = grid.cells[:_HEAD]
    if head.shape[1] > 64:  # A wide table shows its layout in its outer columns.
        head = np.hstack([head[:, :48], head[:, -16:]])
    values, filled, lower = _values(head), head != "", slice(len(head) // 2, None)
    number = ~np.isnan(values)
    numeric = 2 * number[lower].sum(axis=0) > filled[lower].sum(axis=0)
    word = ~number & numeric
    word[word] = ~_where(cells.is_gap, head[word])
    wordy = 2 * word.sum(axis=1) > filled[:, numeric].sum(axis=1)

    def after(header: int) -> int:
        """Passes over a row of units, but not over an example with one stray word."""
        below = header + 1
        if below + 1 >= len(head) or number[below, numeric].any():
            return below
        if not word[below].any():
            return below + int(set(head[below]) <= {"", "-"})
        return below + int(not _where(cells.looks_measured, head[below, word[below]]).all())

    if wanted := {fold(name) for name in expected}:
        matches = [len(wanted.intersection(map(fold, row))) for row in grid.cells[:20]]
        if 2 * max(matches) > len(wanted):
            return int(np.argmax(matches)), after(int(np.argmax(matches)))
    # The column of an index has no name, which does not make the header a title.
    spanned = filled.sum(axis=1) + (~filled[:, 0] & filled[:, 1:2].any(axis=1))
    typical = np.median(filled[lower].sum(axis=1))
    wide = (2 * spanned > typical) | (grid.widths[:_HEAD].max() == 1)
    # Export details such as "Rows,25" hold numbers too, but in shorter lines than examples.
    example = wide & number[:, numeric].any(axis=1) & ~word.any(axis=1)
    example &= grid.widths[:_HEAD] >= np.median(grid.widths[:_HEAD][lower])
    example &= spanned > min(2, typical - 1)
    first = int(np.argmax(example)) if example.any() else len(head)
    above = np.flatnonzero(wide[:first])
    if not len(above):
        is_axis = example.any() and _is_axis(values[example][:, numeric])
        return (first, after(first)) if is_axis else (None, first % len(head))
    if not numeric.any():
        return int(above[0]), int(above[0]) + 1
    spaced = [row for row in above[1:] if grid.lines[row] > grid.lines[row - 1] + 1 and wordy[row]]
    above = above[above >= spaced[-1]] if spaced and first < 20 else above
    # Group names and units repeat or leave gaps, so the header has the most distinct cells.
    distinct = {row: len(set(head[row])) - int("" in head[row, 1:]) for row in above}
    header = int(max(above, key=lambda row: (wordy[row], distinct[row])))
    return header, after(header)


def _is_summary(table: Table, row: int, label: str) -> bool:
    """Whether a row sums or averages those above it."""
    if _TOTAL.fullmatch(label):
        return True
    statistic = _STATISTIC.fullmatch(label) is not None
    # Zeros, or a lone 1, can equal their column's sum by chance.
    exceeds, many = statistic, len(table.columns) > 2
    for name, column in table.columns.items():
        cell = column[row]
        if np.isnan(claimed := _value(cell) if column.dtype == TEXT else cell):
            continue
        try:
            values = cells.numbers(table.select([name]).keep(np.arange(len(table)) <= row), name)
        except ValueError:
            return False
        above, claimed = values[:-1][~np.isnan(values[:-1])], values[-1]
        rounding = 0.005 if claimed == round(claimed, 2) else 0
        if len(above) < 3 or not np.isclose(
            above.mean() if statistic else above.sum(), claimed, rtol=1e-4, atol=rounding
        ):
            return False
        exceeds |= abs(claimed) > np.abs(above).max() or (many and claimed % 1 > 0)
    return bool(exceeds)


def drop_summaries(table: Table) -> Table:
    """Leave out totals and averages: labelled ones anywhere, and a bare sum at the end."""
    labels = {len(table) - 1: ""} if len(table) else {}
    for column in list(table.columns.values())[:3]:
        if column.dtype != TEXT:
            continue
        distinct, counts = np.unique(column[np.strings.str_len(column) <= 12], return_counts=True)
        for cell, count in zip(distinct, counts, strict=True):
            label = cell.casefold()
            # A word that many rows carry is a category.
            rare = count == 1 or label.startswith("sub")
            if rare and (_TOTAL.fullmatch(label) or _STATISTIC.fullmatch(label)):
                labels |= dict.fromkeys(np.flatnonzero(column == cell).tolist(), label)
    kept = np.ones(len(table), bool)
    dated = [name for name, column in table.columns.items() if column.dtype.kind == "M"]
    rest = table.select(name for name in table.columns if name not in dated)
    for row, label in sorted(labels.items()):
        kept[row] = not _is_summary(rest.keep(kept), int(kept[:row].sum()), label)
    return table.keep(kept, "it sums up other rows")


def _decimal(body: np.ndarray, separator: str | None) -> str | None:
    sample = body[:: max(1, len(body) // 100), :: max(1, body.shape[1] // 30)]
    marks = cells.decimal_marks(np.unique(sample))
    if len(marks) == 1:
        return marks.pop()
    # Semicolons suggest a country in which 1.234 is a whole number.
    return "?" if marks or separator == ";" else None


def _check_widths(grid: Grid, width: int, fields: int) -> None:
    """A line with too many or too few fields has its values under the wrong names."""
    wrong = (grid.cells[:, width:] != "").any(axis=1) | (grid.widths < fields)
    if wrong.any():
        row = int(np.argmax(wrong))
        raise ValueError(
            f"row {grid.lines[row]} has {grid.widths[row]} fields where {width} are expected; "
            "look for a missing value, or a separator inside one"
        )


def _take(grid: Grid, rows: np.ndarray | slice) -> Grid:
    return Grid(grid.cells[rows], grid.lines[rows], grid.widths[rows], grid.separator)


def to_table(grid: Grid, expected: list[str]) -> Table:
    """The table in a grid. `expected` column names help to recognise the header."""
    grid = _take(grid, (grid.cells != "").any(axis=1))
    if not len(grid.cells):
        raise ValueError("the file is empty")
    header, start = _find_header(grid, expected)
    skipped = [line for row, line in enumerate(grid.lines[:start].tolist()) if row != header]
    if header is None and skipped and grid.lines[start] == skipped[-1] + 1:
        raise ValueError(
            f"row {skipped[-1]} may be a title or a header with too few names; "
            "give each column a name, and quote numbers that contain the separator"
        )
    body = _take(grid, slice(start, None))
    top = grid.cells[start if header is None else header]
    width = int(grid.widths[start if header is None else header])
    used = np.flatnonzero((top != "") | (body.cells != "").any(axis=0))
    used = used[used < width]
    names = [f"x{index}" for index in range(len(used))]
    if header is not None:
        names = [top[index].removeprefix("# ") or f"column {index + 1}" for index in used]
    table = Table.from_columns(
        names,
        body.cells[:, used].T,
        rows=body.lines,
        named=header is not None,
        decimal=_decimal(body.cells, grid.separator) if len(body.cells) else None,
    )
    table = dataclasses.replace(
        table, notes=tuple(f"left out row {line}: it is a title or holds units" for line in skipped)
    )
    repeated = (body.cells == top).all(axis=1) & (header is not None)
    short = (body.widths == 1) & (len(used) > 1)
    footer = np.logical_and.accumulate(short[::-1])[::-1]
    footer[footer] = [not cells.readings(cell) for cell in body.cells[footer, 0]]
    table = table.keep(~footer, "it is a note below the table")
    table = drop_summaries(table.keep(~repeated[~footer], "it repeats the header"))
    _check_widths(_take(body, np.isin(body.lines, table.rows)), width, used[-1] + 1)
    return table
