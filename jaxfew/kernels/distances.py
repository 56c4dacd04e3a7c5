"""Sums over features for all pairs of rows, without an (n, m, d) array."""

import functools
from collections.abc import Callable
from typing import Any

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


Term = Callable[[Array, Array], Array]


def _accumulate(term: Callable[..., Array], total: Pairs, columns: Any, unroll: int) -> Pairs:
    """Add up `term` over the leading axis of `columns`, whose entries are rows, then others."""
    return jax.lax.scan(lambda t, each: (t + term(*each), None), total, columns, unroll=unroll)[0]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def sum_over_features(term: Term, x: Rows, z: Others) -> Pairs:
    """The sum over j of `term(x[:, None, j], z[None, :, j])`. It needs term(0, 0) = 0."""
    features = x.shape[1]
    if len(z) % 256 == 0 and len(z) > 0 and features > _FEW_FEATURES:
        # Rows this far apart in memory evict each other from the cache, at twice the cost.
        return sum_over_features(term, x, jnp.pad(z, ((0, 8), (0, 0))))[:, :-8]
    padding = ((0, -features % _BLOCK if features > _FEW_FEATURES else 0), (0, 0))
    columns = jnp.pad(x.T, padding)[:, :, None], jnp.pad(z.T, padding)[:, None, :]
    return _accumulate(term, jnp.zeros((len(x), len(z)), x.dtype), columns, _BLOCK)


@sum_over_features.defjvp
def _sum_over_features_jvp(term: Term, primals: Any, tangents: Any) -> tuple[Pairs, Pairs]:
    """Not unrolled, since the gradient reduces each feature on its own anyway."""

    # Without the checkpoint, a gradient would keep the slopes of every feature.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    def slope(a: Array, b: Array, d_a: Array, d_b: Array) -> Array:
        return jax.jvp(term, (a[:, None], b[None]), (d_a[:, None], d_b[None]))[1]

    total = sum_over_features(term, *primals)
    columns = [each.T for each in (*primals, *tangents)]
    return total, _accumulate(slope, jnp.zeros_like(total), columns, 1)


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
    products = matmul(a, b.T)
    if z is x:
        left = right = jnp.diagonal(products)  # Makes each row's own distance exactly 0.
    else:
        left, right = jnp.sum(a**2, axis=1), jnp.sum(b**2, axis=1)
    return jnp.maximum(left[:, None] + right - 2 * products, 0)


def root(squares: Array) -> Array:
    """The square root, with a finite gradient at zero."""
    zero = squares <= 0
    return jnp.where(zero, 0, jnp.sqrt(jnp.where(zero, 1, squares)))
