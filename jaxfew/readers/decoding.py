"""The samples in an image file. Pillow keeps only 8 bits of colour, so it gets no deeper file."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from jaxfew.errors import InputError, UnreadableError
from jaxfew.readers import pages

MAX_PIXELS = 80_000_000

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_TOO_LARGE = f"it has more than the limit of {MAX_PIXELS:,} pixels; shrink it"
_ORIENTATION = re.compile(rb"\x01\x12\0\x03\0\0\0\x01\0(.)|\x12\x01\x03\0\x01\0\0\0(.)\0", re.S)


class Samples(NamedTuple):
    values: Image.Image | np.ndarray
    """Up to 8 bits, an image that may not be loaded yet. Beyond, (height, width, channels)."""
    profile: bytes | None = None
    orientation: int = 1
    """As in EXIF. An image holds its own, which `orientation_of` finds."""
    bits: int | None = None
    """How many a sample has, if the file packs them in fewer than 16."""
    white_is_zero: bool = False


@contextlib.contextmanager
def naming(source: Any) -> Iterator[None]:
    """Turn whatever goes wrong in reading into an `UnreadableError`."""
    try:
        yield
    except UnreadableError as error:
        raise UnreadableError(source, error.cause) from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UnreadableError(source, _TOO_LARGE) from error
    except Image.UnidentifiedImageError as error:
        cause = "it is damaged, or is not JPEG, PNG, TIFF, BMP or WebP"
        raise UnreadableError(source, cause) from error
    except Exception as error:  # Decoders raise errors of every kind on a damaged file.
        said = getattr(error, "strerror", None) or str(error) or type(error).__name__
        plain = isinstance(error, InputError | OSError)
        raise UnreadableError(source, said if plain else f"it may be damaged: {said}") from error


def limit_pixels(count: int) -> None:
    if count > MAX_PIXELS:
        raise InputError(_TOO_LARGE)


def orientation_of(image: Image.Image) -> int:
    with contextlib.suppress(Exception):  # PNG's own method would decode the pixels.
        return int(Image.Image.getexif(image)[ExifTags.Base.Orientation])
    # Pillow gives up at the first malformed tag, where a viewer goes on to the next.
    found = _ORIENTATION.search(image.info.get("exif") or b"")
    return ord(found[1] or found[2]) if found else 1


def _of_array(array: np.ndarray) -> Image.Image | np.ndarray:
    array = array[..., 0] if array.ndim == 3 and array.shape[2] == 1 else array
    if array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)) or not array.size:
        raise InputError(f"its shape is {array.shape}, not (height, width) or (height, width, 3)")
    return Image.fromarray(array) if array.dtype in (np.uint8, bool) else np.atleast_3d(array)


def _of_image(image: Image.Image, deep_png: bytes | None = None) -> Samples:
    limit_pixels(image.width * image.height)
    if not (deep_png or image.mode.startswith(("I", "F"))):
        return Samples(image, image.info.get("icc_profile"))
    import imagecodecs

    values = imagecodecs.png_decode(deep_png) if deep_png else np.asarray(image)
    return Samples(np.atleast_3d(values), image.info.get("icc_profile"), orientation_of(image))


def _of_deep_tiff(page: Any) -> Samples:
    limit_pixels(page.size // min(page.samplesperpixel, 4))
    if np.add(page.dataoffsets, page.databytecounts).max() > page.parent.filehandle.size:
        raise InputError("it is truncated")  # tifffile would fill in the rest with black.
    values = np.concatenate(page.asarray(squeeze=False, maxworkers=1)[:, 0], axis=2)
    has_alpha = any(page.extrasamples[:1])  # An extra channel of the kind 0 is unspecified.
    values = values[..., : (3 if page.photometric == 2 else 1) + has_alpha]
    profile, turn = page.tags.valueof("InterColorProfile"), page.tags.valueof("Orientation", 1)
    bits = page.bitspersample if page.bitspersample < 16 else None
    return Samples(values, profile, int(turn), bits, page.photometric == 0)


@contextlib.contextmanager
def opened(source: Any, deep: bool = True) -> Iterator[Samples]:
    """The samples of a path, an array or a Pillow image. Unless `deep`, Pillow reads any file."""
    if not isinstance(source, str | os.PathLike):
        is_image = isinstance(source, Image.Image)
        yield _of_image(source) if is_image else Samples(_of_array(np.asarray(source)))
        return
    with open(pages.file_of(source), "rb") as file:
        start, index = file.peek(25), 0
        if start.startswith((b"II", b"MM")):
            import tifffile

            with tifffile.TiffFile(file) as tiff:
                page: Any = tiff.pages[index := pages.index_of(source)]
                grey_or_rgb = page.photometric in (0, 1, 2)
                if deep and grey_or_rgb and np.min(page.bitspersample) > 8:
                    yield _of_deep_tiff(page)
                    return
        deep_png = file.read() if deep and start[1:4] + start[24:25] == b"PNG\x10" else None
        with Image.open(file, formats=_FORMATS) as image:
            image.seek(index)
            yield _of_image(image, deep_png)
