"""One vector for a whole image: HOG, its pyramid, and mean grey values on a grid."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfew.compiling import compiled
from jaxfew.optimize.ranges import as_float
from jaxfew.vision import filters
from jaxfew.vision.filters import Grey
from jaxfew.vision.pyramids import level_weights

_EDGE = 0.01


def _means(images: Grey, rows: int, columns: int) -> Float[Array, "*batch rows columns"]:
    height, width = images.shape[-2:]
    sums = filters.apply(images, filters.boxes(rows, height), filters.boxes(columns, width))
    return sums * (rows * columns / (height * width))


@compiled
def grid_features(images: Grey, rows: int = 12, columns: int = 8) -> Float[Array, "*batch cells"]:
    """Return the mean of each cell of an even grid with these `rows` and `columns` (5.4.1)."""
    return _means(as_float(images), rows, columns).reshape(*images.shape[:-2], -1)


@compiled
def hog(
    images: Grey, cell: int = 20, bins: int = 4, entropy: bool = True
) -> Float[Array, "*batch rows columns size"]:
    """Return histograms of oriented gradients, for squares of `cell` pixels a side (5.7.2).

    Each holds the mean gradient in `bins` unsigned directions, and is not normalised. With
    `entropy`, a last number from 0 to 1 says how evenly the directions are used. Pixels beyond the
    last whole cell are left out.
    """
    rows, columns = (size // cell for size in images.shape[-2:])
    across, down = (
        filters.derivative(images, a)[..., : rows * cell, : columns * cell] for a in (-1, -2)
    )
    histograms = _means(filters.orientations(across, down, bins, signed=False), rows, columns)
    histograms = jnp.moveaxis(histograms, -3, -1)
    if not entropy:
        return histograms
    shares = (histograms + 1e-6) / jnp.sum(histograms + 1e-6, axis=-1, keepdims=True)
    evenness = jax.scipy.special.entr(shares).sum(axis=-1, keepdims=True) / jnp.log(bins)
    return jnp.concatenate([histograms, evenness], axis=-1)


@compiled
def phog(
    images: Grey, levels: int = 4, bins: int = 16, signed: bool = False
) -> Float[Array, "*batch size"]:
    """Return a pyramid of edge directions, with `levels` of 1, 2 x 2, 4 x 4, ... cells (4.3.2).

    Each cell has `bins` directions, over the full circle if they are `signed`, and all entries sum
    to 1. Strong edges count little more than faint ones. Finer levels weigh more, so
    `kernels.Intersection` on the result is the pyramid match.
    """
    smoothed = filters.smooth(images, 1.0)
    across, down = (filters.derivative(smoothed, axis) for axis in (-1, -2))
    damping = 1 / (jnp.sqrt(across**2 + down**2) + _EDGE)
    planes, side = (
        filters.orientations(across * damping, down * damping, bins, signed),
        2 ** (levels - 1),
    )
    finest = _means(planes, side, side) + 1e-9
    finest /= finest.sum(axis=(-3, -2, -1), keepdims=True)
    parts = [
        _means(finest, 2**level, 2**level).reshape(*images.shape[:-2], -1)
        * (weight * side**2 / 4**level)
        for level, weight in enumerate(level_weights(levels))
    ]
    return jnp.concatenate(parts, axis=-1)
