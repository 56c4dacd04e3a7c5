"""What a user waits for: whole scripts and commands, from the start of the process."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.report import data_folder, print_header, print_row
from benchmarks.timing import duration, timed_process

_TWICE = """
import time, warnings
import numpy as np
warnings.simplefilter("ignore")
x, y, queries = np.load("data.npz").values()
{}
for _ in range(2):
    start = time.perf_counter()
    {}
print(time.perf_counter() - start)
"""
_OURS = "from jaxfew import estimators as e"
_SCALED = """from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
scaled = lambda model: make_pipeline(StandardScaler(), model)
"""
GP_VARIANCE = (
    _SCALED
    + """from sklearn.gaussian_process import GaussianProcessRegressor as GP, kernels
from sklearn.model_selection import KFold
def spread(x, queries):
    model = scaled(GP(kernels.RBF(x.shape[1] ** 0.5), alpha=0.01, optimizer=None))
    return model.fit(x, np.ones(len(x))).predict(queries, return_std=True)[1]
""",
    "[spread(x[a], x[b]) for a, b in KFold(15 if len(x) < 99 else 5).split(x)], spread(x, queries)",
)
_ONE_CLASS_SVM = (
    _SCALED + "from sklearn.svm import OneClassSVM",
    "scaled(OneClassSVM(nu=0.05)).fit(x).predict(queries)",
)
CALIBRATED_SVM = (
    _SCALED
    + """from sklearn.calibration import CalibratedClassifierCV as Calibrated
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC
grid = {"svc__C": [1, 10, 100], "svc__gamma": np.array([0.3, 1, 3]) / x.shape[1]}
search = GridSearchCV(scaled(SVC()), grid, cv=3, n_jobs=None if len(x) < 99 else -1)
""",
    "Calibrated(search.fit(x, y).best_estimator_, cv=3, ensemble=False).fit(x, y)"
    ".predict_proba(queries)",
)
_LOGISTIC = (
    _SCALED + "from sklearn.linear_model import LogisticRegression",
    "scaled(LogisticRegression()).fit(x, y).predict_proba(queries)",
)
_EXTRA_TREES = (
    "from sklearn.ensemble import ExtraTreesClassifier",
    "ExtraTreesClassifier(n_jobs=None if len(x) < 99 else -1).fit(x, y).predict_proba(queries)",
)
_TORCH_DINO = (
    """from benchmarks.defects.peers import image_features
