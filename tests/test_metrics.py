import functools

import jax.numpy as jnp
import numpy as np
import pytest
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
