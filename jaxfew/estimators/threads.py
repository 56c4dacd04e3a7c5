"""Work on all cores where XLA would use one: small steps of a tree, or of one image."""

import functools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np

from jaxfew import forest
from jaxfew.batching import bucket, even_parts, on_cpu

T = TypeVar("T")

_MOST_THREADS = 16
_ENTRIES_PER_PART = 2**21  # Larger results come in fresh memory, which costs more than filling it.


@functools.cache
def _cores() -> int:
    import joblib

    return joblib.cpu_count()


def map_threads(function: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
    """`map`, on a thread for each core. It works only a few items ahead of its reader."""
    if len(items) == 1:
        yield function(items[0])
        return
    x64, workers = jax.config.jax_enable_x64, min(_cores(), _MOST_THREADS)

    def run(item: Any) -> T:
        with jax.enable_x64(x64):  # The setting does not reach other threads by itself.
            return function(item)

    with ThreadPoolExecutor(workers) as pool:
        running: deque[Future[T]] = deque()
        for item in items:
            running.append(pool.submit(run, item))
            if len(running) > 2 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def grow_in_parts(grow: Callable[..., forest.Forest], trees: int, entries: int) -> forest.Forest:
    """Join the results of `grow(trees=, first=)`, without the room that no tree used.

    `entries` is the size of one tree's table of probabilities.
    """
    most = (
        min(-(-trees // _cores()), _ENTRIES_PER_PART // entries) if on_cpu() else 2**27 // entries
    )
    _, size = even_parts(trees, max(most, 1))

    def part(first: int) -> forest.Forest:
        grown = jax.device_get(grow(trees=size, first=np.array(first)))
        nodes, rows = (grown.trees.share > 0).sum(axis=1).max(), grown.leaf.max() + 1
        return _each(grown, lambda table, width: table[: trees - first, :width].copy(), nodes, rows)

    def room(table: np.ndarray, width: int) -> np.ndarray:
        return np.zeros((trees, width, *table.shape[2:]), table.dtype)

    parts = list(map_threads(part, range(0, trees, size)))
    widths = np.max([(each.leaf.shape[1], each.probabilities.shape[1]) for each in parts], axis=0)
    whole = _each(parts[0], room, *map(bucket, widths.tolist()))
    whole.trees.threshold[:] = np.inf  # type: ignore[index]
    for index, each in enumerate(parts):
        for table, values in zip(jax.tree.leaves(whole), jax.tree.leaves(each), strict=True):
            table[index * size : (index + 1) * size, : values.shape[1]] = values
    return whole


def _each(grown: forest.Forest, resize: Callable[..., Any], nodes: Any, rows: Any) -> forest.Forest:
    """Apply `resize` to each array, with the width that it needs."""
    trees, leaf = jax.tree.map(lambda table: resize(table, nodes), (grown.trees, grown.leaf))
    in_bag = None if grown.in_bag is None else resize(grown.in_bag, grown.in_bag.shape[1])
    return forest.Forest(trees, leaf, resize(grown.probabilities, rows), in_bag)
