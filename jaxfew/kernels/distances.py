"""Sums over features for all pairs of rows, without an (n, m, d) array."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfew.batching import map_chunks
from jaxfew.linalg import matmul

Rows = Float[Array, "n d"]
Others = Float[Array, "m d"]
Pairs = Float[Array, "n m"]

# XLA's CPU backend vectorises this many features per pass well, and 14 five times worse.
_BLOCK = 16
# Up to this many features, exact differences cost no more than a matrix product.
_FEW_FEATURES = 3


Term = Callable[[Array, Array], Array]


def _accumulate(term: Term, unroll: int, x: Rows, z: Others) -> Pairs:
    def add(total: Pairs, block: tuple[Array, Array]) -> tuple[Pairs, None]:
        pairs = zip(*map(jnp.unstack, block), strict=True)
        terms = (term(a.reshape(len(x), 1), b.reshape(1, len(z))) for a, b in pairs)
        return total + functools.reduce(jax.lax.add, terms), None

    def blocks(rows: Array) -> Array:
        padded = jnp.pad(rows.T, ((0, -rows.shape[1] % unroll), (0, 0)))
        return padded.reshape(len(padded) // unroll, unroll, len(rows))

    return jax.lax.scan(add, jnp.zeros((len(x), len(z)), x.dtype), (blocks(x), blocks(z)))[0]


def sum_over_features(term: Term, x: Rows, z: Others, unroll: bool = True) -> Pairs:
    """The sum over j of `term(x[:, None, j], z[None, :, j])`. It needs term(0, 0) = 0.

    Unrolled, it runs several times faster and takes longer to compile.
    """
    if unroll:
        return _unrolled(term, x, z)
    # Without the checkpoint, a gradient would keep the slopes of every feature.
    return _accumulate(jax.checkpoint(term, prevent_cse=False), 1, x, z)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _unrolled(term: Term, x: Rows, z: Others) -> Pairs:
    if x.shape[1] <= _FEW_FEATURES:
        return _accumulate(term, x.shape[1], x, z)
    # Rows that lie a power of two apart evict each other from the cache, at twice the cost.
    spacer = jnp.pad(z, ((0, 0 if len(z) % 256 else 8), (0, 0)))
    return _accumulate(term, _BLOCK, x, spacer)[:, : len(z)]


def _change_along(term: Term, x: Rows, z: Others, d_z: Others) -> Pairs:
    """A few rows of `x` at a time, so that a gradient adds up whole arrays and reduces none."""

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def change(rows: Rows) -> Pairs:
        terms = (functools.partial(term, row[:, None]) for row in jnp.unstack(rows))
        return jnp.stack([jax.jvp(each, (z.T,), (d_z.T,))[1].sum(axis=0) for each in terms])

    return map_chunks(change, x, 4)


@_unrolled.defjvp
def _unrolled_jvp(term: Term, primals: Any, tangents: Any) -> tuple[Pairs, Pairs]:
    (x, z), (d_x, d_z) = primals, tangents
    through_x = _change_along(lambda b, a: term(a, b), z, x, d_x).T
    return _unrolled(term, x, z), through_x + _change_along(term, x, z, d_z)


@jax.custom_jvp
def _magnitude(gap: Array) -> Array:
    """`abs`, with slope 0 at 0, so that equal values pull in no direction."""
    return jnp.abs(gap)


def _sign(gap: Array) -> Array:
    """By saturation, since JAX 0.12 sums over `jnp.sign` several times slower on a CPU."""
    return jnp.clip(jax.lax.stop_gradient(gap) * (1 / jnp.finfo(gap.dtype).tiny), -1, 1)


_magnitude.defjvps(lambda tangent, _, gap: tangent * _sign(gap))


@jax.custom_jvp
def clamped(squares: Array) -> Array:
    """At least 0. Only rounding is cut off, so the derivatives stay those of the input."""
    return jnp.maximum(squares, 0)


clamped.defjvps(lambda tangent, *_: tangent)


def manhattan(x: Rows, z: Others, unroll: bool = True) -> Pairs:
    return sum_over_features(lambda a, b: _magnitude(a - b), x, z, unroll)


def exact_squared_euclidean(x: Rows, z: Others, unroll: bool = True) -> Pairs:
    """For use under a root, which would turn rounding errors into their square roots."""
    return sum_over_features(lambda a, b: (a - b) ** 2, x, z, unroll)


def squared_euclidean(x: Rows, z: Others) -> Pairs:
    """Squared distances, by a matrix product.

    The product cancels far from the origin, so both sides are centred on `x` first.
    """
    if x.shape[1] <= _FEW_FEATURES:
        return exact_squared_euclidean(x, z)
    centre = jax.lax.stop_gradient(x.mean(axis=0))
    a, b = x - centre, z - centre
    products = matmul(a, b.T)
    if z is x:
        left = right = jnp.diagonal(products)  # Makes each row's own distance exactly 0.
    else:
        left, right = jnp.sum(a**2, axis=1), jnp.sum(b**2, axis=1)
    return clamped(left[:, None] + right - 2 * products)


def root(squares: Array) -> Array:
    """The square root, with a finite gradient at zero."""
    zero = squares <= 0
    return jnp.where(zero, 0, jnp.sqrt(jnp.where(zero, 1, squares)))
