"""How many labels `suggest` saves, beside other ways to choose them."""

import itertools
import warnings

import numpy as np
from scipy.spatial.distance import cdist
from skactiveml.pool import TypiClust

from benchmarks.labelling import pools
from benchmarks.report import missed, print_header, print_row

DRAWS = 5
_MOST_ROUNDS = 20


class Labelling:
    """One draw of a pool, of which as many rows are labelled in each round as there are classes."""

    def __init__(self, name, x, y, strategy, seed):
        self.name, self.x, self.y, self.strategy, self.seed = name, x, y, strategy, seed
        self.count, self.known, self._model = int(y.max()) + 1, np.empty(0, int), None

    @property
    def free(self):
        return np.setdiff1d(np.arange(len(self.y)), self.known)

    @property
    def model(self):
        if self._model is None:
            self._model = pools.classifier(
                self.name, self.x[self.known if len(self.known) else ...]
            )
            if len(self.known):
                self._model.fit(self.x[self.known], self.y[self.known])
        return self._model

    def advance(self):
        self.known, self._model = np.append(self.known, self.strategy(self)), None


def suggested(run):
    return run.model.suggest(run.x, run.count)


def at_random(run):
    return np.random.default_rng([run.seed, len(run.known)]).permutation(run.free)[: run.count]


def smallest_margin(run):
    if len(set(run.y[run.known])) < 2:
        return at_random(run)
    best = np.sort(run.model.predict_proba(run.x), axis=1)[run.free]
    return run.free[np.argsort(best[:, -1] - best[:, -2])[: run.count]]


def k_centre(run):
    rows, chosen = pools.standardised(run.name, run.x)(run.x), list(run.known) or [0]
    distances = cdist(rows, rows[chosen]).min(axis=1)
    while len(chosen) < len(run.known) + run.count:
        chosen.append(distances.argmax())
        distances = np.minimum(distances, cdist(rows, rows[chosen[-1:]])[:, 0])
    return chosen[len(run.known) :]


def typical(run):
    labels = np.where(np.isin(np.arange(len(run.y)), run.known), run.y, np.nan)
    rows = pools.standardised(run.name, run.x)(run.x)
    return TypiClust(random_state=run.seed).query(rows, labels, batch_size=run.count)


PEERS = {"Margin": smallest_margin, "k-centre": k_centre, "TypiClust": typical}


