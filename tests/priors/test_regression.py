import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import multivariate_normal, rankdata

from jaxfew import priors
from jaxfew.estimators import GPRegressor
from jaxfew.gp import residuals
from jaxfew.priors import regression
from jaxfew.priors import regression_problems as problems
from tests.checks import assert_close


def posed(rng, rows, columns):
    x = rng.gamma(2, size=(rows, columns))
    y = np.sin(x[:, 0]) + 0.1 * rng.normal(size=rows)
    scales = problems.scale_columns(x)
    empty, targets = rng.random(x.shape) < 0.1, problems.in_units(y, *problems.target_units(y))
    return problems.pose(scales.scaling(x), empty, targets, scales)


def test_the_kernel_is_its_formula(rng):
    problem = posed(rng, 60, 3)
    kernel, x = priors.RegressionPrior.shipped().design(problem).kernel, problem.rows
    ranked = kernel.views(x).ranked
    share = (ranked / 3**0.5 + 1) / 2
    assert abs(share - (rankdata(x, axis=0) - 0.5) / 60).max() < 0.08
    expected = 1 + (x * kernel.linear) @ x.T
    for order in range(1, 7):
        wave = np.cos(order * np.pi * share) / order
        expected += (wave * kernel.additive) @ wave.T
    for view, gamma, size in zip((x, ranked), kernel.gammas, kernel.sizes, strict=True):
        expected += size / (1 + (view[:, None] - view) ** 2 @ gamma / 2)
    assert_close(kernel.gram(x, x), expected)
    assert_close(kernel.diag(x), np.diag(expected))
    assert_close(kernel(x), expected, 1e-4)


def test_the_slope_is_that_of_the_evidence(rng):
    problem = posed(rng, 15, 3)
    start = rng.normal(size=19) / 2
    answer = regression._Answer(start, start, np.zeros(3), np.zeros(3), 50.0, 0.0)

    def search(parameters):
        return regression._Search(parameters, answer, (problem.y, 0 * problem.y))

    def evidence(parameters):
        kernel = regression._read(search(parameters), problem).kernel
        # The floor and the noise of empty cells follow the kernel, but are not tuned for.
        rows = noise(problem.empty) - np.exp(start[14]) + np.exp(parameters[14])
        matrix = kernel.gram(problem.rows, problem.rows) + np.diag(rows)
        return multivariate_normal(cov=matrix).logpdf(problem.y)

    kernel, noise, *_ = regression._read(search(start), problem)
    expected = [(evidence(start + h) - evidence(start - h)) / 2e-5 for h in 1e-5 * np.eye(19)]
    slope = regression._evidence(search(start), kernel.views(problem.rows), problem)[0]
    assert_close(slope, np.array(expected), 1e-5)


@pytest.mark.parametrize("count", [4, 30])
def test_both_spaces_give_the_newton_step(rng, count):
    root, pushes = rng.normal(size=(10, 10)), rng.normal(size=(10, count))
    matrix, pull, stiffness = root @ root.T + np.eye(10), rng.normal(size=count), np.ones(count) / 2
    pulled = np.linalg.solve(matrix, pushes) / 2
    step = regression._newton(pull, stiffness, pushes, pulled, matrix)
    assert_close(pushes.T @ pulled @ step + stiffness * step, pull)


@pytest.mark.parametrize("coverage", [0.5, 0.8, 0.9])
def test_the_half_width_covers_exchangeable_scores(rng, coverage):
    scores = abs(rng.normal(size=(3000, 26)))
    inside = [each[0] <= residuals.half_width(each[1:], coverage) for each in scores]
    assert abs(np.mean(inside) - coverage) < 0.025


def test_the_half_width_passes_over_strays_and_padding_and_keeps_growing():
    scores = np.arange(1.0, 20.0)
    assert residuals.half_width(np.append(scores, 1e4), 0.9) == pytest.approx(18)
    assert residuals.half_width(np.append(scores, 0), 0.9, np.arange(20) < 19) == pytest.approx(18)
    assert 19 < residuals.half_width(scores, 0.99) < residuals.half_width(scores, 0.999)


@pytest.mark.slow
def test_padded_jax_arrays_get_the_same_design(rng, float64):
    problem, prior = posed(rng, 15, 3), priors.RegressionPrior.shipped()
    room = [(5, 2), (5,), (5, 2), (5,), (0, 2), (2,), (2, 0)]
    padded = problems.Problem(
        *(jnp.pad(each, [(0, n) for n in own]) for each, own in zip(problem, room, strict=True))
    )
    expected, found = prior.design(problem), jax.jit(lambda own: prior.design(own))(padded)
    assert_close(found.kernel.gammas[:, :3], expected.kernel.gammas, 1e-6)
    assert_close(found.noise.level, expected.noise.level, 1e-6)
    assert_close(found.left_out[0][:15], expected.left_out[0], 1e-6)


@pytest.mark.slow
def test_training_on_a_family_helps_on_its_other_tables(rng):
    def table():
        x = rng.normal(size=(60, 6))
        x[:, 0] = rng.integers(3, size=60)  # In this family, only the coarse column matters.
        return x, rng.permutation(3)[x[:, 0].astype(int)] + 0.5 * rng.normal(size=60)

    def error(prior):
        models = ((GPRegressor(prior=prior).fit(x[:12], y[:12]), x[12:], y[12:]) for x, y in others)
        return np.mean([np.log(np.mean((m.predict(x) - y) ** 2)) / 2 for m, x, y in models])

    start, others = priors.RegressionPrior.shipped(), [table() for _ in range(40)]
    trained = priors.train(start, [table() for _ in range(30)], steps=40, episodes=4)
    assert error(trained) < error(start) - 0.02
