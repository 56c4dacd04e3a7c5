"""Several rows to label at once, each chosen as if the labels of those before it were known."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxfew import gp
from jaxfew.active.pools import SHORTLIST, PerRow, covariance
from jaxfew.active.scores import Strategy, survey, worth
from jaxfew.batching import take_rows
from jaxfew.compiling import compiled
from jaxfew.gp.posterior import Mask
from jaxfew.kernels.base import Inputs


@compiled
def choose(
    posterior: gp.Posterior,
    pool: Inputs,
    count: int,
    strategy: Strategy = "blend",
    *,
    weights: PerRow | None = None,
    mask: Mask | None = None,
) -> Int[Array, " count"]:
    """Return the positions in the pool to label next, best first, and -1 where no row is left.

    A covariance does not depend on the labels, so each choice is a rank-one update of it, which
    makes similar rows worth less. Copies of a chosen row are skipped. A pool of more than 2,048
    rows is first reduced to that many. To start without labels, mask all rows of the posterior.

    Args:
        count: This many positions are returned.
        strategy: It names the function that scores the rows. "blend" suits classification, and
            "variance_reduction" suits regression.
        weights: They say how much each row of the pool matters, and are equal by default.

    Examples:
        >>> from jaxfew import gp, kernels
        >>> posterior = gp.regress(kernels.Gaussian(1.0), jnp.zeros(1), jnp.ones(1))
        >>> pool = jnp.array([0.1, 4.9, 5.0, 5.1, -7.0])
        >>> choose(posterior, pool, 2, "variance_reduction").tolist()
        [2, 4]
    """
    size = max(SHORTLIST, 2 * count)
    pool, beliefs, places, real, weights = survey(posterior, pool, strategy, weights, mask, size)
    rows, beliefs = take_rows((pool, beliefs), places)

    def step(state: tuple[Array, Mask], _: None) -> tuple[tuple[Array, Mask], Array]:
        between, free = state
        now = beliefs._replace(variance=jnp.maximum(jnp.diagonal(between), 0))
        scores = worth(strategy, now, between, weights)
        usable = free & ~jnp.isnan(scores)
        best = jnp.argmax(jnp.where(usable, scores, -jnp.inf))
        change = between[best] / jnp.sqrt(now.variance[best] + now.noise[best])
        differences = (
            (leaf != leaf[best]).reshape(len(leaf), -1) for leaf in jax.tree.leaves(rows)
        )
        free &= jnp.stack([each.any(axis=1) for each in differences]).any(axis=0)
        chosen = jnp.where(usable.any(), places[best], -1)
        return (between - jnp.outer(change, change), free), chosen

    return jax.lax.scan(step, (covariance(posterior, rows, rows), real), length=count)[1]
