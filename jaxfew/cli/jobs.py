"""The steps of each command that are the same for every kind of model."""

from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import typer

from jaxfew import store
from jaxfew.cli import classifier, defects, examples, forest, images, novelty, tables, transfer
from jaxfew.cli.running import check_output, printable, say
from jaxfew.estimators.extraction import Extractor

_JOBS = {
    "OneClassGP": novelty,
    "GPClassifier": classifier,
    "TransferGP": transfer,
    "ForestClassifier": forest,
    "DefectDetector": defects,
}


def learner(model: Any) -> Any:
    """The model itself, or the estimator behind its image features."""
    return getattr(model, "estimator_", model)


def job(model: Any) -> ModuleType:
    return _JOBS[learner(model).estimator_name]


def takes_files(model: Any) -> bool:
    return hasattr(model, "extensions")


def show(lines: list[str]) -> None:
    typer.echo("\n".join(map(printable, lines)))


def check_model_output(output: Path, *inputs: Path) -> None:
    check_output(output, *inputs)
    if output.exists() and output.stat().st_size and not store.files.looks_like_model(output):
        raise ValueError(f"{output} exists and is not a model; remove it, or choose another name")


def require_learner(model: Any) -> None:
    if isinstance(model, Extractor):
        raise ValueError(
            f"this file holds {model.estimator_name}, which only turns files into features; "
            "save an `OnImages` around it to use it with this command"
        )


def load(path: Path, false_alarm_rate: float | None = None, weights: str | None = None) -> Any:
    require_learner(model := store.load(path, scikit_learn=False))
    if false_alarm_rate is not None:
        if job(model) is forest and learner(model).background is None:
            raise ValueError("a forest without a background has no false-alarm rate")
        learner(model).false_alarm_rate = false_alarm_rate
    images.use_weights(model, weights)
    return model


def describe_learner(model: Any, rows: np.ndarray | None = None) -> list[str]:
    return [*job(model).describe(learner(model)), *examples.describe_suspects(model, rows)]


def _describe(model: Any, rows: np.ndarray | None = None) -> list[str]:
    inputs = images.describe(model) if takes_files(model) else tables.describe_roles(model)
    return [*inputs, *describe_learner(model, rows)]


def finish(model: Any, output: Path, rows: np.ndarray | None = None) -> None:
    """`rows` says where the examples were in their table."""
    store.save(model, output)
    for line in [*_describe(model, rows), f"Wrote {output}"]:
        say(line)


def info(path: Path) -> None:
    model = store.load(path, scikit_learn=False)
    given = (getattr(model, "estimator", None) or model)._parameters()
    lines = [
        "Parameters: " + ", ".join(f"{k}={' '.join(str(v).split())}" for k, v in given.items())
    ]
    if isinstance(model, Extractor):
        show([f"Transformer: {model.estimator_name}", images.describe_features(model), *lines])
        return
    held = (
        "features and thumbnails of the training files" if takes_files(model) else "training rows"
    )
    lines.append(f"The file holds the {held}, so share it only as you would share them.")
    show([f"Estimator: {learner(model).estimator_name}", *_describe(model), *lines])
