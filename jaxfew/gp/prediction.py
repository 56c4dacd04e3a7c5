"""What a posterior says about the latent function, at new rows and at left-out ones."""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfew import linalg
from jaxfew.batching import chunk_size, map_chunks
from jaxfew.compiling import compiled
from jaxfew.gp.posterior import Posterior, prior_mean, zero_masked
from jaxfew.kernels.base import Inputs
from jaxfew.linalg import matmul

Means = Float[Array, "m *outputs"]
Variances = Float[Array, "m *outputs"]


def _over_queries[T](function: Callable[[Inputs], T], posterior: Posterior, x: Inputs) -> T:
    return map_chunks(function, x, chunk_size(posterior._whitener[..., 0].size))


def _explained(bands: list[Array], cross: Float[Array, "n m"]) -> Variances:
    """|R k|^2 for each column k, given the whitener R as `linalg.lower_bands`."""
    parts = [jnp.sum(matmul(band, cross[: band.shape[-1]]) ** 2, axis=-2) for band in bands]
    return sum(parts[1:], parts[0])


def _weigh(posterior: Posterior, cross: Float[Array, "n m"]) -> Means:
    return matmul(posterior._weights.T, cross).T


def _moments(
    posterior: Posterior, bands: list[Array], cross: Array, diagonal: Array
) -> tuple[Means, Variances]:
    return _weigh(posterior, cross), jnp.maximum(diagonal - _explained(bands, cross), 0).T


def _with_prior(posterior: Posterior, x: Inputs, mean: Means) -> Means:
    return mean if posterior._mean is None else mean + prior_mean(posterior._mean, x, mean)


@compiled
def predict_gram(
    posterior: Posterior, cross: Float[Array, "n m"], prior: Float[Array, "*m"] | float
) -> tuple[Means, Array]:
    """Run `predict` on `cross`, the Gram block between the training rows and the queries.

    `prior` is the kernel among the queries. Pass its diagonal for variances, or the whole block for
    the covariance.
    """
    cross = zero_masked(posterior._in_stored_order(cross), posterior._mask)
    if jnp.ndim(prior) < 2:
        bands = linalg.lower_bands(posterior._whitener)
        return _moments(posterior, bands, cross, jnp.asarray(prior, cross.dtype))
    whitened = linalg.lower_matmul(posterior._whitener, cross)
    return _weigh(posterior, cross), prior - matmul(whitened.mT, whitened)


@compiled
def predict(
    posterior: Posterior, x: Inputs, full_covariance: bool = False, *, noise: bool = False
) -> tuple[Means, Array]:
    """Return the latent mean k^T (K + N)^-1 y and variance k(x, x) - k^T (K + N)^-1 k (2.77).

    N is the diagonal matrix of the noise. The outputs of a regression share one variance, while
    Laplace and EP give each output its own. Queries are handled in chunks, so memory is bounded.

    Args:
        full_covariance: If true, the covariance matrix of the queries replaces the variances, and
            memory is not bounded. Laplace and EP stack one for each output along the first axis.
        noise: If true, the variance is that of a new observation (2.78). Where each training row
            has its own noise, their mean is added.
    """
    if not isinstance(noise, bool):
        raise TypeError("noise must be True or False; its variance comes from the posterior")
    kernel = posterior.kernel
    if full_covariance:
        mean, spread = predict_gram(posterior, kernel.gram(posterior.x, x), kernel.gram(x, x))
    else:
        bands = linalg.lower_bands(posterior._whitener)
        mean, spread = _over_queries(
            lambda z: _moments(posterior, bands, kernel.gram(posterior._x, z), kernel.diag(z)),
            posterior,
            x,
        )
    if noise:
        added = posterior.likelihood.observed_variance(jnp.zeros((), spread.dtype))
        spread += jnp.where(jnp.eye(len(mean), dtype=bool), added, 0) if full_covariance else added
    return _with_prior(posterior, x, mean), spread


@compiled
def predict_mean(posterior: Posterior, x: Inputs) -> Means:
    """Return only the mean of `predict`, in O(n) time for each query."""
    kernel = posterior.kernel
    mean = _over_queries(lambda z: _weigh(posterior, kernel.gram(posterior._x, z)), posterior, x)
    return _with_prior(posterior, x, mean)


@compiled
def log_explained_variance(posterior: Posterior, x: Inputs) -> Variances:
    """Return log(prior variance - posterior variance), which stays finite far from the data."""
    bands = linalg.lower_bands(posterior._whitener)

    def at(z: Inputs) -> Variances:
        cross, shift = posterior.kernel.shifted(posterior._x, z)
        return (jnp.log(_explained(bands, cross) + jnp.finfo(cross.dtype).tiny) + 2 * shift).T

    return _over_queries(at, posterior, x)


@compiled
def leave_one_out(posterior: Posterior) -> tuple[Means, Variances]:
    """Return the latent mean and variance at each training row, had it been left out (3.37).

    With A = (K + N)^-1, those of a regression are y_i - (A y)_i / A_ii and 1 / A_ii - N_ii. Laplace
    and EP give the cavity distribution. Masked rows get mean 0 and variance 1.
    """
    return posterior._left_out()


@compiled
def left_out_log_explained_variance(posterior: Posterior) -> Variances:
    """Return `log_explained_variance` at each training row, had it been left out."""
    explained = posterior._left_out_explained()
    logarithm = jnp.log(jnp.maximum(explained, jnp.finfo(explained.dtype).tiny ** 0.75))
    return zero_masked(logarithm, posterior.mask)
