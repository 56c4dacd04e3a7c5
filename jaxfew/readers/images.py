"""Image files as people save them, into upright RGB arrays from 0 to 1."""

import contextlib
import io
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from jaxfew.errors import InputError, UnreadableError
from jaxfew.readers.folders import find_files

EXTENSIONS = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp")
MAX_PIXELS = 80_000_000

Shape = tuple[int, int]
"""Height and width."""

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels of the upright image."""

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_TOO_LARGE = f"it has more than the limit of {MAX_PIXELS:,} pixels; shrink it"


def find_images(folder: str | Path) -> list[Path]:
    """The images below a folder, sorted. Hidden files and those of other kinds are passed over."""
    return find_files(folder, EXTENSIONS)


def _from_array(array: np.ndarray) -> list[Image.Image]:
    """Pillow has no colour mode beyond 8 bits, so other types get an image per channel."""
    array = array[..., 0] if array.ndim == 3 and array.shape[2] == 1 else array
    if array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)) or not array.size:
        raise InputError(f"its shape is {array.shape}, not (height, width) or (height, width, 3)")
    if array.dtype in (np.uint8, bool):
        return [Image.fromarray(array)]
    values = array.astype(np.float32) / (65535 if array.dtype.str[1:] == "u2" else 1)
    if not -1e-3 <= values.min() <= values.max() <= 1 + 1e-3:
        raise InputError(
            f"its {array.dtype} values run from {array.min():g} to {array.max():g}, so their "
            "range is unknown; use 8 or 16 bits without a sign, or values from 0 to 1"
        )
    if values.shape[2:] == (4,):
        values = 1 + (values[..., :3] - 1) * values[..., 3:]
    return [Image.fromarray(plane) for plane in np.moveaxis(np.atleast_3d(values), 2, 0)]


def _plain(image: Image.Image) -> list[Image.Image]:
    """In a mode that can be resized, and on white where it is transparent."""
    if image.mode.startswith(("I", "F")):
        return _from_array(np.asarray(image)) if image.mode != "F" else [image]
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return [image if image.mode in ("L", "RGB") else image.convert("RGB")]


@contextlib.contextmanager
def naming(source: Any) -> Iterator[None]:
    """Turn whatever goes wrong in reading into an `UnreadableError`."""
    try:
        yield
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UnreadableError(source, _TOO_LARGE) from error
    except Image.UnidentifiedImageError as error:
        cause = "it is damaged, or is not JPEG, PNG, TIFF, BMP or WebP"
        raise UnreadableError(source, cause) from error
    except (OSError, ValueError, SyntaxError, TypeError, EOFError) as error:
        raise UnreadableError(source, getattr(error, "strerror", None) or str(error)) from error


def _decode(source: Any, shape: Callable[[Shape], Shape] | None) -> tuple[list[Image.Image], Shape]:
    if not isinstance(source, str | os.PathLike | Image.Image):
        planes = [plain for each in _from_array(np.asarray(source)) for plain in _plain(each)]
        return planes, planes[0].size[::-1]
    with contextlib.ExitStack() as stack:
        image: Any = source
        if not isinstance(source, Image.Image):
            image = stack.enter_context(Image.open(source, formats=_FORMATS))
        width, height = image.size
        if width * height > MAX_PIXELS:
            raise InputError(_TOO_LARGE)
        if shape is not None and image is not source:
            # JPEG can decode at an eighth of the size, far faster than in full.
            image.draft(None, (2 * max(shape((height, width))),) * 2)
        stored, image = image.size, ImageOps.exif_transpose(image)
        planes = _from_array(np.asarray(image)) if image.mode == "F" else _plain(image)
        return planes, (height, width) if image.size == stored else (width, height)


def read_image(source: Any, shape: Callable[[Shape], Shape] | None = None) -> np.ndarray:
    """An array shaped (height, width, 3), from a path, an array or a Pillow image.

    Args:
        source: Of a file with several frames, the first is read.
        shape: Gives the height and width to resize to, from the image's own.

    Raises:
        UnreadableError: If it is damaged, or has more than `MAX_PIXELS`.
    """
    return read_part(source, shape, None)[0]


def checked_box(box: Box | None, shape: Shape) -> Box:
    left, top, right, bottom = box or (0, 0, shape[1], shape[0])
    if not (0 <= left < right <= shape[1] and 0 <= top < bottom <= shape[0]):
        raise InputError(f"the crop {box} does not lie within its {shape[1]} x {shape[0]} pixels")
    return left, top, right, bottom


def read_part(
    source: Any, shape: Callable[[Shape], Shape] | None, crop: Box | None
) -> tuple[np.ndarray, Shape]:
    """`read_image` for a part of the image, and the height and width of the whole."""
    with naming(source):
        planes, own = _decode(source, None if crop else shape)
        left, top, right, bottom = checked_box(crop, own)
        planes = [plane.crop(crop) for plane in planes] if crop else planes
        part = bottom - top, right - left
        size = (shape(part) if shape else part)[::-1]
        planes = [plane.resize(size, Image.Resampling.BICUBIC, reducing_gap=3) for plane in planes]
    pixels = np.dstack([np.asarray(plane) for plane in planes])
    pixels = pixels * np.float32(1 / 255) if pixels.dtype == np.uint8 else pixels.clip(0, 1)
    return pixels if pixels.shape[2] == 3 else np.repeat(pixels, 3, axis=2), own


def mapped(source: Any) -> Any:
    """An npy file as an array that is read only where it is used. Anything else is returned."""
    if not (isinstance(source, str | os.PathLike) and Path(source).suffix.casefold() == ".npy"):
        return source
    with naming(source):
        return np.load(source, mmap_mode="r")


def within(side: int) -> Callable[[Shape], Shape]:
    """For `read_image`: the same proportions, and no side longer than this."""

    def shape(own: Shape) -> Shape:
        height, width = (max(round(each * min(side / max(own), 1)), 1) for each in own)
        return height, width

    return shape


def encode(pixels: np.ndarray, kind: str = "JPEG") -> bytes:
    file = io.BytesIO()
    Image.fromarray(np.round(255 * pixels).astype(np.uint8)).save(file, kind)
    return file.getvalue()
