import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import multivariate_normal

from jaxfew import gp, kernels, oneclass
from jaxfew.gp import low_rank
from tests.checks import assert_close, check_gradient

pytestmark = pytest.mark.usefixtures("float64")


def everything(posterior, queries):
    return posterior.log_evidence, gp.predict(posterior, queries), gp.leave_one_out(posterior)


def test_with_every_row_inducing_it_is_exact(rng):
    kernel, x, y, queries = (
        kernels.ExpL1(0.5),
        rng.normal(size=(20, 2)),
        rng.normal(size=(20, 2)),
        rng.normal(size=(5, 2)),
    )
    mask, noise = np.arange(20) % 7 > 0, rng.uniform(0.05, 0.2, 20)
    x[~mask] = np.nan
    exact = gp.regress(kernel, x, y, noise, mask=mask, mean=0.3)
    approximate = gp.regress_low_rank(
        kernel, x, y, x, noise, mask=mask, inducing_mask=mask, mean=0.3
    )
    for results in (
        everything,
        lambda p, z: (
            gp.predict(p, z, True),
            gp.left_out_log_probability(p, y),
            oneclass.left_out_scores(p, "log_explained"),
        ),
    ):
        assert_close(results(approximate, queries), results(exact, queries), 1e-7)


@pytest.mark.slow
def test_it_equals_the_dense_formulas_in_chunks_and_when_extended(rng, monkeypatch):
    monkeypatch.setattr(low_rank, "_CHUNK", 16)
    kernel, x, y = kernels.Gaussian(0.7), rng.normal(size=(41, 2)), rng.normal(size=41)
    queries = np.array([[0.1, 0.2], [50, 50]])
    both = np.vstack([x, queries])
    cross = np.asarray(kernel(x[:6], both))
    nystroem = cross.T @ np.linalg.solve(kernel(x[:6]), cross)

    def dense(rows, at):
        solved = np.linalg.solve(
            nystroem[np.ix_(rows, rows)] + 0.1 * np.eye(len(rows)), nystroem[np.ix_(rows, at)]
        )
        return y[rows] @ solved, 1 - np.sum(nystroem[np.ix_(rows, at)] * solved, axis=0)

    own = nystroem[:41, :41]
    bound = (
        multivariate_normal(cov=own + 0.1 * np.eye(41)).logpdf(y) - np.sum(1 - np.diag(own)) / 0.2
    )
    left_out = np.hstack([dense(np.delete(np.arange(41), row), [row]) for row in range(41)])
    expected = bound, dense(np.arange(41), [41, 42]), tuple(left_out)
    extended = gp.extend(gp.regress_low_rank(kernel, x[:38], y[:38], x[:6], 0.1), x[38:], y[38:])
    assert_close(everything(extended, queries), expected, 1e-7)
    assert (
        gp.predict(extended, queries)[1][1] == 1
        and bound < gp.regress(kernel, x, y, 0.1).log_evidence
    )
    assert_close(
        gp.predict(extended.condensed().posterior(kernel, 0.1), queries), expected[1], 1e-7
    )
    check_gradient(
        lambda k, z, noise: gp.regress_low_rank(k, x, y, z, noise).log_evidence,
        kernel,
        jnp.asarray(x[:6]),
        jnp.array(0.1),
    )


def test_pivots_are_greedy_and_skip_masked_and_repeated_rows(rng):
    kernel, x = kernels.Linear() + kernels.ExpL1(0.3), rng.normal(size=(40, 3))
    remaining, expected = np.array(kernel(x[:20])), []
    for _ in range(20):
        expected.append(pivot := np.argmax(np.diag(remaining)))
        remaining -= np.outer(remaining[pivot], remaining[pivot]) / remaining[pivot, pivot]
    x[20:30], x[30:] = x[:10], np.nan
    rows, real = gp.choose_inducing(kernel, x, 25, mask=np.arange(40) < 30)
    assert real.tolist() == [True] * 20 + [False] * 5 and (rows[:20] % 20).tolist() == expected


def test_blocks_from_a_pool_explain_more_than_random_rows(rng):
    kernel, x = kernels.Gaussian(3.0), rng.normal(size=(1500, 2))
    rows, real = gp.choose_inducing(kernel, x, 150, jax.random.key(0), pool=1000)

    def unexplained(points):
        cross = np.asarray(kernel(points, x))
        return 1 - np.mean(
            np.sum(cross * np.linalg.solve(kernel(points) + 1e-9 * np.eye(150), cross), axis=0)
        )

    assert (
        real.all()
        and len(set(rows.tolist())) == 150
        and unexplained(x[rows]) < unexplained(x[:150]) / 2
    )


@pytest.mark.slow
def test_the_intersection_path_equals_the_dense_one(rng):
    x = rng.poisson(2, (96, 5)) * rng.random(5)
    y, queries, mask = rng.normal(size=96), 8 * rng.random((9, 5)), np.arange(96) < 90
    gram = np.minimum(x[:, None], x).sum(axis=2)
    assert_close(gp.SortedFeatures.of(jnp.asarray(x)).product(y), gram @ y)
    queries[0], queries[1, 0], x[90:] = x[0], -1, np.nan
    expected = np.minimum(queries[:, None], x[:90]).sum(axis=2) @ np.linalg.solve(
        gram[:90, :90] + 0.1 * np.eye(90), y[:90]
    )
    expected[1] = np.nan
    for precise, tolerance in ((True, 1e-8), (False, 1e-3)):
        with jax.enable_x64(precise):
            mean = gp.regress_intersection(x, y, 0.1, mask=mask, rank=8)
            assert mean.converged
            np.testing.assert_allclose(mean(queries), expected, atol=tolerance)
    assert not gp.regress_intersection(x, y, 0.1, mask=mask, rank=8, max_steps=2).converged
