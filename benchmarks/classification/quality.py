"""GPClassifier beside scikit-learn's classifiers, with few examples per class."""

import warnings
from collections import defaultdict

import numpy as np
from scipy.special import softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF, ConstantKernel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import euclidean_distances, log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from benchmarks import datasets
from benchmarks.report import print_header, print_row
from benchmarks.timing import precisions
from jaxfew import gp, kernels
from jaxfew.estimators import GPClassifier

METHODS = "jaxfew", "Logistic", "SVM", "Centroid", "GP, fixed", "GP, tuned"
DRAWS = {1: 20, 5: 8, 20: 4}
# scikit-learn tunes one GP per class, which takes minutes from here on.
MOST_ROWS_TO_TUNE_THEIR_GP = 100


def grid_searched_svm(x, y, **options):
    grid = {"C": [1, 10, 100], "gamma": np.array([0.3, 1, 3]) / (2 * x.var(axis=0).sum())}
    return GridSearchCV(SVC(), grid, cv=3, **options).fit(x, y)


def their_gp(x, **options):
    kernel = ConstantKernel(16.0) * RBF(np.sqrt(x.var(axis=0).sum() / 1.5))
    return GaussianProcessClassifier(kernel, **options)


def answers(x, y, queries, per_class):
    """Each method's labels and probabilities. The SVM has none from one example a class."""
    models = {
        "jaxfew": GPClassifier(),
        "Logistic": LogisticRegression(max_iter=1000),
        "GP, fixed": their_gp(x, optimizer=None),
    }
    if len(x) <= MOST_ROWS_TO_TUNE_THEIR_GP:
        models["GP, tuned"] = their_gp(x)
    found = {name: model.fit(x, y).predict_proba(queries) for name, model in models.items()}
    centroids = np.array([x[y == each].mean(axis=0) for each in np.unique(y)])
    squares = euclidean_distances(queries, centroids, squared=True)
    found["Centroid"] = softmax(-squares / (2 * x.var(axis=0).mean() * x.shape[1] ** 0.5), axis=1)
    results = {name: (each.argmax(axis=1), each) for name, each in found.items()}
    if per_class < 3:
        return results | {"SVM": (SVC(C=10).fit(x, y).predict(queries), None)}
    svm = grid_searched_svm(x, y).best_estimator_
    calibrated = CalibratedClassifierCV(svm, ensemble=False).fit(x, y)
    return results | {"SVM": (svm.predict(queries), calibrated.predict_proba(queries))}


def calibration_error(confidence, correct):
    """Top label, with 15 bins of equal mass."""
    bins = np.array_split(np.argsort(confidence), 15)
    return sum(abs(np.sum(confidence[rows] - correct[rows])) for rows in bins) / len(correct)


def few_shot():
    """Few examples per class

    Accuracy in percent / log loss, with 20, 8 and 4 draws and up to 2,000 test rows each. All
    methods get the raw features. The SVM has a 3 x 3 grid with three folds and Platt scaling,
    except at one example per class, where it has no log loss. "GP" is scikit-learn's, tuned only up
    to 100 rows. jaxfew's prior was trained on none of these sets.

    The calibration error is jaxfew's (top label, 15 bins of equal mass): the mean over draws, and
    with the draws pooled. It is highest on Alphadigits.

    Target: a calibration error under 0.05 from five examples up, which is missed on Alphadigits.
    """
    warnings.simplefilter("ignore")
    print_header("Data", "Per class", *METHODS, "Calibration error", "Pooled")
    for load in (datasets.usps, datasets.letters, datasets.alphadigits):
        x, y = load()
        for per_class, draws in DRAWS.items():
            scores, ours = defaultdict(list), []
            for seed in range(draws):
                train, test = datasets.few_shot_split(y, per_class, seed, queries=2000)
                found = answers(x[train], y[train], x[test], per_class)
                for name, (labels, probabilities) in found.items():
                    loss = np.nan if probabilities is None else log_loss(y[test], probabilities)
                    scores[name].append((100 * np.mean(labels == y[test]), loss))
                ours.append((found["jaxfew"][1].max(axis=1), found["jaxfew"][0] == y[test]))
            means = {name: np.mean(each, axis=0) for name, each in scores.items()}
            cells = ("{:.1f} / {:.2f}".format(*means[m]) if m in means else "" for m in METHODS)
            errors = (
                np.mean([calibration_error(*e) for e in ours]),
                calibration_error(*np.hstack(ours)),
            )
            print_row(load.__name__, per_class, *cells, *(f"{error:.3f}" for error in errors))


def usps_three_against_five():
    """USPS, 3 against 5

    The negative log evidence and the test errors, beside those in Rasmussen and Williams, *Gaussian
    Processes for Machine Learning*. "Tuned" is where `gp.tune` gets from that row.
    """
    (x, y), (queries, truth) = (datasets.usps("usps_3v5", part) for part in ("train", "test"))
    published = [
        (gp.laplace, 3, 0, "222.39, 35"),
        (gp.laplace, 2.75, 2.27, "98.87, 22"),
        (gp.ep, 3, 0, "222.36, 35"),
        (gp.ep, 2.55, 3.96, "90.23, 19"),
    ]
    print_header("Precision", "Method", "log l, log sf", "Evidence, errors", "Published", "Tuned")
    for precision in precisions():
        for method, length, size, expected in published:
            kernel = np.exp(2 * size) * kernels.Gaussian(0.5 * np.exp(-2 * length))
            posterior = method(kernel, x, y)
            errors = np.sum(np.sign(gp.predict_mean(posterior, queries)) != truth)
            tuned = "" if size else f"{gp.tune(kernel, x, y, method.__name__).loss:.2f}"
            ours = f"{-posterior.log_evidence:.2f}, {errors}"
            print_row(precision, method.__name__, f"{length}, {size}", ours, expected, tuned)
