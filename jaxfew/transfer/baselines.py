"""The methods that the thesis compares with. Each is a plain regression posterior.

Predict from them with `gp.predict_mean`. For learning alone, use `gp.regress`.
"""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfew import gp, optimize
from jaxfew.compiling import compiled
from jaxfew.gp.posterior import as_mask
from jaxfew.kernels.base import Inputs, Kernel
from jaxfew.linalg import matmul
from jaxfew.transfer import criteria, search
from jaxfew.transfer.coupling import LeftOut
from jaxfew.transfer.tasks import stack_tasks, support_defaults


class SupportMean(eqx.Module):
    """A weighted sum of the support tasks' own predictions."""

    posteriors: gp.Posterior
    beta: Float[Array, " tasks"]

    def each(self, x: Inputs) -> Float[Array, "tasks m"]:
        return eqx.filter_vmap(lambda posterior: gp.predict_mean(posterior, x))(self.posteriors)

    def __call__(self, x: Inputs) -> Float[Array, " m"]:
        return matmul(self.beta, self.each(x))


def _supports(
    kernel: Kernel,
    x_support: Inputs,
    noise: Array | float,
    y_support: Array | None,
    support_mask: Array | None,
) -> SupportMean:
    labels, mask = support_defaults(x_support, y_support, support_mask)
    fit = eqx.filter_vmap(lambda x, y, real: gp.regress(kernel, x, y, noise, mask=real))
    posteriors = fit(x_support, labels, mask)
    return SupportMean(posteriors, jnp.zeros_like(posteriors.log_evidence))


@compiled
def pool(
    kernel: Kernel,
    x: Inputs,
    y: Array,
    x_support: Inputs,
    noise: Array | float = 0.01,
    **masks: Array | None,
) -> gp.Posterior:
    """Treat every support row as a row of the target. `masks` are those of `stack_tasks`."""
    (_, rows), labels, mask = stack_tasks(x, y, x_support, **masks)
    return gp.regress(kernel, rows, labels, noise, mask=mask)


@compiled
def linear_combination(
    kernel: Kernel,
    x: Inputs,
    y: Array,
    x_support: Inputs,
    rho: Array | float,
    noise: Array | float = 0.01,
    *,
    y_support: Array | None = None,
    mask: Array | None = None,
    support_mask: Array | None = None,
) -> gp.Posterior:
    """The target's own prediction, plus `rho` times each support task's (3.48)."""
    supports = _supports(kernel, x_support, noise, y_support, support_mask)
    added = SupportMean(supports.posteriors, supports.beta + rho)
    return replace(gp.regress(kernel, x, y, noise, mask=mask), _mean=added)


@compiled
def adapted_ls_svm(
    kernel: Kernel,
    x: Inputs,
    y: Array,
    x_support: Inputs,
    noise: Array | float = 0.01,
    *,
    y_support: Array | None = None,
    mask: Array | None = None,
    support_mask: Array | None = None,
    several: bool = False,
) -> tuple[gp.Posterior, Float[Array, " tasks"]]:
    """Regression around beta times the supports' predictions (3.42), and that beta.

    With one task, it is the task and beta in [0, 1] with the least squashed left-out
    error (Tommasi and Caputo, 2009). With `several`, all betas are fitted together,
    within the unit ball, on a class-balanced hinge loss (Tommasi, Orabona and Caputo, 2010).
    It expects each support task to have negatives of its own, in `y_support`.
    """
    supports, kept = (
        _supports(kernel, x_support, noise, y_support, support_mask),
        as_mask(mask, len(y)),
    )
    y, at_rows = jnp.where(kept, y, 0), supports.each(x)
    # Left-out means are linear in the labels, so one fit serves every beta.
    means, variance = gp.leave_one_out(
        gp.regress(kernel, x, jnp.vstack([y, at_rows]).T, noise, mask=kept)
    )
    alone, changes = means[:, 0], jnp.where(kept, at_rows - means[:, 1:].T, 0)
    if several:

        def in_ball(beta: Array) -> Array:
            return beta * jax.lax.rsqrt(jnp.maximum(jnp.sum(beta**2), 1))

        def hinge(beta: Array) -> Array:
            shortfall = (
                jax.nn.softplus(10 * (1 - y * (alone + matmul(in_ball(beta), changes)))) / 10
            )
            return criteria.balanced_mean(shortfall, y, kept)

        beta = in_ball(optimize.minimize(hinge, optimize.Unit(supports.beta), max_steps=50).params)
    else:

        def best_beta(change: Array) -> tuple[Array, Array]:
            def error(beta: Array) -> Array:
                return criteria.squashed(LeftOut(alone + beta * change, variance, beta), y, kept)

            return search.by_gradient(error, alone.dtype)

        betas, errors = jax.vmap(best_beta)(changes)
        beta = jnp.where(jnp.arange(len(betas)) == jnp.argmin(errors), betas, 0)
    mean = SupportMean(supports.posteriors, beta)
    return gp.regress(kernel, x, y, noise, mask=mask, mean=mean), beta
