"""Long work tells whoever watches how far it is."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from jaxfew.common.threads import map_threads

watcher: ContextVar[Callable[[Iterable[Any], int, str], Iterable[Any]]] = ContextVar(
    "watcher", default=lambda items, total, title: items
)
"""Set it to a function that wraps results, given their number and a title, in a progress bar."""


def for_each[T](function: Callable[[Any], T], items: Sequence[Any], title: str) -> Iterator[T]:
    """Some threads decode while others compute, and each holds one image."""
    return iter(watcher.get()(map_threads(function, items), len(items), title))
