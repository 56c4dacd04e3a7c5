import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

from jaxfew import gp, kernels
from tests.checks import assert_close, check_gradient, check_jit_and_vmap

pytestmark = pytest.mark.usefixtures("float64")


def problem(rng, rows=12, outputs=()):
    return rng.normal(size=(rows, 5)), rng.normal(size=(rows, *outputs)), rng.normal(size=(7, 5))


def summary(posterior, queries):
    return posterior.log_evidence, gp.predict(posterior, queries), gp.leave_one_out(posterior)


@pytest.mark.parametrize(("rows", "outputs"), [(1, ()), (12, ()), (12, (3,)), (600, ())])
@pytest.mark.parametrize("per_example", [False, True])
def test_matches_scikit_learn(rng, rows, outputs, per_example):
    x, y, queries = problem(rng, rows, outputs)
    noise = rng.uniform(0.01, 0.3, rows) if per_example else 0.01
    peer = GaussianProcessRegressor(RBF(2.0), alpha=noise, optimizer=None).fit(x, y)
    mean, covariance = peer.predict(queries, return_cov=True)
    covariance = covariance[..., 0] if outputs else covariance
    posterior = gp.regress(kernels.Gaussian(0.125), x, y, noise)
    assert posterior.ok and posterior.jitter == 0
    assert_close(posterior.log_evidence, peer.log_marginal_likelihood_value_)
    assert_close(gp.predict(posterior, queries), (mean, np.diag(covariance)))
    assert_close(gp.predict(posterior, queries, full_covariance=True), (mean, covariance))
    assert_close(gp.predict_mean(posterior, queries), mean)
    assert_close(gp.log_explained_variance(posterior, queries), np.log(1 - np.diag(covariance)))


def test_leave_one_out_matches_refitting(rng):
    x, y, _ = problem(rng, outputs=(2,))
    kernel, noise = kernels.Gaussian(0.2), rng.uniform(0.01, 0.3, 12)
    posterior = gp.regress(kernel, x, y, noise, mean=0.5)
    means, variances = gp.leave_one_out(posterior)
    for row in range(12):
        refit = gp.regress(kernel, *(np.delete(a, row, 0) for a in (x, y, noise)), mean=0.5)
        mean, variance = gp.predict(refit, x[row : row + 1])
        assert_close((means[row], variances[row]), (mean[0], variance[0]))
    assert_close(gp.left_out_log_explained_variance(posterior), np.log(1 - variances))


def test_prior_mean(rng):
    x, y, queries = problem(rng)
    kernel = kernels.Gaussian(0.2)
    posterior = jax.jit(lambda y: gp.regress(kernel, x, y, 0.1, mean=lambda rows: rows[:, 0]))(y)
    density = multivariate_normal(x[:, 0], kernel(x) + 0.1 * np.eye(12))
    assert_close(posterior.log_evidence, density.logpdf(y))
    assert_close(gp.predict_mean(posterior, queries + 100), queries[:, 0] + 100)


@pytest.mark.parametrize("padding", [np.nan, np.inf, 1e30])
def test_masked_rows_change_no_value_and_no_gradient(rng, padding):
    x, y, queries = problem(rng)
    noise, mask = rng.uniform(0.01, 0.3, 12), np.arange(12) % 3 > 0

    @jax.jit
    @jax.value_and_grad
    def total(kernel, x, y, noise, mask=None):
        posterior = gp.regress(kernel, x, y, noise, mask=mask)
        evidence, (mean, variance), (left_out, _) = summary(posterior, queries)
        return evidence + mean.sum() + variance.sum() + left_out.sum()

    padded = (np.where(mask, a.T, padding).T for a in (x, y, noise))
    kernel = kernels.Gaussian(0.2) + kernels.Linear()
    assert_close(total(kernel, *padded, mask), total(kernel, x[mask], y[mask], noise[mask]))


def test_with_every_row_masked_the_prior_remains(rng):
    x, y, queries = problem(rng)
    posterior = gp.regress(kernels.Gaussian(), x * np.nan, y, mask=np.zeros(12, bool))
    assert_close(summary(posterior, queries)[:2], (0.0, (np.zeros(7), np.ones(7))))


@pytest.mark.parametrize("outputs", [(), (2,)])
@pytest.mark.parametrize("masked", [False, True])
def test_extend_equals_a_refit(rng, outputs, masked):
    x, y, queries = problem(rng, outputs=outputs)
    kernel, mask = kernels.Gaussian(0.2), np.arange(12) % 4 != 1 if masked else np.ones(12, bool)
    posterior = gp.regress(kernel, x[:5], y[:5], 0.1, mask=mask[:5], mean=1.0)
    for rows in (slice(5, 8), slice(8, 12)):
        posterior = gp.extend(posterior, x[rows], y[rows], mask=mask[rows])
    refit = gp.regress(kernel, x, y, 0.1, mask=mask, mean=1.0)
    assert_close(summary(posterior, queries), summary(refit, queries))
    assert_close(*(gp.predict(p, queries, full_covariance=True) for p in (posterior, refit)))


