"""Rows as mappings from column names to cells, as requests and marks hold them."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxfew.errors import InputError
from jaxfew.estimators.tables.estimator import TableEstimator
from jaxfew.readers import Table
from jaxfew.readers.cells import readings, split_unit
from jaxfew.readers.table import as_text, as_texts, check_size
from jaxfew.service import roles
from jaxfew.service.batches import Rows

Record = Mapping[str, str | float | None]


def _check_marks(name: str, cells: list[Any]) -> None:
    """A column is read with one decimal mark, so the text "4,5" would turn 3.125 into 3125."""
    for cell in cells:
        if isinstance(cell, str) and "," in cell and readings(split_unit(cell)[0]):
            raise InputError(f"column {name!r} mixes numbers with the text {cell!r}; send numbers")


def table_of(records: Sequence[Record]) -> Table:
    """A cell that a row lacks is empty."""
    names = list(dict.fromkeys(itertools.chain.from_iterable(records)))
    check_size(len(records), len(names))
    columns = {}
    for name in names:
        cells = [record.get(name) for record in records]
        # Whole numbers go through text, since floats would round long identifiers.
        measured = all(isinstance(cell, float) for cell in cells)
        if not measured and any(isinstance(cell, float) for cell in cells):
            _check_marks(name, cells)
        columns[name] = np.array(cells) if measured else np.strings.strip(as_texts(cells))
    return Table(columns, np.arange(1, len(records) + 1))


def rows_for(model: TableEstimator[Any], records: Sequence[Record]) -> Rows:
    table = table_of(records)
    # Names that were made up for a model without any still say more than the order of keys.
    named = table.columns.keys() >= set(model.examples_.columns.names)
    return Rows(table if named else roles.match_columns(model, table), model.roles_)


def record_of(batch: Rows, row: int) -> Record:
    """With its measurements already read, so that it needs no other row to be understood."""
    others = [n for n, role in batch.assigned.items() if role in ("identifier", "group")]
    found = zip(others, batch.table.find_all(others), strict=True)
    columns = {name: batch.table.columns[own] for name, own in found if own} | batch.X.columns
    return {
        name: cells.item(row) if name in batch.X.columns else as_text(cells[row])
        for name, cells in columns.items()
    }
