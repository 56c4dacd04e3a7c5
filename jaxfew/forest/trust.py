"""What a forest of the support classes says: how much to borrow, and which features matter."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxfew.compiling import compiled
from jaxfew.forest.ensemble import Forest, normalise, out_of_bag
from jaxfew.forest.splits import sum_by
from jaxfew.forest.trees import Rows, Trees

Members = Bool[Array, " n"]

_LARGEST_SHIFT = 1.5  # A related class need not stand out as far as the support itself does.


@compiled
def support_share(
    judge: Forest, x: Rows, target: Members, support: Members, others: Members
) -> Float[Array, ""]:
    """The share of the trees that should borrow.

    The `judge` has learned the support, as class 1, against the others. Out of bag, it ranks each
    row among the others, and that rank is a normal score z. If the support is unrelated, the
    target's z are N(0, 1), and if it is related they are shifted by d, as the support's own are.
    The share is sigmoid(2 L - 3), where L is the logarithm of that likelihood ratio.
    """
    votes = jnp.nan_to_num(out_of_bag(judge, x)[:, 1])
    known = jnp.sort(jnp.where(others, votes, jnp.inf))
    below = sum(jnp.searchsorted(known, votes, side) for side in ("left", "right"))
    z = jax.scipy.special.ndtri((below + 1) / (2 * others.sum() + 2))
    shift = jnp.clip(jnp.mean(z, where=support), 0, _LARGEST_SHIFT)
    return jax.nn.sigmoid(2 * jnp.sum(shift * z - shift**2 / 2, where=target) - 3)


@compiled
def sharp_relevance(trees: Trees, features: int) -> Float[Array, " d"]:
    """The square of the share of rows that each feature splits, as a distribution.

    The counts of `feature_relevance` are dominated by splits of a few rows, which are mostly noise.
    """
    shares = sum_by(trees.feature, trees.is_split * trees.share, features)
    return normalise(shares**2, jnp.asarray(1 / features, shares.dtype))
