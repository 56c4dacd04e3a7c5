"""Local features of depth images (thesis 4.1.4). A depth of 0 or NaN is missing."""

from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfew.batching import map_chunks
from jaxfew.compiling import compiled
from jaxfew.vision import filters
from jaxfew.vision.sift import Descriptors, Grid

Depth = Float[Array, "height width"]
Kind = Literal["depth", "normals", "shape"]

_BINS = 64
_PIXELS_AT_ONCE = 10_000


def _with_gaps(depth: Array) -> Depth:
    return jnp.where((depth > 0) & jnp.isfinite(depth), depth, jnp.nan).astype(
        jnp.result_type(depth, float)
    )


def _median(values: list[Array]) -> Array:
    """The median without NaN, found by counting, which is vectorised where sorting is not."""
    known = sum(jnp.where(jnp.isnan(each), 0.0, 1.0) for each in values)

    def lower(middles: list[Array], candidate: Array) -> tuple[list[Array], None]:
        twice_rank = sum(jnp.where(each <= candidate, 2.0, 0.0) for each in values)
        twice_rank = jax.lax.optimization_barrier(twice_rank)
        return [
            jnp.where((twice_rank >= known + extra) & (candidate < old), candidate, old)
            for extra, old in enumerate(middles)
        ], None

    far = jnp.full_like(values[0], jnp.inf)
    low, high = jax.lax.scan(lower, [far, far], jnp.stack(values))[0]
    return jnp.where(2 * known < len(values), jnp.nan, (low + high) / 2)


@compiled
def clean_depth(depth: Depth, size: int = 5) -> Depth:
    """Return the median depth in windows of `size` pixels a side, or NaN if most are missing."""
    padded = jnp.pad(_with_gaps(depth), size // 2, mode="edge")
    starts = [(row, column) for row in range(size) for column in range(size)]
    windows = [jax.lax.dynamic_slice(padded, start, depth.shape).ravel() for start in starts]
    windows = jax.lax.optimization_barrier(windows)
    return map_chunks(_median, windows, _PIXELS_AT_ONCE).reshape(depth.shape)


def _slope(values: Depth, axis: int, spacing: Array | float) -> Depth:
    """NaN beside a gap or the border, where a difference would be made up."""
    padded = filters.derivative(jnp.pad(values, 1, constant_values=jnp.nan), axis)
    return padded[1:-1, 1:-1] / spacing + 0 * values


@compiled
def surface_normals(depth: Depth, spacing: Array | float = 1.0) -> Float[Array, "height width 3"]:
    """Return unit normals, whose components point right, down and towards the camera."""
    across, down = (_slope(_with_gaps(depth), axis, spacing) for axis in (1, 0))
    return filters.unit_length(jnp.stack([across, down, jnp.ones_like(down)], axis=-1), floor=0)


@compiled
def shape_index(depth: Depth, spacing: Array | float = 1.0, flat: float = 1e-3) -> Depth:
    """Return the shape index (4.5), which is NaN where the curvatures are below `flat` a pixel.

    It is 0 in a cup, 1/4 in a rut, 1/2 on a saddle, 3/4 on a ridge and 1 on a cap.
    """
    x, y = (_slope(_with_gaps(depth), axis, spacing) for axis in (1, 0))
    xx, xy, yy = _slope(x, 1, spacing), _slope(x, 0, spacing), _slope(y, 0, spacing)
    stretch = 1 + x**2 + y**2
    mean = ((1 + y**2) * xx - 2 * x * y * xy + (1 + x**2) * yy) / (2 * stretch**1.5)
    half_gap = jnp.sqrt(jnp.maximum(mean**2 - (xx * yy - xy**2) / stretch**2, 0))
    index = 0.5 + jnp.arctan2(mean, half_gap) / jnp.pi
    return jnp.where(jnp.hypot(mean, half_gap) * spacing > flat, index, jnp.nan)


def _codes(depth: Depth, kind: Kind, spacing: Array | float) -> Depth:
    """From 0 up to the number of bins, or NaN."""
    match kind:
        case "depth":
            low, high = jnp.nanmin(depth), jnp.nanmax(depth)
            return _BINS * (depth - low) / jnp.where(high > low, high - low, 1)
        case "normals":
            across, down, facing = jnp.unstack(surface_normals(depth, spacing), axis=-1)
            tilt = jnp.minimum(jnp.floor(jnp.arccos(jnp.minimum(facing, 1)) * 16 / jnp.pi), 7)
            return 8 * tilt + jnp.round(jnp.arctan2(down, across) * 4 / jnp.pi) % 8
        case "shape":
            return _BINS * shape_index(depth, spacing)
    raise ValueError(f"kind must be 'depth', 'normals' or 'shape', not {kind!r}")


@compiled
def range_histograms(
    depth: Depth,
    kind: Kind,
    spacing: Array | float = 1.0,
    grid: Grid = Grid(4, (4,)),  # noqa: B008
) -> Descriptors:
    """Return a histogram with 64 bins around each point of a grid (Table 5.3).

    `kind` is "depth", "normals" or "shape". Depths are relative to the image's range. Points where
    less than a quarter of the pixels have a value are masked.
    """
    codes = jnp.minimum(jnp.floor(_codes(_with_gaps(depth), kind, spacing)), _BINS - 1)
    planes = (codes == jnp.arange(_BINS)[:, None, None]).astype(codes.dtype)

    def at_scale(cell: int) -> Descriptors:
        centres = [jnp.array(grid.centres(size, cell)) for size in depth.shape]
        rows, columns = (
            filters.tents(c, size, 2 * cell) / (2 * cell)
            for c, size in zip(centres, depth.shape, strict=True)
        )
        counts = filters.apply(planes, rows, columns).reshape(_BINS, -1).T
        known = counts.sum(axis=1, keepdims=True)
        positions = jnp.stack(jnp.meshgrid(*centres, indexing="ij"), -1).reshape(-1, 2) / jnp.array(
            depth.shape
        )
        return Descriptors(counts / jnp.maximum(known, 0.25), positions, known[:, 0] >= 0.25)

    return jax.tree.map(lambda *each: jnp.concatenate(each), *map(at_scale, grid.cells))
