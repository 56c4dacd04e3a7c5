"""Heat maps as pictures."""

import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from jaxfew.estimators.inspection import Inspection
from jaxfew.features.thumbnails import Thumbnails
from jaxfew.readers import images
from jaxfew.readers.decoding import MAX_PIXELS
from jaxfew.service.notes import note
from jaxfew.store.writing import write_file

MOST_BOXES = 20
_CLOSE_UP = 96


def _glow(inspection: Inspection, shape: Any = None) -> np.ndarray:
    """From 0 to 1, with the threshold at one half. Without a threshold, the peak is 1."""
    heat, known = inspection.heat_map(shape), np.isfinite(inspection.threshold)
    return np.minimum(heat / max(2 * inspection.threshold if known else heat.max(), 1e-6), 1)


def overlay(pixels: np.ndarray, inspection: Inspection) -> bytes:
    glow = np.clip(3 * _glow(inspection, pixels.shape[:2]) - 1.1, 0, 0.6)[..., None]
    image = Image.fromarray(np.uint8(255 * ((1 - glow) * pixels + glow * [1, 0.15, 0])))
    for box in inspection.boxes[:MOST_BOXES]:
        ImageDraw.Draw(image).rectangle(
            tuple(np.multiply(box, len(pixels) / inspection.shape[0])), outline="yellow"
        )
    return images.encode(np.asarray(image) / 255)


def _close_up(pixels: np.ndarray, area: np.ndarray, place: tuple[float, ...], size: float) -> bytes:
    """`area` and `size` are in shares of the picture, and `place` in shares of the area."""
    image = Image.fromarray(np.uint8(255 * pixels))
    middle = (area[:2] + (area[2:] - area[:2]) * place[::-1]) * image.size
    reach = np.minimum(size * max(image.size), min(image.size)) / 2
    middle = middle.clip(reach, np.subtract(image.size, reach))
    box = np.r_[middle - reach, middle + reach].clip(0).tolist()
    return images.encode(np.asarray(image.resize((_CLOSE_UP,) * 2, box=box)) / 255)


def beside_good_patches(
    pixels: np.ndarray, inspection: Inspection, known: Thumbnails
) -> Iterator[tuple[str, bytes]]:
    """A close-up of each of the worst flaws, followed by one of the nearest good patch."""
    area = np.divide(inspection.area, inspection.shape[::-1] * 2)
    size = max(area[2:] - area[:2]) / 5
    pairs = zip(inspection.peaks, inspection.matches, strict=False)
    for number, (peak, (image, *place)) in enumerate(pairs, 1):
        own = np.add(peak, 0.5) / inspection.patches.shape
        yield f"flaw {number}", _close_up(pixels, area, tuple(own), size)
        if np.isfinite(place).all():
            good = images.read_image(Image.open(io.BytesIO(known.jpeg(image))))
            title = f"nearest good patch: {known.names[image] or image + 1}"
            yield title, _close_up(good, area, tuple(place), size)


def write_map(folder: Path, name: Path, inspection: Inspection) -> None:
    """The name keeps its extension, so that a.jpg and a.png do not share a map."""
    if np.prod(inspection.shape) > MAX_PIXELS:
        note(f"wrote no map of {name}, since it would have more than {MAX_PIXELS:,} pixels")
        return
    target = folder / name.parent / f"{name.name}.map.png"
    target.parent.mkdir(parents=True, exist_ok=True)
    write_file(target, images.encode(_glow(inspection), "PNG"))


def own_place(path: Path) -> Path:
    """Paths that come one by one share no folder, so each keeps all that tells it from others."""
    whole = Path(os.path.abspath(path))
    return whole.relative_to(Path.cwd() if whole.is_relative_to(Path.cwd()) else whole.anchor)
