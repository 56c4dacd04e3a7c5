import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq

from jaxfew import forest
from tests.checks import assert_close, check_gradient, check_jit_and_vmap

VARIANCES = np.geomspace(1e-8, 1e3, 12)
over_variances = jax.vmap(forest.constrained_map, (None, None, 0))


def by_bracketing(counts, mean, variance):
    """Equation 3.10 as printed, in extended precision so that it may cancel."""

    def theta(shift):
        half = (mean.astype(np.longdouble) + shift) / 2
        return half + np.sqrt(half**2 + variance * counts)

    low = -2 - 2 * variance * counts.sum()
    return theta(brentq(lambda s: float(theta(s).sum() - 1), low, 1, xtol=1e-19, rtol=1e-15))


@pytest.mark.parametrize("leaves", [2, 300, 100_000])
def test_it_matches_a_root_finder_at_every_variance(leaves, rng):
    mean = rng.random(leaves) ** 4 * (np.arange(leaves) % 2)
    mean /= mean.sum()
    for examples in (0, 1, 40):
        counts = rng.multinomial(examples, np.full(leaves, 1 / leaves)).astype(float)
        single = np.asarray(over_variances(counts, mean, VARIANCES), float)
        assert abs(single.sum(axis=1) - 1).max() < 1e-5 and single.min() >= 0
        with jax.enable_x64(True):
            double = np.asarray(over_variances(counts, mean, VARIANCES))
        np.testing.assert_allclose(single, double, atol=2e-4)
        for index in range(len(VARIANCES))[:: 1 if leaves < 1000 else 5]:
            expected = by_bracketing(counts, mean, VARIANCES[index])
            np.testing.assert_allclose(double[index], expected.astype(float), rtol=0, atol=1e-10)


@pytest.mark.usefixtures("float64")
def test_the_fixed_point_masks_transforms_and_gradients(rng):
    counts, mean = np.array([3.0, 0.5, 0.2, 1, 2]), rng.dirichlet(np.ones(5))
    theta = forest.constrained_map(counts, mean, 0.02)
    assert_close(forest.constrained_map(counts, mean, 0.02, method="fixed_point"), theta)
    padded = (np.append(each, np.nan) for each in (counts, mean))
    assert_close(forest.constrained_map(*padded, 0.02, mask=np.arange(6) < 5), np.append(theta, 0))
    check_jit_and_vmap(forest.constrained_map, (counts, mean, 0.02), (counts[::-1], mean, 3.0))
    check_gradient(forest.constrained_map, counts, mean, jnp.array(0.02))
    # Leaves without counts sit at exactly 0, where the square root has no slope.
    sparse = np.array([4, 0, 0, 0, 1]), np.array([0, 0, 0.1, 0.9, 0])
    check_gradient(lambda variance: forest.constrained_map(*sparse, variance), jnp.array(0.05))
