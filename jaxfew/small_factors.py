"""Inverse Cholesky factors of many small matrices, from batched products alone.

On a CPU, LAPACK takes one matrix at a time, and for small ones its calls cost more than their work.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Stack = Float[Array, "count n n"]

_BLOCK = 8


def _eliminate(matrices: Stack) -> Stack:
    """Gaussian elimination of [A, I], with the stack as the last axis so that it vectorises."""
    size, rest = matrices.shape[-1], jnp.moveaxis(matrices, 0, -1)
    identity = jnp.broadcast_to(jnp.eye(size, dtype=rest.dtype)[..., None], rest.shape)
    rest, rows = jnp.concatenate([rest, identity], axis=1), []
    for _ in range(size):
        row = rest[0, 1:] / jnp.sqrt(rest[0, 0])
        rest = rest[1:, 1:] - row[:-size, None] * row
        rows.append(row[-size:])
    return jnp.moveaxis(jnp.stack(rows), -1, 0)


def inverse_factors(matrices: Stack) -> Stack:
    """L^-1 for each A = L L^T, by halves. Rounding hurts it sooner than it hurts LAPACK."""
    size = matrices.shape[-1]
    if size <= _BLOCK:
        return _eliminate(matrices)
    half = -(-size // (2 * _BLOCK)) * _BLOCK
    with jax.default_matmul_precision("highest"):
        top = inverse_factors(matrices[:, :half, :half])
        below = matrices[:, half:, :half] @ top.mT
        bottom = inverse_factors(matrices[:, half:, half:] - below @ below.mT)
        return jnp.block([[top, jnp.zeros_like(below.mT)], [-bottom @ (below @ top), bottom]])
