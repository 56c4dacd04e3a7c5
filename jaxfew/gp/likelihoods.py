"""How an observed label depends on the latent function."""

import abc
import math
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln
from jaxtyping import Array, Float

from jaxfew import optimize
from jaxfew.gp import normal
from jaxfew.gp.quadrature import log_expectation
from jaxfew.kernels.base import repr_with_values


class Likelihood(eqx.Module):
    """How observations arise from the latent function. A subclass needs only `log_probability`.

    Examples:
        >>> class Exponential(Likelihood):
        ...     def log_probability(self, y, latent):
        ...         return jnp.where(y >= 0, latent - y * jnp.exp(latent), jnp.nan)
        >>> round(float(Exponential().log_predictive(1.0, jnp.zeros(()), jnp.zeros(()))), 3)
        -1.0
    """

    @abc.abstractmethod
    def log_probability(self, y: Array, latent: Array) -> Array:
        """Return log p(y | latent) entry by entry, and NaN or -inf for a y that cannot occur."""

    def log_predictive(self, y: Array | float, mean: Array, variance: Array) -> Array:
        """Return log p(y) for a latent value from N(mean, variance), by default by quadrature."""

        def one(y: Array, mean: Array, variance: Array) -> Array:
            return log_expectation(lambda f: self.log_probability(y, f), mean, variance)

        return jnp.vectorize(one)(y, mean, variance)

    def encode(self, y: Array) -> Array:
        """Convert observations to the form that `log_probability` takes."""
        return y

    def observed_variance(self, variance: Array) -> Array:
        """Return the latent `variance` plus that of the noise, if the model adds any."""
        return variance

    def __repr__(self) -> str:
        return repr_with_values(self)


class GaussianNoise(Likelihood):
    """The likelihood of regression: y = f + e, where e has the variance `noise` (2.76)."""

    noise: Float[Array, ""] = optimize.field(optimize.Positive)

    def log_probability(self, y: Array, latent: Array) -> Array:
        return self.log_predictive(y, latent, jnp.zeros_like(latent))

    def log_predictive(self, y: Array | float, mean: Array, variance: Array) -> Array:
        variance = self.observed_variance(variance)
        return -0.5 * ((y - mean) ** 2 / variance + jnp.log(2 * jnp.pi * variance))

    def observed_variance(self, variance: Array) -> Array:
        return variance + self.noise

    @property
    def noise_variance(self) -> Array:
        return self.noise


class Poisson(Likelihood):
    """The likelihood of counts that follow a Poisson distribution with the mean exp(f)."""

    def log_probability(self, y: Array, latent: Array) -> Array:
        # Measured from its peak, it does not cancel for large counts.
        peak = jnp.log(jnp.maximum(y, 1))
        fall = y * (latent - peak) - jnp.exp(peak) * jnp.expm1(latent - peak)
        height = y * peak - jnp.exp(peak) - gammaln(y + 1.0)
        return fall + jnp.where((y >= 0) & (y % 1 == 0), height, jnp.nan)


class StudentT(Likelihood):
    """A likelihood that withstands outliers: y = f + scale t, with t of `degrees` of freedom.

    Its logarithm is not concave, so use `laplace`, which finds one of the posterior's modes.
    """

    scale: Float[Array, ""] = optimize.field(optimize.Positive, default=1.0)
    degrees: Float[Array, ""] = optimize.field(optimize.Positive, default=4.0)

    def log_probability(self, y: Array, latent: Array) -> Array:
        degrees, scale = self.degrees.astype(latent.dtype), self.scale.astype(latent.dtype)
        return jax.scipy.stats.t.logpdf(y, degrees, latent, scale)

    def observed_variance(self, variance: Array) -> Array:
        return variance + self.scale**2 * self.degrees / jnp.maximum(self.degrees - 2, 0)


class Binary(Likelihood):
    """A likelihood for labels -1 and +1 whose logarithm is concave in f."""

    @property
    @abc.abstractmethod
    def noise_variance(self) -> Array:
        """The variance of what is added to the latent value before its sign is taken."""

    def encode(self, y: Array) -> Array:
        """-1 and +1. Anything but those, or 0 and 1, gives NaN."""
        negative = jnp.where(jnp.any(y == -1, axis=0), -1, 0)
        return jnp.where(y == 1, 1, jnp.where(y == negative, -1, jnp.nan)).astype(y.dtype)


class Probit(Binary):
    """The probit likelihood, p(y | f) = Phi(y f / scale), for labels -1 and +1 (2.82)."""

    scale: Float[Array, ""] = optimize.field(optimize.Positive, default=1.0)

    def log_probability(self, y: Array, latent: Array) -> Array:
        return normal.log_cdf(y * latent / self.scale.astype(latent.dtype))

    def log_predictive(self, y: Array | float, mean: Array, variance: Array) -> Array:
        return normal.log_cdf(y * mean / jnp.sqrt(self.scale.astype(mean.dtype) ** 2 + variance))

    @property
    def noise_variance(self) -> Array:
        return self.scale**2


def _kolmogorov_density(k: float) -> float:
    return 8 * k * sum((-1) ** (j - 1) * j**2 * math.exp(-2 * (j * k) ** 2) for j in range(1, 40))


# A logistic variable is a normal one whose standard deviation is twice a Kolmogorov variable
# (Andrews and Mallows, 1974). This is the trapezoid rule on that variable's logarithm.
_NODES = [0.23 * math.exp(0.15 * step) for step in range(22)]
_WEIGHTS = [k * _kolmogorov_density(k) for k in _NODES]


class Logistic(Binary):
    """The logistic likelihood, p(y | f) = 1 / (1 + exp(-y f)), for labels -1 and +1."""

    def log_probability(self, y: Array, latent: Array) -> Array:
        return jax.nn.log_sigmoid(y * latent)

    def log_predictive(self, y: Array | float, mean: Array, variance: Array) -> Array:
        # Unlike Gauss-Hermite quadrature, a mixture of probits holds for any variance.
        nodes, weights = jnp.array(_NODES, mean.dtype), jnp.array(_WEIGHTS, mean.dtype)
        margins = (y * mean)[..., None] / jnp.sqrt(4 * nodes**2 + variance[..., None])
        return jax.nn.logsumexp(normal.log_cdf(margins) + jnp.log(weights / weights.sum()), axis=-1)

    @property
    def noise_variance(self) -> Array:
        return jnp.asarray(math.pi**2 / 3)


def slope_and_curvature(function: Callable[[Array], Array], at: Array) -> tuple[Array, Array]:
    """The first derivative of an elementwise function, and minus its second."""
    slope, second = jax.jvp(jax.grad(lambda f: function(f).sum()), (at,), (jnp.ones_like(at),))
    return slope, -second
