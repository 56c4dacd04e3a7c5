import itertools

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from scipy import integrate, special, stats
from sklearn.datasets import load_digits
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF, ConstantKernel

from jaxfew import gp, kernels, oneclass
from jaxfew.gp import normal
from tests.checks import assert_close, check_gradient, check_jit_and_vmap

pytestmark = pytest.mark.usefixtures("float64")
both_methods = pytest.mark.parametrize("method", [gp.laplace, gp.ep])


def problem(rng, rows=12):
    x = rng.normal(size=(rows, 2))
    return x, np.where(x[:, 0] + 0.5 * rng.normal(size=rows) > 0, 1, -1), rng.normal(size=(5, 2))


def summary(posterior, queries):
    return posterior.log_evidence, gp.predict(posterior, queries), gp.leave_one_out(posterior)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 3e-4), (np.float64, 1e-10)])
def test_log_cdf_and_its_derivatives_match_mpmath(dtype, tolerance):
    points = np.array([-1e4, -300, -37.6, -13.15, -9.3, -5.01, -4.99, -1, 0, 2, 9], dtype)
    function = normal.log_cdf
    with mpmath.workdps(60):
        for order in range(4):
            exact = [
                mpmath.diff(lambda z: mpmath.log(mpmath.ncdf(z)), float(p), order) for p in points
            ]
            ours = jax.jit(jax.vmap(function))(points)
            # The third derivative, which vanishes in the tail, is held to an absolute error.
            slack = tolerance * np.maximum(1, -points / 10) if order == 3 else 0
            assert (np.abs(ours - np.array(exact, float)) <= tolerance * np.abs(ours) + slack).all()
            function = jax.grad(function)
    assert_close(gp.probit_ratio(points[2:4]), np.array([37.627, 13.225]), 5e-5)


@pytest.mark.slow
def test_logistic_laplace_matches_scikit_learn(rng):
    x, y, queries = problem(rng, 60)
    logs = np.log([30.0, 1.5])
    peer = GaussianProcessClassifier(ConstantKernel(30.0) * RBF(1.5), optimizer=None).fit(x, y)

    def fit(logs):
        kernel = jnp.exp(logs[0]) * kernels.Gaussian(0.5 * jnp.exp(-2 * logs[1]))
        return gp.laplace(kernel, x, y, gp.Logistic())

    ours = jax.value_and_grad(lambda logs: fit(logs).log_evidence)(logs)
    assert_close(ours, peer.log_marginal_likelihood(logs, eval_gradient=True), 1e-6)
    assert_close(gp.predict(fit(logs), queries), peer.latent_mean_and_variance(queries), 1e-5)


@pytest.mark.parametrize(("mean", "variance"), [(0.3, 1e-4), (-2, 1), (5, 900), (-25, 4)])
def test_logistic_predictive_matches_integration(mean, variance):
    exact = integrate.quad(
        lambda z: special.expit(mean + z * variance**0.5) * stats.norm.pdf(z),
        -12,
        12,
        epsabs=0,
        limit=200,
    )[0]
    ours = gp.Logistic().log_predictive(1.0, jnp.array(float(mean)), jnp.array(float(variance)))
    assert_close(ours, np.log(exact), 1e-6)


@pytest.mark.parametrize("likelihood", [gp.Probit, gp.Logistic])
@pytest.mark.parametrize("labels", [(1, -1), (1, 1, -1)])
def test_ep_agrees_with_numerical_integration(labels, likelihood):
    x, y, kernel = np.arange(len(labels)) * 0.8, np.array(labels), 2.0 * kernels.Gaussian(0.5)
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    grid = np.array(list(itertools.product(range(40), repeat=len(y))))
    latent = nodes[grid] @ np.linalg.cholesky(kernel(x)).T
    link = special.ndtr if likelihood is gp.Probit else special.expit
    mass = (weights[grid] / weights.sum() * link(y * latent)).prod(axis=1)
    mean = np.average(latent, axis=0, weights=mass)
    posterior = gp.ep(kernel, x, y, likelihood())
    assert_close(posterior.log_evidence, np.log(mass.sum()), 1e-3)
    assert_close(gp.predict(posterior, x), (mean, np.average((latent - mean) ** 2, 0, mass)), 5e-3)


