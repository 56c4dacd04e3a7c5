"""One function serves an estimator, on NumPy arrays, and its export, which JAX traces."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np


def is_traced(array: Any) -> bool:
    return isinstance(array, jax.core.Tracer)


def namespace(*arrays: Any) -> Any:
    """NumPy, unless one of the arrays is traced."""
    return jax.numpy if any(map(is_traced, arrays)) else np


def on_host(array: Any) -> Any:
    """The result of a compiled function as a NumPy array, unless it is traced."""
    return array if is_traced(array) else np.asarray(array)


def maybe(condition: Any) -> bool:
    """For skipping work that would change nothing. A traced condition may always hold."""
    return is_traced(condition) or bool(condition)


def if_any(marks: Any, change: Callable[[Any, Any], Any], rows: Any) -> Any:
    """`change(rows, marks)` for traced rows, or just the rows if nothing is marked.

    Under `vmap` a plain `cond` would always do the work. This one asks the whole batch.
    """

    def guarded(change: Callable[[Any, Any], Any], rows: Any, marks: Any) -> Any:
        return jax.lax.cond(marks.any(), change, lambda same, _: same, rows, marks)

    alone = jax.custom_batching.custom_vmap(lambda *arrays: guarded(change, *arrays))
    alone.def_vmap(lambda _, __, *arrays: (guarded(jax.vmap(change), *arrays), True))
    return alone(rows, marks)
