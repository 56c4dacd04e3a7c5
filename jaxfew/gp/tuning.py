"""Fit kernels, noise and temperature by gradient (thesis 2.6.10)."""

from collections.abc import Callable
from typing import Any, Literal

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfew import optimize
from jaxfew.batching import fill_masked
from jaxfew.compiling import compiled, compiled_without_callbacks
from jaxfew.gp import classes
from jaxfew.gp.likelihoods import Binary, GaussianNoise
from jaxfew.gp.posterior import Mask, Posterior, zero_masked
from jaxfew.gp.prediction import leave_one_out
from jaxfew.kernels.base import Inputs, Kernel

Criterion = Literal["evidence", "leave_one_out"] | Callable[[Posterior], Float[Array, ""]]


@compiled
def left_out_log_probability(posterior: Posterior, y: Array) -> Float[Array, ""]:
    """The sum of log p(y_i | all other rows), equation 3.36."""
    mean, variance = leave_one_out(posterior)
    y = zero_masked(y, posterior.mask)
    if not isinstance(posterior.likelihood, GaussianNoise):
        y, likelihood = jnp.where(y > 0, 1, -1), posterior.likelihood
    elif (noise := posterior._row_noise) is not None:
        likelihood = GaussianNoise(noise)
    return zero_masked(likelihood.log_predictive(y.T, mean.T, variance.T).T, posterior.mask).sum()


@compiled_without_callbacks
def tune(
    kernel: Kernel,
    x: Inputs,
    y: Array,
    inference: classes.Inference = "regression",
    *,
    noise: Any = 0.01,
    likelihood: Binary | None = None,
    criterion: Criterion = "evidence",
    mask: Mask | None = None,
    **options: Any,
) -> optimize.Result:
    """Fit a kernel's weights and parameters, and the noise. `params` is `(kernel, noise)`.

    Whatever does not depend on a parameter is computed once. See `Kernel.prepare`.

    Args:
        kernel: Where to start.
        x: One row per example.
        y: As for `regress`, `laplace` or `ep`. See `one_against_all` for many classes.
        inference: Which of those three.
        noise: Where to start, or `optimize.Frozen(noise)`. Only regression has any.
        likelihood: For Laplace and EP. It stays fixed.
        criterion: "evidence", "leave_one_out" (the left-out log probability), or a
            function that gives a loss for a posterior on the Gram matrix.
        mask: False for padding.
        **options: For `optimize.minimize`, such as `log_prior` or `optimizer`.

    Examples:
        >>> import jax
        >>> from jaxfew import kernels
        >>> x = jax.random.normal(jax.random.key(0), (40, 2))
        >>> y = 3 * x[:, 0] + 0.1 * jax.random.normal(jax.random.key(1), (40,))
        >>> parts = [kernels.OnColumns(column, kernels.Linear()) for column in (0, 1)]
        >>> kernel, noise = tune(kernels.WeightedSum(parts), x, y).params
        >>> bool(kernel.weights[1] < 0.01 * kernel.weights[0])
        True
    """
    losses = {
        "evidence": lambda posterior: -posterior.log_evidence,
        "leave_one_out": lambda posterior: -left_out_log_probability(posterior, y),
    }
    if not callable(criterion) and criterion not in losses:
        raise ValueError(
            f"criterion must be a function or one of {list(losses)}, not {criterion!r}"
        )
    judge = criterion if callable(criterion) else losses[criterion]
    gram_of = kernel.prepare(fill_masked(x, mask))

    def loss(params: tuple[Kernel, Array]) -> Array:
        gram, noise = gram_of(params[0]), params[1]
        posterior = classes.infer_gram(
            gram, y, inference, noise=noise, likelihood=likelihood, mask=mask
        )
        return jnp.where(posterior.ok, judge(posterior), jnp.nan)

    marked = optimize.Positive if inference == "regression" else optimize.Frozen
    return optimize.minimize(loss, (kernel, marked(noise)), **options)
