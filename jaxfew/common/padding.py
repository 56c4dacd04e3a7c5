"""Hand arrays to JAX in a few sizes, since every new shape compiles again."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import equinox as eqx
import jax
import numpy as np

from jaxfew.batching import bucket
from jaxfew.common.tracing import is_traced, namespace, on_host

_kept_dtype: contextvars.ContextVar[np.dtype] = contextvars.ContextVar("dtype")


def device_dtype() -> np.dtype:
    """float32, unless the user has switched on JAX's float64."""
    return _kept_dtype.get(jax.dtypes.canonicalize_dtype(float))


@contextlib.contextmanager
def tracing_the_host() -> Iterator[None]:
    """JAX stands in for NumPy and its float64, while `device_dtype` stays what it is."""
    with _kept_dtype.set(device_dtype()), jax.enable_x64(True):
        yield


def cast[T](tree: T) -> T:
    """Floating-point leaves as plain arrays of `device_dtype`, so that programs are reused."""
    dtype = device_dtype()
    return jax.tree.map(
        lambda leaf: (
            on_host(leaf).astype(dtype, copy=False) if eqx.is_inexact_array(leaf) else leaf
        ),
        tree,
    )


def pad_to(rows: np.ndarray, size: int) -> np.ndarray:
    padded = np.empty(
        (size, *rows.shape[1:]), device_dtype() if rows.dtype.kind == "f" else rows.dtype
    )
    padded[: len(rows)], padded[len(rows) :] = rows, rows[:1]
    return padded


def pad(rows: np.ndarray, room: int = 0) -> tuple[Any, Any]:
    """Rows padded to the bucket of their number, or of `room`, and the mask of real ones."""
    size = bucket(max(len(rows), room))
    return pad_to(rows, size), np.arange(size) < len(rows)


def batch_size(rows: int) -> int:
    return 32 if rows <= 128 else 250 if rows <= 5000 else 2000


def in_batches(
    compute: Callable[[np.ndarray], jax.Array],
    prepare: Callable[[np.ndarray], np.ndarray],
    rows: np.ndarray,
    size: int | None = None,
) -> np.ndarray:
    """`compute(prepare(rows))` in float64, holding only two batches at a time."""
    size = size or batch_size(len(rows))
    if is_traced(rows):
        parts = (prepare(rows[at : at + size]) for at in range(0, len(rows), size))
        return namespace(rows).concat([compute(cast(each)) for each in parts]).astype(float)
    results, running = [], None
    for start in range(0, len(rows), size):
        # The device works on one batch while the next is prepared.
        batch = pad_to(prepare(rows[start : start + size]), size)
        if running is not None:
            results.append(np.array(running))
        running = compute(batch)
    return np.concatenate([*results, np.asarray(running)], dtype=float)[: len(rows)]
