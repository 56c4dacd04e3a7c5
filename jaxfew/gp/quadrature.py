"""The integral of any likelihood against a Gaussian, however narrow either of them is."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxfew.gp import normal

# The five-point Gauss-Legendre rule on [-1, 1].
_INNER, _OUTER = ((5 + sign * 2 * (10 / 7) ** 0.5) ** 0.5 / 3 for sign in (-1, 1))
_NEAR, _FAR = ((322 + sign * 13 * 70**0.5) / 900 for sign in (1, -1))
_NODES, _WEIGHTS = (-_OUTER, -_INNER, 0, _INNER, _OUTER), (_FAR, _NEAR, 128 / 225, _NEAR, _FAR)
_RINGS = [sign * 8 / 1.8**step for sign in (-1, 1) for step in range(19)]


def _peak(function: Callable[[Array], Array], grid: Array) -> Array:
    """Zoom in on the highest point, without derivatives."""

    def zoom(_: Array, own: Array) -> Array:
        best = jnp.clip(jnp.nanargmax(function(own)), 1, len(own) - 2)
        return jnp.linspace(own[best - 1], own[best + 1], len(own))

    return jax.lax.fori_loop(0, 5, zoom, grid).mean()


def log_expectation(log_density: Callable[[Array], Array], mean: Array, variance: Array) -> Array:
    """log E exp(log_density(f)) for one f ~ N(mean, variance).

    Gauss-Hermite nodes would step over a narrow likelihood. These panels crowd around its peak,
    and around the peak of the whole integrand.
    """
    resolution = 100 * jnp.finfo(mean.dtype).eps * (1 + jax.lax.stop_gradient(abs(mean)))
    deviation = jnp.sqrt(variance + resolution**2)
    centre, width = jax.lax.stop_gradient((mean, deviation))

    def integrand(latent: Array) -> Array:
        return log_density(latent) + normal.log_pdf((latent - mean) / deviation)

    def peak(function: Callable[[Array], Array], reach: float) -> Array:
        grid = centre + width * jnp.sinh(jnp.linspace(-reach, reach, 21, dtype=mean.dtype))
        return _peak(lambda own: jax.lax.stop_gradient(function(own)), grid)

    rings = width * jnp.array(_RINGS, mean.dtype)
    even = centre + width * jnp.linspace(-7.5, 7.5, 11, dtype=mean.dtype)
    edges = jnp.sort(jnp.hstack([even, peak(integrand, 8) + rings, peak(log_density, 3) + rings]))
    nodes, weights = (jnp.array(each, mean.dtype) for each in (_NODES, _WEIGHTS))
    halves = jnp.diff(edges)[:, None] / 2
    latent = edges[:-1, None] + halves * (1 + nodes)
    # Nodes that add nothing are moved, since their derivatives may overflow.
    terms = jax.lax.stop_gradient(integrand(latent))
    counts = terms > jnp.nanmax(terms) - 60
    latent = jnp.where(counts, latent, latent.ravel()[jnp.nanargmax(terms)])
    terms = jnp.where(counts, integrand(latent) + jnp.log(halves * weights / width), -jnp.inf)
    return jax.nn.logsumexp(terms) - jnp.log(deviation / width)
