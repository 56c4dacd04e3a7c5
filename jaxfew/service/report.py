"""One HTML page that needs no other file, runs no script and fetches nothing."""

import base64
import contextlib
from collections import Counter
from pathlib import Path
from typing import Any, cast

import jinja2
import numpy as np

from jaxfew.errors import InputError
from jaxfew.estimators.base import TakesFiles
from jaxfew.estimators.defects.estimator import DefectModel
from jaxfew.estimators.tables.estimator import TableEstimator
from jaxfew.readers import Table
from jaxfew.service import charts
from jaxfew.service.formats import shown
from jaxfew.service.neighbours import Grid, beside_file, beside_rows
from jaxfew.service.notes import take_notes
from jaxfew.service.results import Answers, Predictions
from jaxfew.service.task import Task
from jaxfew.service.tasks.regression import Regression
from jaxfew.store.writing import write_file

_SHOWN, _MOST_CLASSES = 20, 30

_Overview = tuple[np.ndarray, dict[str, Any]]
"""The items in the order in which they deserve a look, and what the page says of them all."""


def _confusions(truth: list[str], answers: list[str]) -> Grid:
    counts = Counter(zip(truth, answers, strict=True))
    mistakes = Counter(name for pair in counts.elements() if pair[0] != pair[1] for name in pair)
    names = sorted({*truth, *answers}, key=lambda name: (-mistakes[name], name))
    rows, columns = (sorted(set(names[:_MOST_CLASSES]) & set(side)) for side in (truth, answers))

    def cell(row: str, column: str) -> tuple[int | str, str]:
        count = counts[row, column]
        return count or "", "hit" if row == column else "miss" * bool(count)

    cut = f", for the {_MOST_CLASSES} classes with most mistakes" if names[_MOST_CLASSES:] else ""
    caption = f"A row for each true class and a column for each answer{cut}."
    return Grid(["", *columns], [(row, [cell(row, c) for c in columns]) for row in rows], caption)


def _scores(task: Task[Any], answers: Answers, truth: list[str] | None) -> _Overview:
    is_novelty = "novelty" in answers.columns
    name = "novelty" if is_novelty else "probability"
    scores = np.nan_to_num(np.array(answers.columns[name], float))
    novel = np.equal(truth, "novel") if truth and is_novelty else None
    threshold = task.threshold if is_novelty else None
    pictures = {"distribution of scores": charts.distribution(scores, name, threshold, novel)}
    if novel is not None and 0 < novel.sum() < len(novel):
        pictures["ROC curve"] = charts.roc_curve(novel, scores, np.equal(answers.labels, "novel"))
    return np.argsort(-scores if is_novelty else scores, kind="stable"), {
        "charts": pictures,
        "confusions": _confusions(truth, answers.labels) if truth and not is_novelty else None,
        "heading": "Most unusual" if is_novelty else "Least certain",
    }


def _values(task: Regression, intervals: np.ndarray, truth: np.ndarray | None) -> _Overview:
    """Without true values, the training examples show how well the model does."""
    pictures, learner, names = {}, task.learner, task.target_names
    if truth is None:
        trusted, name = learner.list_examples().trusted, "left-out prediction, in training"
        known, guesses = learner.examples_.labels[trusted], learner.left_out_predictions_[trusted]
        doubts = intervals[..., 2] - intervals[..., 1]
    else:
        known, guesses, name = truth, intervals[..., 0], "predicted value"
        doubts = abs(known - guesses)
    for index, target in enumerate(names):
        true, guess = (each.reshape(len(known), -1)[:, index] for each in (known, guesses))
        own = None if truth is None else truth[:, index]
        pictures[f"{target}: intervals"] = charts.intervals(intervals[:, index], own)
        pictures[f"{target}: predicted against true"] = charts.agreement(true, guess, name)
    units = [abs(each.unit) or 1 for each in learner.state.regressors]
    return np.argsort(-np.fmax.reduce(doubts / units, axis=1), kind="stable"), {
        "charts": pictures,
        "subject": f"Predictions of {', '.join(names)}" if names != ["target1"] else "Predictions",
        "heading": "Least certain" if truth is None else "Largest errors",
    }


def _content(task: Task[Any], found: Predictions, normal: str | None) -> dict[str, Any]:
    answers, truth, model = found.answers, None, task.model
    with contextlib.suppress(InputError):  # `predict` does not need labels that make sense.
        truth = task.truth(found.batch, normal)
    take_notes()  # They were made, or not wanted, before.
    if isinstance(task, Regression) and answers.intervals is not None:
        order, overview = _values(
            task, answers.intervals, task.targets(found.batch) if truth else None
        )
    else:
        order, overview = _scores(task, answers, truth)
    flagged = answers.labels.count("novel") if isinstance(model, DefectModel) else 0
    order = order[: max(_SHOWN, flagged)]
    names = found.readable
    besides = (
        (beside_file(model, names[index], found.seen, index) for index in order)
        if isinstance(model, TakesFiles)
        else beside_rows(cast(TableEstimator[Any], model), cast(Table, found.seen), order)
    )
    columns = {answers.title: answers.labels, **answers.columns} | (
        {"truly": truth} if truth else {}
    )
    facts = [{name: shown(cells[index]) for name, cells in columns.items()} for index in order]
    items = zip((names[index] for index in order), facts, besides, strict=True)
    return overview | {"items": items}


def write(path: Path, task: Task[Any], found: Predictions, normal: str | None = None) -> None:
    labels = found.answers.labels
    counts = ", ".join(f"{count:,} {label}" for label, count in Counter(labels).most_common(10))
    failed = len(found.items) - len(labels)
    first = f"{len(labels):,} items"
    if found.answers.intervals is None or not labels:
        first += f": {counts or 'none could be scored'}"
    first += f"; {failed:,} more could not be read" if failed else ""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxfew.service", "."), autoescape=True, trim_blocks=True
    )
    pages.filters["base64"] = lambda content: base64.b64encode(content).decode()
    content = _content(task, found, normal) if labels else {}
    page = pages.get_template("report.html").render(lines=[first, *task.describe()], **content)
    write_file(path, page.encode(errors="backslashreplace"))
