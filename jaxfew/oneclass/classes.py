"""Novelty among many known classes. As for one class, higher scores are more normal."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfew import gp, linalg
from jaxfew.batching import count_rows
from jaxfew.compiling import compiled
from jaxfew.gp.calibration import Labels, Optimism
from jaxfew.gp.classes import per_class
from jaxfew.gp.likelihoods import Binary
from jaxfew.gp.posterior import Mask, as_mask, zero_masked
from jaxfew.kernels.base import Inputs, Kernel
from jaxfew.linalg import matmul
from jaxfew.oneclass.scores import Scores


@compiled
def null_space_score(
    kernel: Kernel,
    x: Inputs,
    labels: Labels,
    classes: int,
    queries: Inputs,
    noise: Array | float = 1e-4,
    *,
    mask: Mask | None = None,
) -> Scores:
    """Score `queries` by minus their distance to the nearest class in the null space.

    That space holds the directions in which the examples of each of the `classes` fall on one point
    (Bodesheim et al., 2013). Regression on the class indicators, with a free offset and almost no
    noise, finds those directions without an eigenproblem.
    """
    mask = as_mask(mask, count_rows(x))
    members = zero_masked(labels[:, None] == jnp.arange(classes), mask)
    fitted = gp.regress(kernel, x, jnp.column_stack([members, mask]).astype(int), noise, mask=mask)
    weights, means = fitted._weights, gp.predict_mean(fitted, queries)
    offset = weights[:, :-1].sum(axis=0) / weights[:, -1].sum()
    points = means[:, :-1] + (1 - means[:, -1:]) * offset
    weights = weights[:, :-1] - weights[:, -1:] * offset
    # The directions' inner products. They sum to zero, and an absent class has none.
    present, inner = members.any(axis=0), matmul(members.T.astype(weights.dtype), weights)
    inner += jnp.trace(inner) / classes * (jnp.outer(present, present) + jnp.diag(~present))
    whitener = linalg.solve(inner, jnp.zeros_like(inner[:, :1])).whitener
    points = matmul(points, whitener.T)
    squares = jax.lax.map(lambda centre: jnp.sum((points - centre) ** 2, axis=1), whitener.T)
    nearest = jnp.where(present[:, None], squares, jnp.inf).min(axis=0)
    return -jnp.sqrt(nearest + jnp.finfo(nearest.dtype).tiny)


def _familiarity(
    posterior: gp.Posterior, x: Inputs, mean: Float[Array, "m outputs"], variance: Array
) -> Scores:
    if isinstance(posterior.likelihood, Binary):
        mean = 2 * jnp.exp(posterior.likelihood.log_predictive(1.0, mean, variance)) - 1
    prior = jnp.maximum(posterior.kernel.diag(x), jnp.finfo(mean.dtype).tiny)
    unexplained = variance.reshape(len(mean), -1).mean(axis=1) / prior
    # A linear kernel's mean grows without bound, and that makes no row more familiar.
    return jnp.minimum(per_class(mean).max(axis=1), 1) - unexplained


@compiled
def familiarity(posterior: gp.Posterior, x: Inputs) -> Scores:
    """Score how well each row fits one of the classes of a posterior from `gp.classify`.

    The score is the highest expected label, minus the share of the prior variance that remains. It
    is therefore low both between the classes and far from them.

    Examples:
        >>> from jaxfew import gp, kernels
        >>> posterior = gp.classify(kernels.Gaussian(1.0), jnp.arange(3.0), jnp.arange(3), 3)
        >>> known, between, far = familiarity(posterior, jnp.array([1.0, 1.5, 9.0]))
        >>> bool(known > between > far)
        True
    """
    return _familiarity(posterior, x, *gp.predict(posterior, x))


@compiled
def left_out_familiarity(posterior: gp.Posterior, optimism: Optimism = 0.0) -> Scores:
    """Return `familiarity` at each training row of an exact posterior, had it been left out.

    `optimism` is subtracted from the left-out means, as in `gp.fit_temperature`.
    """
    mean, variance = gp.leave_one_out(posterior)
    return _familiarity(posterior, posterior.x, mean - optimism, variance)
