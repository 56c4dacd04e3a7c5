"""Forests beside scikit-learn's on all cores, and `constrained_map` beside a root finder."""

import jax
import numpy as np
from scipy.optimize import brentq
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from benchmarks import datasets
from benchmarks.report import print_header, print_row
from benchmarks.timing import HEADER, agree, best_time, compare, duration, time_peers
from jaxfew import forest
from jaxfew.estimators import ForestClassifier


def visual_words():
    """30 and 200 rows of 1,500 sparse binary features, as in thesis 5.2, but synthetic."""
    rng = np.random.default_rng(1)
    labels = (np.arange(4230) % 230 < 30).astype(int)
    rates = rng.beta(0.6, 3, 1500)
    rates = np.stack([rates, np.where(rng.random(1500) < 0.2, rng.beta(0.6, 2, 1500), rates)])
    return (rng.random((4230, 1500)) < rates[labels]).astype(float), labels


def race(name, x, labels, count, grow_target):
    train, queries, truth = (x[:count], labels[:count]), x[count:], labels[count:]
    ours = ForestClassifier(100)
    models = {
        f"{kind.__name__.removesuffix('Classifier')}": [
            kind(100, n_jobs=jobs, random_state=0) for jobs in (1, -1)
        ]
        for kind in (ExtraTreesClassifier, RandomForestClassifier)
    }

    def fastest(work):
        runs = {
            name: [best_time(lambda m=m: work(m), False) for m in pair]
            for name, pair in models.items()
        }
        return {name: (pair[0][0], min(run[2] for run in pair)) for name, pair in runs.items()}

    def as_accurate(a, b):
        assert np.mean(a == truth) >= np.mean(b == truth) - 0.005

    def check_models(a, b):
        as_accurate(a.predict(queries), b.predict(queries))

    peers = fastest(lambda model: model.fit(*train))
    compare(
        f"Grow 100 trees, {name}",
        "float32",
        lambda: ours.fit(*train),
        peers,
        grow_target,
        check_models,
    )
    peers = fastest(lambda model: model.predict(queries))
    compare(
        f"Predict 4,000 rows, {name}",
        "float32",
        lambda: ours.predict(queries),
        peers,
        2,
        as_accurate,
    )


def forests():
    race("230 x 1,500", *visual_words(), 230, 4)
    x, labels = datasets.letters()
    race("16,000 x 16", x, labels, 16_000, 2)
    short, long = (
        best_time(lambda n=n: ForestClassifier(100).fit(x[:n], labels[:n]))[2]
        for n in (2000, 20_000)
    )
    times = duration(long), "", "itself, on 2,000", duration(short), f"{long / short:.3g} times"
    print_row("Grow 100 trees, 20,000 x 16", "float32", *times, "n log n: 13 times")


def constrained_map():
    rng = np.random.default_rng(0)
    means = rng.dirichlet(np.full(100, 0.3), 200)
    counts = rng.multinomial(4, np.full(100, 0.01), 200).astype(float)

    def by_bracketing(count, mean):
        def theta(shift):
            return (mean + shift) / 2 + np.sqrt(((mean + shift) / 2) ** 2 + 1e-3 * count)

        return theta(brentq(lambda shift: theta(shift).sum() - 1, -1.1, 0.1))

    peers = time_peers(SciPy=lambda: np.array(list(map(by_bracketing, counts, means, strict=True))))
    batched, arrays = jax.jit(jax.vmap(forest.constrained_map)), jax.device_put((counts, means))
    work = "`constrained_map`, 200 trees of 100 leaves"
    compare(work, "float32", lambda: batched(*arrays), peers, 50, agree(1e-5))


def forest_speed():
    """Growing and using forests

    Forests are checked for accuracy within half a point. The 230 x 1,500 table is synthetic, and
    the other is the UCI letters. There, half of the time is five passes over the rows at each
    level, which XLA does not merge.
    """
    print_header(*HEADER)
    forests()
    constrained_map()
