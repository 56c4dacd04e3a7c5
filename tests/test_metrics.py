import functools

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

from jaxfew import metrics
from tests.checks import assert_close, check_jit_and_vmap

RANKING = [
    (metrics.roc_auc, reference.roc_auc_score),
    (metrics.average_precision, reference.average_precision_score),
]
LABELLING = [
    (functools.partial(metrics.confusion_matrix, classes=4), reference.confusion_matrix),
    (metrics.overall_recognition_rate, reference.accuracy_score),
    (
        functools.partial(metrics.average_recognition_rate, classes=5),
        reference.balanced_accuracy_score,
    ),
]


@pytest.mark.parametrize(
    ("ours", "theirs", "classes"), [(*p, 2) for p in RANKING] + [(*p, 4) for p in LABELLING]
)
def test_metrics_match_scikit_learn_with_ties_and_masks(rng, ours, theirs, classes):
    cases = [
        (*rng.integers([[classes], [4]], size=(2, 60)), rng.random(60) < 0.7) for _ in range(10)
    ]
    for labels, outputs, mask in cases:
        assert_close(ours(labels, outputs), theirs(labels, outputs), 1e-6)
        assert_close(ours(labels, outputs, mask=mask), theirs(labels[mask], outputs[mask]), 1e-6)
    check_jit_and_vmap(lambda a, b, mask: ours(a, b, mask=mask), *cases[:2], 1e-6)


@pytest.mark.parametrize("measure", [metrics.roc_auc, metrics.average_precision])
def test_special_scores_and_labels(measure):
    labels, scores = jnp.array([-1, 1, 1]), jnp.array([-jnp.inf, jnp.inf, jnp.nan])
    assert np.isnan(measure(labels, scores))
    assert measure(labels, scores, jnp.array([True, True, False])) == 1
    assert np.isnan(measure(jnp.zeros(3), jnp.arange(3.0)))


def test_the_log_loss_of_probabilities_is_nan():
    labels, probabilities = np.array([0, 1]), np.array([[0.9, 0.1], [0.0, 1.0]])
    assert np.isnan(metrics.log_loss(labels, probabilities))


@pytest.mark.parametrize(("count", "confidence"), [(2, 0.99), (10, 0.95), (600, 0.9)])
def test_the_interval_of_a_mean_is_scipys(rng, count, confidence):
    values = rng.normal(size=(count, 3))
    mean, half = metrics.mean_interval(values, confidence)
    expected = stats.t.interval(confidence, count - 1, values.mean(axis=0), stats.sem(values))
    np.testing.assert_allclose([mean - half, mean + half], expected, rtol=1e-3, atol=1e-4)


def test_a_confidence_in_percent_gives_no_interval():
    assert np.isnan(metrics.mean_interval(np.array([0.7, 0.8, 0.9]), 95)[1])
