"""The pages of a TIFF file as paths of their own: `scan.tif#2` is the second of `scan.tif`."""

import contextlib
import functools
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jaxfew.errors import InputError

_PAGE = re.compile(r"(.*\.tiff?)#([1-9]\d*)", re.IGNORECASE | re.DOTALL)


def file_of(path: Any) -> Path:
    found = _PAGE.fullmatch(os.fspath(path))
    return Path(found[1] if found else path)


def with_pages(paths: Iterable[Path]) -> list[Path]:
    """Each file or, in place of a TIFF file that has several, its pages."""
    found = []
    for path in paths:
        count = 1
        if path.suffix.casefold() in (".tif", ".tiff"):
            with contextlib.suppress(Exception):  # Reading the file will say what is wrong.
                count = len(_indices(path))
        found += [Path(f"{path}#{page + 1}") for page in range(count)] if count > 1 else [path]
    return found


def index_of(path: Any) -> int:
    """Which of the images in a TIFF file a path means."""
    indices, named = _indices(file_of(path)), _PAGE.fullmatch(os.fspath(path))
    if (int(named[2]) > len(indices)) if named else len(indices) > 1:
        raise InputError(f"it has {len(indices):,} pages; name one, as in {file_of(path).name}#1")
    return indices[int(named[2]) - 1 if named else 0]


def _indices(file: Path) -> list[int]:
    status = file.stat()
    return _read_indices(file.absolute(), (status.st_ino, status.st_size, status.st_ctime_ns))


@functools.lru_cache(32)
def _read_indices(file: Path, version: tuple[int, ...]) -> list[int]:
    """Those of the images not marked as thumbnails or masks. Kept, since every page asks."""
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        images: list[Any] = list(tiff.pages)
        # tifffile only logs a link to a page that is not there.
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        if not images or any(tiff.filehandle.read(tiff.tiff.offsetsize)):
            raise InputError("it is truncated, so that pages are missing; copy it again")
        if len(images) == 1 and tiff.series[0].is_truncated:
            raise InputError("it is a stack with only one page header; save it with one for each")
    return [at for at, each in enumerate(images) if not (each.is_reduced or each.is_mask)] or [0]
