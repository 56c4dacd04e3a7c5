"""Long work tells whoever watches how far it is."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

watcher: ContextVar[Callable[[Iterable[Any], int, str], Iterable[Any]]] = ContextVar(
    "watcher", default=lambda items, total, title: items
)
"""Set it to a function that wraps results, given their number and a title, in a progress bar."""
