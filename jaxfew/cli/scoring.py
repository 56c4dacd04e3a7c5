"""From a table or from files to results, for `predict` and `evaluate` alike."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxfew import store
from jaxfew.cli import defects, images, jobs, tables
from jaxfew.cli.folders import Listing, holds_media
from jaxfew.cli.running import say
from jaxfew.cli.source import Source
from jaxfew.readers import Table
from jaxfew.readers.table import TEXT


class Scored(NamedTuple):
    """`errors` has an entry for each input. The rest is about those that could be read."""

    items: list[str]
    learned: Any
    results: dict[str, Any]
    errors: list[str] | None = None

    def columns(self, inputs: Sequence[Any]) -> dict[str, Any]:
        """With a row that says "error" for each input that could not be read."""
        if self.errors is None:
            return {"item": self.items} | self.results
        columns = {"item": list(map(str, inputs))}
        for name, column in self.results.items():
            cells, failed = iter(column), "error" if name == "label" else ""
            columns[name] = [failed if error else next(cells) for error in self.errors]
        return columns | {"error": self.errors}


def results_for(model: Any, learned: list[Any]) -> tuple[Any, dict[str, Any]]:
    """What was learned from files, as the estimator takes it, and the columns of its results."""
    estimator, job = jobs.learner(model), jobs.job(model)
    # With nothing to score, a training row gives the columns' names, and compiles for the first.
    rows: Any = learned if job is defects else np.array(learned or estimator.examples_.values[:1])
    results = job.predict(estimator, rows, None)
    return rows[: len(learned)], {k: list(v)[: len(learned)] for k, v in results.items()}


def score_files(model: Any, paths: Sequence[Any]) -> Scored:
    describe = model.inspect if jobs.job(model) is defects else model.describe
    learned, errors = images.attempt_each(describe, paths, "scores")
    read = [str(path) for path, error in zip(paths, errors, strict=True) if not error]
    return Scored(read, *results_for(model, learned), errors)


def refuse_media(source: Source) -> None:
    if holds_media(source.path):
        raise ValueError("these are images or videos, and the model was fitted on a table")


def score_table(
    model: Any, table: Table, identifier: str | None, before: int = 0, history: Table | None = None
) -> tuple[Scored, dict[str, Any]]:
    """`history` holds the features of the rows before these, for a model with a window."""
    items, carried = tables.items(model, table, identifier, before)
    learned = tables.features(table, tables.roles_of(model))
    whole = learned if history is None else Table.stack([history, learned])
    results = jobs.job(model).predict(model, whole, table)
    results = {k: list(v)[len(whole) - len(learned) :] for k, v in results.items()}
    return Scored(list(items), learned, results | {"empty": tables.empty_columns(learned)}), carried


def truth_in_folders(model: Any, found: Listing, normal: str | None) -> Table:
    """The subfolders as a column of labels."""
    estimator = jobs.learner(model)
    has_background = getattr(estimator, "background", None) is not None
    if estimator.estimator_name.endswith("Classifier") or has_background:
        return found.labels()
    if (novel := found.is_novel(normal)) is None:
        raise ValueError(
            f"say which subfolder of {found.root} is normal with --normal, or name it 'good'"
        )
    labels = np.where(novel, "novel", "normal").astype(TEXT)
    return Table({"subfolder": labels, "path": np.array(found.paths)}, np.arange(len(novel)))


def write_report(
    path: Path | None,
    model: Any,
    scored: Scored,
    labels: tuple[Table, str] | None,
    normal: str | None,
) -> None:
    if path is not None:
        from jaxfew.cli import report

        report.write(path, model, scored, labels, normal)
        say(f"Wrote {path}")


def refuse_to_overwrite_models(*outputs: Path | None) -> None:
    for output in filter(None, outputs):
        if output.is_file() and store.files.looks_like_model(output):
            raise ValueError(f"{output} is a model; choose another name")


def fail_on_errors(errors: Sequence[Any] | None) -> None:
    if failed := sum(map(bool, errors or [])):
        raise ValueError(f"{failed:,} of {len(errors or []):,} files could not be read")
