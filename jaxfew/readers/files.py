"""Open each kind of table file with its library."""

import contextlib
import csv
import dataclasses
import functools
import io
import itertools
import os
import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxfew.errors import InputError
from jaxfew.readers import layout
from jaxfew.readers.summaries import drop_summaries
from jaxfew.readers.table import TEXT, Table, as_text, quote_all

_SNIFFED = 2**22
_SPARE_LINES = 1000  # Titles and totals do not count towards a limit on rows.


def _refuse_above(limit: int | None, rows: int, spare: int = 0) -> None:
    if limit is not None and rows > limit + spare:
        raise InputError(f"the table has more than {limit:,} rows, which is the limit; use fewer")


def _grid(numbered: Iterable[tuple[int, Sequence[str]]], separator: str | None) -> layout.Grid:
    blocks, lines, widths, rows = [], [], [], iter(numbered)
    # Python strings take ten times the memory of an array, so only a block of them is held.
    while block := list(itertools.islice(rows, 10_000)):
        lines += [line for line, _ in block]
        widths += [len(row) for _, row in block]
        width = max(1, *widths[-len(block) :])
        padded = [[*row, *[""] * (width - len(row))] for _, row in block]
        blocks.append(np.strings.strip(np.array(padded, TEXT)))
    cells = np.zeros((len(lines), max(widths, default=1) or 1), TEXT)
    for index, part in enumerate(blocks):
        cells[10_000 * index : 10_000 * (index + 1), : part.shape[1]] = part
    return layout.Grid(cells, np.array(lines), np.array(widths), separator)


def _decode(content: bytes) -> Any:
    import charset_normalizer

    found = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"])
    # Bytes are not valid UTF-8 beyond ASCII by chance, however odd its words look.
    decoded = max(
        found, key=lambda m: m.encoding == "utf_8" and m.multi_byte_usage > 0, default=None
    )
    if decoded is None:
        raise InputError("this is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    return decoded


def _separator(text: str) -> str:
    import clevercsv

    if "\0" in text:
        raise InputError("this is not a text table, since it holds NUL characters")
    sample = "".join(itertools.islice(io.StringIO(text[:200_000], newline=None), 40))
    dialect = clevercsv.Detector().detect(sample, delimiters=[",", ";", "\t", "|"])
    if dialect is None:
        raise InputError("cannot tell what separates the columns; save it as CSV")
    return dialect.delimiter or ","


def _records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        yield from ((reader.line_num, row) for row in reader)
    except csv.Error as error:
        raise InputError(f"row {reader.line_num}: {error}; look for an unclosed quote") from error


def _read_text(path: Path, limit: int | None) -> layout.Grid:
    if limit is not None:
        with path.open("rb") as file:
            filled = (line for line in file if re.search(rb"\d", line))
            count = sum(1 for _ in itertools.islice(filled, 4 * (limit + _SPARE_LINES)))
        _refuse_above(limit, count // 2, _SPARE_LINES)  # A quoted cell may span lines.
    text = str(_decode(path.read_bytes()))
    separator = _separator(text)
    return _grid(_records(io.StringIO(text, newline=""), separator), separator)


def _holds_numbers(sheet: Any) -> bool:
    return any(type(cell) in (int, float) for row in sheet.to_python(nrows=60) for cell in row)


def _read_sheet(path: Path, sheet: str | None, limit: int | None) -> layout.Grid:
    import python_calamine as calamine

    try:
        with path.open("rb") as file:
            book = calamine.load_workbook(file)
        load = functools.partial(book.get_sheet_by_name, load_merged_cells=False)
        sheets = {each.name: each.visible for each in book.sheets_metadata}
        if sheet is None:
            shown = [name for name in sheets if sheets[name] == calamine.SheetVisibleEnum.Visible]
            chosen = [name for name in shown if load(name).height]
            # A sheet of remarks holds no numbers.
            chosen = [name for name in chosen if _holds_numbers(load(name))] or chosen
        else:
            chosen = [name for name in sheets if name.casefold() == sheet.casefold()]
        if len(chosen) != 1:
            raise InputError(f"choose one of the sheets {quote_all(sheets)} with --sheet")
        cells = load(chosen[0])
        _refuse_above(limit, cells.height, _SPARE_LINES)
        rows = cells.to_python(skip_empty_area=False, preserve_errors=True)
    except calamine.CalamineError as error:
        raise InputError(f"cannot read the workbook: {error}") from error

    def show(cell: object) -> str:
        if isinstance(cell, calamine.CellError):
            return cell.value
        text = as_text(cell)
        # A stored number is never in doubt, so 1.234 must not look like thousands.
        return (
            text + "0"
            if isinstance(cell, float) and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text)
            else text
        )

    return _grid(enumerate(([show(cell) for cell in row] for row in rows), start=1), None)


@contextlib.contextmanager
def _opened_parquet(path: Path) -> Iterator[Any]:
    from pyarrow import ArrowException, parquet

    try:
        with parquet.ParquetFile(path) as file:
            yield file
    except (ArrowException, UnicodeDecodeError) as error:
        raise InputError(f"cannot read the Parquet file: {error}") from error


def _read_parquet(path: Path, limit: int | None) -> Table:
    with _opened_parquet(path) as file:
        _refuse_above(limit, file.metadata.num_rows)
        return drop_summaries(_from_arrow(file.read(), 0))


def _from_arrow(rows: Any, before: int) -> Table:
    frame = rows.to_pandas()
    frame = frame.reset_index(drop=frame.index.names == [None])
    return Table.from_frame(frame.set_axis(frame.index + before + 1))


def _read_arrays(
    path: Path, key: str | None, limit: int | None, rows: slice = slice(None)
) -> Table:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        arrays = {"X": loaded} if isinstance(loaded, np.ndarray) else loaded
        chosen = [name for name in arrays if name.casefold() == (key or "x").casefold()]
        chosen = chosen if chosen or key else list(arrays)
        if len(chosen) != 1:
            raise InputError(f"choose one of the arrays {quote_all(arrays)} with --sheet")
        array, labels = arrays[chosen[0]], arrays.get("y") if chosen != ["y"] else None
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, ValueError) as error:
        raise InputError("cannot read the arrays: they are damaged, or are not numbers") from error
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiub":
        raise InputError(f"expected rows of numbers, but found {array.dtype} of {array.shape}")
    _refuse_above(limit, len(array))
    table = Table.from_array(
        np.array(array.reshape(len(array), -1)[rows] if array.size else array.reshape(0, 1), float)
    )
    if labels is not None and labels.size == len(array):
        table.columns["label"] = np.array(list(map(as_text, labels.ravel()[rows].tolist())), TEXT)
    return dataclasses.replace(table, rows=table.rows + (rows.start or 0) + 1)


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    expected: Sequence[str] = (),
    limit: int | None = None,
) -> Table:
    """Read CSV, TSV, Parquet, a workbook, or npy/npz. Estimators accept the result.

    Args:
        path: The extension tells the format. Anything unknown is read as text.
        sheet: Which sheet of a workbook, or which array of an npz file.
        decimal: "." or ",", for numbers such as 1,234 that could be read both ways.
        expected: Column names that help to find the header.
        limit: Refuse more rows than this, before reading them where the format allows.

    Raises:
        InputError: With the cause, and the row and column where there is one.
    """
    path = Path(path)
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}")
    match path.suffix.casefold():
        case ".parquet" | ".pq":
            table = _read_parquet(path, limit)
        case ".npy" | ".npz":
            table = _read_arrays(path, sheet, limit)
        case ".xlsx" | ".xlsm" | ".xls" | ".ods":
            table = layout.to_table(_read_sheet(path, sheet, limit), list(expected))
        case _:
            table = layout.to_table(_read_text(path, limit), list(expected))
    if not len(table):
        raise InputError("the table has no rows below its header")
    _refuse_above(limit, len(table))
    return dataclasses.replace(table, decimal=decimal or table.decimal)


