"""The best of some random splits, for many nodes at once (thesis 2.25 and 2.28).

The rows of one class in one node are a *group*. Counting by group, not by node and class,
makes the work independent of the number of classes. Weights are whole numbers, so sums
are exact and a forest does not depend on the order in which a GPU adds them.
"""

import dataclasses
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxfew.forest.trees import Rows, look_up, look_up_fresh

_FIXED_POINT = 2**26


@dataclasses.dataclass(frozen=True)
class Settings:
    """How trees grow. The defaults give extremely randomised trees; see also `THESIS`."""

    features: int | None = None
    """How many are tried in a node. The default is the square root of their number."""
    thresholds: int = 1
    """How many are tried for each of those features."""
    max_depth: int | None = None
    min_impurity: float = 0.0
    """A node whose entropy, in nats, is no higher is a leaf."""
    min_examples: int = 2
    """A node with fewer distinct examples is a leaf."""
    bag: float | None = None
    """The probability that a tree sees a row. The default is all rows for every tree."""

    def tried(self, columns: int) -> int:
        return min(self.features or math.isqrt(columns), columns)


THESIS = Settings(features=300, thresholds=15, max_depth=100, min_examples=11)
"""Table B.2, which also has 200 trees."""


class Features(NamedTuple):
    """The features that may be drawn."""

    allowed: Int[Array, " d"]
    number: Int[Array, ""]
    cumulative: Float[Array, " d"] | None

    @classmethod
    def of(cls, x: Rows, real: Bool[Array, " n"], distribution: Array | None) -> Features:
        allowed = jnp.any(real[:, None] & (x != x[jnp.argmax(real)]), axis=0)
        cumulative = None
        if distribution is not None:
            allowed &= distribution > 0
            cumulative = jnp.cumsum(jnp.where(allowed, distribution, 0))
        numbers = jnp.nonzero(allowed, size=len(allowed))[0].astype(jnp.int32)
        return cls(numbers, allowed.sum(dtype=jnp.int32), cumulative)

    def draw(self, chance: Float[Array, "nodes k"], attempt: Int[Array, " nodes"]) -> Array:
        """One from each of k equally likely ranges, so that few are drawn twice.

        A node in which all of those were constant goes on through the features in turn.
        """
        shape, tried = chance.shape, chance.shape[1]
        # Flat arrays are vectorised, and those with short rows are not.
        ranges, attempt = jax.lax.optimization_barrier(
            (jnp.tile(jnp.arange(tried, dtype=jnp.int32), len(attempt)), jnp.repeat(attempt, tried))
        )
        chance = chance.ravel()
        position = (ranges + chance) / tried
        in_turn = (attempt - 1) * tried + ranges
        index = jnp.where(attempt > 0, in_turn, (position * self.number).astype(jnp.int32))
        index = jax.lax.optimization_barrier(jnp.minimum(index, self.number - 1))
        uniform = look_up(self.allowed, index)
        if self.cumulative is None:
            return uniform.reshape(shape)
        top = self.cumulative[-1] * (1 - 2**-22)
        drawn = jnp.searchsorted(self.cumulative, position * top, side="right")
        return jnp.where(attempt > 0, uniform, drawn.astype(jnp.int32)).reshape(shape)


def chances(seed: UInt32[Array, ""], streams: int, count: int) -> Float[Array, "streams count"]:
    """Uniform numbers by an integer hash, at a tenth of the cost of `jax.random`."""
    starts = seed + jnp.arange(streams, dtype=jnp.uint32) * jnp.uint32(0x7FEB352D)
    bits = starts[:, None] + jnp.arange(count, dtype=jnp.uint32) * jnp.uint32(0x9E3779B9)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = (bits ^ (bits >> shift)) * jnp.uint32(factor)
    return jax.lax.optimization_barrier((bits >> 8).astype(jnp.int32).astype(jnp.float32) * 2**-24)


