"""A mixture of the target alone and the target with each of a few support tasks."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxfew import gp
from jaxfew.batching import chunk_size, map_chunks
from jaxfew.compiling import compiled
from jaxfew.kernels.base import Inputs, Kernel
from jaxfew.linalg import matmul
from jaxfew.transfer.coupling import Coupling, PerRow
from jaxfew.transfer.tasks import flatten_tasks

PerTask = Float[Array, " tasks"]
Moments = tuple[Float[Array, " queries"], Float[Array, " queries"]]


class Model(eqx.Module):
    """The result of `transfer.fit`."""

    rho: PerTask
    weight: PerTask
    """What is missing from a sum of 1 goes to learning alone."""
    loss: PerTask
    shared: Bool[Array, "tasks m"]
    """Support rows that equal a row of the target. They were left out."""
    left_out_mean: PerRow
    """At the target's rows. They chose rho and the weights, so it is optimistic for positives."""

    _alone: gp.Posterior
    _chosen: Int[Array, " best"]
    _couplings: Coupling
    _support_mask: Bool[Array, "best m"]
    _mean: Float[Array, ""]
    _kernel: Kernel | None = None
    _x: Inputs = None
    _x_support: Inputs = None

    @property
    def ok(self) -> Bool[Array, ""]:
        return self._alone.ok & jnp.isfinite(self.left_out_mean).all()


def change(coupling: Coupling, rho: Array, cross: Array, own: Array, mask: Array) -> Moments:
    """What a support task adds to the queries' mean, and takes from their variance."""
    own = jnp.where(mask[:, None], own, 0)
    news = matmul(coupling.projection, own) - matmul(coupling.influence.T, cross)
    return matmul(coupling.coefficients(rho), news), matmul(rho**2 * coupling.gains(rho), news**2)


def _moments(model: Model, cross: Array, support_cross: Array, diagonal: Array) -> Moments:
    """`support_cross` has the chosen tasks only."""
    mean, variance = gp.predict_gram(model._alone, cross, diagonal)
    cross = jnp.where(model._alone.mask[:, None], cross, 0)
    rho, weight = model.rho[model._chosen], model.weight[model._chosen]
    added, taken = jax.vmap(change, (0, 0, None, 0, 0))(
        model._couplings, rho, cross, support_cross, model._support_mask
    )
    shift = matmul(weight, added)
    variance = jnp.maximum(variance + matmul(weight, added**2 - taken) - shift**2, 0)
    return model._mean + mean + shift, variance


@compiled
def predict_gram(
    model: Model,
    cross: Float[Array, "n queries"],
    support_cross: Float[Array, "tasks m queries"],
    diagonal: Float[Array, " queries"] | float,
) -> Moments:
    """`predict` from the queries' kernel with the target, the supports and themselves."""
    return _moments(model, cross, support_cross[model._chosen], jnp.asarray(diagonal))


@compiled
def predict(model: Model, x: Inputs) -> Moments:
    """The mean and variance of the target's latent function under the mixture."""
    if (kernel := model._kernel) is None:
        raise TypeError("this model was fitted on Gram matrices; use predict_gram")
    support, shape = flatten_tasks(model._x_support), model._support_mask.shape

    def at(z: Inputs) -> Moments:
        support_cross = kernel.gram(support, z).reshape(*shape, -1)
        return _moments(model, kernel.gram(model._x, z), support_cross, kernel.diag(z))

    return map_chunks(at, x, chunk_size(len(model.left_out_mean) + 3 * model._support_mask.size))


def probability(scores: Any, left_out: Any, threshold: Any) -> Any:
    """The probability of the upper class, with even odds at the threshold.

    One positive cannot show how its class scores. So both classes are taken to spread as
    the `left_out` scores of the known one do, and to lie equally far from the threshold.
    JAX and NumPy arrays are both accepted.
    """
    xp = scores.__array_namespace__()
    left_out = xp.where(xp.isfinite(left_out), left_out, 0)
    spread = xp.maximum(left_out.std(), 1e-3)
    distance = xp.clip(abs(threshold - left_out.mean()) / spread, 0.5, 3)
    return 0.5 + 0.5 * xp.tanh(distance * (scores - threshold) / spread)
