"""Tuning for classifiers that holds up with a handful of examples per class."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxfew import optimize
from jaxfew.batching import fill_masked
from jaxfew.compiling import compiled
from jaxfew.gp import calibration
from jaxfew.gp.classes import Inference, average_label, class_moments, one_against_all
from jaxfew.gp.likelihoods import Binary
from jaxfew.gp.posterior import Mask, Posterior, masked_mean
from jaxfew.gp.prediction import leave_one_out
from jaxfew.gp.tuning import tune
from jaxfew.kernels import AdaptiveGaussian
from jaxfew.kernels.base import Inputs, Kernel

# Labels are not Gaussian, so regression's evidence overstates what they prove. Alone,
# it and the left-out loss each overfit in their own way.
_EVIDENCE_WEIGHT = 0.08
_LEFT_OUT_WEIGHT = 0.4
_NOISE = 0.1
_LATENT_VARIANCE = 16.0


def _log_prior(start: Kernel) -> Callable[[Any], Array]:
    return start.log_prior if isinstance(start, AdaptiveGaussian) else optimize.near(start, 1.5)


def _regression_loss(posterior: Posterior, y: Array, labels: Array) -> Array:
    mean, variance = class_moments(posterior, *leave_one_out(posterior))
    margins, mask = mean / jnp.sqrt(variance), posterior.mask
    # The best of a few temperatures, and the best amplitude, so that neither is a parameter.
    sharpness = jnp.geomspace(1, 12, 14, dtype=mean.dtype) * jnp.sqrt(
        masked_mean(variance[:, 0], mask)
    )

    def loss_at(factor: Array) -> Array:
        return calibration.log_loss(jax.nn.log_softmax(factor * margins), labels, mask)

    left_out = -jax.nn.logsumexp(-_LEFT_OUT_WEIGHT * jax.vmap(loss_at)(sharpness))
    fit, count = (
        jnp.sum(posterior._weights * jnp.where(mask[:, None], y, 0)),
        mask.sum() * y.shape[1],
    )
    evidence = posterior.log_evidence + fit / 2 - count / 2 * (jnp.log(fit / count) + 1)
    return left_out - _EVIDENCE_WEIGHT * (evidence + count / 2 * jnp.log(2 * jnp.pi))


@compiled
def tune_classifier(
    kernel: Kernel,
    x: Inputs,
    labels: Array,
    classes: int,
    inference: Inference = "regression",
    *,
    noise: Array | float | None = None,
    likelihood: Binary | None = None,
    mask: Mask | None = None,
    max_steps: int = 40,
) -> tuple[Kernel, Array]:
    """Return a kernel and a noise for `classify`, tuned under priors around their start.

    `classes`, `inference` and `likelihood` are as in `classify`. Regression minimises a mix of the
    leave-one-out log loss and the negative evidence. Laplace and EP maximise the evidence, with the
    kernel times an amplitude, plus a constant. Unless it is given, `noise` starts at a tenth of the
    kernel's variance. `max_steps=0` returns the start, which is right for one example a class.
    """
    diagonal = kernel.diag(fill_masked(x, mask))
    size = diagonal.mean() if mask is None else masked_mean(diagonal, mask)
    size = jnp.where(size > 0, size, 1)
    noise = jnp.asarray(_NOISE * size if noise is None else noise)
    y, prior = one_against_all(labels, classes), _log_prior(kernel)
    if inference == "regression":
        start, y = kernel, y - average_label(classes)

        def log_prior(params: Any) -> Array:
            return prior(params[0]) - (jnp.log(params[1] / noise) / 0.6) ** 2 / 2

        options: dict[str, Any] = {
            "criterion": lambda posterior: _regression_loss(posterior, y, labels)
        }
    else:
        amplitude = _LATENT_VARIANCE / size
        start, options = amplitude * kernel + jnp.ones_like(size), {}

        def log_prior(params: Any) -> Array:
            scaled = params[0].left
            growth = jnp.log(scaled.scale / amplitude + 1e-6)
            return prior(scaled.kernel) - (growth / 2) ** 2 / 2 - params[0].right.value / 8

    if max_steps == 0:
        return start, noise
    options |= {"log_prior": log_prior, "rescale": False, "max_steps": max_steps, "tolerance": 3e-4}
    return tune(
        start, x, y, inference, noise=noise, likelihood=likelihood, mask=mask, **options
    ).params
