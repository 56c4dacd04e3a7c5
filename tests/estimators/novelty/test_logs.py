"""Rows in time order, windows, and drift."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import ks_2samp
from sklearn.datasets import load_iris

from jaxfew import store
from jaxfew.estimators import OneClassGP
from jaxfew.estimators.novelty.timeline import is_ordered
from jaxfew.oneclass import drift, series, windows
from tests.checks import assert_close


def log(rng, rows, coefficient, columns=3):
    noise = rng.normal(size=(rows + 300, columns)) * np.sqrt(1 - coefficient**2)
    return lfilter([1], [1, -coefficient], noise, axis=0)[300:]


def alarms(model, x):
    return np.mean(model.predict(x) == -1)


@pytest.mark.parametrize("coefficient", [0.6, 0.95])
def test_a_log_keeps_its_promise_and_still_catches_faults(rng, coefficient):
    logs = [log(rng, 900, coefficient) for _ in range(12)]
    models = [OneClassGP().fit(x[:300]) for x in logs]
    assert all(model.ordered_ and model.left_out_weights_.sum() < 250 for model in models)
    assert np.mean([alarms(m, x[300:]) for m, x in zip(models, logs, strict=True)]) < 0.08
    assert np.mean([alarms(m, x[300:] + 12) for m, x in zip(models, logs, strict=True)]) > 0.95


def test_a_short_slow_log_promises_less(rng):
    x = log(rng, 100, 0.98)
    assert OneClassGP().fit(x).promised_rate_ > 0.1
    assert OneClassGP(ordered=False).fit(x).promised_rate_ == 0.05


def test_correlation_times_equal_those_of_the_process(rng):
    x = np.hstack([log(rng, 40_000, each, 1) for each in (0, 0.5, 0.9)])
    assert_close(series.correlation_times(series.centred_ranks(x)), np.array([1, 3, 19]), 0.2)


@pytest.mark.parametrize("draw", ["normal", "lognormal", "poisson"])
def test_shuffled_tables_are_not_taken_for_logs(rng, draw):
    for rows in (16, 30, 200, 3000):
        tables = getattr(rng, draw)(size=(50, rows, 8)).astype(float)
        tables[:, :, 0] = rng.random((50, rows)) < 0.02
        tables[:, :, 1][rng.random((50, rows)) < 0.3] = np.nan
        assert not any(map(is_ordered, tables))


def test_sorted_tables_are_not_taken_for_logs(rng):
    x = rng.normal(size=(100, 1)) + 0.3 * rng.normal(size=(100, 3))
    grades = np.column_stack([np.repeat([0, 1, 2], [70, 24, 6]), rng.normal(size=100)])
    assert not is_ordered(x[np.argsort(x[:, 0])]) and not is_ordered(load_iris().data)
    assert not is_ordered(grades + 4 * grades[:, :1] ** 2 * [0, 1])


@pytest.mark.parametrize("noise", [0, 0.2])
@pytest.mark.parametrize("window", [1, 8])
def test_a_trend_is_allowed_for_and_a_jump_is_caught(rng, noise, window, tmp_path):
    x = pd.DataFrame(rng.normal(size=(600, 3)), columns=["wear", "load", "heat"])
    x["wear"] = 0.01 * np.arange(600) + noise * x.wear
    model, later = OneClassGP(window=window).fit(x[:300]), x[300:]
    assert model.trending_ == ["wear"] and alarms(model, later) < 0.1 and not model.drift(later)
    jumped = later.assign(wear=later.wear + 12 * (later.index >= 500))
    assert model.predict(jumped)[200:206].tolist() == [-1] * 6
    assert model.explain(jumped, rows=[200]).argmax() == 0
    assert alarms(model, later.assign(load=later.load + 8)) > 0.95
    store.save(model, tmp_path / "model")
    assert (store.load(tmp_path / "model").score_samples(later) == model.score_samples(later)).all()
    if window == 1:
        alone = [model.score_samples(jumped[row : row + 1])[0] for row in (0, 200, 299)]
        assert_close(model.score_samples(jumped)[[0, 200, 299]], np.array(alone), 1e-5)


def machine(rng, rows, period=20.0):
    swing = np.sin(2 * np.pi * np.arange(rows) / period) + 0.05 * rng.normal(size=rows)
    return np.column_stack([swing, log(rng, rows, 0.5, 2)])


@pytest.mark.slow
def test_a_window_catches_a_stuck_sensor_and_a_changed_rhythm(rng):
    train, usual, fast = machine(rng, 400), machine(rng, 300), machine(rng, 300, 7.3)
    stuck = usual * [1, 0, 1]
    plain, windowed = OneClassGP().fit(train), OneClassGP(window=10).fit(train)
    assert max(alarms(plain, stuck), alarms(plain, fast), alarms(windowed, usual)) < 0.1
    assert min(alarms(windowed, stuck), alarms(windowed, fast)) > 0.9
    assert windowed.explain(stuck)[20:].mean(axis=0).argmax() == 1


def test_each_call_starts_afresh_and_looks_only_back(rng):
    x = log(rng, 1400, 0.8)
    x[100, 0] = 9.9e37
    model, later = OneClassGP(window=10).fit(x[:400]), x[400:]
    scores = model.score_samples(later)
    assert model.suspects_.tolist() == [100] and alarms(model, later) < 0.08
    assert_close(model.score_samples(later[:5]), scores[:5], 1e-5)
    assert_close(model.score_samples(later[50:])[10:], scores[60:], 1e-5)
    assert np.mean([alarms(model, part) for part in np.split(later, 200)]) < 0.08
    assert model.predict(later[:1] + 20) == -1
    later[30, 0] = 9.9e37
    assert_close(model.score_samples(later)[41:], scores[41:], 1e-5)


def test_the_window_equals_rolling_statistics(rng):
    x = log(rng, 50, 0.5, 2)
    window = windows.Window.design(x, 5, np.array([False, True]))
    (means, steps), frame = window(x), pd.DataFrame(x)
    levels, sizes = pd.concat([frame[0], frame[1].diff()], axis=1), frame.diff().abs()
    assert_close(means[5:], (levels.rolling(5).mean() - levels.mean()).to_numpy()[5:])
    relative = (sizes.rolling(4).mean() / sizes.mean()).to_numpy()
    assert_close(steps[5:], np.log(0.98 * relative + 0.02)[5:], 1e-7)


def test_each_group_has_windows_of_its_own(rng):
    x, groups = log(rng, 240, 0.5), np.arange(240) % 4
    model = OneClassGP(window=4).fit(x, groups=groups)
    assert_close(model.score_samples(x + 1, groups)[::4], model.score_samples(x[::4] + 1), 1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 0}, "window must be a count"),
        ({"window": 10}, "needs 40 different training rows, but there are 30"),
        ({"window": 2, "ordered": False}, "needs rows in time order"),
    ],
)
def test_a_bad_window_gets_a_clear_error(rng, options, message):
    with pytest.raises(ValueError, match=message):
        OneClassGP(**options).fit(rng.normal(size=(30, 3)))


def test_shifts_are_kolmogorov_smirnov_statistics(rng):
    a, b = rng.poisson(3, size=(2, 60, 3)) + np.array([0.0, 1])[:, None, None] * [0, 1, -2]
    edges = drift.bin_edges(a)
    counts = drift.count_below(a, edges), sum(drift.count_below(p, edges) for p in np.split(b, 3))
    found = np.maximum(*drift.shifts(*counts, 0, 0, 0.01, 1))
    assert_close(found, ks_2samp(a, b).statistic)


def test_drift_names_the_columns_that_moved(rng):
    def table(rows):
        frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=[*"abc"])
        return frame.assign(c=frame.b + 0.1 * frame.c, site=rng.choice(["x", "y"], rows))

    model, batch = OneClassGP().fit(table(200)), table(300)
    assert model.drift(batch.assign(a=batch.a + 1)).columns == ["a"]
    assert model.drift(batch.assign(site="x")).columns == ["site"]
    assert model.drift(batch.assign(b=np.nan)).columns == ["b"]
    broken = model.drift(batch.assign(c=rng.permutation(batch.c)))
    assert broken and not broken.columns
    batch.loc[:9, "a"] = 50
    assert not model.drift(batch) and not model.drift(batch[:1])


@pytest.mark.parametrize("coefficient", [0, 0.9])
@pytest.mark.slow
def test_batches_without_drift_are_rarely_said_to_drift(rng, coefficient):
    logs = [log(rng, 2300, coefficient) for _ in range(60)]
    said = [
        bool(model.drift(x[300 : 300 + rows]))
        for x in logs
        for model in [OneClassGP().fit(x[:300])]
        for rows in (10, 100, 2000)
    ]
    assert np.mean(said) <= 0.01


ROW = np.arange(600)
CLIMBING = {
    "hour meter": lambda rng: 100 + ROW // 60,
    "coarse trend": lambda rng: np.round(ROW / 100 + 0.1 * rng.normal(size=600)),
    "counter that pauses": lambda rng: np.cumsum(ROW // 50 % 2 * rng.random(600)),
    "event counter": lambda rng: np.cumsum(rng.random(600) < 0.05),
    "long gaps": lambda rng: np.where(ROW % 100 < 30, np.nan, ROW / 50 + rng.normal(size=600)),
    "slow sensor": lambda rng: np.where(ROW % 5, np.nan, ROW / 50 + rng.normal(size=600)),
}


@pytest.mark.parametrize("column", CLIMBING)
def test_steps_and_gaps_do_not_hide_a_trend(rng, column):
    logs = [np.column_stack([CLIMBING[column](rng), rng.normal(size=(600, 2))]) for _ in range(6)]
    assert np.mean([alarms(OneClassGP().fit(x[:300]), x[300:]) for x in logs]) < 0.08


SETTLED = {
    "two cycles": 20 + 10 * np.sin(2 * np.pi * ROW / 144),
    "three cycles": 20 + 10 * np.sin(2 * np.pi * ROW / 96),
    "warm-up": 60 - 40 * np.exp(-ROW / 30),
    "on and off": ROW // 50 % 2 * 20,
}


@pytest.mark.parametrize("window", [1, 10])
@pytest.mark.parametrize("column", SETTLED)
def test_a_cycle_or_a_warm_up_leaves_no_room_for_a_fault(rng, column, window):
    x = rng.normal(size=(600, 3))
    x[:, 0] = SETTLED[column] + 0.3 * x[:, 0]
    model = OneClassGP(window=window).fit(x[:300])
    fault = np.array([35 if window == 1 else 50, 0, 0])  # A window adds columns, which dilute it.
    assert alarms(model, x[300:]) < 0.1 and alarms(model, x[300:] + fault) > 0.9
