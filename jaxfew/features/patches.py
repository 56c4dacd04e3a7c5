"""An image as a grid of patch features, for finding defects."""

import abc
import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np

from jaxfew import vision
from jaxfew.common.tracing import namespace
from jaxfew.compiling import compiled
from jaxfew.errors import UnreadableError
from jaxfew.features.scene import Scene, centres
from jaxfew.features.thumbnails import preview
from jaxfew.readers import images
from jaxfew.readers.decoding import naming
from jaxfew.readers.images import Box, Shape
from jaxfew.readers.tones import Tones
from jaxfew.vision.filters import unit_length

_CELL = 20
_CELLS_AT_ONCE = 16
_LINES_AT_ONCE = 100 * _CELL
RIM = 0.85  # Patches at the image's edge see half their surroundings, and so are noisier.


class Patches(NamedTuple):
    rows: np.ndarray
    """The features of each patch."""
    trust: np.ndarray
    """A factor on each patch's novelty."""
    places: np.ndarray
    """Where each patch lies in `area`, as shares of its height and its width."""
    grid: np.ndarray
    """The patches' numbers as they were laid out to be described, and -1 for skipped ones."""
    shown: np.ndarray
    """The same for an even grid over `area`."""
    area: Box
    """What is inspected, in the image's pixels."""
    shape: Shape
    tints: np.ndarray | None = None
    """Each patch's colour whatever its brightness, as red against green and yellow against blue."""

    @property
    def cells(self) -> np.ndarray:
        """Where each patch lies in `grid`, as shares of its height and its width."""
        xp = namespace(self.grid)
        described = xp.argsort(self.grid.ravel() < 0, stable=True)[: len(self.rows)]
        return xp.asarray(centres(self.grid.shape))[described]

    @classmethod
    def of_grid(cls, features: np.ndarray, scene: Scene, shape: Shape, rim: float = RIM) -> Self:
        """From features shaped (rows, columns, size) that cover the scene."""
        trust = np.full(features.shape[:2], rim, np.float32)
        trust[1:-1, 1:-1] = 1
        numbers, places = np.arange(trust.size).reshape(trust.shape), centres(trust.shape)
        rows, trust = features.reshape(trust.size, -1), trust.ravel() * scene.inspects(places)
        return cls(rows, trust, places, numbers, numbers, scene.area(shape), shape)


class Patcher(abc.ABC):
    @abc.abstractmethod
    def __call__(self, item: Any, scene: Scene) -> Patches: ...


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

    def __call__(self, item: Any, scene: Scene) -> Patches:
        with naming(item):
            image, own = scene.read(images.mapped(item), _whole_cells)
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
        return Patches.of_grid(np.vstack(rows)[: height // _CELL, : width // _CELL], scene, own)


def _scan(item: Any, scene: Scene) -> tuple[np.ndarray, Shape]:
    """Arrays and npy files are not read yet, so they may be of any length."""
    scan = images.mapped(item)
    if not isinstance(scan, np.ndarray) or scan.ndim < 2:
        return scene.read(item, None)
    own: Any = scan.shape[:2]
    with naming(item):
        preview(scan, 64, scene.tones)  # This refuses a scan that is blank as a whole.
        left, top, right, bottom = images.checked_box(scene.crop, own)
    return scan[top:bottom, left:right], own


@dataclasses.dataclass(frozen=True)
class RopeBlocks(Patcher):
    """One patch for each 20 lines along the image's longer side, cut from the background."""

    cells: int
    period: float | None

    @classmethod
    def like(
        cls, item: Any, scene: Scene, period: float | None, certain: bool
    ) -> "RopeBlocks | None":
        """For a rope of this one's diameter, or None if the image seems to show none."""
        scan, _ = _scan(item, scene)
        across, length = sorted(scan.shape[:2])
        if not certain and length < 5 * max(across, _CELL):
            return None
        diameters = np.asarray(vision.find_rope(_lines(scan, 0, scene.tones), _CELL)[1])
        thinnest, diameter = np.quantile(diameters, [0.1, 0.9])
        if not certain and not 0.7 * diameter < thinnest <= diameter < 0.9 * across:
            return None
        return cls(max(round(float(diameter) / _CELL), 1), period)

    def __call__(self, item: Any, scene: Scene) -> Patches:
        scan, own = _scan(item, scene)
        length, upright = max(scan.shape[:2]), scan.shape[0] > scan.shape[1]
        starts, blocks = range(0, length, _LINES_AT_ONCE), -(-length // _CELL)
        pieces = (
            vision.rope_features(_lines(scan, start, scene.tones), self.cells) for start in starts
        )
        features = np.vstack([*map(np.asarray, pieces)])[:blocks]
        if self.period is not None:
            phase = (np.arange(blocks) * _CELL % self.period / self.period).astype(features.dtype)
            features = np.column_stack([features, phase])
        return Patches.of_grid(features[:, None] if upright else features[None], scene, own, 1)


def _lines(scan: np.ndarray, start: int, tones: Tones) -> Any:
    """Grey, a column for each line. The last block is the scan's last 20 lines."""
    scan = scan.swapaxes(0, 1) if scan.shape[0] > scan.shape[1] else scan
    if (length := scan.shape[1]) < _CELL:
        raise UnreadableError(None, f"a scan needs at least {_CELL} lines")
    firsts = np.minimum(np.arange(start, start + _LINES_AT_ONCE, _CELL), length - _CELL)
    lines = scan[:, (firsts[:, None] + np.arange(_CELL)).ravel()]
    return images.read_image(lines, None, tones.accepting(blanks=True)).mean(axis=2)
