"""Sample paths of a Gaussian process (thesis 2.6.2)."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxfew import linalg
from jaxfew.compiling import compiled
from jaxfew.gp.posterior import Posterior
from jaxfew.gp.prediction import predict
from jaxfew.kernels.base import Inputs, Kernel


def _draw(key: PRNGKeyArray, mean: Array, covariance: Array, prior: Array, count: int) -> Array:
    # The search for the jitter has no derivative, so the factor is computed once more.
    fixed, prior = jax.lax.stop_gradient((covariance, prior))
    _, jitter = linalg.cholesky(fixed, cancelled=prior - jnp.diagonal(fixed))
    factor = jnp.linalg.cholesky(linalg.add_diagonal(covariance, 2 * jitter))
    white = jax.random.normal(key, (count, *mean.shape), mean.dtype)
    return mean + jax.vmap(lambda draw: linalg.matmul(factor, draw))(white)


@compiled
def sample(
    key: PRNGKeyArray, posterior: Posterior, x: Inputs, count: int = 1
) -> Float[Array, "count m *outputs"]:
    """Draw `count` joint samples of the latent function at `x` from the posterior."""
    mean, covariance = predict(posterior, x, full_covariance=True)
    draw = functools.partial(_draw, prior=posterior.kernel.diag(x), count=count)
    if covariance.ndim == 2:
        return draw(key, mean, covariance)
    return jax.vmap(draw, (0, 1, 0), 2)(jax.random.split(key, len(covariance)), mean, covariance)


@compiled
def sample_prior(
    key: PRNGKeyArray, kernel: Kernel, x: Inputs, count: int = 1
) -> Float[Array, "count m"]:
    """Draw `count` joint samples at `x` from the prior with mean zero."""
    gram = kernel.gram(x, x)
    return _draw(key, jnp.zeros_like(gram[0]), gram, jnp.diagonal(gram), count)
