"""Products at full precision, and positive definite systems with cheap derivatives."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.lax.linalg import triangular_solve
from jaxtyping import Array, Bool, Float

from jaxfew.batching import map_chunks
from jaxfew.small_factors import inverse_factors

Square = Float[Array, "n n"]

_SMALLEST_BAND = 256
_CACHED_ENTRIES = 2**18
_FEWEST_STACKED = 64
_LARGEST_STACKED = 128
LARGEST_JITTER = 2e-2


def matmul(a: Array, b: Array) -> Array:
    """`a @ b` without the reduced precision that GPUs and TPUs use by default."""
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def _band_edges(size: int, most: int) -> list[tuple[int, int]]:
    count = max(1, min(most, size // _SMALLEST_BAND))
    return list(itertools.pairwise(size * band // count for band in range(count + 1)))


def lower_bands(lower: Square, most: int = 12) -> list[Array]:
    """Bands of rows, each cut off at the diagonal. Products with them skip the zeros."""
    return [lower[..., start:stop, :stop] for start, stop in _band_edges(lower.shape[-1], most)]


def lower_matmul(lower: Square, b: Float[Array, "n m"]) -> Float[Array, "n m"]:
    """`lower @ b` for a lower triangular matrix, at little more than half the work."""
    parts = [matmul(band, b[: band.shape[-1]]) for band in lower_bands(lower, 4)]
    return jnp.concatenate(parts, axis=-2)


def _matmul_lower(a: Float[Array, "m n"], lower: Square) -> Float[Array, "m n"]:
    edges = _band_edges(len(lower), most=4)
    return jnp.hstack([matmul(a[:, start:], lower[start:, start:stop]) for start, stop in edges])


def invert_lower(lower: Square, smallest: int = 512) -> Square:
    """Invert a lower triangular matrix by halves, with a third of a solve's work."""
    size = len(lower)
    if size <= max(smallest, 1):
        # Solved transposed, so that LAPACK's column order is the result's row order.
        identity = jnp.eye(size, dtype=lower.dtype)
        return triangular_solve(lower, identity, lower=True, transpose_a=True).T
    half, smallest = size // 2, max(smallest, size // 8 + 1)
    top = invert_lower(lower[:half, :half], smallest)
    bottom = invert_lower(lower[half:, half:], smallest)
    corner = -lower_matmul(bottom, _matmul_lower(lower[half:, :half], top))
    return jnp.block([[top, jnp.zeros_like(corner.T)], [corner, bottom]])


def lower_gram(lower: Square) -> Square:
    """`lower.T @ lower`, skipping the zeros and the mirrored half."""
    return _mirror(lambda a, b: matmul(lower[a:, a:b].T, lower[a:, :b]), len(lower))


def _mirror(band: Callable[[int, int], Array], size: int) -> Square:
    """A symmetric matrix from its bands of rows, each up to the end of its diagonal block."""
    edges = _band_edges(size, most=8)
    bands = list(itertools.starmap(band, edges))
    rows = [
        jnp.hstack([bands[index], *(band[:, start:stop].T for band in bands[index + 1 :])])
        for index, (start, stop) in enumerate(edges)
    ]
    return jnp.vstack(rows)


def outer(rows: Float[Array, "n m"]) -> Square:
    """`rows @ rows.T`, skipping the mirrored half."""
    return _mirror(lambda start, stop: matmul(rows[start:stop], rows[:stop].T), len(rows))


def add_diagonal(matrix: Square, diagonal: Array | float) -> Square:
    """Add a number or a vector to the diagonal, in a form that XLA fuses."""
    return matrix + jnp.where(jnp.eye(len(matrix), dtype=bool), diagonal, 0)


def cholesky(
    matrix: Square, real: Bool[Array, " n"] | None = None, cancelled: Array | float = 0.0
) -> tuple[Square, Float[Array, ""]]:
    """The lower Cholesky factor and the jitter it needed (thesis 2.6.10).

    The jitter climbs by tens from ten rounding errors of the mean diagonal to about 1%
    of it. If that fails too, the jitter is NaN. A healthy matrix is factorised once,
    also under `vmap`. For derivatives, use `solve`.

    Args:
        matrix: Symmetric. Only one triangle is read.
        real: False for rows that are padding. They neither set nor get the jitter.
        cancelled: What was subtracted from the diagonal, since it left its rounding.
    """
    epsilon = jnp.finfo(matrix.dtype).eps
    real = jnp.ones(len(matrix), bool) if real is None else real
    diagonal = jnp.where(real, jnp.diagonal(matrix) + cancelled, 0)
    scale = diagonal.sum() / jnp.maximum(real.sum(), 1)

    def factorise(symmetric: Square) -> Square:
        # The transpose of a symmetric matrix is already in LAPACK's column order.
        return jax.lax.linalg.cholesky(symmetric.T, symmetrize_input=False)

    def healthy(factor: Square) -> Array:
        # A pivot at rounding level passes LAPACK's test and is still garbage.
        return jnp.all(jnp.diagonal(factor) ** 2 > 2 * epsilon * diagonal)

    def retry(state: tuple[Square, Array]) -> Array:
        factor, level = state
        return ~healthy(factor) & (10 * level < LARGEST_JITTER) & jnp.isfinite(scale)

    def climb(state: tuple[Square, Array]) -> tuple[Square, Array]:
        level = 10 * jnp.maximum(state[1], epsilon)
        return factorise(add_diagonal(matrix, real * level * scale)), level

    factor, level = jax.lax.while_loop(retry, climb, (factorise(matrix), jnp.zeros_like(scale)))
    return factor, jnp.where(healthy(factor), level * scale, jnp.nan)


