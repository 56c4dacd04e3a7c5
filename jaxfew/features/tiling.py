"""Cut an image into overlapping windows of a few shapes, and join their patch features."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from jaxfew.common.tracing import namespace
from jaxfew.errors import InputError
from jaxfew.features.encoder import usual_shape
from jaxfew.readers.images import Shape

_MARGIN = 1  # Patches at an inner edge see only half their surroundings, so they are dropped.
_MOST_ACROSS = 4
_MOST_WINDOWS = 400
_LONGEST_LARGE = 2.1


class Tiling(NamedTuple):
    """Sizes are in patches."""

    counts: Shape
    window: Shape
    patch: int

    @classmethod
    def of(cls, own: Shape, side: int, patch: int, longest: float, shrinking: float) -> Self:
        """Windows of about `side` squared pixels. A large image shrinks by about `shrinking`.

        A small image stays in one window until it is `longest` times as long as wide.
        """
        across = min(max(round(min(own) / (shrinking * side)), 1), _MOST_ACROSS)
        ratio = max(own) / min(own) * across
        slender = _LONGEST_LARGE <= ratio < longest and math.prod(own) <= (shrinking * side) ** 2
        whole = across == 1 and (ratio < _LONGEST_LARGE or slender)
        along = 1 if whole else max(round(ratio / 1.33), across, 2)
        if along * across > _MOST_WINDOWS:
            raise InputError(
                f"it is so long that it needs over {_MOST_WINDOWS} windows; cut it into pieces"
            )
        counts = (along, across) if own[0] > own[1] else (across, along)
        shape = usual_shape(side**2, patch, 4 if slender else 2)(
            (math.ceil(own[0] / counts[0]), math.ceil(own[1] / counts[1]))
        )
        return cls(counts, (shape[0] // patch, shape[1] // patch), patch)

    @property
    def pixels(self) -> Shape:
        """What to resize the image to."""
        height, width = (
            (count * (size - 2 * _MARGIN) + 2 * _MARGIN) * self.patch
            for count, size in zip(self.counts, self.window, strict=True)
        )
        return height, width

    def describe(self, image: np.ndarray, features: Callable[[np.ndarray], Any]) -> np.ndarray:
        """The features of all patches, given those of a window."""

        def spans(count: int, size: int) -> list[tuple[slice, slice]]:
            step = (size - 2 * _MARGIN) * self.patch
            return [
                (
                    slice(index * step, index * step + size * self.patch),
                    slice(_MARGIN * (index > 0), size - _MARGIN * (index < count - 1)),
                )
                for index in range(count)
            ]

        down, across = map(spans, self.counts, self.window, strict=True)
        xp = namespace(image)
        return xp.vstack(
            [
                xp.hstack(
                    [
                        features(image[rows, columns])[own_rows, own_columns]
                        for columns, own_columns in across
                    ]
                )
                for rows, own_rows in down
            ]
        )
