"""Products at full precision, and positive definite systems with cheap derivatives."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.lax.linalg import triangular_solve
from jaxtyping import Array, Float

_SMALLEST_BLOCK = 256
_LARGEST_JITTER = 2e-2


def matmul(a: Array, b: Array) -> Array:
    """`a @ b` without the reduced precision that GPUs and TPUs use by default."""
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def _block_edges(size: int, most: int) -> list[tuple[int, int]]:
    count = max(1, min(most, size // _SMALLEST_BLOCK))
    return list(itertools.pairwise(size * block // count for block in range(count + 1)))


def lower_blocks(lower: Float[Array, "n n"], most: int = 16) -> list[Array]:
    """Bands of rows, each cut off at the diagonal. Products with them skip the zeros."""
    return [lower[start:stop, :stop] for start, stop in _block_edges(len(lower), most)]


def lower_matmul(lower: Float[Array, "n n"], b: Float[Array, "n m"]) -> Float[Array, "n m"]:
    """`lower @ b` for a lower triangular matrix, at little more than half the work."""
    blocks = lower_blocks(lower, most=4)
    return jnp.concatenate([matmul(block, b[: block.shape[1]]) for block in blocks])


def _matmul_lower(a: Float[Array, "m n"], lower: Float[Array, "n n"]) -> Float[Array, "m n"]:
    edges = _block_edges(len(lower), most=4)
    return jnp.hstack([matmul(a[:, start:], lower[start:, start:stop]) for start, stop in edges])


def invert_lower(lower: Float[Array, "n n"]) -> Float[Array, "n n"]:
    """Invert a lower triangular matrix by halves, with a third of a solve's work."""
    size = len(lower)
    if size <= 2 * _SMALLEST_BLOCK:
        identity = jnp.eye(size, dtype=lower.dtype)
        return triangular_solve(lower, identity, left_side=True, lower=True)
    half = size // 2
    top, bottom = invert_lower(lower[:half, :half]), invert_lower(lower[half:, half:])
    corner = -lower_matmul(bottom, _matmul_lower(lower[half:, :half], top))
    return jnp.block([[top, jnp.zeros_like(corner.T)], [corner, bottom]])


def lower_gram(lower: Float[Array, "n n"]) -> Float[Array, "n n"]:
    """`lower.T @ lower`, skipping the zeros and the mirrored half."""
    size = len(lower)
    bands = [
        matmul(lower[start:, start:stop].T, lower[start:, :stop])
        for start, stop in _block_edges(size, most=8)
    ]
    if len(bands) == 1:
        return bands[0]
    half = jnp.vstack([jnp.pad(band, ((0, 0), (0, size - band.shape[1]))) for band in bands])
    return jnp.where(jnp.tri(size, dtype=bool), half, half.T)


def add_diagonal(matrix: Float[Array, "n n"], diagonal: Array | float) -> Float[Array, "n n"]:
    """Add a number or a vector to the diagonal, in a form that XLA fuses."""
    return matrix + jnp.where(jnp.eye(len(matrix), dtype=bool), diagonal, 0)


def cholesky(
    matrix: Float[Array, "n n"], scale: Float[Array, "*n"]
) -> tuple[Float[Array, "n n"], Float[Array, ""]]:
    """The lower Cholesky factor and the jitter it needed (thesis 2.6.10).

    The jitter climbs by tens from ten rounding errors of `scale`, the size of the
    diagonal (0 for rows to leave alone), to about 1% of it. If that fails too, the factor is NaN. A healthy matrix
    is factorised once, also under `vmap`. For derivatives, use `solve`.
    """
    epsilon = jnp.finfo(matrix.dtype).eps
    diagonal = jnp.diagonal(matrix)

    def attempt(state: tuple[Array, ...]) -> tuple[Array, ...]:
        _, _, level, _ = state
        level = jnp.where(level < 0, 0, 10 * jnp.maximum(level, epsilon))
        # The transpose of a symmetric matrix is already in LAPACK's column order.
        padded = add_diagonal(matrix, level * scale).T
        factor = jax.lax.linalg.cholesky(padded, symmetrize_input=False)
        # A pivot at rounding level passes LAPACK's test and is still garbage.
        healthy = jnp.all(jnp.diagonal(factor) ** 2 > 2 * epsilon * diagonal)
        return factor, healthy, level, ~healthy & (10 * level < _LARGEST_JITTER)

    start = (matrix, jnp.array(False), -jnp.ones((), matrix.dtype), jnp.isfinite(diagonal).all())
    factor, healthy, level, _ = jax.lax.while_loop(lambda state: state[3], attempt, start)
    return jnp.where(healthy, factor, jnp.nan), jnp.maximum(level, 0) * jnp.max(scale)


class Solved(NamedTuple):
    """What Gaussian processes need from A = L L^T and a right-hand side b."""

    solution: Float[Array, "n k"]
    """A^-1 b."""
    whitener: Float[Array, "n n"]
    """L^-1."""
    inverse_diagonal: Float[Array, " n"]
    log_density: Float[Array, ""]
    """log N(b | 0, A), summed over the columns of b, without the 2 pi term."""
    jitter: Float[Array, ""]


@jax.custom_jvp
def solve(matrix: Float[Array, "n n"], b: Float[Array, "n k"], scale: Float[Array, "*n"]) -> Solved:
    """Solve a positive definite system. `scale` sets the jitter, as in `cholesky`.

    Each output has its own derivative rule, so a gradient pays only for those it uses.
    """
    factor, jitter = cholesky(matrix, scale)
    whitened = triangular_solve(factor, b, left_side=True, lower=True)
    solution = triangular_solve(factor, whitened, left_side=True, lower=True, transpose_a=True)
    whitener = invert_lower(factor)
    log_root = jnp.sum(jnp.log(jnp.diagonal(factor)))
    log_density = -0.5 * jnp.sum(whitened**2) - b.shape[1] * log_root
    return Solved(solution, whitener, jnp.sum(whitener**2, axis=0), log_density, jitter)


@solve.defjvp
def _solve_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Solved, Solved]:
    d_matrix, d_b, _ = tangents
    solved = solve(*primals)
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
