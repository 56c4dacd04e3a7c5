"""The jobs by name, and the job that belongs to a model file."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxfew import store
from jaxfew.common.checks import require_rate
from jaxfew.common.model import Model
from jaxfew.errors import InputError
from jaxfew.estimators.base import Estimator, TakesFiles
from jaxfew.estimators.images import ImageModel
from jaxfew.features import Encoder
from jaxfew.service import sentences
from jaxfew.service.outputs import check_output
from jaxfew.service.reading import Request
from jaxfew.service.results import Summary
from jaxfew.service.task import Task
from jaxfew.service.tasks.classifier import Classification
from jaxfew.service.tasks.defects import Defects
from jaxfew.service.tasks.forest import BorrowingForest, Forest
from jaxfew.service.tasks.novelty import Novelty
from jaxfew.service.tasks.regression import Regression
from jaxfew.service.tasks.transfer import Transfer

TASKS: dict[str, type[Task[Any]]] = {}
"""Every known job, by its `name`. A model from Python goes to the first that `handles` it."""


def register(*kinds: type[Task[Any]]) -> None:
    """Let `jaxfew fit` and model files use these jobs."""
    TASKS.update((kind.name, kind) for kind in kinds)


register(Novelty, Defects, Classification, Transfer, BorrowingForest, Forest, Regression)


def fit(name: str, request: Request, output: Path, **parameters: Any) -> Summary:
    """Fit a model for the job of this name, whose estimator gets the parameters, and save it."""
    check_output(output, *filter(None, [request.source.path, request.support]), is_model=True)
    task = TASKS[name].fit(request, **parameters)
    store.save(task.model, output)
    return task.summary()


def _bind(model: Model, weights: str | None) -> Task[Any]:
    if not isinstance(model, Estimator):
        raise InputError(
            f"this file holds {model.estimator_name}, which only turns files into features; "
            "save an `OnImages` around it to use it with this command"
        )
    backbones = model.backbones if isinstance(model, TakesFiles) else []
    if weights and not backbones:
        raise InputError("--weights is for models with dino features")
    for backbone in backbones if weights else []:
        backbone.move_to(str(weights))
    if (name := model.origin_ and model.origin_.task) is None:
        return next(kind for kind in TASKS.values() if kind.handles(model.learner))(model)
    if name not in TASKS:
        raise InputError(f"this model needs the job {name!r}; upgrade jaxfew, or register it first")
    return TASKS[name](model)


def load(
    path: Path, false_alarm_rate: float | None = None, weights: str | None = None
) -> Task[Any]:
    """The job of a model file, at another rate or with its `weights` in another place."""
    task = _bind(store.load(path, scikit_learn=False), weights)
    if false_alarm_rate is not None:
        require_rate(false_alarm_rate)
        if task.model.threshold is None:
            raise InputError(
                "this model was fitted without a false-alarm rate, so it has none to change"
            )
        task.learner.false_alarm_rate = false_alarm_rate
    return task


@contextlib.contextmanager
def editing(path: Path, weights: str | None = None, undoable: bool = True) -> Iterator[Task[Any]]:
    with store.editing(path, scikit_learn=False, undoable=undoable) as model:
        yield _bind(model, weights)


def info(path: Path) -> Summary:
    model = store.load(path, scikit_learn=False)
    given = (model.estimator or model if isinstance(model, ImageModel) else model).parameters
    line = "Parameters: " + ", ".join(f"{k}={' '.join(str(v).split())}" for k, v in given.items())
    if isinstance(model, Encoder):
        return Summary([f"Transformer: {model.estimator_name}", sentences.encoder(model)], [line])
    task = _bind(model, None)
    found, files = task.summary(), isinstance(model, TakesFiles)
    held = "features and thumbnails of the training files" if files else "training rows"
    warning = f"The file holds the {held}, so share it only as you would share them."
    return Summary(
        [f"Estimator: {task.learner.estimator_name}", *found.inputs], [*found.facts, line, warning]
    )
