"""How far to trust each support task."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxfew.transfer import criteria
from jaxfew.transfer.coupling import Labels, LeftOut
from jaxfew.transfer.mixture import PerTask

_FLOOR = 0.005  # Losses below this count as equally good.
_EVIDENCE = 0.2
_MARGIN = 0.15
_SHARPNESS = 0.8


def among_best(logits: PerTask, count: int) -> PerTask:
    """A softmax over the `count` highest logits, and 0 for the rest and for -inf."""
    highest, chosen = jax.lax.top_k(logits, count)
    shares = jax.nn.softmax(highest, where=highest > -jnp.inf)
    return jnp.zeros_like(logits).at[chosen].set(shares)


def trust(
    left_out: LeftOut, alone: LeftOut, labels: Labels, usable: Bool[Array, " tasks"], count: int
) -> PerTask:
    """Share out weight among the best tasks, and scale it by whether they beat learning alone.

    Leaving out one of very few positives ruins learning alone, so any task looks helpful:
    a task must win by a margin. The evidence exposes tasks that resemble the background,
    but it counts per support row, or it would veto every class that is merely related.
    Without a background to rank against, it decides alone.
    """
    y, mask, gain = labels.y, labels.mask, left_out.log_evidence_gain
    positives = jnp.maximum(jnp.sum(mask & (y > 0)), 1).astype(y.dtype)
    rows = jnp.maximum(labels.support_mask.sum(axis=1), 1)
    loss = jax.vmap(lambda each: criteria.pairwise(each, y, mask))(left_out)
    merit = jnp.log((criteria.pairwise(alone, y, mask) + _FLOOR) / (loss + _FLOOR))
    evidence = _EVIDENCE * gain / rows
    # The evidence says more about whether to borrow than about from whom.
    logits = _SHARPNESS * positives**0.7 * (merit + evidence / 2)
    logits = jnp.where(labels.one_class, gain, logits)
    merit += evidence - _MARGIN * (1 + 1 / positives)
    shares = among_best(jnp.where(usable, logits, -jnp.inf), count)
    return shares * jax.nn.sigmoid(
        8 * jnp.sum(shares * jnp.where(labels.one_class, gain - 1, merit))
    )
