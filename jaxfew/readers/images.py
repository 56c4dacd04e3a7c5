"""Image files as people save them, into upright RGB arrays from 0 to 1."""

import contextlib
import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jaxfew.errors import InputError
from jaxfew.readers.decoding import Samples, naming, opened, orientation_of
from jaxfew.readers.folders import find_files
from jaxfew.readers.pages import with_pages
from jaxfew.readers.tones import Extent, Tones, channels, extent, in_srgb, is_srgb, why_blank

EXTENSIONS = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp")

RESIZING = Image.Resampling.BICUBIC, 3
"""Pillow's filter and its `reducing_gap`."""

Shape = tuple[int, int]
"""Height and width."""

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels of the upright image."""

# For EXIF's orientations 2 to 8, the numbers of Pillow's transpositions.
_UPRIGHT = dict(enumerate(map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), 2))
_SIXTEEN_BITS = Tones()


def find_images(folder: str | Path) -> list[Path]:
    """Return the sorted paths of the images below a `folder`, without hidden files.

    A TIFF file with several pages gives a path for each, such as `scan.tif#2`.
    """
    return with_pages(find_files(folder, EXTENSIONS))


def _upright(planes: list[Image.Image], samples: Samples) -> list[Image.Image]:
    turn = samples.orientation
    if isinstance(samples.values, Image.Image):
        turn = orientation_of(samples.values)  # Only now, since Pillow turns a TIFF as it loads.
    return [plane.transpose(_UPRIGHT[turn]) for plane in planes] if turn in _UPRIGHT else planes


def _plain(image: Image.Image, profile: bytes | None) -> Image.Image:
    """In a mode that can be resized, and on white where it is transparent."""
    image.load()
    if image.has_transparency_data:
        mode = "L" if image.mode in ("L", "LA") else "RGB"
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA")).convert(mode)
    if image.mode == "CMYK" and profile:
        shown = in_srgb(np.asarray(image), profile)
        image = Image.fromarray(shown) if shown.shape[2] == 3 else image
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _planes(
    samples: Samples, shape: Callable[[Shape], Shape] | None, tones: Tones
) -> tuple[list[Image.Image], Shape]:
    """Pillow has no colour mode beyond 8 bits, so deeper samples get an image per channel."""
    if isinstance(image := samples.values, Image.Image):
        own = image.height, image.width
        if shape is not None:  # JPEG can decode at an eighth of the size, far faster than in full.
            image.draft(None, (2 * max(shape(own)),) * 2)
        stored = [_plain(image, samples.profile)]
    else:
        own = len(image), image.shape[1]
        stored = [*map(Image.fromarray, np.moveaxis(tones.scaled(samples), 2, 0))]
    planes = _upright(stored, samples)
    return planes, own if planes[0].size == stored[0].size else own[::-1]


def _pixels(planes: list[Image.Image], profile: bytes | None) -> np.ndarray:
    pixels = np.dstack([np.asarray(plane) for plane in planes])
    if profile and not is_srgb(profile):
        if pixels.dtype == np.float32:
            pixels = np.round(65535 * pixels.clip(0, 1)).astype(np.uint16)
        pixels = in_srgb(pixels, profile)
    if pixels.dtype == np.float32:
        return pixels.clip(0, 1)
    return pixels * np.float32(1 / np.iinfo(pixels.dtype).max)


def read_image(
    source: Any, shape: Callable[[Shape], Shape] | None = None, tones: Tones = _SIXTEEN_BITS
) -> np.ndarray:
    """Read a path, an array or a Pillow image into an array shaped (height, width, 3).

    Args:
        source: A page of a TIFF file is named as in `scan.tif#2`. Of an animation, the first frame
            is read.
        shape: This function maps the image's (height, width) to the size that is wanted.
        tones: They say how many bits of a 16-bit image count. The default is all of them.

    Raises:
        UnreadableError: The image is damaged, or has more than 80 million pixels.
    """
    return read_part(source, shape, None, tones)[0]


def read_mask(path: Path) -> np.ndarray:
    """Where the image is neither 0 nor transparent."""
    with naming(path), opened(path) as samples:
        image, ripple = samples.values, 0.0
        if isinstance(image, Image.Image):
            ripple = (image.format == "JPEG") / 8  # It leaves faint ones around every edge.
            numbered = image.mode == "P" and not any((image.getpalette() or [])[:3])
            image = image if numbered else image.convert("RGBA")
        colour, alpha, _ = channels(Samples(image))
        marked = (abs(colour) > ripple * colour.max()).any(axis=2) & alpha.all(axis=2)
        return np.asarray(_upright([Image.fromarray(marked)], samples)[0]) > 0


def extent_of(source: Any) -> Extent | None:
    """For `Tones.of`. An image of 8 bits has none, and is not decoded."""
    with contextlib.suppress(InputError), naming(source), opened(mapped(source)) as samples:
        return extent(samples)
    return None  # Reading the image will say what is wrong.


def size_of(source: Any) -> tuple[int, int] | None:
    """The width and the height of the upright image, or None if it is no image."""
    with contextlib.suppress(InputError), naming(source):
        if isinstance(source := mapped(source), np.ndarray):
            return source.shape[1::-1]
        with opened(source) as samples:
            return _planes(samples, within(1), _SIXTEEN_BITS)[1][::-1]
    return None


def checked_box(box: Box | None, shape: Shape) -> Box:
    left, top, right, bottom = box or (0, 0, shape[1], shape[0])
    if not (0 <= left < right <= shape[1] and 0 <= top < bottom <= shape[0]):
        raise InputError(f"the crop {box} does not lie within its {shape[1]} x {shape[0]} pixels")
    return left, top, right, bottom


def read_part(
    source: Any, shape: Callable[[Shape], Shape] | None, crop: Box | None, tones: Tones
) -> tuple[np.ndarray, Shape]:
    """`read_image` for a part of the image, and the height and width of the whole."""
    with naming(source), opened(source, tones.viewed) as samples:
        samples = samples if tones.viewed else samples._replace(profile=None)
        whole, own = _planes(samples, None if crop or samples.values is source else shape, tones)
        left, top, right, bottom = checked_box(crop, own)
        planes = [plane.crop(crop) for plane in whole] if crop else whole
        part = bottom - top, right - left
        size = (shape(part) if shape else part)[::-1]
        planes = [plane.resize(size, RESIZING[0], reducing_gap=RESIZING[1]) for plane in planes]
        few = [plane.resize((8, 8), Image.Resampling.NEAREST) for plane in whole]  # For speed.
        if not tones.blanks and why_blank(few) and (cause := why_blank(whole)):
            raise InputError(f"it is blank, {cause}")
        pixels = _pixels(planes, samples.profile)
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


def encode(pixels: np.ndarray, kind: str = "JPEG", **options: Any) -> bytes:
    file = io.BytesIO()
    Image.fromarray(np.round(255 * pixels).astype(np.uint8)).save(file, kind, **options)
    return file.getvalue()
