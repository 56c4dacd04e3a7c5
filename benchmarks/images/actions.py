"""Actions in videos, leaving one person out (thesis 5.6), and colour with depth (5.8)."""

import itertools
import re

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score, roc_curve

from benchmarks.report import data_folder, print_header, print_row
from benchmarks.timing import best_time, duration
from jaxfew import gp, kernels, oneclass
from jaxfew.estimators import DepthWords, GPClassifier, MotionWords, OnImages, SiftWords
from jaxfew.readers import videos


def weizmann():
    with np.load(data_folder("actions") / "weizmann_masks.npz") as file:
        people, actions = zip(
            *(re.sub(r"(?<!wave)\d", "", name).split("_") for name in file), strict=True
        )
        return [file[name] > 0 for name in file], np.array(actions), np.array(people)


def georgia_tech():
    paths = sorted((data_folder("actions") / "gatech_ps7").glob("*.avi"))
    return (
        paths,
        np.array([path.name[3:5] for path in paths]),
        np.array([path.name[5:7] for path in paths]),
    )


def action_recognition():
    """Actions

    Leaving one person out, with the codebook learned again each time. The second table has the ROC
    AUC for each action (5.6.3), and the command draws the curves in `actions-roc.png`.
    """
    tables = []
    print_header("Videos", "Recognised", "Target")
    for load, target in ((weizmann, 90), (georgia_tech, 95)):
        items, actions, people = load()
        local = [MotionWords().local_features(item) for item in items]

        class Known(MotionWords):
            def _points(self, item, local=local):
                return [(local[item], None, None)]

        numbers, answers = np.arange(len(items)), np.empty_like(actions)
        names = np.unique(actions)
        scores = np.empty((3, len(items), len(names)))
        for held in (people == person for person in np.unique(people)):
            rows = np.sqrt(Known().fit(list(numbers[~held])).transform(list(numbers)))
            kernel = kernels.Gaussian(0.3 / rows[~held].var(axis=0).sum())  # As in `OnImages`.
            model = GPClassifier(kernel=kernel).fit(rows[~held], actions[~held])
            answers[held] = model.predict(rows[held])
            for column, name in enumerate(names):
                own = actions == name
                posterior = oneclass.fit(kernel, rows, mask=own & ~held)
                both = gp.regress(kernel, rows, 2 * own - 1, mask=~held)
                each = [oneclass.score(posterior, rows, kind) for kind in ("mean", "variance")]
                scores[:, held, column] = np.array([*each, gp.predict_mean(both, rows)])[:, held]
        print_row(load.__name__, f"{100 * np.mean(answers == actions):.1f}%", f"{target}%")
        tables += [
            (name, actions == name, scores[:, :, column]) for column, name in enumerate(names)
        ]
    _detection(tables)


def _detection(tables):
    """The areas as a table, and the curves of 5.6.3 in actions-roc.png."""
    kinds = "Mean", "Variance", "Two classes"
    print_header("Action", *kinds)
    figure = Figure((14, 6), layout="constrained")
    for index, (name, truth, scores) in enumerate(tables):
        print_row(name, *(f"{roc_auc_score(truth, each):.3f}" for each in scores))
        axes = figure.add_subplot(3, 5, index + 1, title=name)
        for kind, each in zip(kinds, scores, strict=True):
            axes.plot(*roc_curve(truth, each)[:2], label=kind)
    figure.legend(*axes.get_legend_handles_labels(), loc="lower right")
    figure.savefig("actions-roc.png", dpi=70)


def video_speed():
    path = sorted((data_folder("actions") / "kth").glob("*.avi"))[0]
    frames = sum(1 for _ in videos.read_frames(path, lambda own: own))
    model = OnImages(features="motion").fit([path])
    _, first, best = best_time(lambda: model.score_samples([path]))
    times = f"{frames / best:.0f} frames/s", duration(max(first - best, 0)), "", "", ""
    print_row("Video file to score, 160 x 120", "float32", *times, "100 frames/s")


def colour_with_depth():
    """Colour with depth

    The kernel weights of 5.8.2, learned on 21 pairs. That is too few for a claim about accuracy.
    """
    paths = sorted(data_folder("rgbd").rglob("*_depthcrop.png"))
    labels = [path.parts[-3] for path in paths]
    photos = [path.with_name(path.name.replace("depthcrop", "crop")) for path in paths]
    parts = {"colour": SiftWords(64).fit_transform(photos)}
    for kind in ("depth", "normals", "shape"):
        parts[kind] = DepthWords(64, descriptor=kind).fit_transform(paths)
    edges = np.cumsum([0, *(part.shape[1] for part in parts.values())])
    each = [
        kernels.OnColumns(range(a, b), kernels.Intersection()) for a, b in itertools.pairwise(edges)
    ]
    model = GPClassifier(kernel=kernels.WeightedSum(each)).fit(np.hstack([*parts.values()]), labels)
    print_header(*parts)
    print_row(*(f"{weight:.2f}" for weight in model.kernel_.weights / model.kernel_.weights.sum()))
