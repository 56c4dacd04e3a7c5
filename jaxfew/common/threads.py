"""Work on all cores where XLA would use one: small steps of a tree, or of one image."""

import functools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax

_MOST_THREADS = 16


@functools.cache
def count_cores() -> int:
    import joblib

    return joblib.cpu_count()


def map_threads[T](function: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
    """`map`, on a thread for each core. It works only a few items ahead of its reader."""
    if len(items) == 1:
        yield function(items[0])
        return
    x64, device = jax.config.jax_enable_x64, jax.config.jax_default_device
    workers = min(count_cores(), _MOST_THREADS)

    def run(item: Any) -> T:
        # These settings do not reach other threads by themselves.
        with jax.enable_x64(x64), jax.default_device(device):
            return function(item)

    with ThreadPoolExecutor(workers) as pool:
        running: deque[Future[T]] = deque()
        for item in items:
            running.append(pool.submit(run, item))
            if len(running) > 2 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
