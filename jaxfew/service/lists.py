"""A list of files with their labels, as `suggest` writes one. It stands in for subfolders."""

import itertools
import shutil
from pathlib import Path

from jaxfew.errors import InputError
from jaxfew.readers import read_table
from jaxfew.readers.cells import holds_numbers
from jaxfew.readers.table import fold, tidy
from jaxfew.service.notes import note
from jaxfew.store.writing import is_stream

_COLUMNS = ["item", "label"]
_MOST_BYTES = 2**18  # Every table is tested, so large ones must not be read twice.


def read_list(path: Path) -> dict[Path, str] | None:
    """Each file with its label, or None if this is no such list."""
    if not path.is_file() or path.stat().st_size > _MOST_BYTES:
        return None
    try:
        table = read_table(path, expected=_COLUMNS, text=_COLUMNS, every_row=True)
    except InputError:
        return None
    names = list(table.columns)
    if list(map(fold, names[:2])) != _COLUMNS:
        return None
    items, labels = (table.text(name).tolist() for name in names[:2])
    # Further columns beside the paths that `suggest` wrote are comments, unless they hold numbers.
    others = [name for name in names[2:] if any(table.text(name).tolist())]
    numbers = any(holds_numbers(table, name) for name in others)
    if others and (numbers or not all(Path(item).is_absolute() for item in items)):
        return None
    return {path.parent / item: tidy(label) for item, label in zip(items, labels, strict=True)}


def keep_labels(path: Path | None) -> None:
    """Copy a table that is about to be replaced, if somebody has typed labels into it."""
    if path is None or not path.is_file() or is_stream(path):
        return
    try:
        table = read_table(path, every_row=True)
    except InputError:
        return
    if any(table.text(table.find("label") or next(iter(table.columns))).tolist()):
        copies = (path.with_stem(f"{path.stem}.{number}") for number in itertools.count(1))
        shutil.copy2(path, copy := next(each for each in copies if not each.exists()))
        note(f"{path} held labels, so it was first copied to {copy}")


def note_unlabelled(labelled: int, total: int) -> None:
    if not labelled:
        raise InputError("none of these suggestions has a label yet; fill in at least one")
    if labelled < total:
        note(f"left out {total - labelled:,} of the {total:,} suggestions, which have no label")
