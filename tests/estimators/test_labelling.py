"""`suggest`, prediction sets, and the answer "unknown" among many classes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from jaxfew import kernels, store
from jaxfew.errors import InputError
from jaxfew.estimators import (
    DefectDetector,
    FewExamplesWarning,
    ForestClassifier,
    GPClassifier,
    GPRegressor,
    OneClassGP,
    OnImages,
    TransferGP,
)
from jaxfew.estimators.chance import warn_if_continuous
from jaxfew.features import pools
from jaxfew.features.whole_images import PixelEncoder
from tests.pictures import KINDS, cloth, fill_folder, stripes

CENTRES = np.array([[0, 0, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1]])
KEPT = Path(__file__).parent.parent / "store" / "models"


def clusters(rng, counts, gap=8):
    y = np.repeat(np.arange(len(counts)), counts)
    return gap * CENTRES[y] + rng.normal(size=(len(y), 4)), y


def test_before_a_fit_it_covers_the_pool_in_any_units(rng):
    x, y = clusters(rng, [40, 30, 20, 10])
    chosen = GPClassifier().suggest(x, 4)
    assert sorted(y[chosen]) == [0, 1, 2, 3]
    assert GPClassifier().suggest(x * [1e-3, 1, 1e3, 1] + 1e6, 4).tolist() == chosen.tolist()
    x[0, 0] = 1e9
    assert sorted(y[OneClassGP().suggest(x, 4)]) == [0, 1, 2, 3]


def test_a_classifier_finds_a_rare_class_and_repeats_nothing(rng):
    model = GPClassifier().fit(*(known := clusters(rng, [10, 10, 10])))
    x, y = clusters(rng, [33, 33, 33, 1])
    assert 3 in y[model.suggest(x, 4)]
    for seed in range(5):
        rows = np.vstack([known[0], x[:3], x[:3], np.full((2, 4), np.nan)])
        rows = np.random.default_rng(seed).permutation(np.resize(rows, (100, 4)))
        assert sorted(map(tuple, rows[model.suggest(rows, 4)])) == sorted(map(tuple, x[:3]))
    assert model.suggest(known[0]).tolist() == []


@pytest.mark.slow
def test_row_numbers_are_compared_through_a_precomputed_kernel(rng):
    x, y = clusters(rng, [10] * 4)
    order, rows = rng.permutation(40), np.arange(40.0)[:, None]
    model = GPClassifier(kernel=kernels.Precomputed(kernels.Gaussian(0.05)(x[order])))
    assert sorted(y[order][model.suggest(rows, 4)]) == [0, 1, 2, 3]
    known = np.flatnonzero(y[order] < 2)
    assert sorted(y[order][model.fit(rows[known], y[order][known]).suggest(rows, 2)]) == [2, 3]


@pytest.mark.parametrize("count", [0, 2.5, None, 1001])
def test_a_bad_count_is_refused(count):
    with pytest.raises(InputError, match="count must be"):
        GPClassifier().suggest([[1.0]], count)


def test_sets_cover_as_promised_and_grow_with_the_coverage():
    covered = []
    for rng in map(np.random.default_rng, range(20)):
        model, (x, y) = GPClassifier().fit(*clusters(rng, [10] * 3, 2)), clusters(rng, [40] * 3, 2)
        small, large = model.predict_set(x, 0.7), model.predict_set(x)
        assert large.dtype == bool and large.shape == (120, 3) and (small <= large).all()
        covered.append([each[np.arange(120), y].mean() for each in (small, large)])
    np.testing.assert_allclose(np.mean(covered, axis=0), [0.7, 0.9], atol=0.05)
    assert (model.set_params(class_weight={0: 99}).predict_set(x) == large).all()
    with pytest.warns(FewExamplesWarning, match="needs 99 examples"):
        assert model.predict_set(x, 0.99).all()
    with pytest.raises(InputError, match="coverage must be"):
        model.predict_set(x, 90)


@pytest.mark.slow
@pytest.mark.parametrize("inference", ["laplace", "ep"])
def test_sets_and_unknowns_with_other_inference(rng, inference):
    model = GPClassifier(inference, false_alarm_rate=0.1).fit(*clusters(rng, [30] * 2, 2))
    x, y = clusters(rng, [100] * 2, 2)
    assert 0.8 < model.predict_set(x)[np.arange(200), y].mean() < 0.98
    assert np.mean(model.predict(x) == -1) < 0.2 and (model.predict(x + 20) == -1).all()
    assert len(set(model.suggest(x))) == 10


@pytest.mark.slow
@pytest.mark.parametrize("name", ["format1_classifier_ep.model", "format4_classifier.model"])
def test_an_older_model_gives_sets_and_suggestions(name):
    model = store.load(KEPT / name)
    rows = pd.DataFrame({"size": [3.8, 2, -1.6], "mass": [54, 45, 47], "site": ["north"] * 3})
    sets, probabilities = model.predict_set(rows, 0.8), model.predict_proba(rows)
    assert not sets.all() and probabilities[sets].min() > probabilities[~sets].max()
    assert sorted(model.suggest(rows)) == [0, 1, 2] and model.state.familiarity == 0


@pytest.mark.slow
def test_unknown_uses_the_classes_and_keeps_its_rate_for_a_rare_one():
    areas, alarms = [], []
    for rng in map(np.random.default_rng, range(20)):
        x, y = clusters(rng, [22, 22, 9])
        fresh, truth = clusters(rng, [40] * 3)
        x[y == 2, 3] *= 3
        fresh[truth == 2, 3] *= 3
        model = GPClassifier(false_alarm_rate=0.1).fit(x, y)
        alarms.append(np.bincount(truth, model.predict(fresh) == -1) / 40)
        # Halfway between two classes, every single value is ordinary.
        both = np.vstack([fresh[:80], (fresh[:40] + fresh[40:80]) / 2])
        scores = model.classify(both).scores, model.state.novelty.score(both)
        areas.append([roc_auc_score(np.arange(120) < 80, each) for each in scores])
        assert (model.predict(fresh + np.array([0, 0, 1e4, 0])) == -1).all()
    assert (np.mean(alarms, axis=0) < 0.13).all() and np.mean(alarms) > 0.02
    errors = 1 - np.mean(areas, axis=0)
    assert errors[0] < errors[1] / 2


@pytest.mark.slow
def test_a_regressor_narrows_its_intervals_more_than_random_rows_do(rng):
    def fitted(rows):
        known = np.vstack([start, pool[rows]])
        return GPRegressor().fit(known, np.sin(known).sum(axis=1))

    def width(rows):
        return np.diff(fitted(rows).predict_interval(pool)).mean()

    start, pool = rng.uniform(-3, 0, (20, 2)), rng.uniform(-3, 3, (120, 2))
    chosen = fitted([]).suggest(pool, 10)
    assert (pool[chosen] > 0).any(axis=1).all()
    assert width(chosen) < np.mean([width(rng.choice(120, 10, replace=False)) for _ in range(10)])


@pytest.mark.slow
def test_a_detector_asks_once_about_each_group_that_it_flags(rng):
    model, (x, y) = OneClassGP().fit(clusters(rng, [30])[0]), clusters(rng, [100, 6, 6, 6])
    assert sorted(y[model.suggest(x, 3)]) == [1, 2, 3]
    assert not len(model.calibrate(x[100:104]).suggest(x[100:104]))


@pytest.mark.slow
@pytest.mark.parametrize("model", [ForestClassifier(), TransferGP(2, 0)], ids=type)
def test_the_other_table_estimators_ask_about_what_is_new_to_them(rng, model):
    known, labels = clusters(rng, [20, 8, 2])
    x, y = clusters(rng, [50, 0, 10, 10])
    chosen = model.fit(known, labels).suggest(np.vstack([x, known]), 4)
    assert len(set(chosen)) == 4 and chosen.max() < len(x) and 3 in y[chosen]


@pytest.mark.slow
def test_a_defect_detector_asks_about_a_flaw(rng):
    good = [cloth(rng) for _ in range(20)]
    pool = [*good[:2], *(cloth(rng) for _ in range(5)), *[cloth(rng, flaw=(30, 30))] * 2]
    chosen = DefectDetector(features="hog").fit(good).suggest(pool, 9).tolist()
    assert sorted(chosen) == [2, 3, 4, 5, 6, 7] and 7 in chosen[:2]


@pytest.mark.slow
def test_the_features_of_a_pool_are_computed_once(rng, tmp_path, monkeypatch):
    calls, describe = [], PixelEncoder.describe
    monkeypatch.setattr(PixelEncoder, "describe", lambda *a: calls.append(a[1]) or describe(*a))
    (cache := tmp_path / "cache").mkdir()
    monkeypatch.setattr(pools, "private_folder", lambda: cache)
    monkeypatch.setattr(pools, "_latest", {})
    fill_folder(tmp_path / "pool", rng, red=6, blue=6, green=6)
    paths, model = sorted(tmp_path.glob("pool/*/*")), OnImages(GPClassifier(), "pixels")
    first = [paths[each] for each in model.suggest(paths, 3)]
    assert len({each.parent for each in first}) == 3
    model.fit(first, [each.parent.name for each in first])

    def round_():
        calls.clear()
        pools._latest.clear()  # As in a new process.
        return model.suggest(paths, 18).tolist()

    chosen = round_()
    assert len(calls) == 2 and len(chosen) == 15 and not set(first) & {paths[i] for i in chosen}
    paths[chosen[0]].write_bytes(b"damaged")
    with pytest.warns(UserWarning, match="cannot read"):
        assert set(round_()) == set(chosen[1:])
    paths.pop(chosen[0])
    next(cache.iterdir()).write_bytes(b"damaged")
    assert len(round_()) == 14 and len(calls) == 17
    arrays = [stripes(kind, rng) for kind in KINDS]
    assert len(model.suggest(arrays + arrays)) == 4
    assert model.predict_set(arrays, 0.5).shape == (4, 3)


def test_kept_features_are_dropped_when_the_encoder_changes(monkeypatch):
    monkeypatch.setattr(pools, "_latest", {})
    items = list(np.arange(12.0).reshape(6, 2))
    for factor in (1, 2):
        rows = pools.pool_rows(lambda item, by=factor: by * item, items, "kind")
        assert (rows == factor * np.array(items)).all()


@pytest.mark.filterwarnings("error")
def test_a_first_round_that_skips_some_digits_is_not_taken_for_regression():
    digits = np.array([0, 0, 1, 3, 3, 4, 6, 7, 9, 9])
    warn_if_continuous(digits)
    with pytest.warns(UserWarning, match="looks like regression"):
        warn_if_continuous(digits + 0.5)
