"""Past 10,000 rows: the low-rank estimators, the intersection kernel, and `sweep`."""

import resource
import subprocess
import sys

import jax
import numpy as np
from scipy.linalg import cho_factor, cho_solve
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import SGDOneClassSVM
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, OneClassSVM

import jaxfew
from benchmarks import datasets
from benchmarks.report import data_folder, print_header, print_row
from benchmarks.timing import duration, timed
from jaxfew import gp, kernels, oneclass
from jaxfew.estimators import GPClassifier, OneClassGP


def split(path, count, seed=0):
    with np.load(path) as table:
        x, y = table["X"].astype(float), table["y"]
    rng = np.random.default_rng(seed)
    normal, anomalies = (rng.permutation(np.flatnonzero(y == label)) for label in (0, 1))
    test = np.concatenate([normal[-5000:], anomalies[:2000]])
    return x[normal[:-5000][:count]], x[test], y[test]


def large_tables():
    return [
        path
        for path in sorted(data_folder("adbench").glob("*.npz"))
        if np.sum(np.load(path)["y"] == 0) >= 40_000
    ]


def _cover_row(count):
    train, test, truth = split(data_folder("adbench") / "10_cover.npz", count)
    (first, _), (warm, model) = (timed(lambda: OneClassGP().fit(train)) for _ in range(2))
    scores, peak = model.score_samples(test), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    figures = roc_auc_score(truth, -scores), np.mean(scores[truth == 0] < model.offset_)
    print_row(
        f"{count:,}",
        duration(first),
        duration(warm),
        f"{peak / 1e6:.2f} GB",
        *(f"{v:.3f}" for v in figures),
    )


def forest_cover():
    """Up to 250,000 rows

    `OneClassGP` on ADBench's `10_cover`. It is exact at 4,000 rows. The prior was trained on
    other draws from this table, and the low-rank defaults were chosen on them.
    """
    print_header("Rows", "First fit", "Second fit", "Peak memory", "AUC", "False alarms")
    for count in (4000, 25_000, 250_000):  # Each in a process of its own, for the memory.
        subprocess.run(
            [sys.executable, "-c", f"import {__name__} as s; s._cover_row({count})"], check=True
        )


def large_novelty():
    """Large tables beside SVMs

    AUC, and the warm time to fit 30,000 rows and score up to 7,000. The prior was trained on small
    draws from `10_cover`, `16_http` and `34_smtp`, and never saw the other tables.
    """

    def scaled(*steps):
        return make_pipeline(StandardScaler(), *steps)

    models = {
        "jaxfew": OneClassGP,
        "One-class SVM": lambda: scaled(OneClassSVM()),
        "The same, nu = 0.05": lambda: scaled(OneClassSVM(nu=0.05)),
        "Nyström": lambda: scaled(
            Nystroem(n_components=1024, random_state=0), SGDOneClassSVM(nu=0.05, random_state=0)
        ),
    }
    print_header("Table", *models)
    results = []
    for path in large_tables():
        train, test, truth = split(path, 30_000)
        OneClassGP().fit(train).score_samples(test)  # Compiles.
        runs = [
            timed(lambda m=m, a=train, b=test: m().fit(a).score_samples(b)) for m in models.values()
        ]
        results.append([(roc_auc_score(truth, -scores), seconds) for seconds, scores in runs])
        print_row(path.stem, *(f"{auc:.3f} in {seconds:.2f} s" for auc, seconds in results[-1]))
    print_row(
        "Mean", *(f"{auc:.3f} in {seconds:.2f} s" for auc, seconds in np.mean(results, axis=0))
    )


def all_letters():
    """16,000 letters

    The SVM has a 3 x 3 grid and three folds, on all cores.

    Target: half of its time, which is missed on the first call.
    """
    x, y = datasets.letters()
    grid = {"svc__C": [1, 10, 100], "svc__gamma": [0.02, 0.06, 0.2]}
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid, cv=3, n_jobs=-1)
    print_header("16,000 letters", "Accuracy", "Fit and predict")
    for name, model in [
        ("jaxfew, first call", GPClassifier()),
        ("jaxfew", GPClassifier()),
        ("SVM with a grid", search),
    ]:
        seconds, accuracy = timed(
            lambda m=model: m.fit(x[:16_000], y[:16_000]).score(x[16_000:], y[16_000:])
        )
        print_row(name, f"{100 * accuracy:.1f}%", duration(seconds))


def intersection_without_gram():
    """The intersection kernel without its Gram matrix

    20,000 synthetic histograms of 32 bins. The error is against the dense mean in float64.
    """
    rng = np.random.default_rng(0)
    histograms = rng.dirichlet(np.full(32, 0.5), 22_000)
    x, queries = histograms[:20_000], histograms[20_000:]
    y = np.sign(np.sqrt(x) @ rng.normal(size=32) + 0.3 * rng.normal(size=len(x)))

    def dense():
        """The cheapest dense way: one factorisation, by LAPACK on all cores."""
        gram = np.array(kernels.Intersection()(x))
        gram.flat[:: len(x) + 1] += 0.1
        weights = cho_solve(
            cho_factor(gram.T, overwrite_a=True, check_finite=False),
            y.astype(gram.dtype),
            check_finite=False,
        )
        return weights @ np.asarray(kernels.Intersection()(x, queries))

    print_header(
        "Precision", "Without the Gram matrix", "Compile", "Dense", "Ratio", "Largest error"
    )
    exact = None
    for precision in ("float64", "float32"):
        with jax.enable_x64(precision == "float64"):
            slow, result = timed(dense)
            exact = result if precision == "float64" else exact
            (first, _), (fast, mean) = (
                timed(lambda: gp.regress_intersection(x, y, 0.1)(queries)) for _ in range(2)
            )
            times = map(duration, (fast, first - fast, slow))
            print_row(
                precision,
                *times,
                f"{slow / fast:.1f}",
                f"{abs(np.asarray(mean) - exact).max():.1e}",
            )


def million_tasks():
    """A million tasks

    One-class problems through `jaxfew.sweep`.
    """

    def task(key):
        x = jax.random.normal(key, (16, 4))
        return oneclass.score(oneclass.fit(kernels.Gaussian(0.2), x[1:]), x[:1])[0]

    print_header("Tasks of 15 rows", "Time with compiling", "Growth of the peak memory")
    for count in (100_000, 1_000_000):
        keys, before = (
            jax.random.split(jax.random.key(0), count),
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        )
        seconds, _ = timed(lambda keys=keys: jaxfew.sweep(task, keys))
        grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
        print_row(f"{count:,}", duration(seconds), f"{grown / 1e3:.0f} MB")
