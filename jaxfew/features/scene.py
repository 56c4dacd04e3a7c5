"""Which part of each photo a defect detector inspects."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from jaxfew.common.tracing import namespace
from jaxfew.errors import InputError
from jaxfew.features import pictures
from jaxfew.readers import images
from jaxfew.readers.images import Box, Shape
from jaxfew.readers.tones import Tones

_MASK_SIDE = 1024


def centres(shape: tuple[int, ...]) -> np.ndarray:
    """The middle of each cell of a grid, row by row, as shares of its height and its width."""
    return (np.indices(shape).reshape(2, -1).T + 0.5) / shape


def look_up(picture: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The picture's values at these shares of its height and width, or at its nearest edge."""
    shape, picture = np.array(picture.shape[:2]), namespace(picture, places).asarray(picture)
    return picture[*(places * shape).astype(int).clip(0, shape - 1).T]


def resize_mask(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """True wherever a marked pixel contributes."""
    return pictures.resize(mask.astype(np.float32), shape[:2], Image.Resampling.BOX) > 0


@dataclasses.dataclass(frozen=True)
class Scene:
    crop: Box | None
    tones: Tones
    ignored: np.ndarray | None = None
    """A mask over the crop, at any resolution."""

    def ignoring(self, mask: Any, first: Any) -> Self:
        """With the non-zero pixels of a file or an array, which has the `first` photo's size."""
        if isinstance(mask, str | os.PathLike):
            marked = images.read_mask(Path(mask))
        elif (values := np.asarray(mask)).ndim in (2, 3) and values.dtype.kind in "biuf":
            colours = np.atleast_3d(values) != 0
            marked = colours[..., :3].any(axis=2) & colours[..., 3:].all(axis=2)
        else:
            raise InputError("ignore must be an image, or the path of one")
        own = self.read(images.mapped(first), images.within(8))[1]
        if marked.shape != own:
            raise InputError(
                f"the mask of ignored pixels is {marked.shape[1]} x {marked.shape[0]}, but the "
                f"first photo is {own[1]} x {own[0]}"
            )
        left, top, right, bottom = self.area(own)
        marked = marked[top:bottom, left:right]
        if marked.mean() > 0.99:
            raise InputError("the mask covers the whole photo; it must be 0 where to inspect")
        small = resize_mask(marked, images.within(_MASK_SIDE)(marked.shape))
        return dataclasses.replace(self, ignored=small if small.any() else None)

    def area(self, shape: Shape) -> Box:
        return images.checked_box(self.crop, shape)

    def inspects(self, places: np.ndarray) -> np.ndarray:
        if self.ignored is None:
            return np.ones(len(places), bool)
        return ~look_up(self.ignored, places)

    def read(self, item: Any, shape: Callable[[Shape], Shape] | None) -> tuple[np.ndarray, Shape]:
        """The crop's pixels, and the height and width of the whole photo.

        Every patch influences the features of all others, so ignored pixels are painted over with
        the nearest inspected ones.
        """
        image, own = pictures.read_part(item, shape, self.crop, self.tones)
        if self.ignored is None:
            return image, own
        from scipy import ndimage

        # Resizing has spread each ignored pixel over two more, of the old size or of the new.
        spread = np.ceil(2 * len(image) / min(len(self.ignored), len(image)))
        hidden = ndimage.maximum_filter(resize_mask(self.ignored, image.shape), 2 * int(spread) + 1)
        return image[*ndimage.distance_transform_edt(hidden, None, False, True)], own
