"""Whether the false-alarm rate holds, and faults are still caught, on untidy training data."""

import copy
import warnings
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.defects.samples import Remembering, draw
from benchmarks.report import data_folder, missed, print_header, print_row
from jaxfew.estimators import OneClassGP
from jaxfew.readers import find_images

SIZES = 30, 100, 1000
COEFFICIENTS = 0.5, 0.8, 0.9, 0.95, 0.98
WINDOW = 10
HELD_OUT_PRODUCTS = "cookie", "screw", "weld"
warnings.simplefilter("ignore")


def _with_gaps(frame, rng, columns=None):
    chosen = frame.columns if columns is None else columns
    return frame.assign(**{c: frame[c].mask(rng.random(len(frame)) < 0.1) for c in chosen})


def _wild(train, tests, rng):
    train, column = train.copy(), rng.integers(train.shape[1])
    size = rng.choice([1e2, 1e6, 9.9e37]) * (train.iloc[:, column].abs().max() + 1)
    train.iloc[rng.integers(len(train)), column] = size
    return train, tests


def _no_readings(train, tests, rng):
    train = train.copy()
    train.iloc[rng.integers(len(train))] = np.nan
    return train, tests


FAULTS = {
    "Clean": (lambda train, tests, rng: (train, tests), 0.06, 0),
    "Every row twice": (lambda train, tests, rng: (pd.concat([train] * 2), tests), 0.065, 0.9),
    "10% of cells empty": (
        lambda train, tests, rng: (_with_gaps(train, rng), tests),
        0.065,
        0.9,
    ),
    "One wild cell": (_wild, 0.065, 0.95),
    "One row without readings": (_no_readings, 0.065, 0.95),
}


def _tables():
    """Each with whether it was held out, the narrowest first so that they share compiled code."""
    paths = [p for name in ("oddbench", "adbench") for p in sorted(data_folder(name).glob("*.npz"))]
    found = []
    for number, path in enumerate(paths):
        with np.load(path) as table:
            found.append((number, table["X"].astype(float), table["y"]))
    return sorted(found, key=lambda each: each[1].shape[1])


def _rates(train, tests):
    model = OneClassGP().fit(train)
    return [np.mean(model.predict(each) < 0) for each in tests]


