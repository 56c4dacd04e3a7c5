"""Decide what each column is for."""

import re
from typing import Literal

import numpy as np

from jaxfew.readers import cells
from jaxfew.readers.table import TEXT, Table, fold

Role = Literal["number", "category", "identifier", "date", "text", "empty"]

MOST_CATEGORIES = 100

_IDENTIFIER = {"id", "uuid", "guid", "identifier", "serial", "sku"}
_NUMBERING = {"no", "nr", "num", "number", "#", "index", "idx", "key", "row", "item", "name"}
_NUMBERING |= {"sample", "specimen", "part", "run", "lot", "batch", "barcode", "order", "unnamed"}
_DATE = {"date", "datetime", "timestamp", "datum"}


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|#", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def _numeric_role(values: np.ndarray, words: list[str]) -> Role:
    filled = values[~np.isnan(values)]
    if not len(filled):
        return "empty"
    rising = len(filled) >= 5 and (np.diff(filled) > 0).all()
    # Spreadsheet days, yyyymmdd, and seconds or milliseconds since 1970.
    spans = (2e4, 8e4), (1.9e7, 2.1e7), (1e9, 3e9), (1e12, 3e12)
    dated = any(low <= filled.min() and filled.max() < high for low, high in spans)
    clock = words[:1] == ["time"] and len(words) <= 2 and rising
    if (
        (dated and {*_DATE, "ts", "at", "time"} & {*words[:1], *words[-1:]})
        or clock
        or words == ["timestamp"]
    ):
        return "date"
    if (filled % 1).any():
        return "number"  # Even under the name "ID", which may be an inner diameter.
    distinct = len(np.unique(filled)) == len(filled)
    counter = rising and (np.diff(filled) == 1).all()
    return "identifier" if counter or _names_rows(words, distinct) else "number"


def _names_rows(words: list[str], distinct: bool) -> bool:
    numbered = len(words) > 1 and words[-1] in ("no", "nr", "#")
    known = bool(words) and set(words) <= _NUMBERING | _IDENTIFIER and (distinct or len(words) > 1)
    return numbered or known or bool(_IDENTIFIER & set(words[-1:])) or words[:1] == ["id"]


def role(table: Table, name: str) -> Role:
    """What a column seems to be, from its name and its cells."""
    column, words = table.columns[name], _words(name)
    if column.dtype.kind == "M":
        return "date"
    if name in table.categorical:
        return "category"
    if cells.holds_numbers(table, name):
        try:
            return _numeric_role(cells.numbers(table, name), words)
        except ValueError:
            if column.dtype != TEXT:
                raise
    filled = column[column != ""]
    distinct = np.unique(filled)
    dated = [cells.is_date(cell) for cell in distinct[:200] if not cells.is_gap(cell)]
    if _DATE & set(words[-1:]) or 2 * sum(dated) > len(dated):
        return "date"
    if _names_rows(words, len(distinct) == len(filled)):
        return "identifier"
    if cells.holds_numbers(table, name):
        return "number"  # Reading it will name the cell that is not one.
    if len(filled) >= 3 and len(distinct) > 0.8 * len(filled):
        return "identifier" if len(filled) == len(column) else "text"
    return "text" if len(distinct) > MOST_CATEGORIES else "category"
