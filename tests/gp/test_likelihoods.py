"""Likelihoods beyond two classes, against quadrature and dense formulas in SciPy."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, optimize, stats
from sklearn.datasets import load_diabetes

from jaxfew import gp, kernels
from tests.checks import assert_close, check_gradient

X = np.linspace(-2, 2, 12)
COUNTS = np.array([0, 0, 1, 0, 2, 5, 4, 9, 30, 21, 8, 2])
SPOILED = np.sin(X) + 0.1 * np.cos(9 * X) + 4 * (np.arange(12) == 5)
CASES = {
    "poisson": (gp.Poisson, COUNTS, lambda y, f: stats.poisson.logpmf(y, np.exp(f))),
    "student": (lambda: gp.StudentT(0.2), SPOILED, lambda y, f: stats.t.logpdf(y, 4, f, 0.2)),
}


@pytest.mark.parametrize(
    ("name", "cases"),
    [
        ("poisson", [(0, 0, 1), (3, 1, 1e-4), (2000, 0, 25), (200, 0, 0.01), (0, 3, 400)]),
        ("student", [(0, 0, 1), (4, 0, 1), (30, 0, 2500), (50, 0, 1), (1, 1.1, 1e-6)]),
    ],
)
def test_the_predictive_density_is_the_integral(float64, name, cases):
    kind, _, density = CASES[name]
    for (y, mean, variance), found in zip(
        cases, eqx.filter_jit(kind().log_predictive)(*np.array(cases, float).T), strict=True
    ):
        f = mean + variance**0.5 * np.linspace(-60, 60, 400_001)
        with np.errstate(all="ignore"):
            logs = np.nan_to_num(density(y, f), nan=-np.inf) + stats.norm.logpdf(
                f, mean, variance**0.5
            )
        expected = logs.max() + np.log(integrate.trapezoid(np.exp(logs - logs.max()), f))
        assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_laplace_is_the_gaussian_at_the_mode(float64, name):
    (kind, y, density), kernel = CASES[name], 2.0 * kernels.Matern(1.0, 1.5)
    gram, posterior = np.array(kernel(X)), gp.laplace(kernel, X, y, kind())
    root = np.linalg.cholesky(gram)
    mode = optimize.minimize(lambda v: v @ v / 2 - density(y, root @ v).sum(), 0 * X, tol=1e-9)
    f, h = root @ mode.x, 1e-4
    curvature = np.maximum(2 * density(y, f) - density(y, f + h) - density(y, f - h), 0) / h**2
    evidence = -mode.fun - np.linalg.slogdet(np.eye(12) + curvature[:, None] * gram)[1] / 2
    variance = np.diag(np.linalg.inv(np.linalg.inv(gram) + np.diag(curvature)))
    assert posterior.ok
    assert_close(
        (posterior.log_evidence, gp.predict(posterior, X)), (evidence, (f, variance)), 1e-4
    )


def test_ep_with_one_count_is_exact(float64):
    posterior = gp.ep(2.0 * kernels.Gaussian(), X[:1], np.array([7]), gp.Poisson())
    f = np.linspace(-12, 12, 20_001)
    joint = stats.poisson.pmf(7, np.exp(f)) * stats.norm.pdf(f, 0, 2**0.5)
    mean = np.average(f, weights=joint)
    moments = [mean], [np.average((f - mean) ** 2, weights=joint)]
    assert_close(gp.predict(posterior, X[:1]), tuple(map(np.array, moments)), 1e-5)
    assert_close(posterior.log_evidence, np.log(integrate.trapezoid(joint, f)), 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("infer", "name"), [(gp.laplace, "poisson"), (gp.laplace, "student"), (gp.ep, "poisson")]
)
def test_gradients(float64, infer, name):
    def results(kernel, likelihood):
        posterior = infer(kernel, X, CASES[name][1], likelihood)
        return posterior.log_evidence, gp.predict(posterior, X + 0.1)

    check_gradient(results, 2.0 * kernels.Matern(1.0, 1.5), CASES[name][0](), tolerance=1e-3)


@pytest.mark.slow
def test_float32_holds_for_large_counts_and_ep_owns_up_to_outliers():
    for infer in (gp.laplace, gp.ep):
        posterior = infer(30.0 * kernels.Matern(1.0, 1.5), X, 100 * COUNTS + 50, gp.Poisson())
        assert posterior.ok
        np.testing.assert_allclose(np.exp(gp.predict_mean(posterior, X)), 100 * COUNTS + 50, 0.05)
    assert not gp.ep(kernels.Gaussian(), X, SPOILED, gp.StudentT(0.2)).ok


def test_values_that_a_likelihood_cannot_take_are_not_ok_unless_masked():
    def ok(likelihood, *ys):
        fit = jax.vmap(
            lambda y: gp.laplace(kernels.Gaussian(), X[:4], y, likelihood, mask=X[:4] < -1)
        )
        return fit(jnp.array(ys)).ok.tolist()

    labels = [0, 1, 1, 7], [-1, 1, 1, np.nan], [1, 2, 2, 1], [-1, 0, 1, 1], [0.5, 1, 0, 0]
    assert ok(gp.Probit(), *labels) == [True, True, False, False, False]
    assert ok(gp.Poisson(), [0, 3, 1, -1], [0, -1, 2, 2], [0, 1.5, 2, 2]) == [True, False, False]


def test_predictions_can_include_the_noise():
    posterior = gp.regress(kernels.Gaussian(), X, SPOILED, 0.3)
    for full, added in ((False, np.full(12, 0.3)), (True, 0.3 * np.eye(12))):
        spreads = [gp.predict(posterior, X, full, noise=each)[1] for each in (True, False)]
        assert_close(spreads[0] - spreads[1], added, 1e-6)


def test_tuning_starts_from_the_scale_of_the_data():
    x, y = (each.astype("float32") for each in load_diabetes(return_X_y=True, scaled=False))
    for unit, size in ((1, 1), (1e-5, 1e-4), (1e3, 1e3)):
        rows, values = unit * x, size * y
        kernel, noise = gp.tune(1.0 * kernels.Gaussian(), rows[:200], values[:200]).params
        found = gp.predict_mean(gp.regress(kernel, rows[:200], values[:200], noise), rows[200:])
        assert np.mean((found / size - y[200:]) ** 2) < 0.65 * y[200:].var()


def test_a_fit_that_fails_cannot_win_a_comparison(rng):
    x, y = rng.normal(size=(20, 2)), 150 + 80 * rng.normal(size=20)
    posterior = gp.ep(10 * kernels.Gaussian(0.1), x, y, gp.StudentT(0.5))
    assert not posterior.ok
    assert np.isnan(posterior.log_evidence)
    assert np.isnan(gp.predict_mean(posterior, x)).all()
    assert "scale=0.5" in repr(posterior.likelihood)
