import dataclasses

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from jaxfew import store
from jaxfew.estimators import TransferGP


class OnTwoClasses(TransferGP):
    """The checks give two labels. The commoner one becomes the background, and a task is added."""

    def _fit(self, examples, target):
        labels, counts = np.unique(examples.labels, return_counts=True)
        if len(labels) < 2:
            return super()._fit(examples, target)
        task = "~" if labels.dtype.kind == "U" else 99
        rows = np.vstack([examples.values, examples.values[:1] + 50])
        examples = dataclasses.replace(
            examples, values=rows, labels=np.append(examples.labels, task)
        )
        roles = labels[np.argsort(counts, kind="stable")[[0, -1]]].tolist()
        return TransferGP(*roles)._fit(examples, roles[0])


@pytest.mark.slow
def test_scikit_learns_checks_without_a_background():
    check_estimator(TransferGP(), on_skip=None)


@pytest.mark.slow
def test_scikit_learns_checks_with_a_background():
    expected = {"check_classifier_not_supporting_multiclass": "further labels are support tasks"}
    check_estimator(OnTwoClasses(background=0), expected_failed_checks=expected, on_skip=None)


def threes(rng, examples):
    """Threes are new. Older threes, eights and sevens support; other digits are the background."""
    x, digits = load_digits(return_X_y=True)
    order = rng.permutation(len(x))
    x, digits = x[order], digits[order]
    new, rest = np.flatnonzero(digits == 3), np.flatnonzero(~np.isin(digits, [3, 7, 8]))
    parts = {"new": new[:examples], "other": rest[:200], "old": new[20:50]}
    parts |= {str(digit): np.flatnonzero(digits == digit)[:30] for digit in (7, 8)}
    labels = np.repeat(list(parts), [len(rows) for rows in parts.values()])
    return x[np.concatenate(list(parts.values()))], labels, x[new[50:]], x[rest[200:]]


@pytest.mark.slow
def test_one_positive_against_200_gives_usable_decisions(rng, tmp_path):
    x, y, positives, negatives = threes(rng, 1)
    model = TransferGP(background="other").fit(x, y)
    assert model.tasks_[model.weight_.argmax()] == "old" and model.gain_ is None
    assert np.mean(model.predict(positives) == "new") > 0.9
    assert np.mean(model.predict(negatives) == "new") < 0.1
    assert (
        model.predict_proba(positives)[:, 0].mean()
        > 0.85
        > 0.15
        > model.predict_proba(negatives)[:, 0].mean()
    )
    store.save(model, tmp_path / "model")
    assert (store.load(tmp_path / "model").predict_proba(x) == model.predict_proba(x)).all()


@pytest.mark.slow
def test_copies_in_the_support_claim_no_gain(rng):
    x, y, *_ = threes(rng, 3)
    x, y = x[y != "old"], y[y != "old"]
    honest = TransferGP("new", "other").fit(x, y)
    leaky = clone(honest).partial_fit(x, y).partial_fit(x[:3], ["7"] * 3)
    assert leaky.n_shared_ == 3 and abs(leaky.gain_ - honest.gain_) < 0.01


@pytest.mark.slow
def test_a_new_instrument_borrows_from_one_like_it(rng):
    x = rng.normal(size=(125, 4)) + np.repeat([0, 0.2, 8], [5, 60, 60])[:, None]
    model = TransferGP().fit(x, np.repeat([0, 1, 2], [5, 60, 60]))
    assert model.weight_[0] > 0.9 and model.gain_ > 0.3 and model.promised_rate_ == 1 / 6
    assert np.mean(model.predict(rng.normal(size=(100, 4))) == 1) > 0.5
    assert (model.predict(x[65:]) == -1).all()


@pytest.mark.slow
def test_similarity_preselects_and_reports_unknown_names(rng):
    x, y, *_ = threes(rng, 1)
    with pytest.warns(UserWarning, match=r"\['old'\]; they stay"):
        model = TransferGP("new", "other", similarity={"7": 0.1, "8": 0.9}, n_candidates=1).fit(
            x, y
        )
    assert model.tasks_.tolist() == ["8", "old"]
    assert model.set_params(similarity=np.tile([5, 1, 0, 2, 9], (5, 1))).fit(x, y).tasks_ == ["7"]


@pytest.mark.slow
def test_pipelines_frames_and_grid_search(rng):
    x, y, *_ = threes(rng, 4)
    pipeline = make_pipeline(StandardScaler(), TransferGP("new", "other"))
    search = GridSearchCV(pipeline, {"transfergp__noise": [0.02, 0.1]}, cv=2, refit=False)
    assert search.fit(pd.DataFrame(x[:, 16:48]), y).best_score_ > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "z"}, "target must be"),
        ({"background": "b"}, "no support task"),
        ({"best": 0}, "best must"),
    ],
)
def test_bad_input_gets_a_clear_error(options, message):
    with pytest.raises(ValueError, match=message):
        TransferGP(**options).fit([[0], [1], [2]], ["a", "b", "b"])


@pytest.mark.slow
def test_classes_are_sorted_and_a_strange_row_is_not_the_target(rng):
    x, y, positives, negatives = threes(rng, 1)
    model = TransferGP("new", "other").fit(x, y)
    rows = np.vstack([positives[:9], negatives[:9], 16 * rng.integers(2, size=(9, 64))])
    answers = model.predict(rows)
    assert model.classes_.tolist() == ["new", "other"] and (answers[18:] == "other").all()
    assert (model.classes_[model.predict_proba(rows).argmax(axis=1)] == answers).all()
    assert ((model.decision_function(rows) > 0) == (answers == "other")).all()
