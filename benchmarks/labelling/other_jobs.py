"""What suggestions gain a regressor and a detector."""

import warnings

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks import datasets
from benchmarks.report import data_folder, print_header, print_row
from jaxfew.estimators import GPRegressor, OneClassGP

DRAWS, _TABLES, _LABELS = 5, 5, 10


def _regression(x, y, rng):
    known, pool, test = np.split(rng.permutation(len(y))[:1020], [20, min(len(y), 1020) // 2])

    def judged(chosen):
        model = GPRegressor().fit(x[rows := np.append(known, pool[chosen])], y[rows])
        error = np.mean((model.predict(x[test]) - y[test]) ** 2) ** 0.5
        low, high = model.predict_interval(x[test]).T
        inside = np.mean((low <= y[test]) & (y[test] <= high))
        return error / y.std(), np.mean(high - low) / y.std(), inside

    chosen = GPRegressor().fit(x[known], y[known]).suggest(x[pool], _LABELS)
    return judged(chosen), judged(rng.choice(len(pool), _LABELS, replace=False))


def _detection(x, y, rng):
    known = rng.permutation(np.flatnonzero(y == 0))[:20]
    pool, test = np.array_split(rng.permutation(np.delete(np.arange(len(y)), known)), 2)

    def judged(chosen):
        model, rows = OneClassGP(ordered=False).fit(x[known]), pool[chosen]
        if len(normal := rows[y[rows] == 0]):
            model.partial_fit(x[normal], confirmed=True)
        if len(novel := rows[y[rows] == 1]):
            model.calibrate(x[novel])
        flagged = model.predict(x[test]) < 0
        area = roc_auc_score(y[test], -model.score_samples(x[test]))
        return area, flagged[y[test] == 1].mean(), flagged[y[test] == 0].mean()

    chosen = OneClassGP(ordered=False).fit(x[known]).suggest(x[pool], _LABELS)
    return judged(chosen), judged(rng.choice(len(pool), _LABELS, replace=False))


def _show(title, measures, tables, compare):
    def cells(found):
        return (" / ".join(f"{value:.3f}" for value in each) for each in found)

    print_header(title, f"suggest: {measures}", "Random")
    means = []
    for name, table in tables.items():
        draws = [compare(*table, np.random.default_rng(seed)) for seed in range(DRAWS)]
        means.append(np.mean(draws, axis=0))
        print_row(name, *cells(means[-1]))
    print_row("**Mean**", *cells(np.mean(means, axis=0)))


def other_suggestions():
    """Suggestions for a regressor and a detector

    A model of 20 random examples gets ten more labels, over five draws. Errors and the widths of
    90% intervals are in deviations of the target. The detector confirms the normal rows among the
    ten, and is calibrated on the anomalies. The tables are the first five of the third that was set
    aside in each collection, and no default was tuned for these two jobs.
    """
    warnings.simplefilter("ignore")
    folder = data_folder("uci_regression")
    names = sorted(datasets.split_names(path.stem for path in folder.glob("*.npz"))["test"])
    files = {name: np.load(folder / f"{name}.npz") for name in names[:_TABLES]}
    tables = {name: (own["X"], own["y"].ravel()) for name, own in files.items()}
    _show("Regression", "RMSE / width / covered", tables, _regression)
    tables = dict(list(datasets.anomaly_tables("oddbench", "test").items())[:_TABLES])
    _show("Detection", "AUC / caught / false alarms", tables, _detection)
