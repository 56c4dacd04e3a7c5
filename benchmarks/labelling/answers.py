"""Which classes are possible, and whether any is: prediction sets and the answer "unknown"."""

import warnings

import numpy as np
from mapie.classification import CrossConformalClassifier
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks import datasets
from benchmarks.labelling import pools
from benchmarks.report import missed, print_header, print_row
from jaxfew import oneclass

DRAWS = 10


def _five_of_each(y, seed):
    """The examples, and queries with the same number of each class."""
    train, rest = datasets.few_shot_split(y, 5, seed, queries=None)
    each = min(np.bincount(y[rest]).min(), 1000 // (y.max() + 1))
    return train, rest[datasets.few_shot_split(y[rest], each, seed)[0]]


def _table(measure, show, fewest_classes=2):
    warnings.simplefilter("ignore")
    for part in pools.PARTS:
        found = []
        for name, x, y in pools.each_set(part):
            if y.max() + 1 >= fewest_classes:
                found.append(np.mean([measure(name, x, y, seed) for seed in range(DRAWS)], axis=0))
                show(name, found[-1], False)
        show(f"**{part}**", np.mean(found, axis=0), True)


def _sets(name, x, y, seed):
    train, test = _five_of_each(y, seed)
    ours = pools.classifier(name, x[train]).fit(x[train], y[train]).predict_set(x[test], 0.9)
    scale = pools.standardised(name, x[train])
    # MAPIE refuses ten examples at exactly 90%, through rounding.
    peer = CrossConformalClassifier(
        LogisticRegression(max_iter=1000), 0.9 - 1e-9, random_state=seed
    )
    peer.fit_conformalize(scale(x[train]), y[train])
    theirs = peer.predict_set(scale(x[test]))[1][:, :, 0]
    return [
        figure
        for sets in (ours, theirs)
        for figure in (100 * sets[np.arange(len(test)), y[test]].mean(), sets.sum(axis=1).mean())
    ]


def prediction_sets():
    """Prediction sets

    90% sets from five random examples of each class, over ten draws, on the data above. The peer is
    MAPIE's five-fold cross-conformal logistic regression, which also spends no example on
    calibration alone.

    Target: a coverage of 88 to 94%, with sets that are a fifth smaller.
    """

    def show(name, found, is_mean):
        covered, size, their_coverage, their_size = found
        print_row(
            name,
            f"{covered:.1f}{missed(88 <= covered <= 94)}",
            f"{size:.2f}",
            f"{their_coverage:.1f}",
            f"{their_size:.2f}",
            f"{size / their_size:.2f}{missed(not is_mean or size <= 0.8 * their_size)}",
        )

    print_header("Data", "Covered", "Size", "MAPIE: covered", "Size", "Ratio of sizes")
    _table(_sets, show)


def _unseen(name, x, y, seed):
    classes, (train, test) = y.max() + 1, _five_of_each(y, seed)
    known = np.random.default_rng(seed).permutation(classes)[: round(2 * classes / 3)]
    train, queries, is_known = train[np.isin(y[train], known)], x[test], np.isin(y[test], known)
    model = pools.classifier(name, x[train], false_alarm_rate=0.1).fit(x[train], y[train])
    found, state, scale = model.classify(queries), model.state, pools.standardised(name, x[train])
    own = state.classifier
    rows = [own.features(state.examples.columns, each) for each in (x[train], queries)]
    codes = np.unique(y[train], return_inverse=True)[1]
    scores = (
        found.scores,
        state.novelty.score(queries),
        oneclass.familiarity(state.posterior, rows[1]),
        oneclass.null_space_score(own.on_features.kernel, rows[0], codes, len(known), rows[1]),
        found.probabilities.max(axis=1),
        -cdist(scale(queries), scale(x[train])).min(axis=1),
    )
    return [*(roc_auc_score(is_known, each) for each in scores), found.unknown[is_known].mean()]


def unseen_classes():
    """Classes that were never seen

    The AUC for telling two thirds of the classes, with five examples each, from the other third,
    over ten draws. "Default" is the score behind `unknown`. It adds `oneclass.familiarity` to that
    of a detector that ignores the labels. The null space has the classifier's kernel. "Less error"
    compares 1 - AUC with that of the detector alone. "Alarms" is the percentage of known rows that
    are called unknown at a rate of 10%.

    Target: a quarter less error, and a lead over the largest probability and 1-NN.
    """

    def show(name, found, is_mean):
        *areas, alarms = found
        saved = 1 - (1 - areas[0]) / (1 - areas[1])
        met = not is_mean or (saved >= 0.25 and areas[0] > max(areas[-2:]))
        cells = (f"{each:.3f}" for each in areas)
        print_row(name, *cells, f"{saved:.0%}{missed(met)}", f"{100 * alarms:.1f}")

    scores = "Default", "Detector", "Familiarity", "Null space", "Largest probability", "1-NN"
    print_header("Data", *scores, "Less error", "Alarms")
    _table(_unseen, show, fewest_classes=3)
