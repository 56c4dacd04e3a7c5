"""An image as a grid of patch features, for finding defects."""

import abc
import dataclasses
from typing import Any, NamedTuple

import numpy as np

from jaxfew import vision
from jaxfew.compiling import compiled
from jaxfew.errors import UnreadableError
from jaxfew.features.backbone import Backbone
from jaxfew.features.thumbnails import preview
from jaxfew.features.tiling import Tiling
from jaxfew.readers import images
from jaxfew.readers.decoding import naming
from jaxfew.readers.images import Box, Shape
from jaxfew.readers.tones import Tones
from jaxfew.vision.filters import unit_length

_CELL = 20
_CELLS_AT_ONCE = 16
_LINES_AT_ONCE = 100 * _CELL
RIM = 0.85  # Patches at the image's edge see half their surroundings, and so are noisier.
_SYMMETRIC = 0.18


class Patches(NamedTuple):
    features: np.ndarray
    """Shaped (rows, columns, size)."""
    trust: np.ndarray
    """A factor on each patch's novelty."""
    area: Box
    """What the grid covers, in the image's pixels."""
    shape: Shape

    @property
    def rows(self) -> np.ndarray:
        return self.features.reshape(self.trust.size, -1)


def _with_rim(features: np.ndarray, crop: Box | None, shape: Shape) -> Patches:
    trust = np.full(features.shape[:2], RIM, np.float32)
    trust[1:-1, 1:-1] = 1
    return Patches(features, trust, crop or (0, 0, shape[1], shape[0]), shape)


class Patcher(abc.ABC):
    @abc.abstractmethod
    def __call__(self, item: Any, crop: Box | None, tones: Tones) -> Patches: ...

    def more_like(self, item: Any, crop: Box | None, tones: Tones, found: Patches) -> np.ndarray:
        """Further good patches that this good image implies."""
        return found.rows[:0]


@dataclasses.dataclass(frozen=True)
class DinoPatches(Patcher):
    backbone: Backbone
    size: int
    block: int
    longest_window: float

    def __call__(self, item: Any, crop: Box | None, tones: Tones, turned: bool = False) -> Patches:
        network, tilings = self.backbone.network(self.block), []

        def shape(own: Shape) -> Shape:
            tilings.append(Tiling.of(own, self.size, network.patch_size, self.longest_window))
            return tilings[-1].pixels

        image, own = images.read_part(item, shape, crop, tones)
        image = image[::-1, ::-1] if turned else image
        features = tilings[-1].describe(image, lambda window: network(window, self.block).patches)
        return _with_rim(features / np.linalg.norm(features, axis=2, keepdims=True), crop, own)

    def more_like(self, item: Any, crop: Box | None, tones: Tones, found: Patches) -> np.ndarray:
        """Patches of the image upside down, if it looks much the same that way, as textures do."""
        own, turned = found.rows, self(item, crop, tones, True).rows
        distance = 1 - (turned[:: -(-len(turned) // 256)] @ own.T).max(axis=1).mean()
        return turned if distance < _SYMMETRIC else turned[:0]


@compiled
def _hog_with_neighbours(window: Any) -> Any:
    cells = vision.hog(vision.grey(window), _CELL)
    xp, inner = cells.__array_namespace__(), _CELLS_AT_ONCE
    around = xp.stack(
        [cells[r : r + inner, c : c + inner] for r in range(3) for c in range(3)], axis=2
    )
    histograms = unit_length(around[..., :-1].reshape(inner, inner, -1), floor=0.003)
    return xp.concat([histograms, around[..., -1] / 3], axis=2)


def _whole_cells(own: Shape) -> Shape:
    height, width = (_CELL * max(round(side / _CELL), 1) for side in own)
    return height, width


@dataclasses.dataclass(frozen=True)
class HogPatches(Patcher):
    """Each cell with its eight neighbours, at the image's own scale."""

    def __call__(self, item: Any, crop: Box | None, tones: Tones) -> Patches:
        with naming(item):
            image, own = images.read_part(images.mapped(item), _whole_cells, crop, tones)
        (height, width), step = image.shape[:2], _CELLS_AT_ONCE * _CELL
        margins = [(_CELL, _CELL + -size % step) for size in (height, width)]
        image, side = np.pad(image, [*margins, (0, 0)], "symmetric"), step + 2 * _CELL
        rows = [
            np.hstack(
                [
                    np.asarray(_hog_with_neighbours(image[r : r + side, c : c + side]))
                    for c in range(0, width, step)
                ]
            )
            for r in range(0, height, step)
        ]
        return _with_rim(np.vstack(rows)[: height // _CELL, : width // _CELL], crop, own)


def _scan(item: Any, crop: Box | None, tones: Tones) -> tuple[np.ndarray, Shape]:
    """Arrays and npy files are not read yet, so they may be of any length."""
    scan = images.mapped(item)
    if not isinstance(scan, np.ndarray) or scan.ndim < 2:
        return images.read_part(item, None, crop, tones)
    own: Any = scan.shape[:2]
    with naming(item):
        preview(scan, 64, tones)  # This refuses a scan that is blank as a whole.
        left, top, right, bottom = images.checked_box(crop, own)
    return scan[top:bottom, left:right], own


@dataclasses.dataclass(frozen=True)
class RopeBlocks(Patcher):
    """One patch for each 20 lines along the image's longer side, cut from the background."""

    cells: int
    period: float | None

    @classmethod
    def like(
        cls, item: Any, crop: Box | None, tones: Tones, period: float | None, certain: bool
    ) -> "RopeBlocks | None":
        """For a rope of this one's diameter, or None if the image seems to show none."""
        scan, _ = _scan(item, crop, tones)
        across, length = sorted(scan.shape[:2])
        if not certain and length < 5 * max(across, _CELL):
            return None
        diameters = np.asarray(vision.find_rope(_lines(scan, 0, tones), _CELL)[1])
        thinnest, diameter = np.quantile(diameters, [0.1, 0.9])
        if not certain and not 0.7 * diameter < thinnest <= diameter < 0.9 * across:
            return None
        return cls(max(round(float(diameter) / _CELL), 1), period)

    def __call__(self, item: Any, crop: Box | None, tones: Tones) -> Patches:
        scan, own = _scan(item, crop, tones)
        length, upright = max(scan.shape[:2]), scan.shape[0] > scan.shape[1]
        starts, blocks = range(0, length, _LINES_AT_ONCE), -(-length // _CELL)
        pieces = (vision.rope_features(_lines(scan, start, tones), self.cells) for start in starts)
        features = np.vstack([*map(np.asarray, pieces)])[:blocks]
        if self.period is not None:
            phase = (np.arange(blocks) * _CELL % self.period / self.period).astype(features.dtype)
            features = np.column_stack([features, phase])
        features = features[:, None] if upright else features[None]
        area = crop or (0, 0, own[1], own[0])
        return Patches(features, np.ones(features.shape[:2], np.float32), area, own)


def _lines(scan: np.ndarray, start: int, tones: Tones) -> Any:
    """Grey, a column for each line. The last block is the scan's last 20 lines."""
    scan = scan.swapaxes(0, 1) if scan.shape[0] > scan.shape[1] else scan
    if (length := scan.shape[1]) < _CELL:
        raise UnreadableError(None, f"a scan needs at least {_CELL} lines")
    firsts = np.minimum(np.arange(start, start + _LINES_AT_ONCE, _CELL), length - _CELL)
    lines = scan[:, (firsts[:, None] + np.arange(_CELL)).ravel()]
    return images.read_image(lines, None, tones.accepting(blanks=True)).mean(axis=2)
