import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxfew import linalg
from tests.checks import assert_close, check_gradient, check_jit_and_vmap

pytestmark = pytest.mark.usefixtures("float64")


def positive_definite(rng, size):
    root = rng.normal(size=(size, size))
    return root @ root.T / size + np.eye(size)


@pytest.mark.parametrize("size", [1, 7, 1100])
def test_blocked_products_match_dense_ones(rng, size):
    lower, b = np.linalg.cholesky(positive_definite(rng, size)), rng.normal(size=(size, 3))
    assert_close(jax.jit(linalg.invert_lower)(lower), np.linalg.inv(lower))
    assert_close(jax.jit(linalg.lower_gram)(lower), lower.T @ lower)
    assert_close(jax.jit(linalg.lower_matmul)(lower, b), lower @ b)


def test_solve_matches_numpy(rng):
    matrix, b = positive_definite(rng, 9), rng.normal(size=(9, 2))
    solved, inverse = linalg.solve(matrix, b), np.linalg.inv(matrix)
    assert_close(solved.solution, inverse @ b)
    assert_close(solved.inverse_diagonal, np.diag(inverse))
    assert_close(
        solved.log_density, -np.trace(b.T @ inverse @ b) / 2 - np.linalg.slogdet(matrix)[1]
    )
    assert solved.jitter == 0


@pytest.mark.parametrize("output", range(4))
def test_each_derivative_rule(rng, output):
    def solve(matrix, b):
        return linalg.solve((matrix + matrix.T) / 2, b)[output]

    check_gradient(solve, positive_definite(rng, 6), rng.normal(size=(6, 2)))


def test_solve_transforms(rng):
    cases = [(positive_definite(rng, 5), rng.normal(size=(5, 1))) for _ in range(2)]
    check_jit_and_vmap(linalg.solve, *cases)


def test_a_large_batch_equals_single_solves(rng):
    matrices, b = np.array([positive_definite(rng, 100) for _ in range(30)]), np.ones((100, 1))
    solved = jax.jit(jax.vmap(linalg.solve, (0, None)))(matrices, b)
    assert_close(solved.whitener, np.linalg.inv(np.linalg.cholesky(matrices)))
    assert_close(solved.solution, np.linalg.solve(matrices, b))


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.float64])
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_jitter_follows_the_dtype_and_the_scale_in_each_lane(dtype, scale):
    matrices = scale * jnp.array([[[2, 1], [1, 2]], [[1, 1], [1, 1]], [[1, 3], [3, 1]]], dtype)
    factors, jitters = jax.vmap(linalg.cholesky)(matrices)
    assert jitters[0] == 0
    assert 0 < jitters[1] <= 101 * scale * jnp.finfo(dtype).eps
    assert np.isfinite(factors[:2]).all()
    assert np.isnan(jitters[2])


def test_a_healthy_batch_is_factorised_once(monkeypatch):
    calls, original = [], jax.lax.linalg.cholesky

    def counted(matrix, **options):
        jax.debug.callback(lambda _: calls.append(None), matrix)
        return original(matrix, **options)

    monkeypatch.setattr(jax.lax.linalg, "cholesky", counted)
    jax.block_until_ready(jax.vmap(linalg.cholesky)(jnp.stack([jnp.eye(3)] * 4)))
    jax.effects_barrier()
    assert len(calls) == 4


@pytest.mark.parametrize("size", [1, 5, 21])
def test_a_stack_of_small_systems_matches_numpy_without_lapack(rng, size, monkeypatch):
    monkeypatch.setattr(jax.lax.linalg, "cholesky", lambda matrix, **_: matrix * jnp.nan)
    matrices = np.array([positive_definite(rng, size) for _ in range(72)]).reshape(9, 8, size, size)
    b, inverses = rng.normal(size=(8, size, 2)), np.linalg.inv(matrices)
    solved = jax.jit(jax.vmap(jax.vmap(linalg.solve), (0, None)))(matrices, b)
    jax.clear_caches()  # Nothing that was traced with the broken factorisation may stay.
    assert_close(solved.whitener, np.linalg.inv(np.linalg.cholesky(matrices)))
    assert_close(solved.solution, inverses @ b)
    assert_close(solved.inverse_diagonal, np.linalg.diagonal(inverses))
    misfit = np.sum(b * (inverses @ b), axis=(2, 3))
    assert_close(solved.log_density, -misfit / 2 - np.linalg.slogdet(matrices)[1])


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.float64])
def test_a_stack_keeps_the_jitter_ladder_and_its_failures_apart(rng, dtype):
    matrices = np.array([positive_definite(rng, 10) for _ in range(64)], dtype)
    matrices[3], matrices[7], b = 1, 2 - np.eye(10), np.ones((10, 1), dtype)
    solved = jax.jit(jax.vmap(linalg.solve, (0, None)))(matrices, b)
    assert solved.jitter[3] == linalg.solve(matrices[3], b).jitter > 0
    assert np.flatnonzero(np.isnan(solved.log_density)).tolist() == [7]
    assert np.flatnonzero(solved.jitter).tolist() == [3, 7]
    np.testing.assert_allclose(solved.solution[8:], np.linalg.solve(matrices[8:], b), atol=1e-5)


def test_a_stack_is_as_exact_as_lapack_near_singular_matrices(rng):
    squares = np.subtract.outer(*[rng.normal(size=32)] * 2) ** 2
    grams, b = np.exp(-np.geomspace(0.01, 3, 64)[:, None, None] * squares), np.ones((32, 1), "f")
    stacked, single = jax.jit(jax.vmap(linalg.solve, (0, None))), jax.jit(linalg.solve)
    for noise in 1e-2, 1e-3, 1e-4, 1e-5:
        matrices = (grams + noise * np.eye(32)).astype("f")
        exact = np.linalg.solve(matrices.astype(float), b)
        lapack = np.array([single(each, b).solution for each in matrices])
        assert abs(stacked(matrices, b).solution - exact).max() < 3 * abs(lapack - exact).max()