def test_extend_fills_masked_rows_in_a_scan(rng):
    x, y, queries = problem(rng)
    kernel, mask = kernels.Gaussian(0.2), np.arange(12) % 3 > 0
    start = gp.regress(kernel, np.where(mask[:, None], x, np.nan), y, 0.1, mask=mask)
    full, _ = jax.lax.scan(
        lambda posterior, row: (gp.extend(posterior, *row, fill=True), None),
        start,
        (x[~mask, None], y[~mask, None]),
    )
    assert_close(summary(full, queries), summary(gp.regress(kernel, x, y, 0.1), queries))
    overfull = gp.extend(full, x[:1], y[:1], fill=True)
    assert not overfull.ok and np.isnan(gp.predict(overfull, queries)).all()


def test_extend_needs_the_noise_if_each_example_has_its_own(rng):
    x, y, queries = problem(rng)
    kernel, noise = kernels.Gaussian(0.2), rng.uniform(0.1, 0.2, 12)
    posterior = gp.regress(kernel, x[:8], y[:8], noise[:8])
    with pytest.raises(TypeError, match="noise per example"):
        gp.extend(posterior, x[8:], y[8:])
    extended = gp.extend(posterior, x[8:], y[8:], noise[8:])
    assert_close(summary(extended, queries), summary(gp.regress(kernel, x, y, noise), queries))


def test_gram_level_functions_agree(rng):
    x, y, queries = problem(rng)
    kernel = kernels.Matern(0.2)
    posterior = gp.regress_gram(kernel(x), y, 0.1)
    expected = gp.predict(gp.regress(kernel, x, y, 0.1), queries)
    assert_close(gp.predict_gram(posterior, kernel(x, queries), kernel.diag(queries)), expected)
    with pytest.raises(TypeError, match="predict_gram"):
        gp.predict(posterior, queries)


USES = {
    "evidence": lambda p, z: p.log_evidence,
    "predict": gp.predict,
    "covariance": lambda p, z: gp.predict(p, z, full_covariance=True),
    "predict_mean": gp.predict_mean,
    "explained": gp.log_explained_variance,
    "leave_one_out": lambda p, z: gp.leave_one_out(p),
    "left_out_explained": lambda p, z: gp.left_out_log_explained_variance(p),
    "extend": lambda p, z: summary(gp.extend(p, z[:2], z[:2, 0]), z),
    "sample": lambda p, z: gp.sample(jax.random.key(0), p, z, 2),
    "sample_prior": lambda p, z: gp.sample_prior(jax.random.key(0), p.kernel, z, 2),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.slow
def test_transforms(rng, use):
    def function(kernel, noise, x, y, queries):
        return USES[use](gp.regress(kernel, x, y, noise), queries)

    cases = [(kernels.Gaussian(g), jnp.array(g / 2), *problem(rng)) for g in (0.1, 0.3)]
    check_jit_and_vmap(function, *cases)
    check_gradient(function, *cases[0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_singular_kernel_gives_finite_variances(rng, dtype):
    x = rng.normal(size=(12, 2)).astype(dtype)
    posterior = gp.regress(kernels.Polynomial(2), x, x[:, 0] ** 2, noise=1e-10)
    for _, variance in (gp.predict(posterior, 2 * x), gp.leave_one_out(posterior)):
        assert variance.dtype == dtype and np.isfinite(variance).all() and (variance >= 0).all()
    assert posterior.ok and (posterior.jitter > 0) == (dtype == np.float32)


def test_failure_is_a_value():
    posterior = gp.regress(kernels.Precomputed([[1, 3], [3, 1]]), jnp.arange(2), jnp.ones(2))
    assert not posterior.ok and np.isnan(gp.predict(posterior, jnp.arange(2))).all()


def test_samples_have_the_predicted_moments(rng):
    x, y, queries = problem(rng)
    kernel, queries = kernels.Gaussian(0.1), queries[[0, 1, 2, 2]]  # A singular covariance.
    posterior = gp.regress(kernel, x, y, 0.1)
    draws = gp.sample(jax.random.key(0), posterior, queries, 40_000)
    expected = gp.predict(posterior, queries, full_covariance=True)
    assert_close((draws.mean(axis=0), np.cov(draws.T)), expected, 0.02)
    draws = gp.sample_prior(jax.random.key(0), kernel, queries, 40_000)
    assert_close(np.cov(draws.T), kernel(queries), 0.02)


def test_memory_does_not_grow_with_the_queries():
    posterior = gp.regress(kernels.Gaussian(), jnp.arange(2000.0), jnp.ones(2000))
    program = jax.jit(gp.predict).lower(posterior, jnp.ones(200_000)).compile()
    assert program.memory_analysis().temp_size_in_bytes < 400e6  # All at once takes 3,200 MB.
