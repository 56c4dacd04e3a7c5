"""Fit kernels, noise and temperature by gradient (thesis 2.6.10)."""

from collections.abc import Callable
from typing import Any, Literal

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfew import optimize
from jaxfew.batching import fill_masked
from jaxfew.compiling import compiled, compiled_without_callbacks
from jaxfew.gp import classes
from jaxfew.gp.likelihoods import GaussianNoise, Likelihood
from jaxfew.gp.posterior import Mask, Posterior, zero_masked
from jaxfew.gp.prediction import leave_one_out
from jaxfew.gp.starts import on_scale
from jaxfew.kernels.base import Inputs, Kernel

Criterion = Literal["evidence", "leave_one_out"] | Callable[[Posterior], Float[Array, ""]]


@compiled
def left_out_log_probability(posterior: Posterior, y: Array) -> Float[Array, ""]:
    """The sum of log p(y_i | all other rows), equation 3.36."""
    mean, variance = leave_one_out(posterior)
    noise = posterior._row_noise
    likelihood = posterior.likelihood if noise is None else GaussianNoise(noise)
    y = likelihood.encode(fill_masked(y.astype(mean.dtype), posterior.mask))
    return zero_masked(likelihood.log_predictive(y.T, mean.T, variance.T).T, posterior.mask).sum()


@compiled_without_callbacks
def tune(
    kernel: Kernel,
    x: Inputs,
    y: Array,
    inference: classes.Inference = "regression",
    *,
    noise: Any = 0.01,
    likelihood: Likelihood | None = None,
    criterion: Criterion = "evidence",
    mask: Mask | None = None,
    rescale: bool = True,
    **options: Any,
) -> optimize.Result:
    """Fit a kernel's weights and parameters, and the noise. `params` is `(kernel, noise)`.

    Whatever does not depend on a parameter is computed once. See `Kernel.prepare`.

    Args:
        kernel: Where to start.
        x: One row per example.
        y: As for `regress`, `laplace` or `ep`. See `one_against_all` for many classes.
            The prior mean is 0, so subtract a large offset first.
        inference: Which of those three.
        noise: Where to start, or `optimize.Frozen(noise)`. Only regression has any.
        likelihood: For Laplace and EP. It stays fixed.
        criterion: "evidence", "leave_one_out" (the left-out log probability), or a
            function that gives a loss for a posterior on the Gram matrix.
        mask: False for padding.
        rescale: Whether to move a start that is far from the data's scale. The widths are
            moved if no two rows look alike or all do. The kernel's weights and the noise are
            moved if they are far from the size of `y`, so give the kernel a weight, as in
            `1.0 * Gaussian()`, unless `y` is standardised.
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

    def loss(params: tuple[Kernel, Array], *_key: Array) -> Array:
        gram, noise = gram_of(params[0]), params[1]
        posterior = classes.infer_gram(
            gram, y, inference, noise=noise, likelihood=likelihood, mask=mask
        )
        return jnp.where(posterior.ok, judge(posterior), jnp.nan)

    marked = optimize.Positive if inference == "regression" else optimize.Frozen
    start = kernel, marked(noise)
    if (frozen := options.pop("frozen", None)) is not None:
        start = eqx.tree_at(frozen, start, replace_fn=optimize.Frozen)
    if rescale:
        start = on_scale(start, gram_of, y if inference == "regression" else None, mask)
    return optimize.minimize(loss, start, **options)
