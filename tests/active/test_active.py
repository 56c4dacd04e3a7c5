"""Scores against dense formulas, and batches against refits."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import norm

from jaxfew import active, gp, kernels
from jaxfew.active.pools import shortlist
from tests.checks import assert_close, check_gradient, check_jit_and_vmap

pytestmark = pytest.mark.usefixtures("float64")
GAMMA, NOISE = 0.4, 0.1


def problem(seed=0, pool=30):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(9, 2)), np.arange(9) % 3, rng.normal(size=(pool, 2))


def classifier(x, labels, **options):
    return gp.classify(kernels.Gaussian(GAMMA), x, labels, 3, noise=NOISE, **options)


def dense(x, y, pool):
    def gram(a, b):
        return np.exp(-GAMMA * cdist(a, b, "sqeuclidean"))

    solved = np.linalg.solve(gram(x, x) + NOISE * np.eye(len(x)), gram(x, pool))
    return solved.T @ y, gram(pool, pool) - gram(pool, x) @ solved


def variances_with(x, pool, rows):
    return np.diag(dense(np.vstack([x, pool[rows]]), np.zeros(len(x) + len(rows)), pool)[1])


def test_scores_are_what_a_refit_with_each_row_gives():
    x, labels, pool = problem()
    posterior, y = classifier(x, labels), 2 * np.eye(3)[labels] - 2 / 3
    mean, covariance = dense(x, y, pool)
    before = np.diag(covariance)
    gaps = np.diff(np.sort(mean, axis=1))[:, -1]
    doubt = 2 * norm.cdf(-gaps / np.sqrt(2 * (before + NOISE)))
    falls = np.array([before - variances_with(x, pool, [i]) for i in range(len(pool))])
    # The change is linear in the label's surprise, so a label at its mean size gives the mean.
    labelled = mean[:, 0] + np.sqrt(before + NOISE) * norm.expect(abs)
    moved = [
        abs(dense(np.vstack([x, row]), np.append(y[:, 0], label), pool)[0] - mean[:, 0]).mean()
        for row, label in zip(pool, labelled, strict=True)
    ]
    expected = before, doubt, falls.mean(axis=1), np.array(moved), (falls * doubt).mean(axis=1)
    for name, scores in zip(active.STRATEGIES, expected, strict=True):
        assert_close(getattr(active, name)(posterior, pool), scores, 1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_a_batch_is_what_refitting_after_each_choice_gives(seed):
    (x, labels, pool), chosen = problem(seed), []
    weights = np.random.default_rng(seed).random(len(pool))
    for _ in range(5):
        left = {i: weights @ variances_with(x, pool, [*chosen, i]) for i in range(len(pool))}
        chosen.append(min(set(left) - set(chosen), key=left.get))
    found = active.choose(classifier(x, labels), pool, 5, "variance_reduction", weights=weights)
    assert found.tolist() == chosen


def test_padding_and_copies_are_never_chosen():
    x, labels, pool = problem(pool=4)
    padded = np.vstack([np.full((2, 2), np.nan), pool, pool])
    posterior, mask = classifier(x, labels), np.arange(10) >= 2
    found = np.asarray(active.choose(posterior, padded, 6, mask=mask))
    assert sorted((found[:4] - 2) % 4) == [0, 1, 2, 3] and (found[4:] == -1).all()
    scores = np.asarray(active.blend(posterior, padded, mask=mask))
    assert (scores[:2] == -np.inf).all() and found[0] == scores.argmax()
    assert_close(scores[2:6], active.blend(posterior, pool))


def test_a_shortlist_keeps_the_rare_rows_and_stands_for_the_rest():
    priority, mask = np.zeros(10_000), np.arange(10_000) % 10 > 0
    priority[5001:5006] = 1
    places, shares = map(np.asarray, shortlist(priority, jnp.asarray(mask), 400))
    assert set(range(5001, 5006)) <= set(places) and mask[places].all() and len(set(places)) == 400
    assert shares.sum() == pytest.approx(9000)
    assert shares @ (places % 2) == pytest.approx(5000, rel=0.1)
    assert shares @ (places > 7000) == pytest.approx(2700, rel=0.1)


def test_an_unknown_strategy_is_named():
    x, labels, pool = problem()
    with pytest.raises(ValueError, match="strategy must be one of"):
        active.choose(classifier(x, labels), pool, 2, "luck")


@pytest.mark.slow
def test_a_large_pool_is_scored_from_its_shortlist():
    x, labels, pool = problem(pool=4000)
    covariance = dense(x, labels, pool)[1]
    expected = (covariance**2).mean(axis=1) / (np.diag(covariance) + NOISE)
    found = active.variance_reduction(classifier(x, labels), pool)
    np.testing.assert_allclose(found, expected, atol=0.1 * expected.max())
    assert expected[active.choose(classifier(x, labels), pool, 1, "variance_reduction")[0]] > (
        0.9 * expected.max()
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["laplace", "ep", "low rank", "counts", "extended", "prior"])
def test_every_posterior_agrees_with_its_own_covariance(kind):
    (x, labels, pool), kernel = problem(), kernels.Gaussian(GAMMA)
    posterior, noise = {
        "laplace": lambda: (classifier(x, labels, inference="laplace", likelihood=gp.Probit()), 1),
        "ep": lambda: (gp.ep(kernel, x, 2 * (labels > 0) - 1, gp.Probit()), 1),
        "low rank": lambda: (gp.regress_low_rank(kernel, x, x[:, 0], x[:4], NOISE), NOISE),
        "counts": lambda: (gp.laplace(kernel, x, labels, gp.Poisson()), 0),
        "extended": lambda: (
            gp.extend(gp.regress(kernel, x, labels, NOISE, mask=labels > 0), x + 1, labels),
            NOISE,
        ),
        "prior": lambda: (gp.regress(kernel, x, labels, NOISE, mask=labels < 0), NOISE),
    }[kind]()
    covariance = np.reshape(gp.predict(posterior, pool, True)[1], (-1, 30, 30)).mean(axis=0)
    expected = (covariance**2).mean(axis=1) / (np.diag(covariance) + noise)
    assert_close(active.variance_reduction(posterior, pool), expected, 1e-6)
    assert active.choose(posterior, pool, 2, "variance_reduction")[0] == expected.argmax()


@pytest.mark.slow
def test_jit_vmap_grad_and_scan():
    def everything(x, labels, pool):
        posterior = classifier(x, labels)
        return [getattr(active, name)(posterior, pool) for name in active.STRATEGIES]

    def batches(x, labels, pool):
        return [active.choose(classifier(x, labels), pool, 3, name) for name in active.STRATEGIES]

    for function in (everything, batches):
        check_jit_and_vmap(function, problem(0), problem(1))
    check_gradient(everything, *jax.tree.map(jnp.asarray, problem()))
    pool = problem()[2]
    labels = (pool > 0).sum(axis=1)

    def one_round(known, _):
        chosen = active.choose(classifier(pool, labels, mask=known), pool, 2, mask=~known)
        return known.at[chosen].set(True), chosen

    known, chosen = jax.lax.scan(one_round, jnp.zeros(30, bool), length=4)
    assert known.sum() == 8 and chosen[0].tolist() == one_round(~jnp.ones(30, bool), 0)[1].tolist()