def test_the_probit_scale_rescales_the_kernel(rng):
    x, y, queries = problem(rng)
    wide, plain = (
        gp.laplace(9 * kernels.Gaussian(), x, y, gp.Probit(3)),
        gp.laplace(1 * kernels.Gaussian(), x, y),
    )
    assert_close(*((p.log_evidence, gp.predict_probability(p, queries)) for p in (wide, plain)))


@both_methods
@pytest.mark.slow
def test_leave_one_out_is_close_to_refitting(rng, method):
    (x, y, _), kernel = problem(rng, 30), 2.0 * kernels.Gaussian(0.5)

    def refit(row):
        mean, variance = gp.predict(
            method(kernel, x, y, mask=jnp.arange(30) != row), jnp.asarray(x)[row, None]
        )
        return mean[0], variance[0]

    assert_close(gp.leave_one_out(method(kernel, x, y)), jax.vmap(refit)(jnp.arange(30)), 0.05)


@both_methods
@pytest.mark.slow
def test_masked_rows_change_nothing(rng, method):
    (x, y, queries), mask = problem(rng), np.arange(12) % 3 > 0

    @jax.jit
    @jax.value_and_grad
    def total(kernel, x, y, mask=None):
        posterior = method(kernel, x, y, mask=mask)
        return posterior.log_evidence + gp.predict_probability(posterior, queries).sum()

    padded, kernel = (np.where(mask, a.T, np.nan).T for a in (x, y)), 3.0 * kernels.Gaussian()
    assert_close(total(kernel, *padded, mask), total(kernel, x[mask], y[mask]), 1e-7)


@both_methods
@pytest.mark.slow
def test_transforms(rng, method):
    def function(kernel, likelihood, x, y, queries):
        return summary(method(kernel, x, y, likelihood), queries)

    cases = [(s * kernels.Gaussian(0.4), gp.Probit(0.7), *problem(rng)) for s in (2.0, 30.0)]
    check_jit_and_vmap(function, *cases, 1e-7)
    check_gradient(function, *cases[1], tolerance=1e-4)


@both_methods
@pytest.mark.parametrize("size", [1.0, 1e4])
@pytest.mark.slow
def test_float32_follows_float64_on_real_digits(method, size):
    x, y = load_digits(return_X_y=True)
    x, y = x[(y == 3) | (y == 5)] / 16, y[(y == 3) | (y == 5)] == 3

    @jax.jit
    @jax.value_and_grad
    def evidence(log_gamma, x):
        posterior = method(size * kernels.Gaussian(jnp.exp(log_gamma)), x, y)
        return jnp.where(posterior.ok, posterior.log_evidence, jnp.nan)

    low = evidence(-3.0, x.astype(np.float32))
    assert low[0].dtype == np.float32
    assert_close(low, evidence(-3.0, x), 2e-3)


@both_methods
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_contradicting_and_all_equal_labels(rng, method, dtype):
    x = np.tile(rng.normal(size=(20, 2)), (2, 1)).astype(dtype)
    posterior = method(100.0 * kernels.Gaussian(0.5), x, np.repeat([1, -1], 20))
    assert posterior.ok
    assert_close(gp.predict_probability(posterior, x), np.full(40, 0.5), 1e-2)
    assert method(100.0 * kernels.Gaussian(1e-3), x, np.ones(40, int)).ok


@both_methods
def test_one_class_scores(rng, method):
    x, kernel = rng.normal(size=(12, 2)), 2.0 * kernels.Gaussian(0.5)
    posterior, queries = method(kernel, x, np.ones(12, int)), np.array([[0.0, 0.0], [3.0, 3.0]])
    mean, variance = gp.predict(posterior, queries)
    expected = -variance, mean, special.ndtr(mean / np.sqrt(1 + variance)), mean / variance**0.5
    for kind, values in zip(oneclass.KINDS[:4], expected, strict=True):
        assert_close(oneclass.score(posterior, queries, kind), values)
        assert (
            values[0] > values[1] and np.isfinite(oneclass.left_out_scores(posterior, kind)).all()
        )


