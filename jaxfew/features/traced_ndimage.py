"""The few functions of `scipy.ndimage` that predictions need, for pictures that JAX traces.

They take only the arguments that are used here.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxfew.linalg import matmul

Mask = Bool[Array, "height width"]
Picture = Float[Array, "height width"]


def _with_neighbours(picture: Array, combine: Any) -> Array:
    """Of each pixel and the four beside it. Beyond the edge, the picture is 0."""
    wide = jnp.pad(picture, 1)
    return functools.reduce(
        combine, [wide[:-2, 1:-1], wide[2:, 1:-1], wide[1:-1, :-2], wide[1:-1, 2:]], picture
    )


def binary_closing(mask: Mask, iterations: int) -> Mask:
    steps = [jnp.logical_or] * iterations + [jnp.logical_and] * iterations
    return functools.reduce(_with_neighbours, steps, mask)


def binary_opening(mask: Mask) -> Mask:
    return functools.reduce(_with_neighbours, [jnp.logical_and, jnp.logical_or], mask)


def binary_fill_holes(mask: Mask) -> Mask:
    regions = label(~jnp.pad(mask, 1))[0]
    return (regions != regions[0, 0])[1:-1, 1:-1]


def label(mask: Mask) -> tuple[Int[Array, "height width"], int]:
    """Each region has the number of its last pixel, so the numbers run up to the picture's size."""

    def merge(state: tuple[Array, Array]) -> tuple[Array, Array]:
        regions = state[0]
        highest = (_with_neighbours(regions, jnp.maximum) * mask).ravel()
        # Each number points to the highest that it touches, and chains of those are followed.
        table = jnp.pad(highest, (1, 0)).at[regions.ravel()].max(highest)
        for _ in range(3):
            table = jnp.take(table, table, mode="clip")
        return table[1:].reshape(mask.shape), (highest != regions.ravel()).any()

    start = jnp.arange(1, mask.size + 1, dtype=jnp.int32).reshape(mask.shape) * mask
    return jax.lax.while_loop(lambda state: state[1], merge, (start, jnp.array(True)))[0], mask.size


def morphological_gradient(picture: Picture, size: int) -> Picture:
    wide, (height, width) = jnp.pad(picture, size // 2, "symmetric"), picture.shape
    near = jnp.stack([wide[r : r + height, c : c + width] for r, c in np.ndindex(size, size)])
    return near.max(axis=0) - near.min(axis=0)


def distance_transform_edt(mask: Mask) -> Picture:
    squares = jnp.where(mask, np.float32(np.inf), 0)
    for _ in range(2):
        places = np.arange(len(squares), dtype=np.float32)
        squares = (squares[:, :, None] + (places[:, None] - places)[:, None] ** 2).min(axis=0)
    return jnp.sqrt(squares)


def gaussian_filter(picture: Picture, sigma: float) -> Picture:
    from scipy import ndimage

    down, across = (ndimage.gaussian_filter1d(np.eye(size), sigma, 0) for size in picture.shape)
    return matmul(matmul(down, picture), across.T)  # type: ignore[arg-type]