def _text_blocks(path: Path, expected: list[str], cells: int) -> Iterator[Table]:
    with path.open("rb") as file:
        start = file.read(_SNIFFED)
        # Whole lines, so that no character is cut. Only UTF-16 has zeros, two bytes to each.
        decoded = _decode(start if b"\0" in start else start + file.readline())
    separator, encoding = _separator(str(decoded)), decoded.encoding.replace("utf_8", "utf_8_sig")
    try:
        with path.open(encoding=encoding, newline="") as lines:
            records = _records(lines, separator)
            block = list(itertools.islice(records, _SPARE_LINES))
            size, shape = max(cells // max(len(row) for _, row in block), 1), None
            while block := block + list(itertools.islice(records, size)):
                table, shape = layout.to_block(_grid(block, separator), expected, shape)
                block = []
                yield table
    except UnicodeDecodeError as error:
        raise InputError(
            "the file starts as UTF-8 and goes on otherwise; save it as UTF-8"
        ) from error


def read_blocks(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    expected: Sequence[str] = (),
    cells: int = 1_000_000,
) -> Iterator[Table]:
    """`read_table` in blocks of about so many cells, for a file of any size.

    Text, Parquet and npy are streamed. Workbooks and npz files come whole.
    """
    path = Path(path)
    match path.suffix.casefold():
        case ".parquet" | ".pq":
            blocks = _parquet_blocks(path, cells)
        case ".npy":
            size = max(cells // len(_read_arrays(path, sheet, None, slice(1)).columns), 1)
            starts = range(0, len(np.load(path, mmap_mode="r")), size)
            blocks = (_read_arrays(path, sheet, None, slice(at, at + size)) for at in starts)
        case ".npz" | ".xlsx" | ".xlsm" | ".xls" | ".ods":
            blocks = iter([read_table(path, sheet=sheet, expected=expected)])
        case _:
            blocks = _text_blocks(path, list(expected), cells)
    return (
        dataclasses.replace(each, decimal=decimal or each.decimal) for each in blocks if len(each)
    )


def _parquet_blocks(path: Path, cells: int) -> Iterator[Table]:
    with _opened_parquet(path) as file:
        before = 0
        for batch in file.iter_batches(max(cells // file.metadata.num_columns, 1)):
            yield _from_arrow(batch, before)
            before += len(batch)
