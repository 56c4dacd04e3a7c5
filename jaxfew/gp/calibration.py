"""Make class probabilities match how often left-out rows are classified correctly."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxfew import metrics, optimize
from jaxfew.compiling import compiled
from jaxfew.gp import classes
from jaxfew.gp.classes import PerClass
from jaxfew.gp.posterior import Mask, Posterior
from jaxfew.gp.prediction import leave_one_out

Labels = Int[Array, " n"]
Optimism = Float[Array, "n outputs"] | float
"""What left-out means owe to a kernel that has seen their labels. It is subtracted from them."""

USUAL_LINK = 0.26, 0.8, 1.1  # From two examples a class on.


def with_classmates(labels: Labels, mask: Mask, count: int) -> Mask:
    """The real rows whose class is still known when they are left out."""
    labels = jnp.where(mask, labels, 0)
    return mask & (jnp.zeros(count, int).at[labels].add(mask)[labels] > 1)


def log_loss(log_probabilities: PerClass, labels: Labels, mask: Mask) -> Float[Array, ""]:
    """Summed over the left-out rows that have classmates."""
    counted = with_classmates(labels, mask, log_probabilities.shape[1])
    return metrics.log_loss(labels, log_probabilities, counted) * counted.sum()


@compiled
def fit_temperature(
    posterior: Posterior, labels: Labels, start: Array | float = 1.0, *, optimism: Optimism = 0.0
) -> optimize.Result:
    """Fit the temperature of `predict_classes` by minimising the leave-one-out log loss.

    The temperature has a log-normal prior around `start`, where it stays if each class has one
    example. `optimism` is subtracted from the left-out means, to allow for a kernel that was tuned
    on their labels.
    """
    mean, variance = leave_one_out(posterior)
    mean, variance = classes.class_moments(posterior, mean - optimism, variance)

    def loss(temperature: Array) -> Array:
        logs = classes.log_probability_highest(mean, variance * temperature**2)
        return log_loss(logs, labels, posterior.mask)

    first = optimize.Positive(jnp.asarray(start, mean.dtype))
    return optimize.minimize(loss, first, log_prior=optimize.near(first), tolerance=1e-4)


class Link(eqx.Module):
    """A softmax that turns the means of label regression into class probabilities.

    Those means estimate probabilities and not log odds, so the probability that a class scores
    highest (2.109) is too sure of clear cases and too unsure of close ones. The logits are instead
    arcsinh(m / knee) knee / temperature, where m is a row's centred means, partly divided by their
    overall size. Small gaps to the best logit count `lead` times. The defaults suit one example for
    each class.
    """

    temperature: Float[Array, ""] = optimize.field(optimize.Positive, default=0.39)
    knee: Float[Array, ""] = optimize.field(optimize.Positive, default=4.0)
    lead: Float[Array, ""] = optimize.field(optimize.Positive, default=1.0)

    def __call__(self, mean: Float[Array, "m outputs"], real: Mask | None = None) -> PerClass:
        """Return log probabilities for `mean`. `real` is false for a class that is padding."""
        mean = classes.per_class(mean)
        real = jnp.ones(mean.shape[1], bool) if real is None else real
        mean = mean - mean.mean(axis=1, keepdims=True, where=real)
        size = jnp.mean(mean**2, axis=1, keepdims=True, where=real) + 0.02**2
        evidence = mean / size ** (0.25 - 0.5 / real.sum().astype(mean.dtype))
        temperature, knee, lead = (each.astype(mean.dtype) for each in jax.tree.leaves(self))
        logits = jnp.where(real, jnp.arcsinh(evidence / knee) * (knee / temperature), -1e4)
        gaps = logits - logits.max(axis=1, keepdims=True)
        return jax.nn.log_softmax(gaps + (lead - 1) * 2.5 * jnp.tanh(gaps / 2.5))


@compiled
def fit_link(
    posterior: Posterior, labels: Labels, start: Link | None = None, *, optimism: Optimism = 0.0
) -> optimize.Result:
    """Fit a `Link` by minimising the leave-one-out log loss, under a prior around `start`.

    `optimism` is subtracted from the left-out means, as in `fit_temperature`.
    """
    mean = leave_one_out(posterior)[0] - optimism
    centre = USUAL_LINK if start is None else jax.tree.leaves(start)
    usual, widths = jnp.array([centre, (0.3, 0.5, 0.4)], mean.dtype)

    def log_prior(link: Link) -> Array:
        return -0.5 * jnp.sum((jnp.log(jnp.stack(jax.tree.leaves(link)) / usual) / widths) ** 2)

    def loss(link: Link) -> Array:
        return log_loss(link(mean), labels, posterior.mask)

    return optimize.minimize(loss, Link(*usual), log_prior=log_prior, tolerance=1e-5)
