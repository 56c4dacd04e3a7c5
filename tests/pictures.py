"""Synthetic photos: each class is stripes of one direction and colour."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

KINDS = {
    "red": (0.0, [1, 0.3, 0.3]),
    "pink": (0.2, [1, 0.5, 0.5]),
    "blue": (1.5, [0.2, 0.3, 1]),
    "green": (0.8, [0.2, 1, 0.3]),
}


def stripes(kind, rng, shape=(60, 60)):
    angle, colour = KINDS[kind]
    rows, columns = np.indices(shape) / shape[0]
    angle += 0.05 * rng.normal()
    wave = np.sin(40 * (rows * np.cos(angle) + columns * np.sin(angle)) + rng.normal())
    pixels = (0.6 + 0.3 * wave)[..., None] * colour + 0.02 * rng.normal(size=(*shape, 3))
    return (255 * pixels.clip(0, 1)).astype("uint8")


def fill_folder(folder, rng, **counts):
    for kind, count in counts.items():
        Path(folder, kind).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            image = Image.fromarray(stripes(kind, rng, (60 + 2 * index,) * 2))
            image.save(Path(folder, kind, f"{index} é.{('PNG', 'jpg', 'tif')[index % 3]}"))


def cloth(rng, shape=(100, 100), flaw=None):
    """Grey threads of varying strength, with a few that cross them at `flaw`."""
    strength = 1 + 6 * gaussian_filter(rng.normal(size=shape), 8)
    pixels = (
        0.5
        + 0.15 * strength * np.sin(np.arange(shape[1]) + 9 * rng.random())
        + 0.04 * rng.normal(size=shape)
    )
    if flaw:
        pixels[flaw[0] : flaw[0] + 20 : 5, flaw[1] : flaw[1] + 20] = 0
    return pixels.clip(0, 1)


def bolt(rng, angle=0.0, dent=False, side=112):
    """A dark shaft with a red head, on a pale background. At angle 0 the head is on the left."""
    down, across = np.indices((side, side)) / side - 0.5 - rng.normal(0, 0.01, (2, 1, 1))
    turn = np.radians(angle + rng.normal())
    along = across * np.cos(turn) + down * np.sin(turn)
    aside = abs(down * np.cos(turn) - across * np.sin(turn))
    pixels = np.full((side, side, 3), 0.85)
    pixels[(abs(along) < 0.36) & (aside < 0.06)] = 0.25
    pixels[(abs(along + 0.28) < 0.08) & (aside < 0.13)] = 0.7, 0.1, 0.1
    if dent:
        pixels[np.hypot(along - 0.2, aside) < 0.055] = 0.1, 0.9, 0.2
    return (pixels + rng.normal(0, 0.02, pixels.shape)).clip(0, 1)


def save(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(255 * pixels)).save(path)
