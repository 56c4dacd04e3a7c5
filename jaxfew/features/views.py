"""Other pictures that can be made from a good photo: turned, mirrored, brighter or flawed."""

from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from jaxfew.common.tracing import is_traced, namespace
from jaxfew.features import pictures, traced_pillow
from jaxfew.features.scene import centres
from jaxfew.readers.images import Shape


class View(NamedTuple):
    invariance: str = ""
    """What must leave the product unchanged if this view is to be a good part too."""
    angle: float = 0
    mirrored: bool = False
    gain: float = 1
    flaws: int | None = None
    """A seed for flaws that are pasted in."""


ORIGINAL = View()
VIEWS = (
    ORIGINAL,
    View("half-turn", 180),
    View("mirror", mirrored=True),
    View("quarter-turn", 90),
    View("rotation", 45),
    View("exposure", gain=1.5),
    View("quarter-turn", 270),
    View("rotation", 225),
    View("rotation", 135),
    View("rotation", 315),
    View("exposure", gain=0.65),
)
"""Model files refer to these by position."""


def _rotation(degrees: float) -> np.ndarray:
    xp = namespace(degrees)
    cosine, sine = xp.cos(xp.radians(degrees)), xp.sin(xp.radians(degrees))
    return xp.array([[cosine, sine], [-sine, cosine]])


def orientation(angle: float, mirror: float | None) -> np.ndarray:
    """A matrix on (row, column) that turns, and then mirrors about the axis at that angle."""
    if mirror is None:
        return _rotation(angle)
    return _rotation(mirror) @ np.diag([-1, 1]) @ _rotation(angle - mirror)


class Warp(NamedTuple):
    """A new picture, whose middle shows `centre`. The matrix takes its pixels to the photo's."""

    shape: Shape
    centre: np.ndarray
    matrix: np.ndarray

    def to_photo(self, points: np.ndarray) -> np.ndarray:
        return (points - np.divide(self.shape, 2)) @ self.matrix.T + self.centre

    def from_photo(self, points: np.ndarray) -> np.ndarray:
        """The matrix only turns, mirrors and zooms, so its transpose all but inverts it."""
        squared_zoom = (self.matrix[0] ** 2).sum()
        return (points - self.centre) @ (self.matrix / squared_zoom) + np.divide(self.shape, 2)

    def patches(self, image: np.ndarray, kept: np.ndarray, numbers: np.ndarray) -> Any:
        """The picture, with the photo's edges continued, in at least the cells that are `kept`.

        The grid of `numbers` has their positions among those.
        """
        if not is_traced(image):
            return self(image, "edge")
        xp, side = namespace(image), self.shape[0] // len(numbers)
        corners = self.to_photo(xp.asarray(np.argwhere(np.ones(numbers.shape)) * side)[kept])
        within = self.matrix @ (np.indices((side, side)).reshape(2, -1) + 0.5)
        points = (corners.T[:, :, None] + within[:, None]).reshape(2, -1)
        cells = traced_pillow.sample(pictures.as_bytes(image), points).reshape(len(kept), side, -1)
        return cells[numbers.clip(0)].swapaxes(1, 2).reshape(*self.shape, 3) / np.float32(255)

    def __call__(self, image: np.ndarray, mode: str) -> np.ndarray:
        """`mode` says how `np.pad` continues the photo beyond its edges."""
        corners = self.to_photo(np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * self.shape)
        beyond = np.c_[-corners.min(axis=0), corners.max(axis=0) - image.shape[:2]]
        room = np.ceil(beyond.clip(0)).astype(int) + 2
        padded = np.pad(pictures.as_bytes(image), [*room, (0, 0)], mode)  # type: ignore[call-overload]
        terms = np.c_[self.matrix[::-1, ::-1], (corners[0] + room[:, 0])[::-1]].ravel().tolist()
        moved = Image.fromarray(padded).transform(
            self.shape[::-1], Image.Transform.AFFINE, terms, Image.Resampling.BICUBIC
        )
        return np.asarray(moved, np.float32) / 255


def with_flaws(image: np.ndarray, region: np.ndarray, seed: int) -> np.ndarray:
    """With two spots or scratches: pieces from elsewhere in the region, made darker or lighter."""
    random, shape = np.random.default_rng(seed), image.shape[:2]
    spots = centres(region.shape)[region.ravel()] * shape
    pixels = np.moveaxis(np.indices(shape, np.float32), 0, -1)
    for _ in range(2):
        here, there = spots[random.integers(len(spots), size=2)]
        radius = np.sqrt(region.mean() * np.prod(shape)) * 0.015 * 4 ** random.random()
        stretch = random.choice([1, 1.5, 4])
        offsets = (pixels - here) @ _rotation(random.uniform(0, 180)) * [stretch, 1 / stretch]
        opacity = (4 - 4 * np.linalg.norm(offsets, axis=2, keepdims=True) / radius).clip(0, 1)
        shift = random.choice([-1, 1]) * random.uniform(0.04, 0.15)
        piece = np.roll(image, (here - there).astype(int), (0, 1)) + shift
        image = image + opacity * (piece.clip(0, 1) - image)
    return image.astype(np.float32)
