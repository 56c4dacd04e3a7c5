"""Draw N-way, K-shot tasks from labelled examples."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxfew.compiling import compiled


class Episode(NamedTuple):
    """Positions among the examples, with labels that count the episode's own classes from 0."""

    support: Int[Array, " ways*shots"]
    support_labels: Int[Array, " ways*shots"]
    queries: Int[Array, " ways*queries"]
    query_labels: Int[Array, " ways*queries"]
    classes: Int[Array, " ways"]
    """The original label of each class."""
    ok: Bool[Array, ""]
    """False if too few classes have enough examples."""


@compiled
def sample(
    key: PRNGKeyArray, labels: Int[Any, " n"], ways: int, shots: int, queries: int = 15
) -> Episode:
    """Draw `ways` classes, and `shots` examples and `queries` others of each, without repeats.

    Every class with enough examples is equally likely. Map it over keys for many episodes.

    Examples:
        >>> episode = sample(jax.random.key(0), jnp.arange(40) % 8, ways=3, shots=2, queries=1)
        >>> episode.support_labels.tolist(), bool(episode.ok)
        ([0, 0, 1, 1, 2, 2], True)
    """
    lots, size = jax.random.uniform(key, (2, len(labels))), shots + queries
    order = jnp.lexsort((lots[0], labels))
    ordered = labels[order]
    # A class is drawn by the position at which it begins.
    begins = jnp.append(True, ordered[1:] != ordered[:-1])
    large = (ordered == jnp.roll(ordered, 1 - size)) & (jnp.arange(len(labels), 0, -1) >= size)
    drawn, starts = jax.lax.top_k(jnp.where(begins & large, lots[1], -1), ways)
    support, rest = jnp.split(order[starts[:, None] + jnp.arange(size)], [shots], axis=1)
    own = [jnp.repeat(jnp.arange(ways), count) for count in (shots, queries)]
    return Episode(support.ravel(), own[0], rest.ravel(), own[1], ordered[starts], drawn[-1] >= 0)