def _measure_table(x, y, size, seed, faults):
    """False alarms and catches for each fault, and last with empty and full categories."""
    rng, frame = np.random.default_rng(seed), pd.DataFrame(x).add_prefix("x")
    normal = rng.permutation(np.flatnonzero(y == 0))
    count = min(size, 2 * len(normal) // 3)
    train = frame.iloc[normal[:count]]
    tests = [frame.iloc[normal[count:][:500]], frame[y == 1][:200]]
    results = [_rates(*FAULTS[name][0](train, tests, rng)) for name in faults]
    coarse = [c for c in frame if 2 <= frame[c].nunique() <= 5][:4]
    if not coarse or len(faults) == 1:
        return [*results, *[[np.nan] * 2] * 2]
    train, *tests = (f.astype(dict.fromkeys(coarse, "category")) for f in (train, *tests))
    holey, *new = (_with_gaps(each, rng, coarse) for each in (train, *tests))
    return [*results, _rates(holey, new), _rates(train, tests)]


def measure_tables(size, faults=tuple(FAULTS)):
    """The results for the tables that were tuned on, and for the others."""
    parts = [], []
    for number, x, y in _tables():
        if size < 1000 or number % 4 == 0:
            parts[number % 3 == 2].append(_measure_table(x, y, size, number, faults))
        maps = Path("/proc/self/maps")
        if maps.exists() and maps.read_bytes().count(b"\n") > 40_000:
            jax.clear_caches()
    return [np.nanmean(part, axis=0) for part in parts]


def untidy_tables():
    """Untidy tables

    False alarms at a promised 5%, and the share of anomalies caught, as means over the 510 tables
    of OddBench and ADBench with one draw each; at 1,000 rows, over every fourth table. Each draw
    scores up to 500 other normal rows and 200 anomalies. The faults are in the training rows. For
    empty categories, up to four columns with at most five values become categories, in the tables
    that have any, and new rows have gaps too. "Of clean" compares the catches with those from the
    same rows without the fault. Every third table was held out while the rules were chosen; the
    prior has a split of its own, and was trained on two thirds of both parts.
    """
    measures = "False alarms", "Caught", "Of clean"
    print_header("Rows", "Training data", *measures, *(f"{each}, held out" for each in measures))
    for size in SIZES:
        parts = measure_tables(size)
        targets = {name: (each[1:], 0) for name, each in FAULTS.items()}
        targets["10% of categories empty"] = (0.065, 0.9), -1
        for index, (name, ((most, least), clean)) in enumerate(targets.items()):
            cells = []
            for part in parts:
                (alarms, caught), share = part[index], part[index, 1] / part[clean, 1]
                cells += [f"{alarms:.1%}{missed(alarms <= most)}", f"{caught:.1%}"]
                cells += [f"{share:.0%}{missed(share >= least)}"]
            print_row(f"{size:,}", name, *cells)


def autoregressive_logs():
    """Autoregressive logs

    Five AR(1) columns with variance 1, as means over 100 logs with other seeds than those that the
    rules were chosen on. Each model scores the next 1,000 rows as they are, and again with 6 added
    to one column.

    Target: at most 8% false alarms, or the promised rate if that is higher.
    """
    print_header("Rows", "Coefficient", "Promised", "False alarms", "Shift caught", "Said to drift")
    for size in (100, 300, 1000):
        for coefficient in COEFFICIENTS:
            results = []
            for seed in range(1000, 1100):
                noise = np.random.default_rng(seed).normal(size=(size + 1500, 5))
                log = lfilter([np.sqrt(1 - coefficient**2)], [1, -coefficient], noise, axis=0)[500:]
                model, later = OneClassGP().fit(log[:size]), log[size:]
                flagged = [np.mean(model.predict(later + k * np.eye(5)[0]) < 0) for k in (0, 6)]
                results.append([model.promised_rate_, *flagged, bool(model.drift(later))])
            promised, alarms, caught, drift = np.mean(results, axis=0)
            verdict = f"{alarms:.1%}{missed(alarms <= max(0.08, promised))}"
            drifting = f"{drift:.0%}{missed(drift <= 0.01)}"
            print_row(
                f"{size:,}", coefficient, f"{promised:.1%}", verdict, f"{caught:.0%}", drifting
            )


def skab():
    """A pump's sensors

    SKAB, trained on the first 400 rows of each run. F1 and false alarms are pooled over the rest of
    the faulty runs, as on its leaderboard, whose best is F1 .78 at 13.6% on a larger set of runs.
    Every third faulty run was held out while the rules were chosen. The fault-free run was not.
    Its sensors drift, so the second figure repeats the test from every 600th row.
    """
    free, *runs = (pd.read_csv(p, sep=";") for p in sorted(data_folder("skab").glob("*.csv")))
    sensors = free.columns[1:]

    def flags(run, window):
        return OneClassGP(window=window).fit(run[sensors][:400]).predict(run[sensors][400:]) < 0

    print_header(
        "Window", "False alarms on the next 400 fault-free rows", "Mean of 14 such stretches"
    )
    for window in (1, WINDOW):
        rates = [flags(free[start : start + 800], window).mean() for start in range(0, 8400, 600)]
        print_row(window, f"{rates[0]:.1%}{missed(rates[0] <= 0.12)}", f"{np.mean(rates):.1%}")
    print_header("Window", "Faulty runs", "F1", "False alarms")
    for window in (1, 5, WINDOW, 20):
        pairs = [np.stack([run.anomaly[400:] > 0, flags(run, window)]) for run in runs]
        for name, part in (("all 20", pairs), ("6 held out", pairs[2::3])):
            truth, flagged = np.hstack(part)
            f1 = 2 * np.sum(truth & flagged) / (truth.sum() + flagged.sum())
            alarms, free_of_target = flagged[~truth].mean(), window == 1
            verdicts = (
                missed(free_of_target or f1 >= 0.82),
                missed(free_of_target or alarms <= 0.15),
            )
            print_row(window, name, f"{f1:.3f}{verdicts[0]}", f"{alarms:.1%}{verdicts[1]}")


def _measure_product(folder, seed):
    test = find_images(folder / "test")
    good = draw([path for path in test if path.parent.name == "good"], 30, 0)
    flawed = draw([path for path in test if path.parent.name != "good"], 31, 0)
    train, half = draw(find_images(folder / "train"), 10, seed), len(good) // 2
    line, good = (good[:half], good[half:])[:: (-1) ** seed]
    model = Remembering().fit(train)
    flagged = [path for path, verdict in zip(line, model.predict(line), strict=True) if verdict < 0]
    scores = model.score_samples(flawed)
    mistake = np.argsort(scores)[len(flawed) // 4]
    mistaken = copy.copy(model).partial_fit([flawed.pop(mistake)])
    scores = np.append(model.score_samples(good), np.delete(scores, mistake))

    def rates(each):
        alarms = (scores if each is model else each.score_samples(good + flawed)) < each.offset_
        return [each.promised_rate_, alarms[: len(good)].mean(), alarms[len(good) :].mean()]

    confirmed = copy.copy(model).partial_fit(flagged, confirmed=True) if flagged else model
    return list(map(rates, (model, confirmed, mistaken)))


def corrected_products():
    """Corrections to defect models

    Ten good images of each of eight products and of the tiles, over four draws. Up to 30 good test
    images are halved: the false alarms among one half are added with `confirmed=True`, and the
    other half measures the rate. The photo that is added by mistake is the one at the most novel
    quartile of 31 flawed ones, and the other 30 measure the catches. The cookie, the screw and the
    weld were held out while the level for suspects was chosen. The rule for photos that are added
    on their own came after a first look at them, so they are not independent of it. These figures
    are those of the detector of version 0.4.0, and have not been measured again.
    """
    folders = [*sorted(data_folder("products").iterdir()), data_folder("magnetic_tile")]
    parts = [], []
    for folder in folders:
        parts[folder.name in HELD_OUT_PRODUCTS].extend(
            _measure_product(folder, s) for s in range(4)
        )
        Remembering.known.clear()
    print_header("Products", "Training images", "Promised", "False alarms", "Caught", "Of clean")
    cases = "Ten good ones", "False alarms confirmed", "One flawed photo added"
    for name, part in (("all 9", parts[0] + parts[1]), ("3 held out", parts[1])):
        means = np.mean(part, axis=0)
        for case, (promised, alarms, caught) in zip(cases, means, strict=True):
            share = caught / means[0, 2]
            verdicts = missed(alarms <= promised + 0.02), missed(share >= 0.9)
            cells = f"{alarms:.1%}{verdicts[0]}", f"{caught:.1%}", f"{share:.0%}{verdicts[1]}"
            print_row(name, case, f"{promised:.1%}", *cells)
