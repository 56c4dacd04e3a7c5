"""JAX operations that ONNX Runtime lacks, in terms of those that it has."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def erfc(x: Array, **_: Any) -> Array:
    """1 - erf(x) would lose the tail, so what remains after exp(-x^2) is fitted by a polynomial."""
    from scipy.special import erfcx

    knots = np.linspace(0.02, 1, 200)
    terms = np.polyfit(knots, np.log(erfcx(2 / knots - 2) / knots), 10).tolist()
    t, exponent = 2 / (2 + abs(x)), terms[0]
    for term in terms[1:]:
        exponent = exponent * t + term
    tail = t * jnp.exp(exponent - x * x)
    return jnp.where(x < 0, 2 - tail, tail)


def atan2(y: Array, x: Array) -> Array:
    """The runtime's arctangent has single precision, which a step of Newton's method doubles."""
    angle = jnp.arctan(jnp.where(y == 0, 0, y / x)) + (x < 0) * jnp.where(y < 0, -jnp.pi, jnp.pi)
    cosine, sine = jnp.cos(angle), jnp.sin(angle)
    return angle + jnp.where(y == 0, 0, (y * cosine - x * sine) / (x * cosine + y * sine))


def solve(matrix: Array, b: Array) -> Array:
    """Gauss-Jordan elimination. The systems are positive definite, and so need no pivoting."""
    size = matrix.shape[-1]

    def eliminate(state: tuple[Array, Array]) -> tuple[Array, Array]:
        at, system = state
        row, column = (jnp.take(system, at[None], axis, mode="clip") for axis in (-2, -1))
        factors = column - (jnp.arange(size) == at)[:, None]
        return at + 1, system - factors * (row / jnp.take(row, at[None], -1, mode="clip"))

    start = jnp.array(0), jnp.concat([matrix, b], axis=-1)
    return lax.while_loop(lambda state: state[0] < size, eliminate, start)[1][..., size:]


def count_up_to(ordered: Array, values: Array) -> Array:
    """`searchsorted` from the right."""
    return jnp.sum(ordered <= values[..., None], axis=-1, dtype=jnp.int32)


def gather(
    operand: Array, indices: Array, dimension_numbers: Any, slice_sizes: tuple[int, ...], **_: Any
) -> Array:
    """`lax.gather` of single places as `take` along one flattened axis. Indices are clipped."""
    numbers, index = dimension_numbers, jnp.zeros((), int)
    if any(slice_sizes[axis] != 1 for axis in numbers.start_index_map):
        raise NotImplementedError("windows at computed places")
    # The number of rows is not known, so no stride may depend on it.
    batches = sorted(
        zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True),
        key=lambda pair: not jax.export.is_symbolic_dim(operand.shape[pair[0]]),
    )
    places = {
        axis: lax.broadcasted_iota(indices.dtype, indices.shape[:-1], own) for axis, own in batches
    }
    for at, axis in enumerate(numbers.start_index_map):
        places[axis] = lax.index_in_dim(indices, at, -1, False).clip(0, operand.shape[axis] - 1)
    for at, (axis, place) in enumerate(places.items()):
        index = index * operand.shape[axis] + place if at else place
    others = [axis for axis in range(operand.ndim) if axis not in places]
    flat = operand.transpose(*places, *others).reshape(-1, *(operand.shape[i] for i in others))
    taken = take_rows(flat[:, *(slice(slice_sizes[axis]) for axis in others)], index)
    dropped = *numbers.collapsed_slice_dims, *numbers.operand_batching_dims
    offsets = [size for axis, size in enumerate(slice_sizes) if axis not in dropped]
    taken = taken.reshape(*index.shape, *offsets)
    return jnp.moveaxis(taken, tuple(range(index.ndim, taken.ndim)), numbers.offset_dims)


@jax.jit
def take_rows(table: Array, index: Array) -> Array:
    """It is lowered by name, to the operator Gather."""
    return table[index]


def dynamic_slice(operand: Array, *starts: Array, slice_sizes: tuple[int, ...]) -> Array:
    for axis, (start, size) in enumerate(zip(starts, slice_sizes, strict=True)):
        if size != operand.shape[axis]:
            first = start.clip(0, operand.shape[axis] - size)
            operand = jnp.take(operand, first + jnp.arange(size), axis, mode="clip")
    return operand


def dot_general(
    a: Array, b: Array, dimension_numbers: Any, swap: bool, preferred_element_type: Any, **_: Any
) -> Array:
    """As a product of matrices. With `swap`, `a` goes to the right, where constants are faster."""
    summed, batches = dimension_numbers
    batch = [a.shape[axis] for axis in batches[0]]

    def as_matrices(side: int) -> tuple[Array, list[int]]:
        x = (a, b)[side].astype(preferred_element_type or a.dtype)
        free = [axis for axis in range(x.ndim) if axis not in (*summed[side], *batches[side])]
        parts = (summed[side], free) if side != swap else (free, summed[side])
        sizes = (math.prod(x.shape[axis] for axis in part) for part in parts)
        matrices = x.transpose((*batches[side], *parts[0], *parts[1])).reshape(*batch, *sizes)
        return matrices, [x.shape[axis] for axis in free]

    (a, rows), (b, columns) = as_matrices(0), as_matrices(1)
    return (matrix_product(b, a).mT if swap else matrix_product(a, b)).reshape(
        (*batch, *rows, *columns)
    )


@jax.jit
def matrix_product(a: Array, b: Array) -> Array:
    """It is lowered by name, to the operator MatMul."""
    return a @ b


def _split(x: Array, sizes: tuple[int, ...], axis: int) -> list[Array]:
    ends = np.cumsum(sizes).tolist()
    return [
        lax.slice_in_dim(x, end - n, end, axis=axis) for n, end in zip(sizes, ends, strict=True)
    ]


def _power(x: Array, y: int) -> Array:
    return 1 / _power(x, -y) if y < 0 else math.prod([x] * (y - 1), start=x if y else x * 0 + 1)


REWRITES: dict[str, Callable[..., Any]] = {
    "atan2": atan2,
    "dynamic_slice": dynamic_slice,
    "erfc": erfc,
    "expm1": lambda x, **_: jnp.exp(x) - 1,
    "gather": gather,
    "integer_pow": _power,
    "is_finite": lambda x: abs(x) < jnp.inf,
    "log1p": lambda x, **_: jnp.log(1 + x),
    "rsqrt": lambda x, **_: 1 / jnp.sqrt(x),
    "split": _split,
    "square": lambda x: x * x,
    "stack": lambda *xs, axis: lax.concatenate([jnp.expand_dims(x, axis) for x in xs], axis),
    "unstack": lambda x, axis: [lax.index_in_dim(x, i, axis, False) for i in range(x.shape[axis])],
}
"""For JAX's primitives, by name. Each function takes the primitive's operands and parameters."""
