"""OneClassGP beside the usual detectors, on tables with real anomalies."""

import warnings
import zlib

import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM

from benchmarks.datasets import alphadigits, anomaly_tables, kept, usps
from benchmarks.report import missed, print_header, print_row
from jaxfew.estimators import OneClassGP

PEERS = "1-NN", "5-NN", "LOF", "Isolation Forest", "One-class SVM", "ECOD"
HIDDEN_TARGET = 3


def splits(name, table, size, hidden, draws):
    """Training rows, queries, and which of the queries are anomalies."""
    x, y = table
    for draw in range(draws):
        rng = np.random.default_rng([zlib.crc32(name.encode()), size, draw])
        normal, anomalies = (rng.permutation(np.flatnonzero(y == label)) for label in (0, 1))
        count = min(size, 2 * len(normal) // 3)
        bad = min(round(hidden * count), len(anomalies) // 2)
        train = rng.permutation(np.append(normal[: count - bad], anomalies[:bad]))
        test = np.append(normal[count : count + 750], anomalies[bad:][-250:])
        yield x[train], x[test], y[test]


def peer_aucs(train, test, novel):
    from pyod.models.ecod import ECOD

    scaler = StandardScaler().fit(train)
    train, test = scaler.transform(train), scaler.transform(test)
    distances, _ = NearestNeighbors(n_neighbors=5).fit(train).kneighbors(test)
    novelty = [
        distances[:, 0],
        distances[:, 4],
        -LocalOutlierFactor(novelty=True).fit(train).score_samples(test),
        -IsolationForest(random_state=0).fit(train).score_samples(test),
        -OneClassSVM().fit(train).score_samples(test),
        ECOD().fit(train).decision_function(test),
    ]
    return [roc_auc_score(novel, each) for each in novelty]


def own_results(train, test, novel):
    model = OneClassGP().fit(train)
    scores = model.score_samples(test)
    alarms = np.mean(scores[novel == 0] < model.offset_)
    return roc_auc_score(novel, -scores), alarms, model.promised_rate_


def over_tables(measure, tables, *setting):
    """For each table, the mean over its draws."""
    return np.array(
        [
            np.mean([measure(*split) for split in splits(name, table, *setting)], axis=0)
            for name, table in tables.items()
        ]
    )


def settings(draws):
    hidden = [(size, share, draws[size]) for share in (0.01, 0.05) for size in list(draws)[1:]]
    return [*((size, 0, count) for size, count in draws.items()), *hidden]


def compare(collection, draws, target, every=1):
    warnings.simplefilter("ignore")
    seen = list(anomaly_tables(collection, "training", "validation").items())[::every]
    parts = {"unseen": anomaly_tables(collection, "test"), "seen": dict(seen)}
    print_header(
        "Tables", "Rows", "Hidden", "jaxfew", *PEERS, "Lead", "Target", "False alarms", "Promised"
    )
    losses = []
    for part, tables in parts.items():
        for setting in settings(draws):
            key = "-".join(map(str, ("peers", collection, part, *setting)))
            peers = kept(key, lambda t=tables, s=setting: over_tables(peer_aucs, t, *s))
            auc, alarms, promised = over_tables(own_results, tables, *setting).T
            leads = 100 * (auc - peers[:, peers.mean(axis=0).argmax()])
            case = f"{len(tables)} {part}", f"{setting[0]:,}", f"{setting[1]:.0%}"
            aim = HIDDEN_TARGET if setting[1] else target
            print_row(
                *case,
                *(f"{each:.3f}" for each in (auc.mean(), *peers.mean(axis=0))),
                f"{leads.mean():.1f} ± {leads.std(ddof=1) / len(leads) ** 0.5:.1f}",
                f"{aim}{missed(leads.mean() >= aim)}",
                *(f"{each.mean():.3f}" for each in (alarms, promised)),
            )
            worst = sorted(zip(leads, tables, strict=True))[:3]
            named = ", ".join(f"{name} ({lead:.1f})" for lead, name in worst if lead < 0)
            losses.append((*case, np.sum(leads < 0), np.sum(leads < -5), named))
    print_header("Tables", "Rows", "Hidden", "Behind on", "By over 5 points", "Largest losses")
    for row in losses:
        print_row(*row)


def oddbench():
    """OddBench

    Mean ROC AUC over the tables. The default prior was not trained on the "unseen" third of them,
    but that third was scored twice: a first prior fell short there, and its successor was then
    chosen on other tables. "Seen" is every eighth of the others. There are two draws of 15 rows
    from each table, and one at the other sizes. "Hidden" is the share of anomalies among the
    training rows, for which at most half of a table's anomalies are used. Each draw scores up to
    750 other normal rows and 250 anomalies. Peers get standardised columns and their default
    settings. The lead is in points over the peer with the best mean, with its standard error over
    the tables. The second table counts the losses to that peer.

    With 5% hidden anomalies the detector **loses**, since those that form a tight cluster look
    like a second kind of normal row. At 15 rows, setting suspects aside costs more false alarms
    than are promised.
    """
    compare("oddbench", {15: 2, 100: 1, 700: 1}, target=4, every=8)


def adbench():
    """ADBench

    As for OddBench, with 8, 3 and 1 draws at the three sizes, and all of the seen tables. A table
    with too few normal rows gives two thirds of them.
    """
    compare("adbench", {15: 8, 100: 3, 1000: 1}, target=2)


def handwriting():
    """Handwriting

    Mean ROC AUC when one of the first ten characters is normal and all others are novel, with two
    draws for each. The prior was trained on none of these sets. `scale="shared"` uses the kernel
    that was designed by hand.
    """
    warnings.simplefilter("ignore")

    def aucs(train, test, novel):
        models = OneClassGP(), OneClassGP(scale="shared")
        novelty = [-each.fit(train).score_samples(test) for each in models]
        novelty.append(NearestNeighbors(n_neighbors=1).fit(train).kneighbors(test)[0][:, 0])
        return [roc_auc_score(novel, each) for each in novelty]

    print_header("Data", "Rows", "jaxfew", '`scale="shared"`', "1-NN on the pixels")
    sets = {"Digits": load_digits(return_X_y=True), "USPS": usps(), "Alphadigits": alphadigits()}
    for name, (x, labels) in sets.items():
        tables = {f"{name} {each}": (x, labels != each) for each in range(10)}
        for size in (15, 100) if np.sum(labels == 0) > 150 else (15,):
            means = over_tables(aucs, tables, size, 0, 2).mean(axis=0)
            print_row(name, size, *(f"{each:.3f}" for each in means))
