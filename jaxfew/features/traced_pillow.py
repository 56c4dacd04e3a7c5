"""Pillow's resampling, for pictures that JAX traces.

It rounds where Pillow does, since one grey level can move the outline of a part.
"""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8
from PIL import Image

from jaxfew.linalg import matmul
from jaxfew.readers.images import Shape

Photo = UInt8[Array, "height width 3"]

_ONE = 2**22  # Pillow's weights for 8 bits are multiples of its inverse.
_BAND = 32


def _resized_down(picture: Array, size: int, extent: float, method: Image.Resampling) -> Array:
    """Along the first axis. Pillow gives the weights, by resizing bands of an identity matrix."""
    old, step, bands = len(picture), extent / size, []
    if size == old == extent:
        return picture
    reach, is_photo = 2 * max(step, 1) + 1, picture.dtype == np.uint8
    for start in range(0, size, _BAND):
        low, high = max(int(start * step - reach), 0), min(int((start + _BAND) * step + reach), old)
        identity = Image.fromarray(_ONE * np.eye(high - low, old, low, np.int32))
        weights = identity.resize((size, high - low), method, (0, 0, extent, high - low))
        band: Any = np.asarray(weights).T[start : start + _BAND] / _ONE
        rows = picture[low:high].reshape(high - low, -1).astype(float if is_photo else picture.dtype)
        band = matmul(band.astype(rows.dtype), rows)
        bands.append((band + 0.5).clip(0, 255).astype(np.uint8) if is_photo else band)
    return jnp.concat(bands).reshape(size, *picture.shape[1:])


def _reduced(photo: Photo, factors: list[int]) -> Photo:
    """The mean of each box of pixels, which Pillow divides in fixed point."""
    sums, counts = photo, []
    for size, factor in zip(photo.shape, factors, strict=False):
        padded = jnp.pad(sums, ((0, -size % factor), (0, 0), (0, 0))).astype(np.float32)
        sums = padded.reshape(-1, factor, *padded.shape[1:]).sum(axis=1).swapaxes(0, 1)
        counts.append(np.minimum(size - np.arange(0, size, factor), factor))
    kinds, places = np.unique(counts[0], return_counts=True)
    rows = []
    for height, part in zip(kinds[::-1], jnp.split(sums, np.cumsum(places[::-1])[:-1]), strict=True):
        area = np.repeat(height * counts[1][:, None], 3, axis=1)
        rows.append((part + (area // 2).astype(np.float32)) * (2**24 // area / 2**24))
    return jnp.concat(rows).astype(np.uint8)


def resize(picture: Array, shape: Shape, method: Image.Resampling, gap: float = math.inf) -> Array:
    """`Image.resize` with a `reducing_gap`, for a photo of 8 bits or one plane of floats."""
    factors = [max(int(old / new / gap), 1) for old, new in zip(picture.shape, shape, strict=False)]
    height, width = np.divide(picture.shape[:2], factors).tolist()
    picture = _reduced(picture, factors) if max(factors) > 1 else picture
    across = _resized_down(picture.swapaxes(0, 1), shape[1], width, method)
    return _resized_down(across.swapaxes(0, 1), shape[0], height, method)


def _cubic(taps: Array, share: Array) -> Array:
    """Between the middle two of four values. It is exact where those are all equal."""
    before, first, second, after = taps
    fall, bend = before - first, after - second
    return first + share * (second - before + share * (2 * fall - bend + share * (bend - fall)))


def sample(photo: Photo, points: Float[Array, "2 n"]) -> UInt8[Array, "n 3"]:
    """At these rows and columns, as `Image.transform` does it with the edges continued."""
    limits, wide = np.array(photo.shape[:2])[:, None], jnp.pad(photo, ((3, 3), (3, 3), (0, 0)), "edge")
    points = (points - 0.5).clip(-2, limits)
    corner = jnp.floor(points)
    (down, across), (row, column) = (points - corner).astype(np.float32), corner.astype(int) + 2
    # Four pixels side by side are fetched at once, which takes a quarter of the look-ups.
    line, width = wide.reshape(-1, 3), wide.shape[1]
    runs = jnp.stack([line[at : len(line) - 3 + at] for at in range(4)], axis=1).reshape(-1, 12)
    found = (jnp.take(runs, (row + at) * width + column, 0, mode="clip") for at in range(4))
    lines = [_cubic(each.T.astype(np.float32).reshape(4, 3, -1), across) for each in found]
    return _cubic(lines, down).clip(0, 255).astype(np.uint8).T  # type: ignore[arg-type]
