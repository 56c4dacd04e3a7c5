"""The scores of Table 3.1, and the Parzen estimate that they generalise."""

from typing import Literal, get_args

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfew import gp
from jaxfew.batching import chunk_size, count_rows, fill_masked, map_chunks
from jaxfew.compiling import compiled
from jaxfew.gp.posterior import Mask, as_mask, zero_masked
from jaxfew.kernels.base import Inputs, Kernel

Kind = Literal["variance", "mean", "probability", "heuristic", "log_explained"]
KINDS: tuple[str, ...] = get_args(Kind)
Scores = Float[Array, " m"]


@compiled
def fit(
    kernel: Kernel, x: Inputs, noise: Array | float = 0.01, *, mask: Mask | None = None
) -> gp.Posterior:
    """Fit a one-class GP, by regression on the label 1 under a prior with mean 0.

    Examples:
        >>> from jaxfew import kernels
        >>> posterior = fit(kernels.Gaussian(1.0), jnp.array([0.0, 0.5, 1.0]))
        >>> near, far = score(posterior, jnp.array([0.7, 3.0]))
        >>> bool(near > far)
        True
    """
    return gp.regress(kernel, x, jnp.ones(count_rows(x), int), noise, mask=mask)


def from_moments(likelihood: gp.Likelihood, mean: Array, variance: Array, kind: Kind) -> Scores:
    """Table 3.1, from the moments of the latent function."""
    match kind:
        case "mean":
            return mean
        case "variance":
            return -likelihood.observed_variance(variance)
        case "probability":
            return jnp.exp(likelihood.log_predictive(1.0, mean, variance))
        case "heuristic":
            return mean / jnp.sqrt(likelihood.observed_variance(variance))
    raise ValueError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")


def _require_constant_diagonal(posterior: gp.Posterior) -> None:
    if not posterior.kernel.constant_diagonal:
        raise ValueError("kind='log_explained' needs a kernel with a constant diagonal")


@compiled
def score(posterior: gp.Posterior, x: Inputs, kind: Kind = "variance") -> Scores:
    """Score how normal each row is, under a posterior whose labels are all 1 (Table 3.1).

    Args:
        kind: "variance" is minus the predictive variance, which includes the noise, and "mean" is
            the predictive mean. "probability" is p(y = 1), which is a density for regression.
            "heuristic" is the mean over the standard deviation. "log_explained" ranks as "variance"
            does, but still tells rows apart far from the data; it needs a kernel with a constant
            diagonal.
    """
    if kind == "mean":
        return gp.predict_mean(posterior, x)
    if kind == "log_explained":
        _require_constant_diagonal(posterior)
        return gp.log_explained_variance(posterior, x)
    return from_moments(posterior.likelihood, *gp.predict(posterior, x), kind)


@compiled
def left_out_scores(posterior: gp.Posterior, kind: Kind = "variance") -> Scores:
    """Return the score of each training row under the posterior of all the others."""
    if kind == "log_explained":
        _require_constant_diagonal(posterior)
        return gp.left_out_log_explained_variance(posterior)
    return from_moments(posterior.likelihood, *gp.leave_one_out(posterior), kind)


@compiled
def parzen(kernel: Kernel, x: Inputs, queries: Inputs, *, mask: Mask | None = None) -> Scores:
    """Return the Parzen estimate for `queries`: their mean kernel value with `x` (3.52)."""
    kept = as_mask(mask, count_rows(x))
    x = fill_masked(x, kept)

    def at(z: Inputs) -> Scores:
        return zero_masked(kernel.gram(x, z), kept).sum(axis=0) / kept.sum()

    return map_chunks(at, queries, chunk_size(len(kept)))
