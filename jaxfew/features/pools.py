"""The features of the latest pool of unlabelled items, kept so that each round need not wait."""

import contextlib
import hashlib
import io
import os
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxfew.common.progress import for_each
from jaxfew.errors import InputError, UnreadableError
from jaxfew.executables import private_folder
from jaxfew.readers.pages import file_of

Known = dict[str, np.ndarray]
_latest: dict[str, Known] = {}


def pool_rows(describe: Callable[[Any], np.ndarray], items: Sequence[Any], kind: str) -> np.ndarray:
    """`describe` for each item, or NaN and a warning for one that cannot be read.

    One pool is kept for each `kind` of features: in memory, and for files in the user's cache.
    """

    def attempt(item: Any) -> np.ndarray | UnreadableError:
        try:
            return np.asarray(describe(item), np.float32)
        except UnreadableError as error:
            return error

    by_key = dict(zip(keys := list(map(_key, items)), items, strict=True))
    folder = private_folder() if isinstance(items[0], str | os.PathLike) else None
    place = folder and folder / f"{hashlib.sha256(kind.encode()).hexdigest()}.pool"
    earlier = _latest.get(kind) or _load(place)
    known = {key: earlier[key] for key in by_key if key in earlier}
    # Weights, a codebook or our own code may have changed. Two items show that.
    probes = {*list(known)[:1], *list(known)[-1:]}
    if not all(np.array_equal(attempt(by_key[key]), known[key]) for key in probes):  # type: ignore[arg-type]
        known = {}
    missing = [key for key in by_key if key not in known]
    found = for_each(attempt, [by_key[key] for key in missing], "features") if missing else []
    for key, row in zip(missing, found, strict=True):
        if isinstance(row, UnreadableError):
            warnings.warn(str(row), stacklevel=4)
        else:
            known[key] = row
    if not known:
        raise InputError("none of the files in the pool can be read")
    _latest[kind] = known
    if place and not known.keys().isdisjoint(missing):
        _save(place, known)
    unreadable = np.full_like(next(iter(known.values())), np.nan)
    return np.array([known.get(key, unreadable) for key in keys])


def _key(item: Any) -> str:
    """Equal as long as the item stays the same."""
    if not isinstance(item, str | os.PathLike):
        import joblib

        return joblib.hash(item)
    status = None
    with contextlib.suppress(OSError):  # Reading it will say what is wrong.
        status = (own := file_of(item).stat()).st_size, own.st_mtime_ns, own.st_ctime_ns
    return hashlib.sha256(repr((Path(item).absolute(), status)).encode()).hexdigest()


def _load(place: Path | None) -> Known:
    with contextlib.suppress(OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile):
        if place:
            content = np.load(io.BytesIO(place.read_bytes()))
            return dict(zip(content["keys"].tolist(), content["rows"], strict=True))
    return {}


def _save(place: Path, known: Known) -> None:
    """A failure, such as a full disk, only costs time in the next round."""
    with contextlib.suppress(OSError), tempfile.TemporaryDirectory(dir=place.parent) as scratch:
        np.savez(new := Path(scratch, "new.npz"), keys=list(known), rows=list(known.values()))
        new.replace(place)
