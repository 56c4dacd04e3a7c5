"""Remarks on the input, which gather here until the next result takes them along."""

import contextlib
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

_pending: ContextVar[tuple[str, ...]] = ContextVar("notes", default=())


def note(text: str) -> None:
    _pending.set((*_pending.get(), text))


@contextlib.contextmanager
def noting_warnings() -> Iterator[None]:
    """What an estimator warns of in Python is a note here."""
    with warnings.catch_warnings(record=True) as caught:
        yield
    for text in dict.fromkeys(str(warning.message) for warning in caught):
        note(text)


def take_notes() -> tuple[str, ...]:
    notes = _pending.get()
    _pending.set(())
    return notes
