"""What a posterior believes about the rows of a pool, and the few rows that stand for them all."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxfew import gp, linalg
from jaxfew.gp import normal
from jaxfew.gp.classes import per_class
from jaxfew.gp.likelihoods import Binary
from jaxfew.gp.posterior import Mask
from jaxfew.kernels.base import Inputs

PerRow = Float[Array, " m"]
SHORTLIST = 2048


class Beliefs(NamedTuple):
    """Where the outputs have a variance each, these hold the mean over them."""

    gap: PerRow
    """The lead of the highest class, or with one output the distance between f and -f."""
    variance: PerRow
    noise: PerRow
    """The noise variance that a label for the row would have."""

    @classmethod
    def about(cls, posterior: gp.Posterior, pool: Inputs) -> Beliefs:
        mean, variance = gp.predict(posterior, pool)
        best = jax.lax.top_k(per_class(mean), 2)[0]
        likelihood, prior = posterior.likelihood, posterior.kernel.diag(pool)
        if isinstance(likelihood, Binary | gp.GaussianNoise):
            noise = likelihood.noise_variance
        else:  # Student's t may have no finite variance.
            noise = jnp.minimum(likelihood.observed_variance(jnp.zeros_like(prior)), prior)
        # The floor keeps rounding errors from passing for a variance that a label would remove.
        floor = 100 * jnp.finfo(prior.dtype).eps * (prior + prior.mean()) + 1e-20
        variance = variance.reshape(len(mean), -1).mean(axis=1)
        return cls(best[:, 0] - best[:, 1], variance, jnp.maximum(noise.astype(mean.dtype), floor))

    @property
    def doubt(self) -> PerRow:
        """Twice the probability that the two highest classes are the other way round."""
        return 2 * jnp.exp(normal.log_cdf(-self.gap / jnp.sqrt(2 * (self.variance + self.noise))))


def covariance(posterior: gp.Posterior, x: Inputs, z: Inputs) -> Float[Array, "m r"]:
    """The posterior covariance between two sets of rows, averaged over the outputs."""
    kernel, whitener = posterior.kernel, posterior._whitener
    left, right = (linalg.lower_matmul(whitener, kernel.gram(posterior._x, e)) for e in (x, z))
    outputs = whitener.size // whitener.shape[-1] ** 2
    left, right = (each.reshape(-1, each.shape[-1]) for each in (left, right))
    return kernel.gram(x, z) - linalg.matmul(left.T, right) / outputs


def shortlist(priority: PerRow, mask: Mask, size: int) -> tuple[Int[Array, " r"], PerRow]:
    """At most `size` positions, and how many real rows each of them stands for.

    Half have the highest priority, so that nothing rare is missed, and half sample the others.
    """
    places = jnp.arange(len(mask))
    if len(mask) <= size:
        return places, mask.astype(priority.dtype)
    first = jax.lax.top_k(jnp.where(mask, priority, -jnp.inf), size // 2)[1]
    others = mask.at[first].set(False)
    # Multiples of the golden ratio spread evenly over a pool that is sorted or periodic.
    lots = (places.astype(jnp.uint32) * jnp.uint32(2654435769) >> 8).astype(jnp.float32)
    drawn, sample = jax.lax.top_k(jnp.where(others, lots, -1), size - size // 2)
    shares = (drawn >= 0) * jnp.maximum(others.sum() / len(sample), 1)
    return jnp.append(first, sample), jnp.append(mask[first], shares).astype(priority.dtype)
