import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxfew import priors, scaling
from tests.checks import assert_close


def describe(x):
    return priors.column_statistics(scaling.standardise(x)(x), x == x)


def untidy(rng, rows, columns):
    x = rng.lognormal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    x[:, 0], x[:, 1], x[0, 2] = x[:, 0].round(), 7, np.nan
    return x


@pytest.mark.parametrize("shape", [(30, 4), (5, 12)])
def test_statistics_ignore_units_order_and_padding(rng, shape):
    x, order = untidy(rng, *shape), rng.permutation(shape[1])
    expected = describe(x)
    assert expected.shape == (shape[1], priors.STATISTICS) and expected.dtype == float
    converted = rng.permutation(x) * rng.normal(size=shape[1]) * 1e4 + 17
    assert_close(describe(converted[:, order]), expected[order], 1e-6)
    padded = jnp.pad(x, ((0, 20), (0, 3)), constant_values=np.nan)
    assert_close(jax.jit(describe)(padded)[: shape[1]], expected, 1e-3)


def test_skew_and_correlation_are_those_of_scipy(rng):
    x = rng.lognormal(size=(40, 3)) + rng.normal(size=(40, 1))
    tame, found = np.arcsinh(scaling.standardise(x)(x)), describe(x)
    assert_close(np.expm1(found[:, 7]), abs(stats.skew(tame)), 1e-5)
    assert_close(np.sinh(found[:, 10]), (np.corrcoef(tame.T) ** 2).sum(axis=0) - 1 - 2 / 40, 1e-5)


def test_the_network_ignores_order_and_masked_columns(rng):
    shapes = priors.ColumnNetwork.create(3, 2, 4, jax.random.key(0), width=8)
    network = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape) / 3, shapes)
    x, order = rng.normal(size=(6, 3)), rng.permutation(6)
    columns, table = network(x[:4])
    assert isinstance(table, np.ndarray) and np.ptp(columns, axis=0).all()
    found = jax.jit(network.__call__)(jnp.array(x[order]), order < 4)
    assert_close((found[0][np.argsort(order)[:4]], found[1]), (columns, table), 1e-5)


class Level(priors.Prior):
    level: jax.Array

    def episode(self, table, rng):
        return rng.choice(table) if len(table) else None

    def loss(self, episode):
        return (self.level - episode) ** 2 / 2


def test_training_is_seeded_and_survives_bad_episodes():
    tables, start = [[0.3, 0.5], [np.nan], []], Level(jnp.zeros(()))
    first, again, other = (
        priors.train(start, tables, steps=100, learning_rate=0.05, seed=seed).level
        for seed in (0, 0, 1)
    )
    assert first == again != other and first == pytest.approx(0.4, abs=0.03)
    with pytest.raises(ValueError, match="give no episodes"):
        priors.train(start, [[]])
