"""A list of files with their labels, as `suggest` writes one. It stands in for subfolders."""

from pathlib import Path

from jaxfew.errors import InputError
from jaxfew.readers import read_table
from jaxfew.readers.table import fold, tidy
from jaxfew.service.notes import note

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
    if list(map(fold, table.columns)) != _COLUMNS:
        return None
    pairs = zip(*(table.text(name).tolist() for name in table.columns), strict=True)
    return {path.parent / item: tidy(label) for item, label in pairs}


def note_unlabelled(labelled: int, total: int) -> None:
    if not labelled:
        raise InputError("none of these suggestions has a label yet; fill in at least one")
    if labelled < total:
        note(f"left out {total - labelled:,} of the {total:,} suggestions, which have no label")
