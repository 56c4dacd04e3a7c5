"""SIFT descriptors on a dense grid, in grey and in colour (thesis 4.1.1 to 4.1.3)."""

import dataclasses
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxfew.compiling import compiled
from jaxfew.linalg import matmul
from jaxfew.vision import filters
from jaxfew.vision.filters import Colour, Grey

_CLIP = 0.2
_FAINT = 0.002  # Gradients this small, per pixel, are mostly rounding and compression.


class Descriptors(NamedTuple):
    """Local features, and where they are."""

    values: Float[Array, "*batch points size"]
    positions: Float[Array, "points 2"]
    """Row and column, as fractions of the image's height and width."""
    mask: Bool[Array, " points"] | None = None
    """False for points that are padding."""


@dataclasses.dataclass(frozen=True)
class Grid:
    """A grid of descriptors, `step` pixels apart. Only those wholly inside the image are taken."""

    step: int = 8
    cells: tuple[int, ...] = (4, 8)
    """A cell's side in pixels, for each scale. A descriptor has 4 x 4 cells."""
    triangular: bool = False
    """Shift every other row by half a step."""

    def centres(self, size: int, cell: int, shift: int = 0) -> range:
        margin = 2 * cell + (0 if self.triangular else (size - 4 * cell) % self.step // 2)
        centres = range(margin + shift, size - 2 * cell + 1, self.step)
        if not centres:
            raise ValueError(f"{size} pixels are too few for descriptors of {4 * cell}")
        return centres


def _lattice(centres: range, cell: int) -> tuple[range, Array]:
    """Twice the centres of all cells, and which four of them each descriptor uses."""
    spacing = math.gcd(centres.step, cell)
    doubled = range(2 * centres[0] - 3 * cell, 2 * centres[-1] + 3 * cell + 1, 2 * spacing)
    return doubled, (
        jnp.arange(len(centres))[:, None] * centres.step + jnp.arange(4) * cell
    ) // spacing


def _describe(planes: Array, rows: range, columns: range, cell: int) -> Descriptors:
    height, width = planes.shape[-2:]
    (down, row_cells), (across, column_cells) = _lattice(rows, cell), _lattice(columns, cell)
    # Rows are pooled by shifted sums. That leaves little enough for a matrix product.
    start, count = down[0] // 2 - cell, 2 * cell + cell % 2
    taps = [max(1 - abs(start + i + 0.5 - down[0] / 2) / cell, 0) / cell for i in range(count)]
    beyond = max(down[-1] // 2 - cell + count - height, 0)
    pooled = filters.correlate(
        planes[..., max(start, 0) :, :], taps, -2, down.step // 2, (max(-start, 0), beyond)
    )
    tents = filters.tents(jnp.array(across) / 2, width, cell).astype(planes.dtype) / cell
    pooled = jnp.moveaxis(matmul(pooled, tents.T), -3, -1)
    cells = pooled[..., row_cells[:, None, :, None], column_cells[None, :, None, :], :]
    window = jnp.exp(-(((jnp.arange(4) - 1.5) / 2) ** 2) / 2).astype(planes.dtype)
    values = (cells * jnp.outer(window, window)[:, :, None]).reshape(*planes.shape[:-3], -1, 128)
    length = jnp.sqrt(jnp.sum(values**2, axis=-1, keepdims=True) + 1e-20)
    values = filters.unit_length(jnp.minimum(values / length, _CLIP))
    grid = jnp.meshgrid(jnp.array(rows) / height, jnp.array(columns) / width, indexing="ij")
    return Descriptors(values * jnp.minimum(length / _FAINT, 1), jnp.stack(grid, -1).reshape(-1, 2))


@compiled
def dense_sift(images: Grey, grid: Grid = Grid()) -> Descriptors:
    """Return SIFT descriptors on a grid: 8 directions in each of 4 x 4 cells, with unit length.

    Whole images are filtered, so overlapping descriptors share their work. Flat regions give zeros.

    Examples:
        >>> dense_sift(jnp.zeros((5, 32, 48))).values.shape
        (5, 18, 128)
    """
    parts, (height, width) = [], images.shape[-2:]
    for cell in grid.cells:
        smoothed = filters.smooth(images, cell / 6)
        planes = filters.eight_directions(*(filters.derivative(smoothed, a) for a in (-1, -2)))
        rows, stride = grid.centres(height, cell), 1 + grid.triangular
        for first in range(min(stride, len(rows))):
            columns = grid.centres(width, cell, first * grid.step // 2)
            parts.append(_describe(planes, rows[first::stride], columns, cell))
    return jax.tree.map(lambda *each: jnp.concatenate(each, axis=-2), *parts)


def _of_channels(channels: list[Grey], grid: Grid) -> Descriptors:
    parts = [dense_sift(channel, grid) for channel in channels]
    return Descriptors(jnp.concatenate([part.values for part in parts], -1), parts[0].positions)


@compiled
def opponent_sift(images: Colour, grid: Grid = Grid()) -> Descriptors:
    """Return `dense_sift` of R - G, R + G - 2B and R + G + B, side by side (4.4)."""
    red, green, blue = jnp.unstack(images, axis=-1)
    return _of_channels(
        [(red - green) / 2, (red + green - 2 * blue) / 4, (red + green + blue) / 3], grid
    )


@compiled
def rg_sift(images: Colour, grid: Grid = Grid()) -> Descriptors:
    """Return `dense_sift` of the shares of red and green and of the brightness, side by side."""
    red, green, blue = jnp.unstack(images + 1 / 255, axis=-1)
    total = red + green + blue
    return _of_channels([red / total, green / total, total / 3], grid)
