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
    """Return the sum over the training rows of log p(y_i | all other rows) (3.36)."""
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
    """Fit the kernel's parameters and the noise. The result's `params` is `(kernel, noise)`.

    The prior mean is 0, so subtract a large offset from `y` first. For many classes, encode it with
    `one_against_all`. Whatever depends on no parameter is computed once.

    Args:
        inference: It is "regression", "laplace" or "ep".
        noise: Regression starts from this variance. `optimize.Frozen(noise)` keeps it fixed.
        likelihood: Laplace and EP use it, and it stays fixed.
        criterion: "evidence" and "leave_one_out" maximise the log evidence and
            `left_out_log_probability`. A function must return the loss of a posterior that was
            fitted on the Gram matrix.
        rescale: If true, a start that is far from the data's scale is moved first. Widths move if
            no two rows look alike or all do. Weights and the noise move if they are far from the
            size of `y`, so give the kernel a weight, as in `1.0 * Gaussian()`, unless `y` is
            standardised.
        **options: They go to `optimize.minimize`, as `log_prior` and `optimizer` do.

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
