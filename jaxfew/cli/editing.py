"""`jaxfew add`, `remove` and `undo`: the commands that change a model file."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxfew import store
from jaxfew.cli import examples, images, jobs
from jaxfew.cli.arguments import Addition
from jaxfew.cli.running import about, say
from jaxfew.cli.source import Source
from jaxfew.estimators.classifier import ClassifierModel
from jaxfew.estimators.forest import ForestModel
from jaxfew.estimators.threshold import Thresholded


def _threshold(model: Any) -> str | None:
    """In the terms of `predict`, if the model has one."""
    learner = jobs.learner(model)
    if isinstance(learner, ClassifierModel):
        learner = learner.novelty_
    if learner is None or (isinstance(learner, ForestModel) and learner.background is None):
        return None
    is_novelty = isinstance(learner, Thresholded) or learner.background is None
    value = -learner.offset_ if is_novelty else learner.offset_
    return f"{value:.4g}" if np.isfinite(value) else "none"


def _finish(model: Any, path: Path, before: str | None, rows: np.ndarray | None = None) -> None:
    lines = jobs.describe_learner(model, rows)
    if before is not None:
        lines.append(f"Threshold: {before} before, and {_threshold(model)} now.")
    for line in [*lines, f"Updated {path}"]:
        say(line)


def add(path: Path, source: Source, how: Addition, weights: str | None) -> None:
    if how.novel and how.confirm:
        raise ValueError("--confirm marks examples as normal, so it cannot go with --novel")
    with store.editing(path, scikit_learn=False, undoable=True) as model:
        jobs.require_learner(model)
        if how.confirm and isinstance(jobs.learner(model), ForestModel):
            raise ValueError("--confirm does not apply to forests, which learn every example")
        images.use_weights(model, weights)
        before, known, rows = _threshold(model), len(examples.names(model)), None
        if jobs.takes_files(model):
            images.add(model, source.path, how)
        else:
            with about(source.path):
                rows = jobs.job(model).add(model, source, how)
    if (moved := known - len(examples.names(model))) > 0:
        say(f"Moved {moved:,} of the normal examples to the anomalies.")
    _finish(model, path, before, rows)


def remove(path: Path, items: list[str], forget: bool) -> None:
    with store.editing(path, scikit_learn=False, undoable=not forget) as model:
        jobs.require_learner(model)
        before, names, positions = (
            _threshold(model),
            examples.names(model),
            examples.find(model, items),
        )
        equal = examples.remaining_copies(model, positions)
        model.remove(positions)
    for position in positions:
        say(f"Removed {examples.title(position, names[position])}.")
    if equal:
        say(f"Note: the model still has {equal:,} other examples with the same values")
    _finish(model, path, before)
    if not forget:
        say(
            "The earlier model, with the removed examples, is kept for `jaxfew undo` as "
            f"{store.files.earlier_copy(path)}. Delete it to forget them, as --forget does."
        )


def undo(path: Path) -> None:
    store.undo(path)
    _finish(jobs.load(path), path, None)
