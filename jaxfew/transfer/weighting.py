"""How far to trust each support task.

A small network reads what leaving out the target's rows shows about each task. Its weights are
learned over episodes from several data sets, and `make priors` trains them again.
"""

import functools
import importlib.resources
import json

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxfew.gp.posterior import masked_mean
from jaxfew.linalg import matmul
from jaxfew.transfer import criteria
from jaxfew.transfer.coupling import Labels, LeftOut
from jaxfew.transfer.mixture import PerTask

Statistics = Float[Array, "tasks statistics"]
Layers = list[Float[Array, "_ _"]]
"""The last row of each is its bias."""

WEIGHTS = importlib.resources.files("jaxfew.transfer") / "weighting.json"
_FLOOR = 0.005  # Losses below this count as equally good.


@functools.cache
def shipped() -> list[list[list[float]]]:
    return json.loads(WEIGHTS.read_text())


def statistics(
    left_out: LeftOut, alone: LeftOut, own: Float[Array, "tasks n"], rho: PerTask, labels: Labels
) -> Statistics:
    """`own` is what each support task predicts at the target's rows by itself."""
    y, mask = labels.y, labels.mask
    positive, negative = mask & (y > 0), mask & (y <= 0)
    counts = positive.sum(), negative.sum(), labels.support_mask.any(axis=1).sum()

    def describe(means: Array) -> tuple[Array, Array, Array]:
        """The background's level and log spread, and by how many spreads the positives lead."""
        level = masked_mean(means, negative)
        spread = jnp.sqrt(masked_mean((means - level) ** 2, negative) + 1e-6)
        return level, jnp.log(spread), jnp.arcsinh((masked_mean(means, positive) - level) / spread)

    def loss(each: LeftOut) -> Array:
        return jnp.log(criteria.pairwise(each, y, mask) + _FLOOR)

    rows = jnp.maximum(labels.support_mask.sum(axis=1), 1).astype(y.dtype)
    (_, spread, lead), (_, usual_spread, usual_lead) = (
        jax.vmap(describe)(left_out.mean),
        describe(alone.mean),
    )
    level, _, likeness = jax.vmap(describe)(own / (1 - labels.mean))
    usual_loss = loss(alone)
    parts = (
        usual_loss - jax.vmap(loss)(left_out),
        usual_loss / 2 + 1,
        jnp.arcsinh(left_out.log_evidence_gain / rows) / 2,
        *(lead - usual_lead, usual_lead - 1, spread - usual_spread, usual_spread / 2 + 1),
        *(likeness, level, rho, labels.mean, jnp.log(rows) / 2 - 1.5),
        *(jnp.log(jnp.clip(each, 1, 200).astype(y.dtype)) / 2 - 1 for each in counts),
    )
    return jnp.stack(jnp.broadcast_arrays(*parts), axis=1)


def weigh(layers: Layers, found: Statistics, usable: Bool[Array, " tasks"], count: int) -> PerTask:
    """The network gives each task a rank, and a vote on whether to borrow at all."""
    for layer in layers:
        outputs = matmul(found, layer[:-1]) + layer[-1]
        found = jnp.tanh(outputs)
    return share_out(4 * outputs[:, 0], 4 * outputs[:, 1], usable, count)


def share_out(ranks: PerTask, votes: PerTask, usable: Bool[Array, " tasks"], count: int) -> PerTask:
    """A softmax over the `count` highest ranks, times the sigmoid of their mean vote."""
    highest, chosen = jax.lax.top_k(jnp.where(usable, ranks, -jnp.inf), count)
    shares = jnp.zeros_like(ranks).at[chosen].set(jax.nn.softmax(highest, where=highest > -jnp.inf))
    return shares * jax.nn.sigmoid(jnp.sum(shares * votes))


def trust(
    found: Statistics, gain: PerTask, labels: Labels, usable: Bool[Array, " tasks"], count: int
) -> PerTask:
    """Without a background to rank against, the `gain` in log evidence decides alone."""
    layers = [jnp.array(each, found.dtype) for each in shipped()]
    by_evidence = share_out(gain, 8 * (gain - 1), usable, count)
    return jnp.where(labels.one_class, by_evidence, weigh(layers, found, usable, count))