class Solved(NamedTuple):
    """What Gaussian processes need from A = L L^T and a right-hand side b."""

    solution: Float[Array, "n k"]
    """A^-1 b."""
    whitener: Square
    """L^-1."""
    inverse_diagonal: Float[Array, " n"]
    log_density: Float[Array, ""]
    """log N(b | 0, A), summed over the columns of b, without the 2 pi term."""
    jitter: Float[Array, ""]


def solve(
    matrix: Square,
    b: Float[Array, "n k"],
    real: Bool[Array, " n"] | None = None,
    cancelled: Array | float = 0.0,
) -> Solved:
    """Solve a positive definite system, with the jitter and options of `cholesky`.

    Each output has its own derivative rule, so a gradient pays only for those it uses.
    """
    real = jnp.ones(len(matrix), bool) if real is None else real
    return _solve(matrix, b, real, jnp.asarray(cancelled, matrix.dtype))


def _solve_one(matrix: Square, b: Array, real: Array, cancelled: Array, smallest: int) -> Solved:
    factor, jitter = cholesky(matrix, real, cancelled)
    b = jnp.where(jnp.isnan(jitter), jnp.nan, b)
    whitened = triangular_solve(factor, b, left_side=True, lower=True)
    solution = triangular_solve(factor, whitened, left_side=True, lower=True, transpose_a=True)
    whitener = invert_lower(factor, smallest)
    log_root = jnp.sum(jnp.log(jnp.diagonal(factor)))
    log_density = -0.5 * jnp.sum(whitened**2) - b.shape[1] * log_root
    return Solved(solution, whitener, jnp.sum(whitener**2, axis=0), log_density, jitter)


def _solve_each(systems: tuple[Array, ...], smallest: int = 512) -> Solved:
    return jax.vmap(functools.partial(_solve_one, smallest=smallest))(*systems)


def _solve_by_products(systems: tuple[Array, ...]) -> Solved:
    """Many small systems at once. If rounding would show in any, LAPACK solves them all."""
    matrices, b, _, cancelled = systems
    whitener = inverse_factors(matrices)
    whitened, inverse_diagonal = matmul(whitener, b), jnp.sum(whitener**2, axis=1)
    log_root = -jnp.sum(jnp.log(jnp.linalg.diagonal(whitener)), axis=1)
    log_density = -0.5 * jnp.sum(whitened**2, axis=(1, 2)) - b.shape[2] * log_root
    solution, jitter = matmul(whitened.mT, whitener).mT, jnp.zeros_like(log_root)
    inflation = inverse_diagonal * (jnp.linalg.diagonal(matrices) + cancelled.reshape(len(b), -1))
    return jax.lax.cond(
        jnp.all(inflation**2 * jnp.finfo(matrices.dtype).eps < 0.05),
        lambda: Solved(solution, whitener, inverse_diagonal, log_density, jitter),
        lambda: _solve_each(systems),
    )


@jax.custom_batching.custom_vmap
def _solve_stack(*systems: Array) -> Solved:
    """A CPU solves a few systems at a time: fresh memory costs more than the arithmetic."""
    count, rows, _ = systems[0].shape
    size = _CACHED_ENTRIES // rows**2
    if count == 1:
        matrix, b, real, cancelled = (each[0] for each in systems)
        alone = _solve_one(matrix, b, real, cancelled, smallest=512)
        return jax.tree.map(lambda part: part[None], alone)

    if count >= _FEWEST_STACKED and rows <= _LARGEST_STACKED:
        chunk = _solve_by_products
    elif 0 < size < count:
        # Above 32 rows, BLAS starts threads of its own, which fight with XLA's.
        chunk = functools.partial(_solve_each, smallest=32)
    else:
        return _solve_each(systems)
    in_chunks = functools.partial(map_chunks, chunk, size=size)
    return jax.lax.platform_dependent(systems, cpu=in_chunks, default=_solve_each)


@_solve_stack.def_vmap
def _join_stacks(count: int, batched: list[bool], *systems: Array) -> tuple[Solved, Solved]:
    """Every `vmap`, however deep, only makes the stack longer."""
    stacks = [
        each if mapped else jnp.broadcast_to(each, (count, *each.shape))
        for each, mapped in zip(systems, batched, strict=True)
    ]
    outer = stacks[0].shape[:2]
    solved = _solve_stack(*(jax.lax.collapse(each, 0, 2) for each in stacks))
    parts = jax.tree.map(lambda part: part.reshape(outer + part.shape[1:]), solved)
    return parts, jax.tree.map(lambda _: True, parts)


@jax.custom_jvp
def _solve(matrix: Square, b: Array, real: Array, cancelled: Array) -> Solved:
    solved = _solve_stack(matrix[None], b[None], real[None], cancelled[None])
    return jax.tree.map(lambda part: part[0], solved)


@_solve.defjvp
def _solve_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Solved, Solved]:
    d_matrix, d_b, *_ = tangents
    solved = _solve(*primals)
    solution, whitener = solved.solution, solved.whitener
    inverse = lower_gram(whitener)
    slope = matmul(solution, solution.T) - solution.shape[1] * inverse  # Equation 2.114.
    rotated = matmul(lower_matmul(whitener, d_matrix), whitener.T)
    # Averaging both triangles gives a symmetric gradient with respect to the matrix.
    rotated = jnp.tril(add_diagonal(rotated + rotated.T, -jnp.diagonal(rotated))) / 2
    return solved, Solved(
        solution=matmul(whitener.T, matmul(whitener, d_b - matmul(d_matrix, solution))),
        whitener=-lower_matmul(rotated, whitener),
        inverse_diagonal=-jnp.sum(inverse * matmul(inverse, d_matrix), axis=1),
        log_density=0.5 * jnp.sum(slope * d_matrix) - jnp.sum(solution * d_b),
        jitter=jnp.zeros_like(solved.jitter),
    )
