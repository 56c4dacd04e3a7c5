"""Features along a wire rope that a line camera has scanned (thesis 5.7.2 and 6.2)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfew.compiling import compiled
from jaxfew.vision import filters
from jaxfew.vision.gradients import hog

Scan = Float[Array, "across lines"]


@compiled
def find_rope(
    scan: Scan, lines: int = 20
) -> tuple[Float[Array, " blocks"], Float[Array, " blocks"]]:
    """Return the rope's centre and diameter in pixels, for each block of `lines` of a `scan`.

    The background is what both ends of each line show. Where nothing differs from it, or
    the rope fills the line, the whole line is taken.
    """
    across, blocks = len(scan), scan.shape[1] // lines
    scan = scan[:, : blocks * lines].reshape(across, blocks, lines)
    background = (scan[0] + scan[-1]) / 2
    contrast = filters.smooth(abs(scan - background).mean(axis=2), 1.0, axes=(0,))
    inside = contrast >= 0.7 * contrast.min(axis=0) + 0.3 * contrast.max(axis=0)
    first, last = jnp.argmax(inside, axis=0), across - jnp.argmax(inside[::-1], axis=0)
    return (first + last) / 2, (last - first) * 1.0


@compiled
def rope_features(
    scan: Scan, cells: int, cell: int = 20, bins: int = 4
) -> Float[Array, "blocks size"]:
    """Describe each block of `cell` lines of a `scan` by `hog`, in `cells` across the rope.

    Each cell has `bins` directions and their entropy. A block's histograms have unit length
    together.
    """
    centres, _ = find_rope(scan, cell)
    padded = jnp.pad(scan, ((cells * cell, cells * cell), (0, 0)), mode="edge")
    blocks = padded[:, : len(centres) * cell].reshape(len(padded), -1, cell).swapaxes(0, 1)

    def describe(block: Array, centre: Array) -> Array:
        start = (centre + cells * cell / 2).astype(int)
        found = hog(jax.lax.dynamic_slice_in_dim(block, start, cells * cell), cell, bins)[:, 0]
        return jnp.append(filters.unit_length(found[:, :-1].ravel()), found[:, -1] / cells**0.5)

    return jax.vmap(describe)(blocks, centres)
