import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.neighbors import KernelDensity

from jaxfew import kernels, metrics, oneclass
from tests.checks import assert_close, check_gradient, check_jit_and_vmap

pytestmark = pytest.mark.usefixtures("float64")
every_kind = pytest.mark.parametrize("kind", oneclass.KINDS)


def table_3_1(x, queries):
    peer = GaussianProcessRegressor(RBF(2.0), alpha=0.01, optimizer=None).fit(x, np.ones(len(x)))
    mean, latent = peer.predict(queries, return_std=True)
    deviation = np.sqrt(latent**2 + 0.01)
    return {
        "mean": mean,
        "variance": -(deviation**2),
        "probability": stats.norm(mean, deviation).pdf(1),
        "heuristic": mean / deviation,
        "log_explained": np.log(1 - latent**2),
    }


@every_kind
def test_scores_follow_table_3_1(rng, kind):
    x, queries = rng.normal(size=(10, 4)), rng.normal(size=(6, 4))
    posterior = oneclass.fit(kernels.Gaussian(0.125), x)
    assert_close(oneclass.score(posterior, queries, kind), table_3_1(x, queries)[kind])
    refits = [table_3_1(np.delete(x, row, 0), x[row : row + 1])[kind][0] for row in range(10)]
    assert_close(oneclass.left_out_scores(posterior, kind), np.array(refits))


@every_kind
def test_float32_ranks_as_float64_does(rng, kind):
    x, queries = rng.normal(size=(200, 6)), 1.5 * rng.normal(size=(500, 6))
    low, high = (
        oneclass.score(oneclass.fit(kernels.Gaussian(0.2), x.astype(t)), queries.astype(t), kind)
        for t in (np.float32, np.float64)
    )
    assert low.dtype == np.float32 and stats.spearmanr(low, high).statistic > 0.99999


@every_kind
def test_transforms(rng, kind):
    def function(kernel, x, queries):
        posterior = oneclass.fit(kernel, x)
        return oneclass.score(posterior, queries, kind), oneclass.left_out_scores(posterior, kind)

    cases = [(kernels.ExpL1(g), *rng.normal(size=(2, 6, 2))) for g in (0.2, 0.5)]
    check_jit_and_vmap(function, *cases)
    check_gradient(function, *cases[0])


def test_far_rows_do_not_tie():
    posterior = oneclass.fit(2 * kernels.Gaussian(1.0), jnp.zeros(1, jnp.float32))
    far = jnp.array([10, 100, 1000], jnp.float32)
    expected = np.log(4 / 2.01) - 2 * far**2
    assert_close(oneclass.score(posterior, far, "log_explained"), expected, 1e-6)
    with pytest.raises(ValueError, match="constant diagonal"):
        oneclass.score(oneclass.fit(kernels.Linear(), far), far, "log_explained")
    with pytest.raises(ValueError, match="kind must be one of"):
        oneclass.score(posterior, far, "median")


def test_parzen_is_a_kernel_density_estimate(rng):
    x, queries, mask = rng.normal(size=(9, 2)), rng.normal(size=(5, 2)), np.arange(9) > 2
    density = np.exp(KernelDensity(bandwidth=1.0).fit(x[mask]).score_samples(queries))
    padded, kernel = np.where(mask[:, None], x, np.nan), kernels.Gaussian(0.5)
    assert_close(oneclass.parzen(kernel, padded, queries, mask=mask), 2 * np.pi * density)
    check_jit_and_vmap(oneclass.parzen, (kernel, x, queries), (kernel, 2 * x, queries))
    check_gradient(oneclass.parzen, kernel, x, queries)


@pytest.mark.parametrize("rate", [0.001, 0.05, 0.1, 0.5])
def test_p_values_count_and_the_threshold_agrees(rng, rate):
    left_out, scores = rng.integers(30, size=39).astype(float), np.arange(-1.0, 32, 0.5)
    expected = (1 + (left_out <= scores[:, None]).sum(axis=1)) / 40
    assert_close(oneclass.p_values(left_out, scores), expected)
    assert oneclass.promised_rate(left_out, rate) == max(rate, 1 / 40)
    flagged = scores < oneclass.threshold(left_out, rate)
    assert (flagged == (expected <= max(rate, 1 / 40))).all()


