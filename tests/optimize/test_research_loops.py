"""Loops of the user's own, losses that are drawn, and derivatives of a minimum."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxfew import gp, kernels, optimize, transfer
from tests.checks import assert_close, check_gradient


def test_unconstrained_values_come_back_and_stay_in_range(rng):
    reference = rng.normal(size=(3, 2))
    parts = [kernels.Centred(kernels.Matern([0.3, 40.0]), reference), kernels.Polynomial(2)]
    params = kernels.WeightedSum(parts, [0, 7.0]), optimize.Unit(jnp.array([0, 0.4, 1])), -2.0
    free = optimize.unconstrain(params)
    assert_close(optimize.constrain(free), (params[0], params[1].value, -2.0), 1e-5)
    for step in (-1e3, -3.0, 1e3):
        moved = jax.jit(optimize.constrain)(jax.tree.map(lambda leaf, s=step: leaf + s, free))
        kernel, rho, _ = moved
        assert (kernel.weights >= 0).all() and (kernel.kernels[0].kernel.gamma > 0).all()
        assert ((rho >= 0) & (rho <= 1)).all() and np.isfinite(kernel.weights).all()
        assert_close(kernel.kernels[0].reference, reference, 1e-6)


def test_an_optax_loop_finds_the_minimum_also_from_and_at_the_ends():
    def loss(params):
        return (jnp.log(params[0]) + 9) ** 2 + jnp.sum(
            (params[1] - jnp.array([2, -1])) ** 2 + (params[2] - jnp.array([2, 0.3])) ** 2
        )

    ends = jnp.array([0.0, 1.0])
    start = optimize.Positive(1.0), optimize.NonNegative(ends), optimize.Unit(ends)
    free, adam = optimize.unconstrain(start), optax.adam(optax.cosine_decay_schedule(0.2, 900))

    def step(_, state):
        slope = jax.grad(lambda own: loss(optimize.constrain(own)))(state[0])
        updates, inner = adam.update(slope, state[1])
        return optax.apply_updates(state[0], updates), inner

    found = optimize.constrain(jax.lax.fori_loop(0, 900, step, (free, adam.init(free)))[0])
    assert_close(found, (np.exp(-9), np.array([2, 0]), np.array([1, 0.3])), 2e-3)


def test_a_key_gives_each_step_its_own_draw_and_the_history_has_them_all():
    def loss(scale, key):
        draws = 3 * jax.random.normal(key, (64,))
        return -jax.scipy.stats.norm.logpdf(draws, 0, scale).mean()

    options = {"key": jax.random.key(0), "max_steps": 300, "history": True}
    result = optimize.minimize(loss, optimize.Positive(1.0), **options)
    assert result.params == pytest.approx(3, rel=0.03) and result.steps == 300
    again = jax.vmap(loss)(result.history.params, jax.random.split(options["key"], 300))
    assert_close(result.history.loss, again, 1e-5)


def test_the_history_of_a_search_ends_with_it():
    result = optimize.minimize(lambda x: (x - 2) ** 4, 0.0, history=True, max_steps=300)
    losses = np.asarray(result.history.loss)
    assert np.isfinite(losses).sum() == result.steps < 300
    assert (losses[0], np.nanmin(losses)) == (16, result.loss)


def test_derivatives_of_a_minimum_are_exact_to_second_order(float64):
    def minimum(a):
        # The least is at x = log a, and the second coordinate stays at its bound.
        def loss(params):
            return jnp.exp(params[0]) - a * params[0] * params[1] - 9 * params[1]

        result = optimize.minimize(loss, (0.0, optimize.Unit(0.9)), tolerance=1e-14)
        return jnp.stack([*result.params, result.loss])

    both = jax.jit(lambda a: (jax.jacrev(minimum)(a), jax.hessian(minimum)(a)))
    assert_close(both(2.0), (np.array([0.5, 0, -np.log(2)]), np.array([-0.25, 0, -0.5])), 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("inference", ["regression", "laplace"])
def test_a_gradient_passes_through_a_tuned_model(float64, rng, inference):
    x, start = rng.normal(size=(20, 2)), 1.0 * kernels.Gaussian(0.5)
    y = np.sin(2 * x[:, 0]) + 0.2 * rng.normal(size=20)
    y = y if inference == "regression" else np.sign(y)

    def tuned(stretch, centre):
        prior = optimize.near(1.0 * kernels.Gaussian(centre))
        options = {"log_prior": lambda params: prior(params[0]), "tolerance": 1e-15}
        return gp.tune(start, x * stretch, y, inference, **options).params

    slopes = jax.jit(jax.jacrev(tuned, (0, 1)))(1.0, 0.7)
    step, run = 1e-3, jax.jit(tuned)
    for place, move in enumerate(step * np.eye(2)):
        up, down = (jax.tree.leaves(run(*(np.array([1.0, 0.7]) + s * move))) for s in (1, -1))
        expected = (np.array(up) - np.array(down)) / (2 * step)
        assert_close(np.array(jax.tree.leaves(slopes)[place::2]), expected, 1e-3)


@pytest.mark.slow
def test_a_gradient_passes_through_a_fitted_task_correlation(float64, rng):
    x, support = rng.normal(size=(12, 2)), rng.normal(size=(2, 6, 2)) + np.array([0.8, 0])
    y = np.where(np.arange(12) < 3, 1, -1)
    x[:3] += [1, 0]

    def scores(gamma):
        return transfer.predict(transfer.fit(kernels.Gaussian(gamma), x, y, support), x + 0.3)[0]

    check_gradient(scores, jnp.array(0.4), tolerance=2e-2)
