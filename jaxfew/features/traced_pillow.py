"""Pillow's resampling, for pictures that JAX traces.

It rounds where Pillow does, since one grey level can move the outline of a part.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, UInt8
from PIL import Image

from jaxfew.linalg import matmul
from jaxfew.readers.images import Shape

Photo = UInt8[Array, "height width 3"]

_ONE = 2**22  # Pillow's weights for 8 bits are multiples of its inverse.
_BAND = 16


def _resized(planes: Array, axis: int, size: int, extent: float, method: Image.Resampling) -> Array:
    """Along one axis. Pillow gives the weights, by resizing bands of an identity matrix."""
    old, step, bands = planes.shape[axis], extent / size, []
    if size == old == extent:
        return planes
    reach, is_photo = 2 * max(step, 1) + 1, planes.dtype == np.uint8
    for start in range(0, size, width := _BAND * max(int(1 / step), 1)):
        low, high = max(int(start * step - reach), 0), min(int((start + width) * step + reach), old)
        identity = Image.fromarray(_ONE * np.eye(high - low, old, low, np.int32))
        resized = identity.resize((size, high - low), method, (0, 0, extent, high - low))
        part = lax.slice_in_dim(planes, low, high, axis=axis).astype(
            float if is_photo else planes.dtype
        )
        weights = jnp.asarray(np.asarray(resized)[:, start : start + width] / _ONE, part.dtype)
        band = matmul(part, weights) if axis == -1 else matmul(weights.T, part)
        bands.append((band + 0.5).clip(0, 255).astype(np.uint8) if is_photo else band)
    return jnp.concat(bands, axis=axis)


def _reduced(planes: Array, factors: list[int]) -> Array:
    """The mean of each box of pixels, which Pillow divides in fixed point."""
    (down, across), (_, height, width) = factors, planes.shape
    padded = jnp.pad(planes, ((0, 0), (0, -height % down), (0, -width % across)))
    sums = padded.astype(np.float32).reshape(3, -1, down, padded.shape[2]).sum(axis=2)
    sums = matmul(sums.reshape(3, sums.shape[1], -1, across), jnp.ones(across, np.float32))
    rows, columns = (
        np.minimum(size - np.arange(0, size, step), step)
        for size, step in zip((height, width), factors, strict=True)
    )

    def means(part: Array, areas: np.ndarray) -> Array:
        return ((part + np.float32(areas // 2)) * (2**24 // areas / 2**24)).astype(np.uint8)

    return jnp.hstack(
        [means(sums[:, :-1], down * columns), means(sums[:, -1:], rows[-1] * columns)]
    )


def resize(picture: Array, shape: Shape, method: Image.Resampling, gap: float = math.inf) -> Array:
    """`Image.resize` with a `reducing_gap`, for a photo of 8 bits or one plane of floats."""
    factors = [max(int(old / new / gap), 1) for old, new in zip(picture.shape, shape, strict=False)]
    height, width = np.divide(picture.shape[:2], factors).tolist()
    planes = jnp.atleast_3d(picture).transpose(2, 0, 1)
    planes = _reduced(planes, factors) if max(factors) > 1 else planes
    planes = _resized(_resized(planes, -1, shape[1], width, method), -2, shape[0], height, method)
    return planes.transpose(1, 2, 0).reshape(*shape, *picture.shape[2:])


def _cubic(taps: Array, share: Array) -> Array:
    """Between the middle two of four values. It is exact where those are all equal."""
    before, first, second, after = taps
    fall, bend = before - first, after - second
    return first + share * (second - before + share * (2 * fall - bend + share * (bend - fall)))


def sample(photo: Photo, points: Float[Array, "2 n"]) -> UInt8[Array, "n 3"]:
    """At these rows and columns, as `Image.transform` does it with the edges continued."""
    limits, wide = (
        np.array(photo.shape[:2])[:, None],
        jnp.pad(photo.transpose(2, 0, 1), ((0, 0), (3, 3), (3, 3)), "edge"),
    )
    points = (points - 0.5).clip(-2, limits)
    corner = jnp.floor(points)
    (down, across), (row, column) = (points - corner).astype(np.float32), corner.astype(int) + 2
    # Four pixels side by side are fetched at once, which takes a quarter of the look-ups.
    line, width = wide.reshape(3, -1), wide.shape[2]
    runs = jnp.concat([line[:, at : line.shape[1] - 3 + at] for at in range(4)]).T
    found = (jnp.take(runs, (row + at) * width + column, 0, mode="clip") for at in range(4))
    lines = [_cubic(each.T.astype(np.float32).reshape(4, 3, -1), across) for each in found]
    return _cubic(lines, down).clip(0, 255).astype(np.uint8).T  # type: ignore[arg-type]
