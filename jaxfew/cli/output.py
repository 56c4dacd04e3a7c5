"""Results as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jaxfew.store.files import write_atomically

_NUMBER = re.compile(r"[+-]?[\d.,]+(e[+-]?\d+)?", re.IGNORECASE)
_FORMULA_STARTS = tuple("=+-@\t\r\n\uff1d\uff0b\uff0d\uff20")


def shown(cell: str | float) -> str:
    return f"{cell:.7g}" if isinstance(cell, float) else cell


def _inert(cell: str | float) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    if isinstance(cell, float):
        return shown(cell)
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(cell) else cell


def figures(values: Iterable[float]) -> list[str]:
    return [f"{value:.7g}" for value in values]


def as_csv(results: dict[str, Any], carried: dict[str, Any], header: bool = True) -> bytes:
    names = [*results, *(f"input_{n}" if n.casefold() in results else n for n in carried)]
    rows = zip(*results.values(), *carried.values(), strict=True)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([map(_inert, names)] if header else [])
    writer.writerows(map(_inert, row) for row in rows)
    return text.getvalue().encode(errors="backslashreplace")  # For file names that are not UTF-8.


def write(pieces: Iterable[bytes], path: Path | None) -> None:
    if path is None:
        for piece in pieces:
            sys.stdout.buffer.write(piece)
            sys.stdout.buffer.flush()
    elif path.exists() and not path.is_file():
        with path.open("wb") as file:  # A pipe or a device must not be replaced.
            file.writelines(pieces)
    else:
        write_atomically(path, pieces)
