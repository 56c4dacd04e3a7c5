"""Compiling, chunking and padding: what keeps memory and compile time bounded."""

import functools
import math
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.extend.core import take_current_trace
from jaxtyping import Array, Bool, PyTree

P = ParamSpec("P")
T = TypeVar("T")

_CHUNK_ENTRIES = 2_000_000
_TINY_WORK = 2**21


def compiled(function: Callable[P, T]) -> Callable[P, T]:
    """`eqx.filter_jit`, except that a new Python float does not compile again.

    Called directly on tiny inputs, it skips LLVM's optimiser. That halves the first call,
    which is hundreds of times longer than the work itself.
    """
    optimised = eqx.filter_jit(function)
    hasty = eqx.filter_jit(function, compiler_options={"xla_backend_optimization_level": 0})

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        args, kwargs = jax.tree.map(_trace_float, (args, kwargs))
        in_haste = _is_outermost() and on_cpu() and _is_tiny(jax.tree.leaves((args, kwargs)))
        return (hasty if in_haste else optimised)(*args, **kwargs)

    return call


def _is_outermost() -> bool:
    """Whether no `jit`, `vmap` or `grad` is tracing. Only then are compiler options allowed."""
    with take_current_trace() as current, jax.core.eval_context(), take_current_trace() as plain:
        return current is plain


def _is_tiny(leaves: list[Any]) -> bool:
    """Most work here compares each row with all other numbers."""
    shapes = [leaf.shape for leaf in leaves if hasattr(leaf, "shape")]
    longest = max((shape[0] for shape in shapes if shape), default=1)
    return longest * sum(map(math.prod, shapes)) <= _TINY_WORK


def _trace_float(leaf: Any) -> Any:
    return jnp.asarray(leaf) if isinstance(leaf, float) else leaf


def count_rows(rows: PyTree[Array]) -> int:
    """The length of the leading axis, which all leaves must share."""
    lengths = {leaf.shape[:1] for leaf in jax.tree.leaves(rows)}
    if len(lengths) != 1 or () in lengths:
        shapes = jax.tree.map(jnp.shape, rows)
        raise ValueError(f"inputs need one row per example, but have shapes {shapes}")
    return lengths.pop()[0]


def take_rows(rows: PyTree[Array], index: Any) -> PyTree[Array]:
    """Index the leading axis of every leaf."""
    return jax.tree.map(lambda leaf: leaf[index], rows)


def where_rows(mask: Bool[Array, " n"], rows: Array, other: Any) -> Array:
    """`jnp.where` with a mask along the leading axis."""
    return jnp.where(mask.reshape(-1, *[1] * (rows.ndim - 1)), rows, other)


def fill_masked(rows: PyTree[Array], mask: Bool[Array, " n"] | None) -> PyTree[Array]:
    """Overwrite masked rows with the first real one.

    Every kernel can handle a real row, so NaN or huge padding reaches neither values
    nor gradients.
    """
    if mask is None:
        return rows

    def fill(leaf: Array) -> Array:
        first = leaf[jnp.argmax(mask)]
        return where_rows(mask, leaf, jnp.where(mask.any(), first, jnp.zeros_like(first)))

    return jax.tree.map(fill, rows)


def on_cpu() -> bool:
    """Whether to prefer loops that stay in the cache to one wide step. Results are the same."""
    return jax.default_backend() == "cpu"


def chunk_size(entries_per_row: int) -> int:
    """How many rows to handle at once when each needs this many temporary numbers."""
    return max(250, _CHUNK_ENTRIES // max(entries_per_row, 1))


def even_parts(total: int, most: int) -> tuple[int, int]:
    """The fewest parts of at most this size that hold `total`, and their least common size."""
    count = -(-total // most)
    return count, -(-total // count)


def map_chunks(function: Callable[[Any], T], rows: PyTree[Array], size: int) -> T:
    """Apply a function of many rows to at most `size` rows at a time.

    The function is traced once, and the input is not copied: the last chunk overlaps
    the one before it.

    Example:
        >>> map_chunks(jax.vmap(jnp.sum), jnp.ones((5, 3)), size=2).tolist()
        [3.0, 3.0, 3.0, 3.0, 3.0]
    """
    total = count_rows(rows)
    if total <= size:
        return function(rows)
    chunks, size = even_parts(total, size)

    def apply(start: Array) -> T:
        # dynamic_slice moves a start that would overrun back into range.
        cut = functools.partial(jax.lax.dynamic_slice_in_dim, slice_size=size)
        return function(jax.tree.map(lambda leaf: cut(leaf, start), rows))

    def join(parts: Array) -> Array:
        head = parts[:-1].reshape((chunks - 1) * size, *parts.shape[2:])
        return jnp.concatenate([head, parts[-1, chunks * size - total :]])

    return jax.tree.map(join, jax.lax.map(apply, jnp.arange(chunks) * size))


def sum_chunks(
    function: Callable[[Any, Bool[Array, " size"]], T], rows: PyTree[Array], size: int
) -> T:
    """The sum of `function(chunk, fresh)`, which must skip the rows that are not `fresh`.

    As in `map_chunks`, the last chunk overlaps the one before it. Gradients compute each
    chunk again, so their memory is bounded too.
    """
    total = count_rows(rows)
    if total <= size:
        return function(rows, jnp.ones(total, bool))
    chunks, size = even_parts(total, size)

    @jax.checkpoint
    def apply(start: Array) -> T:
        first = jnp.minimum(start, total - size)
        chunk = jax.tree.map(lambda leaf: jax.lax.dynamic_slice_in_dim(leaf, first, size), rows)
        return function(chunk, first + jnp.arange(size) >= start)

    def add(sums: T, start: Array) -> tuple[T, None]:
        return jax.tree.map(jnp.add, sums, apply(start)), None

    starts = jnp.arange(chunks) * size
    return jax.lax.scan(
        add, jax.tree.map(jnp.zeros_like, jax.eval_shape(apply, starts[0])), starts
    )[0]


def bucket(size: int) -> int:
    """The padded size for `size` rows, so that similar sizes share compiled code.

    Large sizes get finer steps, because there the padding costs more than compiling.
    """
    power = 1 << max(size - 1, 15).bit_length()
    step = power if power <= 128 else power // 4 if power <= 512 else power // 16
    return -(-max(size, 1) // step) * step
