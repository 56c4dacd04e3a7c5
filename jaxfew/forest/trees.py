"""Decision trees as arrays, and how rows find their leaves (thesis 2.3.1)."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxfew.batching import map_chunks, on_cpu
from jaxfew.compiling import compiled

Rows = Float[Array, "n d"]
Leaves = Int[Array, "trees n"]

_CACHED_PATHS = 2048
_STEPS_PER_CHECK = 4


class Trees(eqx.Module):
    """Binary trees with node 0 as the root. A node's children come after it."""

    feature: Int[Array, "*trees nodes"]
    threshold: Float[Array, "*trees nodes"]
    """Rows with a higher value go to `child + 1`. It is infinite in a leaf."""
    child: Int[Array, "*trees nodes"]
    """A leaf is its own child."""
    share: Float[Array, "*trees nodes"]
    """The fraction of the training weight that reached the node: 0 if it is unused."""

    @classmethod
    def stump(cls, nodes: int, dtype: jnp.dtype) -> Trees:
        """One tree that is only a root, with room for `nodes`."""
        numbers = jnp.arange(nodes, dtype=jnp.int32)
        share = (numbers == 0).astype(dtype)
        return cls(jnp.zeros_like(numbers), jnp.full(nodes, jnp.inf, dtype), numbers, share)

    @property
    def is_split(self) -> Bool[Array, "*trees nodes"]:
        return self.threshold < jnp.inf

    @property
    def is_leaf(self) -> Bool[Array, "*trees nodes"]:
        return ~self.is_split & (self.share > 0)

    @property
    def leaf_numbers(self) -> Int[Array, "*trees nodes"]:
        """Counts the leaves of each tree from 0."""
        return jnp.cumsum(self.is_leaf, axis=-1, dtype=jnp.int32) - 1


def look_up(table: Array, index: Array | tuple[Array, ...]) -> Array:
    """`table[index]` without the handling of negative indices, which doubles its cost."""
    return table.at[index].get(mode="clip", wrap_negative_indices=False)


def look_up_fresh(table: Array, index: Array | tuple[Array, ...]) -> Array:
    """`look_up` in a table just computed, which XLA would compute again for each index."""
    return look_up(jax.lax.optimization_barrier(table), index)


@jax.jit  # The export finds it by its name.
def descend(trees: Trees, x: Rows) -> Int[Array, "trees n"]:
    """The node at which each row ends in each tree."""
    count, nodes = trees.child.shape
    feature, threshold, child = trees.feature.ravel(), trees.threshold.ravel(), trees.child.ravel()
    first_node = jnp.arange(count, dtype=jnp.int32)[:, None] * nodes
    values, first_value = x.ravel(), jnp.arange(len(x), dtype=jnp.int32) * x.shape[1]

    def step(_: int, node: Array) -> Array:
        at = first_node + node
        value = look_up(values, first_value + look_up(feature, at))
        return look_up(child, at) + (value > look_up(threshold, at))

    return jax.lax.while_loop(
        lambda node: jnp.any(look_up(threshold, first_node + node) < jnp.inf),
        lambda node: jax.lax.fori_loop(0, _STEPS_PER_CHECK, step, node),
        jnp.zeros((count, len(x)), jnp.int32),
    )


def trees_at_once(trees: int, rows: int) -> int:
    """A divisor of `trees`. A CPU takes as many as fit its cache, and an accelerator all."""
    most = max(_CACHED_PATHS // rows, 1) if on_cpu() else trees
    return max(count for count in range(1, min(most, trees) + 1) if trees % count == 0)


@compiled
def leaves(trees: Trees, x: Rows) -> Leaves:
    """The number of the leaf that each row reaches in each tree."""

    def in_trees(some: Trees) -> Array:
        return jax.vmap(look_up)(some.leaf_numbers, descend(some, x))

    return map_chunks(in_trees, trees, trees_at_once(len(trees.child), len(x)))


@compiled
def prune(trees: Trees, most_leaves: int) -> Trees:
    """Keep the splits that the most training weight reaches (4.2.2)."""

    def cut(tree: Trees) -> Trees:
        numbers = jnp.arange(len(tree.child), dtype=jnp.int32)
        # The order is stable, so a parent always comes before its children.
        order = jnp.argsort(jnp.where(tree.is_split, -tree.share, 0), stable=True)
        kept = tree.is_split & (jnp.argsort(order) < most_leaves - 1)
        first = jnp.where(kept, tree.child, len(numbers))
        reached = (numbers == 0).at[jnp.stack([first, first + 1])].set(True, mode="drop")
        child = jnp.where(kept, (jnp.cumsum(reached, dtype=jnp.int32) - 1)[tree.child], 0)
        room = Trees.stump(2 * most_leaves - 1, tree.threshold.dtype)
        old = jnp.nonzero(reached, size=len(room.child), fill_value=0)[0]
        used = room.child < reached.sum()
        split = used & kept[old]
        return Trees(
            jnp.where(split, tree.feature[old], 0),
            jnp.where(split, tree.threshold[old], jnp.inf),
            jnp.where(split, child[old], room.child),
            jnp.where(used, tree.share[old], 0),
        )

    return jax.lax.map(cut, trees)