@pytest.mark.parametrize("inference", ["regression", "laplace", "ep"])
def test_classes_are_separate_problems_with_a_joint_evidence(rng, inference):
    (x, _, queries), labels, kernel = problem(rng), np.arange(12) % 3, 2.0 * kernels.Gaussian(0.4)
    alone = {
        "regression": lambda *a: gp.regress(*a, mean=-1 / 3),
        "laplace": gp.laplace,
        "ep": gp.ep,
    }
    singles = [alone[inference](kernel, x, np.where(labels == each, 1, -1)) for each in range(3)]
    joint = gp.classify(kernel, x, labels, 3, inference)
    assert_close(joint.log_evidence, sum(each.log_evidence for each in singles), 1e-7)
    for use in (lambda p: gp.predict(p, queries), gp.leave_one_out):
        (mean, variance), (last_mean, last_variance) = use(joint), use(singles[2])
        variance = variance.reshape(len(mean), -1)
        assert_close((mean[:, 2], variance[:, -1]), (last_mean, last_variance), 1e-7)
    assert_close(gp.predict_classes(joint, queries).sum(axis=1), np.ones(5))
    assert gp.sample(jax.random.key(0), joint, queries, 2).shape == (2, 5, 3)


@pytest.mark.parametrize("classes", [2, 3, 40])
@pytest.mark.parametrize("unequal", [0, 1.5])
def test_quadrature_matches_the_sampling_of_the_thesis(rng, classes, unequal):
    mean, deviation = rng.normal(size=(4, classes)), np.exp(unequal * rng.normal(size=(4, classes)))
    winners = (mean + deviation * rng.normal(size=(100_000, 4, classes))).argmax(axis=2)
    sampled = np.array([np.bincount(each, minlength=classes) for each in winners.T]) / 100_000
    assert_close(jnp.exp(gp.log_probability_highest(mean, deviation**2)), sampled, 6e-3)


@pytest.mark.slow
def test_class_probabilities_under_transforms(rng):
    def function(mean, variance, link):
        return gp.log_probability_highest(mean, variance), link(mean)

    cases = [
        (rng.normal(size=(3, 4)), 0.5 + rng.random((3, 4)), gp.Link(t, 1, 1.3)) for t in (0.2, 1)
    ]
    check_jit_and_vmap(function, *cases)
    check_gradient(function, *cases[0])


@pytest.mark.slow
def test_calibration_lowers_the_log_loss_of_fresh_rows(rng):
    labels = np.arange(900) % 3
    x = np.eye(3)[labels] + 0.7 * rng.normal(size=(900, 3))
    posterior = gp.classify(kernels.Gaussian(0.02), x[:150], labels[:150], 3, noise=0.01)

    def loss(logs):
        return -logs[np.arange(750), labels[150:]].mean()

    best = loss(special.log_softmax(x[150:] / 0.7**2, axis=1))  # Bayes' rule on the true model.
    temperature, link = (
        gp.fit_temperature(posterior, labels[:150]),
        gp.fit_link(posterior, labels[:150]),
    )
    assert loss(jnp.log(gp.predict_classes(posterior, x[150:]))) > best + 1
    assert loss(jnp.log(gp.predict_classes(posterior, x[150:], temperature.params))) < best + 0.08
    assert loss(link.params(gp.predict_mean(posterior, x[150:]))) < best + 0.08


def test_a_label_beyond_the_classes_is_a_failure_unless_it_is_masked():
    x, labels = jnp.arange(3.0), jnp.array([1, 2, 3])
    assert not gp.classify(kernels.Gaussian(), x, labels, 3, mask=labels > 0).ok
    assert gp.classify(kernels.Gaussian(), x, labels, 3, mask=labels < 3).ok
