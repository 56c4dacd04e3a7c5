"""Operations on pictures, by Pillow and SciPy or, in an export, by their traced equals."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from jaxfew.common.tracing import is_traced
from jaxfew.features import traced_ndimage, traced_pillow
from jaxfew.readers import images
from jaxfew.readers.images import Box, Shape
from jaxfew.readers.tones import Tones


def ndimage_for(picture: Any) -> Any:
    from scipy import ndimage

    return traced_ndimage if is_traced(picture) else ndimage


def resize(picture: Any, shape: Any, method: Image.Resampling) -> Any:
    if is_traced(picture):
        return traced_pillow.resize(picture, shape, method)
    return np.asarray(Image.fromarray(picture).resize(shape[::-1], method))


def as_bytes(image: Any) -> Any:
    """From values between 0 and 1."""
    return (255 * image + 0.5).astype(np.uint8)


def read_part(
    item: Any, shape: Callable[[Shape], Shape] | None, crop: Box | None, tones: Tones
) -> tuple[Any, Shape]:
    """`images.read_part`, or the same for a traced photo of 8 bits."""
    if not is_traced(item):
        return images.read_part(item, shape, crop, tones)
    left, top, right, bottom = images.checked_box(crop, own := item.shape[:2])
    part = item[top:bottom, left:right]
    part = traced_pillow.resize(part, shape(part.shape[:2]), *images.RESIZING) if shape else part
    return part * np.float32(1 / 255), own
