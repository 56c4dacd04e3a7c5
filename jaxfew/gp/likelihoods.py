"""How an observed label depends on the latent function."""

import abc

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfew import optimize


class Likelihood(eqx.Module):
    @abc.abstractmethod
    def log_predictive(self, y: Array | float, mean: Array, variance: Array) -> Array:
        """log p(y) when the latent function is N(mean, variance)."""

    def observed_variance(self, variance: Array) -> Array:
        """The latent variance, plus the noise if the model adds any."""
        return variance


class GaussianNoise(Likelihood):
    """y = f + noise, equation 2.76."""

    noise: Float[Array, ""] = optimize.field(optimize.Positive)

    def log_predictive(self, y: Array | float, mean: Array, variance: Array) -> Array:
        variance = self.observed_variance(variance)
        return -0.5 * ((y - mean) ** 2 / variance + jnp.log(2 * jnp.pi * variance))

    def observed_variance(self, variance: Array) -> Array:
        return variance + self.noise
