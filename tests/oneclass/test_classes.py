"""Novelty among many classes, against the null space by SVD and against refits."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.linalg import null_space
from scipy.spatial.distance import cdist

from jaxfew import gp, kernels, oneclass
from tests.checks import assert_close, check_gradient, check_jit_and_vmap

pytestmark = pytest.mark.usefixtures("float64")
LABELS = np.arange(12) % 3


def problem(seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(12, 30)), rng.normal(size=(7, 30))


def test_the_null_space_is_that_of_the_scatter_within_classes():
    x, queries = problem()
    span = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)[2][:11].T
    centres = np.array([x[each == LABELS].mean(axis=0) for each in range(3)])
    directions = span @ null_space((x - centres[LABELS]) @ span, 1e-10)
    expected = -cdist(queries @ directions, centres @ directions).min(axis=1)
    found = oneclass.null_space_score(kernels.Linear(), x, LABELS, 3, queries, 1e-9)
    assert directions.shape[1] == 2
    assert_close(found, expected, 1e-6)
    # Padding, and a class that has no example, change nothing.
    x, labels = np.vstack([x, np.full(30, np.nan)]), np.append(LABELS, 3)
    found = oneclass.null_space_score(
        kernels.Linear(), x, labels, 4, queries, 1e-9, mask=labels < 3
    )
    assert_close(found, expected, 1e-6)


def test_left_out_familiarity_is_that_of_a_refit():
    x, kernel = problem()[0], kernels.Gaussian(0.02)
    refits = (gp.classify(kernel, x, LABELS, 3, mask=np.arange(12) != i) for i in range(12))
    expected = np.array([oneclass.familiarity(each, x)[i] for i, each in enumerate(refits)])
    assert_close(oneclass.left_out_familiarity(gp.classify(kernel, x, LABELS, 3)), expected)


@pytest.mark.slow
def test_jit_vmap_and_grad():
    def scores(x, queries):
        posterior = gp.classify(kernel := kernels.Gaussian(0.02), x, LABELS, 3)
        found = oneclass.null_space_score(kernel, x, LABELS, 3, queries)
        return found, oneclass.familiarity(posterior, queries)

    check_jit_and_vmap(scores, problem(0), problem(1))
    check_gradient(scores, *map(jnp.asarray, problem()))
