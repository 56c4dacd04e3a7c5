"""Find the best value in [0, 1]."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxfew import optimize
from jaxfew.transfer.coupling import Scalar

# Losses change fastest near 1, where the tasks become one.
_PROBES = (0.0, 0.25, 0.5, 0.72, 0.87, 0.95, 0.985, 1.0)
_GOLDEN = (5**0.5 - 1) / 2


def by_gradient(loss: Callable[[Scalar], Scalar], dtype: jnp.dtype) -> tuple[Scalar, Scalar]:
    """L-BFGS between the neighbours of the best probe. Probes guard against local optima."""
    probes = jnp.array(_PROBES, dtype)
    best = jnp.argmin(jax.vmap(loss)(probes))
    low, high = probes[jnp.maximum(best - 1, 0)], probes[jnp.minimum(best + 1, len(probes) - 1)]

    def within(fraction: Scalar) -> Scalar:
        return low * (1 - fraction) + high * fraction

    start = optimize.Unit((probes[best] - low) / (high - low))
    result = optimize.minimize(lambda t: loss(within(t)), start, max_steps=6, tolerance=1e-4)
    return within(result.params), result.loss


def golden_section(
    loss: Callable[[Scalar], Scalar], dtype: jnp.dtype, evaluations: int = 10
) -> tuple[Scalar, Scalar]:
    """The thesis's search (3.4.3). It needs no gradient, and assumes one optimum."""

    def narrow(_: Array, state: tuple[Scalar, ...]) -> tuple[Scalar, ...]:
        low, high, best, least = state
        trial = low + high - best  # The other golden point mirrors the known one.
        value = loss(trial)
        worse, best = jnp.where(value < least, best, trial), jnp.where(value < least, trial, best)
        low, high = jnp.where(worse < best, worse, low), jnp.where(worse < best, high, worse)
        return low, high, best, jnp.minimum(value, least)

    low, high, first = jnp.array([0, 1, 1 - _GOLDEN], dtype)
    return jax.lax.fori_loop(1, evaluations, narrow, (low, high, first, loss(first)))[2:]
