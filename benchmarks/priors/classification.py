"""The tables that the classifier's prior is trained on, and how long it is trained."""

import jax
import numpy as np
from sklearn.datasets import load_digits

from benchmarks import datasets
from benchmarks.classification.tables import COLLECTIONS, labelled_tables
from jaxfew import priors


def by_a_column(x, rng):
    """Another task from the same rows: tell the values, or the ranges, of one column apart."""
    column = rng.integers(x.shape[1])
    target, x = x[:, column], np.delete(x, column, axis=1)
    if len(np.unique(target)) > 30:
        target = np.digitize(target, np.unique(np.quantile(target, rng.random(rng.integers(1, 6)))))
    return x, target


def clusters(rng, columns, classes, alike):
    """Classes of one or more Gaussian clusters, with correlated noise and a few hidden factors."""
    modes, factors = rng.choice([1, 1, 2, 3]), rng.integers(2, 2 * min(columns, 30) + 1)
    owners = np.arange(max(600, 24 * classes)) % (classes * modes)
    mixing = (
        rng.normal(size=(factors, columns)) / np.arange(1, factors + 1)[:, None] ** rng.random()
    )
    mixing /= np.linalg.norm(mixing, axis=0)
    centres = rng.normal(size=(classes * modes, factors)) @ mixing
    if not alike:
        centres *= rng.random(columns) ** rng.uniform(0, 4)
    noise = rng.normal(size=(len(owners), factors)) @ mixing * rng.uniform(0.3, 1.5)
    x = centres[owners] * rng.uniform(0.5, 2) + noise
    x += rng.normal(size=x.shape) * rng.uniform(0.2, 1.5 if alike else 0.8)
    if not alike:
        x = np.where(rng.random(columns) < rng.random() / 2, np.exp(x / 2), x)
    return x, owners % classes


def spoiled(x, labels, rng):
    """The table with columns of noise, and sometimes with empty cells or meaningless labels."""
    rows = rng.permutation(len(x))[:800]
    x, labels, count = x[rows], labels[rows], int(500 ** rng.random())
    if rng.random() < 0.25:
        x, count = np.where(rng.random(x.shape) < 0.25 * rng.random(), np.nan, x), 0
    elif rng.random() < 0.2:
        labels = rng.permutation(labels)
    noise = rng.permuted(x[:, rng.integers(x.shape[1], size=count)], axis=0)
    if rng.random() < 0.6:
        noise = rng.normal(size=noise.shape) * rng.lognormal(0, rng.choice([0, 3]), count)
    return np.hstack([x, noise]), labels


def family():
    """Each kind of table is repeated as often as it should be drawn."""
    rng = np.random.default_rng(0)
    common, adbench, oddbench = (labelled_tables(each, "training") for each in COLLECTIONS)
    del common["wdbc"]  # The tests use it, as scikit-learn's breast cancer table.
    real = [*common.values(), *adbench.values()]
    tables = [*oddbench.values()] * 6 + real * 35
    tables += [by_a_column(x, rng) for x, _ in [*oddbench.values()] * 2 + real * 8]
    for _ in range(250):
        classes = rng.choice([2, 2, 3, 4, 6, 10, 30])
        tables.append(clusters(rng, int(3 * 14 ** rng.random()), classes, alike=False))
    for _ in range(60):
        classes = rng.choice([2, 3, 5, 10, 30, 100])
        tables.append(clusters(rng, rng.integers(50, 257), classes, alike=True))
    for index in rng.choice(len(tables), 550):
        tables.append(spoiled(*tables[index], rng))
    characters, labels = datasets.omniglot()
    cropped = characters.reshape(-1, 21, 21)[:, 2:18, 2:18].reshape(len(labels), -1)
    return tables + [load_digits(return_X_y=True)] * 100 + [(cropped, labels)] * 50


def train(progress):
    start = priors.ClassifierPrior.create(jax.random.key(0))
    return priors.train(
        start, family(), steps=10_000, episodes=12, learning_rate=2e-3, progress=progress
    )