from sklearn.linear_model import LogisticRegression
""",
    "LogisticRegression().fit(image_features(x), y).predict_proba(image_features(queries))",
)
_PATCHCORE = (
    "from benchmarks.defects.peers import PatchCore as P",
    "model = P().fit(x); [model.inspect(q) for q in queries]",
)


def _best(folder, *arguments):
    return min(timed_process(folder, *arguments)[0] for _ in range(2))


def _script(folder, setup, work):
    """The process with one call, and a warm call."""
    whole, printed = timed_process(folder, "-c", _TWICE.format(setup, work))
    return whole - float(printed), float(printed)


def random_table(rows, queries, classes=3, columns=24):
    rng = np.random.default_rng(rows)
    labels, mixing = np.arange(rows + queries) % classes, rng.normal(size=(8, columns))
    x = (rng.normal(size=(classes, 8))[labels] + rng.normal(size=(len(labels), 8))) @ mixing
    x += rng.normal(size=x.shape)
    return x[:rows], labels[:rows], x[rows:]


def _with_rare_class(rows, queries, classes):
    x, y, queries = random_table(rows, queries, classes)
    kept = (y > 0) | (np.arange(rows) == 0)
    return x[kept], y[kept], queries


def _photos(count):
    paths, labels = datasets.caltech()
    chosen = np.isin(labels, ["crab", "lotus", "piano"])
    paths, labels = paths[chosen].astype(str), labels[chosen]
    train, test = datasets.few_shot_split(labels, count // 3, 0, queries=count // 2)
    return paths[train], labels[train], paths[test]


def _tiles(count):
    paths = np.array(sorted((data_folder("magnetic_tile") / "train" / "good").iterdir()), str)
    return paths[:count], np.zeros(count), paths[-2 * count :]


def estimators():
    """Estimators, from the start of a script

    Each job fits and predicts. "First run" is a whole process with imports and compiling, "Later
    runs" the same with the [compilation cache](../limits.md#the-first-call), and "Warm" a second
    call within it. The tables are synthetic, with 24 columns. Peers run at their default thread
    setting, and their answers differ, since their methods do. The GP peer refits for a threshold as
    jaxfew does, and the SVM is tuned and calibrated; the plain peers do neither.

    On small tables **every first run loses**, since importing JAX and compiling take seconds. The
    rows for `DefectDetector` are of version 0.4.0, whose detector did less work.
    """
    novelty = {"GP with a threshold": GP_VARIANCE, "Plain one-class SVM": _ONE_CLASS_SVM}
    classes = {"Tuned SVM": CALIBRATED_SVM, "Plain logistic": _LOGISTIC}
    jobs = [
        ("OneClassGP()", novelty, random_table(15, 500, 1), random_table(2000, 50_000, 1)),
        ("GPClassifier()", classes, random_table(15, 500), random_table(2000, 50_000, 10)),
        (
            "TransferGP(0, 1)",
            {"Plain logistic": _LOGISTIC},
            _with_rare_class(80, 500, 4),
            _with_rare_class(5000, 50_000, 100),
        ),
        (
            "ForestClassifier()",
            {"Extra trees": _EXTRA_TREES},
            random_table(60, 500),
            random_table(50_000, 50_000),
        ),
        ("OnImages(e.GPClassifier())", {"PyTorch, logistic": _TORCH_DINO}, _photos(6), _photos(60)),
        ("DefectDetector()", {"PatchCore": _PATCHCORE}, _tiles(2), _tiles(16)),
    ]
    times = "First run", "Later runs", "Warm", "Peer", "Its run", "Its warm call"
    print_header("Estimator", "Examples, queries", *times, "Ratio, later runs", "Ratio, warm")
    for model, peers, *sizes in jobs:
        for x, y, queries in sizes:
            with tempfile.TemporaryDirectory() as folder:
                np.savez(Path(folder, "data.npz"), x, y, queries)
                work = f"e.{model}.fit(x, y).predict(queries)"
                (first, _), ours = (_script(folder, _OURS, work) for _ in range(2))
                cells = [f"`{model.split('(')[0]}`", f"{len(x):,}, {len(queries):,}"]
                cells += map(duration, (first, *ours))
                for name, peer in peers.items():
                    theirs = _script(folder, *peer)
                    ratios = (f"{b / a:.2g}" for a, b in zip(ours, theirs, strict=True))
                    print_row(*cells, name, *map(duration, theirs), *ratios)
                    cells = [""] * len(cells)


_PEER_COMMAND = """
import pickle, sys, pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
rows = pd.read_csv(sys.argv[1]); labels = rows.pop("label")
"""
_PEER_FIT = "pickle.dump(make_pipeline(StandardScaler(), {}).fit(rows, labels), open('{}', 'wb'))"
_PEER_NOVELTY = "from sklearn.svm import OneClassSVM as M\n" + _PEER_FIT.format("M(nu=0.05)", "a")
_PEER_CLASSES = "from sklearn.svm import SVC as M\n" + _PEER_FIT.format("M()", "b")
_PEER_PREDICT = "pd.Series(pickle.load(open('a', 'rb')).decision_function(rows)).to_csv(sys.stdout)"
_PEER_EVALUATE = "print(pickle.load(open('b', 'rb')).score(rows, labels))"


def commands():
    """Commands

    Whole processes on CSV files, with an empty compile cache and then with the cache of that run.
    The peer is a script with pandas and a plain SVM from scikit-learn, which tunes nothing, sets
    no threshold and explains nothing. For `add` it fits again. A third of the large table is
    flagged, and most of its `predict` goes into naming the columns to blame for those rows.
    Of a small command, importing JAX, Equinox and Typer takes about two thirds.
    """
    fit = "-o", "transfer", "--support", "train.csv", "--background", "normal.csv"
    jobs = [
        (("fit", "novelty", "normal.csv", "-o", "novelty"), "normal.csv", _PEER_NOVELTY),
        (("fit", "classifier", "train.csv", "-o", "classes"), "train.csv", _PEER_CLASSES),
        (("fit", "transfer", "one.csv", *fit), None, None),
        (("predict", "novelty", "test.csv"), "test.csv", _PEER_PREDICT),
        (("evaluate", "classes", "test.csv"), "test.csv", _PEER_EVALUATE),
        (("add", "novelty", "one.csv"), "normal.csv", _PEER_NOVELTY),
        (("info", "novelty"), None, None),
    ]
    print_header("Command", "Examples, queries", "First run", "Later runs", "Peer", "Ratio")
    for rows, queries in ((15, 500), (1000, 100_000)):
        x, y, test = random_table(3 * rows, queries)
        with tempfile.TemporaryDirectory() as folder:
            train = pd.DataFrame(x).add_prefix("x").assign(label=y)
            tables = {
                "train": train[y > 0],
                "normal": train[y == 0],
                "one": train[:1].assign(x0=1.5),
            }
            tables["test"] = pd.DataFrame(test).add_prefix("x").assign(label=np.arange(queries) % 3)
            for name, table in tables.items():
                table.round(4).to_csv(Path(folder, f"{name}.csv"), index=False)
            for arguments, data, script in jobs:
                first, _ = timed_process(folder, "-m", "jaxfew", *arguments)
                later = _best(folder, "-m", "jaxfew", *arguments)
                peer = script and _best(folder, "-c", _PEER_COMMAND + script, data)
                compared = (duration(peer), f"{peer / later:.2g}") if peer else ("", "")
                title = " ".join(arguments[: 1 + (arguments[0] == "fit")])
                sizes = f"{rows:,} a class, {queries:,}"
                print_row(f"`{title}`", sizes, duration(first), duration(later), *compared)
    with tempfile.TemporaryDirectory() as folder:
        for argument in ("--help", "demo"):
            times = (duration(timed_process(folder, "-m", "jaxfew", argument)[0]) for _ in range(2))
            print_row(f"`{argument}`", "", *times, "", "")
