"""Codebooks turn descriptors into visual words (thesis 4.2)."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxfew import forest
from jaxfew.compiling import compiled
from jaxfew.forest.ensemble import count_by, normalise
from jaxfew.linalg import matmul
from jaxfew.vision import filters

Points = Float[Array, "points d"]


class Centres(eqx.Module):
    """A k-means codebook. Called on descriptors, it gives the nearest of its `centres`."""

    centres: Float[Array, "words d"]

    @property
    def size(self) -> int:
        return len(self.centres)

    def __call__(self, descriptors: Points) -> Int[Array, " points"]:
        closeness = matmul(descriptors, self.centres.T) - jnp.sum(self.centres**2, axis=1) / 2
        # Two plain reductions are vectorised, and `argmax` is not.
        best = closeness == closeness.max(axis=1, keepdims=True)
        return jnp.min(
            jnp.where(best, jnp.arange(self.size, dtype=float), self.size - 1), axis=1
        ).astype(int)


class ForestCodebook(eqx.Module):
    """A codebook whose words are the leaves of a `forest`. Each tree gives one word (4.2.2)."""

    forest: forest.Forest

    @property
    def size(self) -> int:
        return self.forest.probabilities[..., 0].size

    def __call__(self, descriptors: Points) -> Int[Array, "trees points"]:
        trees, leaves, _ = self.forest.probabilities.shape
        return forest.leaves(self.forest.trees, descriptors) + leaves * jnp.arange(trees)[:, None]


@compiled
def forest_codebook(
    key: PRNGKeyArray,
    descriptors: Points,
    labels: Int[Array, " points"],
    classes: int,
    size: int = 1500,
    trees: int = 5,
    settings: forest.Settings = forest.Settings(),  # noqa: B008
    *,
    mask: Bool[Array, " points"] | None = None,
) -> ForestCodebook:
    """Grow a number of `trees` on `descriptors`, and prune them to `size` words in all.

    Each descriptor has the label of its image, from 0 to `classes` - 1. `settings` goes to
    `forest.grow`.
    """
    leaves = max(size // trees, 1)
    # Depth beyond this would be pruned anyway.
    deepest = settings.max_depth or 3 * leaves.bit_length()
    settings = dataclasses.replace(settings, max_depth=deepest)
    grown = forest.grow(key, descriptors, labels, classes, trees, settings, mask=mask)
    pruned = forest.prune(grown.trees, leaves)
    weights = jnp.ones(len(labels), descriptors.dtype) * (1 if mask is None else mask)
    counts = jax.vmap(lambda leaf: count_by(leaf, labels, weights, leaves, classes))(
        forest.leaves(pruned, descriptors)
    )
    return ForestCodebook(
        forest.Forest(pruned, pruned.leaf_numbers, normalise(counts, jnp.zeros(())))
    )


@compiled
def saliency(
    codebook: ForestCodebook,
    descriptors: Points,
    positions: Float[Array, "points 2"],
    shape: tuple[int, int],
    reach: float = 0.1,
) -> Float[Array, "classes height width"]:
    """Return a map of the given `shape` for each class, which shows where it seems to be.

    Each pixel averages the probabilities that the `codebook` gives to the `descriptors` whose
    `positions` lie within `reach` of it, as a fraction of each side.
    """
    rows, columns = (
        filters.tents(positions[:, axis] * size, size, reach * size) + 1e-6
        for axis, size in enumerate(shape)
    )
    votes = forest.predict(codebook.forest, descriptors)
    return matmul(votes.T[:, None] * rows.T, columns) / matmul(rows.T, columns)
