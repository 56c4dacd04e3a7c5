import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import multivariate_normal

from jaxfew import gp, kernels
from tests.checks import assert_close, check_gradient

pytestmark = pytest.mark.usefixtures("float64")
NOISES = np.array([1e-4, 0.03, 2.0])


@pytest.mark.parametrize("outputs", [(), (2,)])
def test_each_level_equals_dense_refits_whatever_the_padding_holds(rng, outputs):
    x, y = rng.normal(size=(12, 4)), rng.normal(size=(12, *outputs))
    kernel, mask = 3 * kernels.Gaussian(0.2), np.arange(12) % 4 != 1
    x[~mask], y[~mask] = np.nan, np.inf
    path, real = gp.noise_path(kernel, x, y, NOISES, mask=mask), y[mask]
    assert not path.jitter.any()
    for level, noise in enumerate(NOISES):
        matrix = np.asarray(kernel(x[mask])) + noise * np.eye(9)
        assert_close(path.log_evidence[level], multivariate_normal(cov=matrix).logpdf(real.T).sum())
        gain = np.linalg.solve(matrix[1:, 1:], matrix[0, 1:])
        assert_close(path.left_out_mean[level, 0], gain @ real[1:])
        assert_close(path.left_out_variance[level, 0], 3 - gain @ matrix[0, 1:])
        fitted = gp.leave_one_out(gp.regress(kernel, x, y, noise, mask=mask))
        assert_close((path.left_out_mean[level], path.left_out_variance[level]), fitted)


def test_gradients_hold_where_eigenvalues_coincide(rng):
    x, mask = np.array([0.0, 0.5, 50, 50.5, 100, 7]), np.arange(6) < 5

    def path(gamma, y, noises):
        return gp.noise_path(kernels.Gaussian(gamma), x, y, noises, mask=mask)[:3]

    check_gradient(path, np.array(0.7), rng.normal(size=6), NOISES[1:])


def test_noise_below_rounding_gets_jitter_and_an_invalid_one_fails():
    x = jnp.linspace(0, 1, 40, dtype="float32")
    path = gp.noise_path(kernels.Gaussian(0.1), x, jnp.sin(x), np.array([0, 0.1, -1, np.nan]))
    assert 0 < path.jitter[0] < 1e-4
    assert path.jitter[1] == 0
    assert np.isnan(path.jitter[2:]).all()
    assert np.isfinite(path.log_evidence).tolist() == [True, True, False, False]


@pytest.mark.parametrize("inference", [gp.regress, gp.laplace, gp.ep])
@pytest.mark.slow
def test_a_long_sweep_of_masked_tasks_equals_single_fits(rng, inference):
    x, gammas = rng.normal(size=(11, 2)), np.geomspace(0.05, 5, 64)
    y, masks = np.sign(x[:, 0]), np.arange(11) < rng.integers(4, 12, (64, 1))

    @jax.value_and_grad
    def evidence(gamma, mask):
        return inference(kernels.Gaussian(gamma), x, y, mask=mask).log_evidence

    singly = jax.jit(lambda: jax.lax.map(lambda task: evidence(*task), (gammas, masks)))()
    np.testing.assert_allclose(jax.jit(jax.vmap(evidence))(gammas, masks), singly, atol=1e-6)
