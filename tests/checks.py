"""Checks that every core function has to pass."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree


def assert_close(actual, expected, tolerance=1e-8):
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert np.shape(a) == np.shape(b)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, equal_nan=False)


def check_jit_and_vmap(function, first, second, tolerance=1e-8):
    """Both transforms agree with plain calls on two argument tuples, and trace once."""
    traces = []

    def counted(*arguments):
        traces.append(None)
        return function(*arguments)

    expected = [function(*first), function(*second)]
    jitted = eqx.filter_jit(counted)
    first, second = jax.tree.map(
        lambda leaf: jnp.asarray(leaf) if eqx.is_array_like(leaf) else leaf, (first, second)
    )
    assert_close([jitted(*first), jitted(*second)], expected, tolerance)
    assert len(traces) == 1
    assert_close(eqx.filter_vmap(counted)(*stack(first, second)), stack(*expected), tolerance)
    assert len(traces) == 2


def stack(*trees):
    return jax.tree.map(lambda *l: jnp.stack(l) if eqx.is_array(l[0]) else l[0], *trees)  # noqa: E741


def check_gradient(function, *arguments, tolerance=1e-5):
    """Reverse-mode derivatives match central differences along a random direction."""
    moving, fixed = eqx.partition(arguments, eqx.is_inexact_array)
    point, unravel = ravel_pytree(moving)
    assert point.dtype == jnp.float64

    def scalar(flat):
        outputs = ravel_pytree(function(*eqx.combine(unravel(flat), fixed)))[0]
        return outputs @ np.random.default_rng(1).normal(size=outputs.shape)

    both = jax.jit(jax.value_and_grad(scalar))
    direction = np.random.default_rng(2).normal(size=point.shape)
    difference = (both(point + 1e-6 * direction)[0] - both(point - 1e-6 * direction)[0]) / 2e-6
    assert abs(difference) > 1e-6, "a flat function tests nothing"
    np.testing.assert_allclose(both(point)[1] @ direction, difference, rtol=tolerance)
