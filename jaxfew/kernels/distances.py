"""Sums over features for all pairs of rows, without an (n, m, d) array."""

import functools
import operator
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfew.linalg import matmul

Rows = Float[Array, "n d"]
Others = Float[Array, "m d"]
Pairs = Float[Array, "n m"]

# XLA's CPU backend vectorises this many features per pass well, and 14 five times worse.
_BLOCK = 16
# Up to this many features, exact differences cost no more than a matrix product.
_FEW_FEATURES = 3


def sum_over_features(term: Callable[[Array, Array], Array], x: Rows, z: Others) -> Pairs:
    """The sum over j of `term(x[:, None, j], z[None, :, j])`. It needs term(0, 0) = 0."""
    features = x.shape[1]

    def block_sum(a: Array, b: Array) -> Array:
        terms = (term(a[j][:, None], b[j][None, :]) for j in range(len(a)))
        return functools.reduce(operator.add, terms)

    if features <= _FEW_FEATURES:
        return block_sum(x.T, z.T)

    def blocks(rows: Array) -> Array:
        padded = jnp.pad(rows.T, ((0, -features % _BLOCK), (0, 0)))
        return padded.reshape(len(padded) // _BLOCK, _BLOCK, len(rows))

    # Without the checkpoint, a gradient would keep every term of every block.
    recomputed = jax.checkpoint(block_sum, prevent_cse=False)
    total = jnp.zeros((len(x), len(z)), x.dtype)
    return jax.lax.scan(lambda t, ab: (t + recomputed(*ab), None), total, (blocks(x), blocks(z)))[0]


@jax.custom_jvp
def _magnitude(gap: Array) -> Array:
    """`abs`, with slope 0 at 0, so that equal values pull in no direction."""
    return jnp.abs(gap)


_magnitude.defjvps(lambda tangent, _, gap: tangent * jnp.sign(gap))


def manhattan(x: Rows, z: Others) -> Pairs:
    return sum_over_features(lambda a, b: _magnitude(a - b), x, z)


def squared_euclidean(x: Rows, z: Others, exact: bool = False) -> Pairs:
    """Squared distances, by a matrix product unless `exact`.

    The product cancels far from the origin, so both sides are centred on `x` first.
    """
    if exact or x.shape[1] <= _FEW_FEATURES:
        return sum_over_features(lambda a, b: (a - b) ** 2, x, z)
    centre = jax.lax.stop_gradient(x.mean(axis=0))
    a, b = x - centre, z - centre
    squares = jnp.sum(a**2, axis=1)[:, None] + jnp.sum(b**2, axis=1) - matmul(2 * a, b.T)
    squares = jnp.maximum(squares, 0)
    return jnp.where(jnp.eye(len(x), dtype=bool), 0 * squares, squares) if z is x else squares


def root(squares: Array) -> Array:
    """The square root, with a finite gradient at zero."""
    zero = squares <= 0
    return jnp.where(zero, 0, jnp.sqrt(jnp.where(zero, 1, squares)))
