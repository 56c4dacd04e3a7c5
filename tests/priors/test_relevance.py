import jax
import numpy as np
import pytest
from scipy import stats
from sklearn.feature_selection import f_classif

from jaxfew import scaling
from jaxfew.priors.relevance import RELEVANCE, column_relevance, ranks
from tests.checks import assert_close


def describe(x, y):
    return column_relevance(scaling.standardise(x)(x), y)


def test_ranks_are_those_of_scipy(rng):
    x = rng.normal(size=(20, 3)).round()
    assert_close(ranks(x, np.arange(20) < 15)[:15], (stats.rankdata(x[:15], axis=0) - 0.5) / 15)


@pytest.mark.parametrize("shape", [(30, 4), (6, 12)])
def test_relevance_ignores_units_order_and_padding(rng, shape):
    x, y = rng.lognormal(size=shape), rng.normal(size=(shape[0], 2))
    x[:, 0], x[:, 1] = x[:, 0] > 1, 7
    expected, rows, order = describe(x, y), *map(rng.permutation, shape)
    assert expected.shape == (shape[1], RELEVANCE) and expected.dtype == float
    converted = x * rng.normal(size=shape[1]) * 1e4 + 17
    assert_close(describe(converted[rows][:, order], 5 - 3 * y[rows]), expected[order], 1e-6)
    assert_close(describe(x, np.stack([y[rows], y]))[1], expected, 1e-9)
    padded = (np.pad(each, ((0, 9), (0, 3))) for each in (scaling.standardise(x)(x), y))
    found = jax.jit(column_relevance)(*padded, np.arange(shape[0] + 9) < shape[0])
    assert_close(found[: shape[1]], expected, 1e-2)


def test_strength_is_that_of_an_analysis_of_variance(rng):
    labels = np.arange(30) % 3
    x = rng.normal(size=(30, 4)) + np.outer(labels, [0, 0.5, 1, 2])
    ratio = f_classif(stats.rankdata(x, axis=0), labels)[0] * 2 / 27
    assert_close(1.02 - np.exp(-describe(x, np.eye(3)[labels])[:, 6]), ratio / (1 + ratio), 1e-5)


def test_a_bend_and_an_interaction_stand_out(rng):
    x = rng.normal(size=(120, 6))
    assert describe(x, abs(x[:, 3:4]))[:, 2].argmax() == 3
    assert set(describe(x, np.sign(x[:, :1] * x[:, 4:5]))[:, 9].argsort()[-2:]) == {0, 4}