def sum_by(index: Array, values: Array, size: int) -> Array:
    """Sums of the values with each index. Indices out of range are dropped."""
    zeros = jnp.zeros((size, *values.shape[index.ndim :]), values.dtype)
    return zeros.at[index].add(values, mode="drop", wrap_negative_indices=False)


def surprise(part: Array, whole: Array) -> Float[Array, "..."]:
    """-p log p for p = part / whole."""
    p = part.astype(jnp.float32) * (1 / jnp.maximum(whole, 1).astype(jnp.float32))
    return -p * jnp.log(jnp.maximum(p, 1e-30))


def _two_sides(left: Int[Array, "n k"], both: Int[Array, " n"], whole: Int[Array, " n"]) -> Array:
    """The `surprise` of the left and of the right, summed, in fixed point."""
    shape = left.shape
    # Logarithms are vectorised only over flat arrays.
    both, whole = jax.lax.optimization_barrier([jnp.repeat(a, shape[1]) for a in (both, whole)])
    total = surprise(left.ravel(), whole) + surprise(both - left.ravel(), whole)
    return jax.lax.optimization_barrier((total * _FIXED_POINT).astype(jnp.int32)).reshape(shape)


class Splits(NamedTuple):
    feature: Int[Array, " nodes"]
    threshold: Float[Array, " nodes"]
    """Infinite where every feature that was tried is constant."""
    left_weight: Int[Array, " groups"]
    goes_right: Bool[Array, " n"]


def best_splits(
    values: Float[Array, "n k"],
    weight: Int[Array, " n"],
    group: Int[Array, " n"],
    group_node: Int[Array, " groups"],
    group_weight: Int[Array, " groups"],
    node_weight: Int[Array, " nodes"],
    chance: Float[Array, "thresholds nodes k"],
) -> Splits:
    """The feature of each split is a column of `values`.

    Thresholds are uniform over a node's range. A single one keeps to the middle half,
    which makes trees shallower.
    """
    nodes, groups, tried = len(node_weight), len(group_node), values.shape[1]
    node = jax.lax.optimization_barrier(
        jnp.where(group < 0, nodes, look_up_fresh(group_node, group))
    )
    far = jnp.full((nodes, tried), jnp.inf, values.dtype)
    low, high = (
        far.at[node].min(values, mode="drop", wrap_negative_indices=False),
        (-far).at[node].max(values, mode="drop", wrap_negative_indices=False),
    )
    chance = 0.25 + chance / 2 if len(chance) == 1 else chance
    thresholds = low * (1 - chance) + high * chance
    thresholds = jnp.where((low <= thresholds) & (thresholds < high), thresholds, low)
    whole = look_up_fresh(node_weight, group_node)

    def remaining_entropy(threshold: Array) -> tuple[Array, Array]:
        below = jnp.where(values <= look_up_fresh(threshold, node), weight[:, None], 0)
        left = sum_by(group, below, groups)
        joint = sum_by(group_node, _two_sides(left, group_weight, whole), nodes)
        entropy = joint - _two_sides(sum_by(group_node, left, nodes), node_weight, node_weight)
        return jnp.where(low < high, entropy, 2**31 - 1), left

    if len(thresholds) == 1:
        entropy, left = (each[None] for each in remaining_entropy(thresholds[0]))
    else:
        entropy, left = jax.lax.map(remaining_entropy, thresholds)
    best = jnp.argmin(entropy.transpose(1, 0, 2).reshape(nodes, -1), axis=1).astype(jnp.int32)
    draw, column, each_node = best // tried, best % tried, jnp.arange(nodes)
    found = look_up_fresh(low < high, (each_node, column))
    threshold = jnp.where(found, look_up_fresh(thresholds, (draw, each_node, column)), jnp.inf)
    chosen = look_up_fresh(draw, group_node), jnp.arange(groups), look_up_fresh(column, group_node)
    value = look_up(
        values.ravel(),
        jnp.arange(len(values), dtype=jnp.int32) * tried + look_up_fresh(column, node),
    )
    return Splits(
        column, threshold, look_up_fresh(left, chosen), value > look_up_fresh(threshold, node)
    )
