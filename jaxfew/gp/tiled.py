"""Exact regression on thousands of rows, as a sequence of small programs.

One large factorisation runs on a single core and cannot be interrupted. Here nearly all of the
work is products of tiles, which use every core, and Python regains control after each few.
"""

import functools
from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfew import linalg
from jaxfew.batching import count_rows, fill_masked, take_rows
from jaxfew.compiling import compiled
from jaxfew.gp.posterior import Exact, Mask, Noise
from jaxfew.gp.regression import from_whitener
from jaxfew.kernels.base import Inputs, Kernel
from jaxfew.linalg import Square, matmul

TILE = 500


@compiled
def _tile(kernel: Kernel, x: Inputs, mask: Mask, row: Array, column: Array) -> Square:
    rows, columns = (each * TILE + jnp.arange(TILE) for each in (row, column))
    gram = kernel.gram(take_rows(x, rows), take_rows(x, columns))
    return jnp.where(jnp.outer(mask[rows], mask[columns]), gram, 0)


@functools.partial(jax.jit, donate_argnums=0)
def _add_product(total: Square, a: Square, b: Square) -> Square:
    return total + matmul(a, b)


_transpose = jax.jit(jnp.transpose)


def _sum_of_products(left: list[Square], right: list[Square], like: Square) -> Square:
    total = jnp.zeros_like(like)
    for a, b in zip(left, right, strict=True):
        total = _add_product(total, a, b)
    return total.block_until_ready()


@compiled
def _whiten(
    gram: Square, explained: Square, noise: Noise, mask: Mask, row: Array
) -> tuple[Square, Square, Array]:
    """The inverse factor of a tile's Schur complement, its negative, and the jitter."""
    rows = row * TILE + jnp.arange(TILE)
    kept, noise = mask[rows], jnp.broadcast_to(noise, mask.shape)[rows]
    rest = linalg.add_diagonal(gram - explained, jnp.where(kept, noise, 1))
    factor, jitter = linalg.cholesky(rest, kept, jnp.diagonal(explained))
    whitener = linalg.invert_lower(factor) + 0 * jitter  # A failure must show as NaN.
    return whitener, -whitener, jitter


@functools.partial(jax.jit, donate_argnums=0)
def _insert(matrix: Square, tile: Square, row: int, column: int) -> Square:
    return jax.lax.dynamic_update_slice(matrix, tile, (row * TILE, column * TILE))


def regress_in_tiles(
    kernel: Kernel, x: Inputs, y: Float[Array, " n"], noise: Noise, mask: Mask
) -> Exact:
    """`regress` for a multiple of `TILE` rows. Call it outside `jit`, or it gains nothing."""
    x, size = jax.device_put(fill_masked(x, mask)), count_rows(x)
    tiles: list[list[Square]] = []
    jitters, numbers = [], list(jnp.arange(size // TILE))
    for row, number in enumerate(numbers):
        *cross, own = (_tile(kernel, x, mask, each, number) for each in numbers[: row + 1])
        product = functools.partial(_sum_of_products, like=own)
        # The new rows are conditioned on the earlier ones, as in `extend`.
        whitened = [product(earlier, cross[: len(earlier)]) for earlier in tiles]
        turned = list(map(_transpose, whitened))
        corner, negative, jitter = _whiten(own, product(turned, whitened), noise, mask, number)
        influence = (product(turned[j:], [each[j] for each in tiles[j:]]) for j in range(row))
        tiles.append([*(product([negative], [each]) for each in influence), corner])
        jitters.append(jitter)
    whitener = jnp.zeros((size, size), own.dtype)
    while tiles:
        for column, tile in enumerate(tiles.pop()):
            whitener = _insert(whitener, tile, len(tiles), column)
    jitter = jnp.stack(jitters).max()
    return replace(from_whitener(whitener, y, noise, jitter, mask), _kernel=kernel, _x=x)


def first_rows(posterior: Exact, count: int) -> Exact:
    """The regression on the first `count` rows alone. The factor holds theirs, so it is free."""
    assert posterior._observed is not None
    mask = posterior._mask & (jnp.arange(len(posterior._mask)) < count)
    y, noise = posterior._observed.y, posterior._observed.noise - posterior.jitter
    smaller = from_whitener(posterior._whitener, y, noise, posterior.jitter, mask)
    return replace(smaller, _kernel=posterior.kernel, _x=fill_masked(posterior._x, mask))
