"""OneClassGP beside the usual detectors on ADBench, trained on normal rows only."""

import warnings
from collections import defaultdict

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM

from benchmarks.report import data_folder, print_header, print_row
from jaxfew.estimators import OneClassGP

DRAWS = {15: 20, 100: 8, 1000: 3}


def splits(path, size):
    """A table with too few normal rows gives two thirds of them."""
    with np.load(path) as table:
        x, y = table["X"].astype(float), table["y"]
    for seed in range(DRAWS[size]):
        rng = np.random.default_rng(seed)
        normal, anomalies = (rng.permutation(np.flatnonzero(y == label)) for label in (0, 1))
        count = min(size, 2 * len(normal) // 3)
        test = np.concatenate([normal[count : count + 1000], anomalies[:500]])
        yield x[normal[:count]], x[test], y[test]


def peer_novelty(train, test):
    from pyod.models.ecod import ECOD

    scaler = StandardScaler().fit(train)
    train, test = scaler.transform(train), scaler.transform(test)
    distances, _ = NearestNeighbors(n_neighbors=5).fit(train).kneighbors(test)
    return {
        "1-NN": distances[:, 0],
        "5-NN": distances[:, 4],
        "LOF": -LocalOutlierFactor(novelty=True).fit(train).score_samples(test),
        "Isolation Forest": -IsolationForest(random_state=0).fit(train).score_samples(test),
        "One-class SVM": -OneClassSVM().fit(train).score_samples(test),
        "ECOD": ECOD().fit(train).decision_function(test),
    }


def measure(path, size):
    results = defaultdict(list)
    for train, test, novel in splits(path, size):
        model = OneClassGP().fit(train)
        scores = model.score_samples(test)
        for name, novelty in ({"jaxfew": -scores} | peer_novelty(train, test)).items():
            results[name].append(roc_auc_score(novel, novelty))
        results["False alarms"].append(np.mean(scores[novel == 0] < model.offset_))
        results["Promised"].append(model.promised_rate_)
    return {name: np.mean(values) for name, values in results.items()}


def adbench():
    """ADBench

    Mean ROC AUC over the tables, trained on normal rows only, with 20, 8 and 3 draws at the three
    sizes. A table with too few normal rows gives two thirds of them. Each draw scores up to 1,000
    other normal rows and 500 anomalies. Peers get standardised columns and their default settings.
    The default kernel was chosen on 15 of these tables, with other draws; "unseen" is the other 14.
    "Most false alarms" is the worst table's mean.
    """
    warnings.simplefilter("ignore")
    paths = sorted(data_folder("adbench").glob("*.npz"), key=lambda p: int(p.name.split("_")[0]))
    for size in DRAWS:
        tables = [measure(path, size) for path in paths]
        if size == min(DRAWS):
            print_header("Rows", "Tables", *tables[0], "Most false alarms")
        # The defaults were chosen on every second table, starting with the first.
        for name, part in (("all", tables), ("unseen", tables[1::2])):
            means = (f"{np.mean([table[key] for table in part]):.3f}" for key in part[0])
            worst = max(table["False alarms"] for table in part)
            print_row(size, f"{len(part)}, {name}", *means, f"{worst:.3f}")
