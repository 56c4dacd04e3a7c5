"""How far to trust each support task."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxfew.transfer import criteria
from jaxfew.transfer.coupling import Labels, LeftOut
from jaxfew.transfer.mixture import PerTask

_FLOOR = 0.005  # Losses below this count as equally good.
_EVIDENCE = 0.003


def among_best(logits: PerTask, count: int) -> PerTask:
    """A softmax over the `count` highest logits, and 0 for the rest and for -inf."""
    highest, chosen = jax.lax.top_k(logits, count)
    shares = jax.nn.softmax(highest, where=highest > -jnp.inf)
    return jnp.zeros_like(logits).at[chosen].set(shares)


def trust(
    left_out: LeftOut, alone: LeftOut, labels: Labels, usable: Bool[Array, " tasks"], count: int
) -> PerTask:
    """Share out weight among the best tasks, and scale it by whether they beat learning alone.

    The evidence alone would be a poor guide: a whole class of wrong labels costs it more
    than ranking the few positives better gains. So it only tips the balance, unless
    there is no background to rank against.
    """
    y, mask, gain = labels.y, labels.mask, left_out.log_evidence_gain
    positives = jnp.maximum(jnp.sum(mask & (y > 0)), 1).astype(y.dtype)
    loss = jax.vmap(lambda each: criteria.pairwise(each, y, mask))(left_out)
    # Leaving out one of very few positives ruins learning alone, and makes any task look
    # helpful. So a task must also beat what learning alone usually achieves.
    bar = jnp.minimum(criteria.pairwise(alone, y, mask), 0.33 + 0.27 / positives**2)
    merit = jnp.log((bar + _FLOOR) / (loss + _FLOOR)) + _EVIDENCE * gain
    one_class = ~jnp.any(mask & (y <= 0))
    logits, merit = (
        jnp.where(one_class, gain, jnp.sqrt(positives) * merit),
        jnp.where(one_class, gain - 1, merit),
    )
    shares = among_best(jnp.where(usable, logits, -jnp.inf), count)
    return shares * jax.nn.sigmoid(4 * jnp.sum(shares * merit))
