"""Exported files in ONNX Runtime. The images need products in JAXFEW_DATA."""

import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import onnxruntime
from PIL import Image

from benchmarks.core.waiting import CALIBRATED_SVM, GP_VARIANCE, random_table
from benchmarks.report import data_folder, missed, print_header, print_row
from benchmarks.timing import best_time, duration, timed_process
from jaxfew import estimators, store

_SCRIPT = """
import numpy as np
x, y, queries = np.load("data.npz").values()
{}
{}
"""
_OURS = (
    "import onnxruntime",
    "onnxruntime.InferenceSession('model.onnx').run(None, {'rows': queries})",
)


def _exported(folder, model):
    path = Path(folder, "model.onnx")
    deviation = store.export(model, path)["deviation"]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = joblib.cpu_count()  # Its default ignores a process's limits.
    return onnxruntime.InferenceSession(path, options), f"{deviation:.0e}"


def _median_time(function):
    times = []
    for _ in range(2000):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return np.median(times)


def _tables(folder):
    x, y, queries = random_table(100, 1000, columns=10)
    np.savez(Path(folder, "data.npz"), x, y, queries)
    rare = (y > 0) | (np.arange(len(y)) < 9)
    models = {
        "OneClassGP": (estimators.OneClassGP().fit(x), GP_VARIANCE),
        "GPClassifier": (estimators.GPClassifier().fit(x, y), CALIBRATED_SVM),
        "GPRegressor": (estimators.GPRegressor().fit(x, y + np.tanh(x[:, 0])), None),
        "TransferGP": (estimators.TransferGP(0, 1).fit(x[rare], y[rare]), None),
        "ForestClassifier": (estimators.ForestClassifier().fit(x, y), None),
    }
    print_header("Model", "Deviation", "One row", "In JAX", "Process", "scikit-learn", "Ratio")
    for name, (model, peer) in models.items():
        session, deviation = _exported(folder, model)
        one = _median_time(partial(session.run, None, {"rows": queries[:1]}))
        own = _median_time(partial(model.predict, queries[:1]))
        cells = ["", "", ""]
        if peer:
            ours, theirs = (
                min(timed_process(folder, "-c", _SCRIPT.format(*each))[0] for _ in range(3))
                for each in (_OURS, peer)
            )
            ratio = f"{theirs / ours:.3g}" + missed(theirs >= 3 * ours)
            cells = [duration(ours), duration(theirs), ratio]
        print_row(name, deviation, duration(one) + missed(one < 1e-4), duration(own), *cells)


def _images(folder):
    print_header("Model", "Photo", "Deviation", "ONNX Runtime", "JAX", "Ratio")
    for kind, product, count in (
        (estimators.OnImages, "screw", 8),
        (estimators.DefectDetector, "screw", 2),
        (partial(estimators.DefectDetector, foreground=False), "casting", 2),
    ):
        *good, other = sorted((data_folder("products") / product / "train/good").iterdir())[
            : count + 1
        ]
        model, photo = kind().fit(good), np.asarray(Image.open(other).convert("RGB"))
        session, deviation = _exported(folder, model)
        found, _, ours = best_time(partial(session.run, ["novelty"], {"image": photo}))
        scores, _, theirs = best_time(partial(model.score_samples, [photo]))
        np.testing.assert_allclose(found[0], -scores, atol=0.01 * abs(model.offset_))
        print_row(
            model.estimator_name,
            f"{product}, {photo.shape[1]} x {photo.shape[0]}",
            deviation,
            duration(ours),
            duration(theirs),
            f"{theirs / ours:.3g}" + missed(ours <= theirs),
        )


def export_speed():
    """Exported models

    Tables have 100 training rows and 10 columns, and one row's time is the median of 2,000 calls
    from Python. The process loads the file and scores 1,000 rows, beside a scikit-learn script that
    fits and scores: a GP's variance with a cross-validated threshold, or a tuned and calibrated
    SVM. Photos are decoded already, and the file also computes the heat map. The deviation is what
    the [export's check](../export.md#how-closely-it-agrees) found. The models run in float32.

    Target: one row in under 0.1 ms, a process 3 times as fast, and a photo no slower than in JAX.
    """
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        _tables(folder)
        _images(folder)
