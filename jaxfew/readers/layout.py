"""Find the header and the examples among titles, units, blank rows and totals."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxfew.errors import InputError
from jaxfew.readers import cells
from jaxfew.readers.summaries import drop_summaries
from jaxfew.readers.table import Table, fold

_SPACED = re.compile(r"[-+.\deE]+(?: +[-+.\deE]+)+")
_HEAD = 60  # The layout is judged from this many rows.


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
    even = len(first) >= 3 + (abs(steps[0, 0]) != 1) and np.ptp(steps[0]) <= 0.01 * abs(steps[0, 0])
    outside = np.mean(~((rest <= first).any(axis=0) & (rest >= first).any(axis=0))) > 0.9
    if counting:
        return bool(whole or len(first) >= 3)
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
        stray = word[below].sum() == 1 and filled[below, ~numeric].any()
        measured = _where(cells.looks_measured, head[below, word[below]]).all()
        return below + int(not (stray or measured))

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
    if not (wide & wordy).any():  # With no header in sight, a flawed example is not one either.
        low, high = (f.reduce(values[lower], axis=0) for f in (np.fmin, np.fmax))
        usual = numeric & (abs(values - (low + high) / 2) <= 2 * (high - low))
        example |= wide & usual.any(axis=1)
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
    fields = np.median(grid.widths[:_HEAD][lower])

    def merit(row: int) -> tuple[bool, bool, int, int]:
        distinct = len(set(head[row])) - int("" in head[row, 1:])
        # Of two equal rows the lower is the header, unless it is as terse as units are.
        terse = np.median(np.strings.str_len(head[row, numeric])) <= 3 or "[" in "".join(head[row])
        return wordy[row], grid.widths[row] == fields, distinct, -row if terse else row

    header = max(above.tolist(), key=merit)
    return header, after(header)


def _decimal(body: np.ndarray, separator: str | None) -> str | None:
    sample = body[:: max(1, len(body) // 100), :: max(1, body.shape[1] // 30)]
    marks = cells.decimal_marks(np.unique(sample))
    if len(marks) == 1:
        return marks.pop()
    # Semicolons, or 987 above 1.234, suggest a country in which 1.234 is a whole number.
    hundreds = np.strings.isdigit(sample) & (np.strings.str_len(sample) == 3)
    mixed = hundreds.any(axis=0) & (np.strings.find(sample, ".") > 0).any(axis=0)
    return "?" if marks or separator == ";" or (separator and mixed.any()) else None


def _check_widths(grid: Grid, width: int, fields: int) -> None:
    """A line with too many or too few fields has its values under the wrong names."""
    wrong = (grid.cells[:, width:] != "").any(axis=1) | (grid.widths < fields)
    if wrong.any():
        row = int(np.argmax(wrong))
        raise InputError(
            f"row {grid.lines[row]} has {grid.widths[row]} fields where {width} are expected; "
            "look for a missing value, or a separator inside one"
        )


def _take(grid: Grid, rows: np.ndarray | slice) -> Grid:
    return Grid(grid.cells[rows], grid.lines[rows], grid.widths[rows], grid.separator)


class Header(NamedTuple):
    """What the top of a table says about all of its rows."""

    cells: np.ndarray
    width: int
    used: np.ndarray
    named: bool
    decimal: str | None


def _refuse_split_decimals(body: Grid) -> None:
    """3,05 and 12,7 without a header look like two columns, but nobody writes 5 as 05."""
    whole, fraction = body.cells[:, 0], body.cells[:, 1]
    digits = np.strings.isdigit(np.strings.lstrip(whole, "+-")) & np.strings.isdigit(fraction)
    padded = np.strings.startswith(fraction, "0") & (np.strings.str_len(fraction) > 1)
    if digits.all() and padded.any():
        row = np.argmax(padded)
        raise InputError(
            f"row {body.lines[row]}: {whole[row]},{fraction[row]} may be two columns, or one with "
            "a decimal comma; name both columns, or quote the numbers"
        )


def _split(grid: Grid, expected: list[str]) -> tuple[Header, Grid, list[str]]:
    """The header, the rows below it, and notes on what was passed over."""
    if not len(grid.cells):
        raise InputError("the file is empty")
    header, start = _find_header(grid, expected)
    skipped = [line for row, line in enumerate(grid.lines[:start].tolist()) if row != header]
    if header is None and skipped and grid.lines[start] == skipped[-1] + 1:
        raise InputError(
            f"row {skipped[-1]} may be a title or a header with too few names; "
            "give each column a name, and quote numbers that contain the separator"
        )
    body, row = _take(grid, slice(start, None)), start if header is None else header
    top, width = grid.cells[row], int(grid.widths[row])
    used = np.flatnonzero((top != "") | (body.cells != "").any(axis=0))
    used = used[used < width]
    if len(used) == 1 and len(body.cells) and all(map(_SPACED.fullmatch, body.cells[:9, used[0]])):
        raise InputError(
            "numbers seem to be separated by spaces; save the table with commas or tabs"
        )
    if header is None and grid.separator == "," and width == 2:
        _refuse_split_decimals(body)
    notes = [f"left out row {line}: it is a title or holds units" for line in skipped]
    notes += [f"found no header, and read {len(used)} columns"] if header is None else []
    decimal = _decimal(body.cells, grid.separator) if len(body.cells) else None
    return Header(top[:width], width, used, header is not None, decimal), body, notes


def to_block(grid: Grid, expected: list[str], header: Header | None) -> tuple[Table, Header]:
    """`to_table`, for a grid that continues one with this header, if one is given."""
    body, notes = _take(grid, (grid.cells != "").any(axis=1)), list[str]()
    if header is None:
        header, body, notes = _split(body, expected)
    top, width, used, named, decimal = header
    missing = np.zeros((len(body.cells), max(width - body.cells.shape[1], 0)), body.cells.dtype)
    body = body._replace(cells=np.hstack([body.cells, missing])) if missing.shape[1] else body
    names = [f"x{index}" for index in range(len(used))]
    if named:
        names = [top[index].removeprefix("# ") or f"column {index + 1}" for index in used]
    fields = {"rows": body.lines, "named": named, "decimal": decimal, "notes": tuple(notes)}
    table = Table.from_columns(names, body.cells[:, used].T, **fields)
    repeated = (body.cells[:, :width] == top).all(axis=1) & named
    short = (body.widths == 1) & (len(used) > 1)
    footer = np.logical_and.accumulate(short[::-1])[::-1]
    footer[footer] = [not cells.readings(cell) for cell in body.cells[footer, 0]]
    table = table.keep(~footer, "it is a note below the table")
    table = drop_summaries(table.keep(~repeated[~footer], "it repeats the header"))
    _check_widths(_take(body, np.isin(body.lines, table.rows)), width, int(used[-1]) + 1)
    return table, header


def to_table(grid: Grid, expected: list[str]) -> Table:
    """The table in a grid. `expected` column names help to recognise the header."""
    return to_block(grid, expected, None)[0]
