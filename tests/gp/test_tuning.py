import equinox as eqx
import jax
import numpy as np
import pytest
from scipy import stats

from jaxfew import gp, kernels, optimize
from tests.checks import assert_close, check_jit_and_vmap


def rings(rng, rows):
    """Two useful pairs of columns, and four pairs of noise."""
    x = rng.normal(size=(rows, 12))
    return x, np.where(np.hypot(x[:, 0], x[:, 1]) + 0.6 * x[:, 2] > 1.2, 1, -1)


@pytest.mark.parametrize(
    ("inference", "criterion"),
    [
        ("regression", "evidence"),
        ("regression", "leave_one_out"),
        ("laplace", "leave_one_out"),
        ("ep", "evidence"),
    ],
)
@pytest.mark.slow
def test_learned_weights_drop_the_noise_and_beat_equal_ones(rng, inference, criterion):
    (x, y), (queries, truth) = rings(rng, 250), rings(rng, 1000)
    grams = [kernels.Gaussian(0.3)(np.vstack([x, queries])[:, i : i + 2]) for i in range(0, 12, 2)]
    equal, rows = kernels.WeightedSum(map(kernels.Precomputed, grams)), np.arange(1250)

    def accuracy(kernel, noise):
        posterior = gp.classify(kernel, rows[:250], y > 0, 2, inference, noise=noise)
        return np.mean(np.sign(gp.predict_mean(posterior, rows[250:])[:, 0]) == truth)

    kernel, noise = gp.tune(equal, rows[:250], y, inference, noise=0.3, criterion=criterion).params
    if criterion == "evidence":  # Leave-one-out hardly charges for a smooth kernel's size.
        assert kernel.weights[2:].sum() < 0.1 * kernel.weights.sum()
    assert accuracy(kernel, noise) > accuracy(equal, 0.3) + 0.01


def test_prepared_kernels_give_the_same_gram_and_work_once(rng):
    calls = []

    class Counted(kernels.Kernel):
        def gram(self, x, z):
            calls.append(None)
            return kernels.Intersection().gram(x, z)

    def build(a):
        on_columns = kernels.OnColumns([0, 1], kernels.GeneralisedRBF(Counted(), a))
        ard = kernels.Gaussian(np.full(4, a))
        return (
            a * Counted()
            + on_columns * kernels.ExpChi2(a)
            + ard
            + kernels.Normalised(Counted() + a)
        )

    x = jax.numpy.asarray(rng.random((6, 4)))
    gram_of = eqx.tree_at(lambda k: k.right, build(1.0), kernels.Constant(1.0)).prepare(x)
    assert len(calls) == 2
    other = eqx.tree_at(lambda k: k.right, build(0.3), kernels.Constant(0.3))
    gram = gram_of(other)
    assert len(calls) == 2
    assert_close(gram, other(x), 1e-5)
    assert_close(build(1.0).prepare(x)(build(0.3)), build(0.3)(x), 1e-5)


def test_left_out_log_probability_matches_refits(float64, rng):
    x, y, noise = rng.normal(size=(6, 2)), rng.normal(size=6), rng.uniform(0.1, 0.5, 6)
    total, kernel = 0.0, kernels.Gaussian(0.3)
    for row in range(6):
        mean, variance = gp.predict(gp.regress(kernel, x, y, noise, mask=np.arange(6) != row), x)
        total += stats.norm(mean[row], np.sqrt(variance[row] + noise[row])).logpdf(y[row])
    assert_close(gp.left_out_log_probability(gp.regress(kernel, x, y, noise), y), total)


@pytest.mark.slow
def test_ard_under_transforms_with_frozen_noise(float64, rng):
    def tune(x):
        start = kernels.Gaussian(np.ones(2))
        return gp.tune(start, x, jax.numpy.sin(x[:, 0]), noise=optimize.Frozen(0.02)).params

    x = rng.normal(size=(2, 25, 2))
    kernel, noise = tune(x[0])
    assert noise == 0.02 and kernel.gamma[1] < 0.01 * kernel.gamma[0]
    check_jit_and_vmap(lambda x: tune(x)[0].gamma, (x[0],), (x[1],), 1e-4)


@pytest.mark.parametrize("rows", [8, 200])
def test_adaptive_gaussian_is_a_power_of_the_covariance(float64, rng, rows):
    x = rng.normal(size=(rows, 12)) @ rng.normal(size=(12, 12))
    kernel = eqx.tree_at(lambda k: k.power, kernels.AdaptiveGaussian.design(x, 5), np.array(0.7))
    values, vectors = np.linalg.eigh(np.cov(x.T, bias=True))
    factors = (values + 0.1 * values.mean()) ** 0.7
    squares = ((x[:, None] - x) @ vectors) ** 2 @ factors
    assert_close(kernel(x), np.exp(-kernel.gamma * squares / squares.mean()))


def test_an_offset_in_the_outputs_is_not_taken_for_noise():
    x = np.arange(60.0)
    y = 100 + np.sin(x / 5) + 0.1 * np.cos(x**2)
    kernel, noise = gp.tune(1.0 * kernels.Gaussian(), x, y).params
    fitted = gp.predict_mean(gp.regress(kernel, x, y, noise), x)
    assert abs(fitted - 100 - np.sin(x / 5)).max() < 0.15
