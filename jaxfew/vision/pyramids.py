"""Histograms of visual words, and pyramids of them (thesis 4.2.1 and 4.3).

A pyramid match is a weighted sum of intersections, and weights can move inside a minimum.
So every pyramid here is a vector for `kernels.Intersection`.
"""

from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxfew import kernels
from jaxfew.compiling import compiled
from jaxfew.kernels.base import float_dtype

Kind = Literal["counts", "frequencies", "binary"]
Words = Int[Array, "*trees points"]
Grids = tuple[tuple[int, int], ...]

LAYOUT: Grids = ((1, 1), (2, 2), (3, 1))


def level_weights(levels: int) -> list[float]:
    """Return the weight of each of the `levels` of a pyramid, coarsest first (4.15, corrected).

    A match counts 1 at the finest level and half as much for each level that it is coarser.
    """
    new = [2.0 ** (level + 1 - levels) for level in range(levels)]
    return [weight - coarser for weight, coarser in zip(new, [0, *new], strict=False)]


@compiled
def bag_of_words(
    words: Words,
    size: int,
    kind: Kind = "frequencies",
    *,
    mask: Bool[Array, " points"] | None = None,
) -> Float[Array, " size"]:
    """Return the histogram of `words` from a codebook of this `size` (4.6 and 4.7).

    `kind` is "counts", "frequencies", or "binary" for whether each word occurs at all.

    Examples:
        >>> bag_of_words(jnp.array([2, 0, 2, 2]), 3).tolist()
        [0.25, 0.0, 0.75]
    """
    counts = (
        jnp.zeros(size)
        .at[words]
        .add(1 if mask is None else jnp.broadcast_to(mask, words.shape) * 1.0)
    )
    match kind:
        case "counts":
            return counts
        case "frequencies":
            return counts / jnp.maximum(counts.sum(), 1)
        case "binary":
            return jnp.sign(counts)
    raise ValueError(f"kind must be 'counts', 'frequencies' or 'binary', not {kind!r}")


@compiled
def spatial_pyramid(
    words: Words,
    positions: Float[Array, "points 2"],
    size: int,
    grids: Grids = LAYOUT,
    kind: Kind = "frequencies",
    *,
    weights: tuple[float, ...] | None = None,
    mask: Bool[Array, " points"] | None = None,
) -> Float[Array, " bins"]:
    """Return a `bag_of_words` for each cell of several grids, joined into one vector (4.3.2).

    Args:
        words: They come from a codebook with `size` words.
        positions: Each word has a row and a column, from 0 to 1.
        grids: Each grid is a pair with its numbers of rows and columns.
        kind: It is as in `bag_of_words`. Frequencies are fractions of the whole image's words.
        weights: There is one for each grid. By default they are equal, and for frequencies sum to
            1. Nested grids with `level_weights` give the pyramid match.
    """
    equal = (1 / len(grids) if kind == "frequencies" else 1.0,) * len(grids)
    parts = []
    for grid, weight in zip(grids, weights or equal, strict=True):
        row, column = (
            jnp.clip(positions[:, a] * grid[a], 0, grid[a] - 1).astype(int) for a in (0, 1)
        )
        placed = (row * grid[1] + column) * size + words
        parts.append(weight * bag_of_words(placed, grid[0] * grid[1] * size, kind, mask=mask))
    return jnp.concatenate(parts)


class PyramidMatch(kernels.Kernel):
    """The pyramid match kernel on sets of points in [0, 1]^d (4.3.1).

    Inputs are shaped (sets, points, d), and a point with NaN is padding. Level l cuts each
    dimension into 2^l ranges. Wrap it in `kernels.Normalised` for equation 4.16.
    """

    levels: int = eqx.field(static=True, default=4)

    def gram(self, x: Float[Array, "n p d"], z: Float[Array, "m q d"]) -> Float[Array, "n m"]:
        # Cells are far too many to list, so each set of x is compared on those that it occupies.
        own, others, real = self._cells(x), self._cells(z), ~jnp.isnan(z).any(axis=-1)
        weights, points = jnp.array(level_weights(self.levels), x.dtype)[:, None], x.shape[1]

        def histogram(occupied: Array, cells: Array, counted: Array) -> Array:
            place = jnp.searchsorted(occupied[0], cells[0])
            found = counted & jnp.all(occupied[:, place] == cells, axis=0)
            return jnp.zeros(points, x.dtype).at[place].add(found.astype(x.dtype), mode="drop")

        def row(one: tuple[Array, Array]) -> Array:
            cells, counted = one
            occupied = jnp.take_along_axis(cells, jnp.argsort(cells[:, :1], axis=-1), axis=-1)

            def pyramid(of: Array, kept: Array) -> Array:
                return (weights * jax.vmap(histogram, (0, 0, None))(occupied, of, kept)).ravel()

            return kernels.Intersection().gram(
                pyramid(cells, counted)[None], jax.vmap(pyramid)(others, real)
            )[0]

        return jax.lax.map(row, (own, ~jnp.isnan(x).any(axis=-1)))

    def diag(self, x: Float[Array, "n p d"]) -> Float[Array, " n"]:
        return jnp.sum(~jnp.isnan(x).any(axis=-1), axis=1).astype(float_dtype(x))

    def _cells(self, sets: Array) -> Int[Array, "sets levels 2 points"]:
        """Names each point's cell at each level by two 32-bit hashes."""
        ranges = 2 ** jnp.arange(self.levels)[:, None, None]
        index = jnp.clip(jnp.nan_to_num(sets)[:, None] * ranges, 0, ranges - 1).astype(jnp.uint32)
        factors = jax.random.bits(jax.random.key(0), (2, 1, sets.shape[-1]), jnp.uint32)
        return jnp.sum(index[:, :, None] * factors, axis=-1, dtype=jnp.uint32)