def _rounds(name, x, y, strategy):
    """After each round, a function that averages a measure over the draws."""
    splits = [pools.split(y, seed) for seed in range(DRAWS)]
    runs = [Labelling(name, x[p], y[p], strategy, seed) for seed, (p, _) in enumerate(splits)]

    def mean(measure):
        pairs = zip(runs, splits, strict=True)
        return 100 * np.mean([measure(run.model, x[rest], y[rest]) for run, (_, rest) in pairs])

    for run in runs:
        run.count = int(y.max()) + 1
    for _ in range(min(len(splits[0][0]) // runs[0].count, _MOST_ROUNDS)):
        for run in runs:
            run.advance()
        yield mean


def _accuracy(model, x, y):
    return model.score(x, y)


def _coverage(model, x, y):
    return (model.predict_set(x, 0.9) & (model.classes_ == y[:, None])).any(axis=1).mean()


def _accuracies(rounds, wanted):
    found = enumerate(itertools.islice(rounds, max(wanted)), 1)
    found = {number: mean(_accuracy) for number, mean in found if number in wanted}
    return [found.get(each, np.nan) for each in wanted]


def _compare(name, x, y):
    """The accuracies at 2 and 5 a class for each strategy, the share of labels, and coverage."""
    *random, goal = _accuracies(_rounds(name, x, y, at_random), (2, 5, 10))
    curve = [0.0]
    for mean in _rounds(name, x, y, suggested):
        curve.append(mean(_accuracy))
        if len(curve) == 6:
            coverage = mean(_coverage)
        if len(curve) >= 6 and not max(curve) < goal:
            break
    needed = np.nan if np.isnan(goal) else len(curve) - 1
    if max(curve) >= goal:
        first = np.argmax(np.array(curve) >= goal)
        needed = max(first - (curve[first] - goal) / (curve[first] - curve[first - 1]), 1)
    peers = [_accuracies(_rounds(name, x, y, each), (2, 5)) for each in PEERS.values()]
    return np.array([[curve[2], curve[5]], random, *peers]), needed / 10, coverage


def labels_saved():
    """Labels saved

    Accuracy in percent at 2 / 5 labels a class, over five draws of a pool of up to 1,000 rows. Each
    round labels as many rows as there are classes, starting from none, and every strategy gets the
    same `GPClassifier`. Photos have DINOv2 features: every second class of the groceries, and 30 of
    every fifth Caltech class. The defaults were chosen on the first part, and the second was run
    after that.

    "Labels" is the share of its labels with which `suggest` reaches the mean accuracy that random
    labelling has at 10 a class. It stops at 2, and the groceries are too few. "Lead" is over the
    peer that is best on that line. "Covered" is what 90% sets hold after 5 suggestions a class.

    Target: half of the labels on average, at most 1 on each set, and a lead of 3 points on average.
    """
    warnings.simplefilter("ignore")
    print_header("Data", "suggest", "Random", *PEERS, "Lead", "Labels", "Covered")

    def show(name, table, share, coverage, is_mean=False):
        lead = table[0] - table[2:].max(axis=0)
        print_row(
            name,
            *("{:.1f} / {:.1f}".format(*each) for each in table),
            "{:+.1f} / {:+.1f}".format(*lead) + missed(not is_mean or lead.min() >= 3),
            "" if np.isnan(share) else f"{share:.2f}{missed(share <= (0.5 if is_mean else 1))}",
            f"{coverage:.1f}",
        )

    for part in pools.PARTS:
        found = []
        for name, x, y in pools.each_set(part):
            found.append(_compare(name, x, y))
            show(name, *found[-1])
        means = (np.nanmean(each, axis=0) for each in zip(*found, strict=True))
        show(f"**{part}**", *means, is_mean=True)


def _with_rare_classes(y, rng):
    classes = rng.permutation(y.max() + 1)
    rare = classes[: round(len(classes) / 3)]
    common = rng.permutation(np.flatnonzero(~np.isin(y, rare)))
    each = min(1000, int(len(common) / (1 - len(rare) / 100))) // 100
    few = [rng.permutation(np.flatnonzero(y == label))[:each] for label in rare]
    return rng.permutation(np.concatenate([*few, common[: (100 - len(rare)) * each]]))


def _until_all_are_met(labels):
    return np.unique(labels, return_index=True)[1].max() + 1


def classes_met():
    """Labels until every class is met

    A third of the classes are 1% of the pool each. The figures are means over five pools, with 100
    random orders of each. `suggest` starts from no model, and is fitted again after as many labels
    as there are classes. Sets with two classes are left out, and so are the groceries, whose every
    class is about 2% of the pool.

    Target: half of the labels that random order needs.
    """
    warnings.simplefilter("ignore")
    print_header("Data", "Classes", "suggest", "Random", "Share")
    for part in pools.PARTS:
        shares = []
        for name, x, y in pools.each_set(part):
            if y.max() < 2 or name == "Groceries":
                continue
            ours, random = [], []
            for seed in range(DRAWS):
                rows = _with_rare_classes(y, rng := np.random.default_rng(seed))
                run = Labelling(name, x[rows], y[rows], suggested, seed)
                while set(run.y[run.known]) != set(run.y):
                    before = len(run.known)
                    run.advance()
                    if len(run.known) == before:  # Only copies of known rows are left.
                        run.known = np.append(run.known, run.free)
                ours.append(_until_all_are_met(run.y[run.known]))
                random += [_until_all_are_met(rng.permutation(run.y)) for _ in range(100)]
            shares.append(np.mean(ours) / np.mean(random))
            counts = (f"{np.mean(each):.0f}" for each in (ours, random))
            print_row(name, y.max() + 1, *counts, f"{shares[-1]:.2f}")
        print_row(
            f"**{part}**", "", "", "", f"{np.mean(shares):.2f}{missed(np.mean(shares) <= 0.5)}"
        )
