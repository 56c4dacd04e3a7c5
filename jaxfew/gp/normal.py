"""The standard normal distribution, with derivatives that hold far into its lower tail."""

import math

import jax
import jax.numpy as jnp
from jax.scipy.special import erfc
from jaxtyping import Array

from jaxfew.compiling import compiled

Pair = tuple[Array, Array]

_TAIL = 5.0
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def log_pdf(z: Array) -> Array:
    return -0.5 * z**2 - _LOG_ROOT_TWO_PI


def _tail_excess(z: Array) -> Array:
    """pdf / cdf + z for z below -_TAIL, by Laplace's continued fraction."""
    depth = jnp.maximum(-z, _TAIL)
    fraction = depth
    for term in range(26 if z.dtype == jnp.float64 else 9, 1, -1):
        fraction = depth + term / fraction
    return 1 / fraction


def _smaller_side(z: Array) -> Array:
    return 0.5 * erfc(jnp.abs(z) * math.sqrt(0.5))


@jax.custom_jvp
def ratio_and_excess(z: Array) -> Pair:
    """r = pdf(z) / cdf(z), and r + z, which would cancel if it were added up."""
    side, tail = _smaller_side(z), _tail_excess(z)
    ratio = jnp.exp(log_pdf(z)) / jnp.where(z < 0, side, 1 - side)
    return jnp.where(z < -_TAIL, tail - z, ratio), jnp.where(z < -_TAIL, tail, ratio + z)


@ratio_and_excess.defjvp
def _ratio_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Pair, Pair]:
    ratio, excess = ratio_and_excess(*primals)
    return (ratio, excess), (-ratio * excess * tangents[0], (1 - ratio * excess) * tangents[0])


@compiled
def probit_ratio(z: Array | float) -> Array:
    """Return pdf(z) / cdf(z) of the standard normal, which stays accurate far into the tail.

    Examples:
        >>> round(float(probit_ratio(-13.15)), 3)
        13.225
    """
    return ratio_and_excess(jnp.asarray(z, jnp.result_type(z, float)))[0]


@jax.custom_jvp
def log_cdf(z: Array) -> Array:
    side = _smaller_side(z)
    tail = log_pdf(z) - jnp.log(_tail_excess(z) + jnp.abs(z))
    return jnp.where(z < -_TAIL, tail, jnp.where(z < 0, jnp.log(side), jnp.log1p(-side)))


log_cdf.defjvps(lambda tangent, _, z: tangent * probit_ratio(z))
