"""GPRegressor beside scikit-learn's regressors, on tables that its prior was not trained on."""

import numpy as np

from benchmarks import datasets
from benchmarks.regression.peers import PEERS, fit_peer
from benchmarks.report import data_folder

DRAWS = {20: 8, 50: 6, 200: 3}


def uci_tables():
    tables = {}
    for path in sorted(data_folder("uci_regression").glob("*.npz")):
        with np.load(path) as file:
            tables[path.stem] = file["X"].astype(float), file["y"].astype(float).ravel()
    return tables


def splits(x, y, rows):
    """Training rows, their targets, and up to 500 other rows with theirs."""
    for seed in range(DRAWS[rows]):
        order = np.random.default_rng([rows, seed]).permutation(len(y))
        train, test = np.split(order, [min(rows, 3 * len(y) // 4)])
        yield x[train], y[train], x[test[:500]], y[test[:500]]


def rmse(predicted, truth):
    return np.sqrt(np.mean((predicted - truth) ** 2))


def peer_errors(name, table, rows):
    """A row for each draw, and a column for each peer."""

    def compute():
        return np.array(
            [
                [rmse(fit_peer(peer, x, y).predict(queries), truth) for peer in PEERS]
                for x, y, queries, truth in splits(*table, rows)
            ]
        )

    return datasets.kept(f"regression-{name}-{rows}", compute)
