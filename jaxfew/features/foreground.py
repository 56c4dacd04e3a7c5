"""Find the parts in a photo that stand out from a plain background, and how they lie."""

from typing import NamedTuple

import numpy as np
from PIL import Image

SIDE = 96
"""The longer side of the picture in which parts are sought."""

LEAST_SHARE = 0.01

_LEAST_CONTRAST = 0.25
_MOST_OF_IT = 0.6  # A higher level that leaves less of the area has cut into the part.
_CRUMB = 0.02  # Of the largest part's area.
_TOUCHING = 0.04  # The share of the edge that a part may reach without being in doubt.
_ELONGATED = 1.8


class Foreground(NamedTuple):
    mask: np.ndarray
    """At most `SIDE` pixels long."""
    plain: bool
    """Whether the photo's border shows one background, apart from a few marks."""

    @property
    def points(self) -> np.ndarray:
        """The row and column of each pixel's centre."""
        return np.argwhere(self.mask) + 0.5

    @property
    def angle(self) -> float | None:
        """In degrees, the direction of a long part's thinner end. Other shapes have none."""
        centred = self.points - self.points.mean(axis=0)
        variances, axes = np.linalg.eigh(centred.T @ centred)
        if variances[1] < _ELONGATED**2 * variances[0]:
            return None
        down, across = axes[:, 1] * (1 if np.sum((centred @ axes[:, 1]) ** 3) > 0 else -1)
        return float(np.degrees(np.arctan2(down, across)))

    def distances(self) -> np.ndarray:
        """From each pixel to the nearest part."""
        from scipy import ndimage

        return ndimage.distance_transform_edt(~self.mask).astype(np.float32)


def _contrast(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each pixel is from a smooth background that is grown from the border, and that."""
    down, across = np.meshgrid(*(np.linspace(-1, 1, n) for n in pixels.shape[:2]), indexing="ij")
    border = np.maximum(abs(down), abs(across)) > 0.9
    terms = np.dstack([down**0, down, across, down**2, across**2, down * across]).reshape(-1, 6)
    colours, ring = pixels.reshape(-1, 3), border.ravel()
    gaps = abs(colours - np.median(colours[ring], axis=0)).max(axis=1)
    weights = ring / (1 + (gaps / 0.05) ** 2)
    for _ in range(4):
        weighted, ridge = terms.T * weights, np.diag([0] + [0.01 * weights.sum()] * 5)
        background = terms @ np.linalg.solve(weighted @ terms + ridge, weighted @ colours)
        gaps = abs(colours - background).max(axis=1)
        weights = (ring + 0.1) * np.exp(-((gaps / 0.04) ** 2)) + 1e-9
    return gaps.reshape(border.shape), border


def _edge(picture: np.ndarray) -> np.ndarray:
    return np.concatenate([picture[[0, -1]].ravel(), picture[:, [0, -1]].ravel()])


def _enclosed(marked: np.ndarray) -> np.ndarray:
    """Solid regions, less crumbs and what runs along the photo's edge, as a belt or tray does."""
    from scipy import ndimage

    solid = ndimage.binary_fill_holes(ndimage.binary_closing(np.pad(marked, 2), iterations=2))
    regions, count = ndimage.label(ndimage.binary_opening(solid)[2:-2, 2:-2])
    areas = np.bincount(regions.ravel(), regions.ravel() > 0)
    areas *= np.bincount(_edge(regions), minlength=count + 1) ** 2 < areas
    return (areas > _CRUMB * areas.max())[regions]


def find_foreground(image: np.ndarray, least: float = LEAST_SHARE) -> Foreground:
    """If less than this share of the photo stands out, the whole of it is foreground."""
    from scipy import ndimage

    size = [max(round(SIDE * side / max(image.shape[:2])), 1) for side in image.shape[1::-1]]
    small = Image.fromarray(np.uint8(255 * image + 0.5)).resize(size, Image.Resampling.BOX)
    contrast, border = _contrast(np.asarray(small) / 255)
    strongest, noise = np.quantile(contrast, 0.995), np.quantile(contrast[border], 0.7)
    usual = min(max(0.12 * np.clip(2 * strongest, 0.4, 1), 3.5 * noise), strongest / 2)
    # A part can have the background's colour and still show its outline. A shadow has none.
    marks = np.maximum(contrast, 1.5 * ndimage.morphological_gradient(contrast, 3))
    # Glare can join a part to the photo's edge, but is fainter than the part.
    masks = (_enclosed(marks > factor * usual) for factor in (1, 1.5, 2.2, 0.6))
    found: list[np.ndarray] = []
    for mask in filter(lambda mask: mask.mean() > least, masks):
        if found and mask.sum() < _MOST_OF_IT * found[0].sum():
            break
        found.append(mask)
        if _edge(mask).mean() < _TOUCHING:
            break
    if not found:
        return Foreground(np.ones(contrast.shape, bool), False)
    plain = strongest > _LEAST_CONTRAST and np.mean(contrast[border] > 0.3 * strongest) < 0.15
    return Foreground(min(found, key=lambda mask: _edge(mask).sum()), bool(plain))