def test_weights_make_a_group_count_once(rng):
    def everything(left_out, scores, weights):
        rate = oneclass.promised_rate(left_out, 0.05, weights)
        p_values = oneclass.p_values(left_out, scores, weights)
        return p_values, rate, oneclass.threshold(left_out, 0.3, weights)

    left_out, scores = rng.normal(size=(2, 9))
    repeated = np.append(np.repeat(left_out, 3), np.nan), scores, np.append(np.full(27, 1 / 3), 0)
    assert_close(everything(*repeated), everything(left_out, scores, None))
    check_jit_and_vmap(everything, repeated, (2 * repeated[0], *repeated[1:]))


@pytest.mark.slow
def test_left_out_p_values_hold_their_rate(rng):
    def false_alarms(x, fresh):
        posterior = oneclass.fit(kernels.Gaussian(0.3), x)
        p_values = oneclass.p_values(
            oneclass.left_out_scores(posterior), oneclass.score(posterior, fresh)
        )
        return jnp.mean(p_values <= 0.1)

    assert 0.08 < jax.vmap(false_alarms)(*rng.normal(size=(2, 400, 39, 3))).mean() < 0.11


@pytest.mark.parametrize("kernel", [kernels.ExpL1, kernels.Gaussian])
def test_shares_add_up_and_blame_the_changed_feature(rng, kernel):
    x = rng.normal(size=(20, 6))
    queries = x[:3] + 0.8 * np.eye(6)[:3]
    posterior = oneclass.fit(kernel(0.5), x)
    shares = oneclass.explain(posterior, queries, "log_explained", steps=64)
    before, after = (oneclass.score(posterior, rows, "log_explained") for rows in (x[:3], queries))
    assert_close(shares, np.eye(6)[:3] * (before - after)[:, None], 0.01)
    check_jit_and_vmap(oneclass.explain, (posterior, queries), (posterior, queries + 1))


@pytest.mark.slow
def test_table_kernel_matches_its_formula(rng):
    x = rng.normal(size=(30, 4)) @ rng.normal(size=(4, 4))
    scaling, kernel = oneclass.design_table(x, whiten=True)
    u = scaling(x)
    gaps, compressed = u[:, None] - u, np.arcsinh(u)[:, None] - np.arcsinh(u)
    joint = np.sqrt(np.einsum("abi,ij,abj->ab", gaps, scaling.precision, gaps))
    distance = np.abs(compressed) @ kernel.weights + kernel.joint * joint
    assert_close(kernel(u), np.exp(-3 * distance))
    assert 0.8 < distance.mean() < 1.1

    def gram(x):
        scaling, kernel = oneclass.design_table(x, whiten=True)
        return kernel(scaling(x))

    check_jit_and_vmap(gram, (x,), (x**3,))
    check_gradient(gram, x)


@pytest.mark.slow
def test_tuning_finds_the_feature_that_matters(rng):
    x, normal, anomalies = rng.normal(size=(40, 12)), *rng.normal(size=(2, 300, 12))
    anomalies[:, 0] += 4
    start = kernels.ExpL1(np.full(12, 0.2))

    def auc(kernel):
        scores = oneclass.score(oneclass.fit(kernel, x), np.vstack([normal, anomalies[5:]]))
        return metrics.roc_auc(np.arange(595) < 300, scores)

    def tune(anomalies):
        return oneclass.tune(start, x, anomalies, kind="log_explained").params

    tuned = tune(anomalies[:5])
    assert np.argmax(tuned.gamma) == 0 and auc(tuned) > auc(start) + 0.05
    check_jit_and_vmap(tune, (anomalies[:5],), (anomalies[5:10],), 1e-4)
    check_gradient(oneclass.separation_loss, start, x, anomalies[:5])
