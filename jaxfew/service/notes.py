"""Remarks on the input, which gather here until the next result takes them along."""

from contextvars import ContextVar

_pending: ContextVar[tuple[str, ...]] = ContextVar("notes", default=())


def note(text: str) -> None:
    _pending.set((*_pending.get(), text))


def take_notes() -> tuple[str, ...]:
    notes = _pending.get()
    _pending.set(())
    return notes
