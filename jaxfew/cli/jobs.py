"""The steps of each command that are the same for every kind of model."""

from pathlib import Path
from types import ModuleType
from typing import Any

import typer

from jaxfew import store
from jaxfew.cli import classifier, novelty, tables, transfer
from jaxfew.cli.output import write_csv
from jaxfew.cli.running import about, check_output, printable, say
from jaxfew.cli.tables import Source


def _job(model: Any) -> ModuleType:
    return {"OneClassGP": novelty, "GPClassifier": classifier, "TransferGP": transfer}[
        model.estimator_name
    ]


def _show(lines: list[str]) -> None:
    typer.echo("\n".join(map(printable, lines)))


def check_model_output(output: Path, *inputs: Path) -> None:
    check_output(output, *inputs)
    if output.exists() and output.stat().st_size and not store.files.looks_like_model(output):
        raise ValueError(f"{output} exists and is not a model; remove it, or choose another name")


def load(path: Path, false_alarm_rate: float | None = None) -> Any:
    model = store.load(path, scikit_learn=False)
    if false_alarm_rate is not None:
        model.false_alarm_rate = false_alarm_rate
    return model


def finish(model: Any, output: Path) -> None:
    store.save(model, output)
    for line in [*tables.describe_roles(model), *_job(model).describe(model), f"Wrote {output}"]:
        say(line)


def predict(model: Any, source: Source, output: Path | None, identifier: str | None) -> None:
    if output is not None and output.is_file() and store.files.looks_like_model(output):
        raise ValueError(f"{output} is a model; choose another name with -o")
    with about(source.path):
        table = tables.read_for(model, source)
        item, carried = tables.items(model, table, identifier)
        results = _job(model).predict(model, table)
    write_csv({"item": item} | results, carried, output)


def add(path: Path, source: Source, novel: bool, normal: str | None) -> None:
    with store.editing(path, scikit_learn=False) as model, about(source.path):
        _job(model).add(model, source, novel, normal)
    for line in [*_job(model).describe(model), f"Updated {path}"]:
        say(line)


def evaluate(model: Any, source: Source, label: str | None, normal: str | None) -> None:
    with about(source.path):
        table = tables.read_for(model, source)
        column = tables.label_column(model, table, label)
        _show(_job(model).evaluate(model, table, column, normal))


def info(model: Any) -> None:
    parameters = model._parameters().items()
    _show(
        [
            f"Estimator: {model.estimator_name}",
            *tables.describe_roles(model),
            *_job(model).describe(model),
            "Parameters: " + ", ".join(f"{k}={' '.join(str(v).split())}" for k, v in parameters),
            "The file holds the training rows, so share it only as you would share them.",
        ]
    )
