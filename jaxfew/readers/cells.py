"""What a cell means: a number in some convention, a date, a gap or a word."""

import contextlib
import re
from collections.abc import Iterable

import numpy as np

from jaxfew.errors import InputError
from jaxfew.readers.table import TEXT, Table, tidy

_GAPS = {"", "na", "n/a", "n.a.", "#n/a", "nan", "<na>", "null", "none", "-", "--", "?"}
_WORDS = {"true": 1.0, "false": 0.0, "inf": np.inf, "+inf": np.inf, "-inf": -np.inf}
_WORDS |= {"infinity": np.inf, "-infinity": -np.inf, "∞": np.inf, "-∞": -np.inf}
_DASHES = str.maketrans(
    "\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}\N{RIGHT SINGLE QUOTATION MARK}", "---'"
)


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_OTHER_NEGATIVES = re.compile(r"\((\d[^()]*)\)|(\d[\d., ']*)-")
_WITH_UNIT = re.compile(
    r"(?:[<>≤≥~≈$€£¥]=? ?)?[+-]?[$€£¥]?[.,]?\d[\d., ']*(?:[^\d_-]{1,10}\d?)?"
    r"|[a-z]{1,3}\.? [+-]?\d+[.,]\d+|(?:usd|eur|gbp|chf) ?[\d.,]+"
    r"|[+-]?[\d.,]+ ?(?:±|\+/-) ?[\d.,]+|[+-]?\d\.\d+d[+-]\d+"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:z|utc|gmt|[+-]\d\d:?\d\d)?"
_DAY = (
    r"\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d{4}|\d\d)|(?:19|20)\d\d-[01]\d"
    rf"|(?:[a-z]{{3,9}},? )?(?:\d\d?\.?[ -]{_MONTH}[ -]|{_MONTH}[ -](?:\d\d?,? )?)\d{{2,4}}"
)
_DATE = re.compile(rf"(?:{_DAY})(?:(?:t|,? ){_TIME})?|{_TIME}")


def _plain(cell: str) -> str:
    cell = tidy(cell).casefold().translate(_DASHES)
    negative = _OTHER_NEGATIVES.fullmatch(cell)
    return f"-{negative[1] or negative[2]}" if negative else cell


def is_gap(cell: str) -> bool:
    return _plain(cell) in _GAPS


def is_no_category(cell: str) -> bool:
    """A word such as "n/a" stands for an empty cell, but "none" is often a category."""
    return _plain(cell) in _GAPS - {"none"}


def is_date(cell: str) -> bool:
    return _DATE.fullmatch(_plain(cell)) is not None


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that can explain it."""
    cell = _plain(cell)
    if cell in _WORDS:
        return dict.fromkeys(_NUMBER, _WORDS[cell])
    return {
        mark: float(re.sub(rf"[^\de+\-{mark}]", "", cell).replace(",", "."))
        for mark, pattern in _NUMBER.items()
        if pattern.fullmatch(cell)
    }


def looks_measured(cell: str) -> bool:
    """Whether this is a number, perhaps with a unit or a sign such as "<"."""
    return bool(readings(cell) or _WITH_UNIT.fullmatch(_plain(cell)))


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell proves, as "0,5" does and "1,234" does not."""
    return {next(iter(found)) for found in map(readings, cells) if len(found) == 1}


def _plain_numbers(column: np.ndarray) -> np.ndarray | None:
    """The fast way, for a column that Python reads as it stands."""
    if (np.strings.find(column, "_") < 0).all():  # Python would read 1_2 as 12.
        with contextlib.suppress(ValueError):
            return np.where(column == "", "nan", column).astype(float)
    return None


def _parse(table: Table, name: str) -> np.ndarray:
    column = table.columns[name]
    cells, inverse = np.unique(column, return_inverse=True)
    options = [readings(cell) for cell in cells]
    proven = {next(iter(found)) for found in options if len(found) == 1}
    mark = next(iter(proven)) if len(proven) == 1 else table.decimal
    values, problems = np.full(len(cells), np.nan), {}
    for index, (cell, found) in enumerate(zip(cells, options, strict=True)):
        if len(set(found.values())) == 1 and (len(found) == 2 or len(proven) == 1):
            values[index] = next(iter(found.values()))
        elif len(found) == 2 and len(proven) < 2 and mark in found:
            values[index] = found[mark]
        elif len(proven) == 2 and set(found) == {","}:
            problems[index] = "has a decimal comma, but other rows have a decimal point"
        elif "." in found and (len(proven) == 2 or (mark is None and "," not in cell)):
            values[index] = found["."]
        elif found:
            either = " or ".join(f"{value:g}" for value in found.values())
            problems[index] = f"may be {either}; name the decimal mark with --decimal"
        elif not is_gap(cell):
            problems[index] = "is not a number; correct or empty the cell"
    if problems:
        row = int(np.argmax(np.isin(inverse, list(problems))))
        raise cell_error(table, name, row, problems[inverse[row]])
    return values[inverse]


def cell_error(table: Table, name: str, row: int, problem: str) -> InputError:
    cell = table.text(name)[row]
    return InputError(f"row {table.rows[row]}, column {name!r}: {cell[:40]!r} {problem}")


def numbers(table: Table, name: str) -> np.ndarray:
    """A column in float64, with NaN for gaps. An error names the first bad cell."""
    column = table.columns[name]
    if column.dtype.kind == "M":
        raise InputError(f"column {name!r} holds dates; drop it, or turn it into numbers")
    if column.dtype != TEXT:
        values = column.astype(float)
    else:
        fast = _plain_numbers(column) if table.decimal in (".", None) else None
        values = _parse(table, name) if fast is None else fast
    if np.isinf(values).any():
        raise cell_error(table, name, int(np.argmax(np.isinf(values))), "is infinite")
    return values


def holds_numbers(table: Table, name: str) -> bool:
    """Whether the column is meant as measurements, even if some cells are not numbers."""
    column = table.columns[name]
    if name in table.categorical:
        return False
    if column.dtype != TEXT or _plain_numbers(column) is not None:
        return True
    cells, counts = np.unique(column, return_counts=True)
    filled = np.array([not is_gap(cell) for cell in cells])
    measured = np.array([looks_measured(cell) for cell in cells])
    # A few true measurements are enough, as among many cells of "below limit".
    values = [min(found.values(), key=abs) for found in map(readings, cells) if found]
    telling = len(values) >= 3 or any(not value.is_integer() for value in values)
    return telling or bool(2 * counts[measured].sum() >= counts[filled].sum())
