"""`predict` and `evaluate`: from a table or from files to results, for every kind of model."""

import contextlib
import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxfew import store
from jaxfew.cli import defects, images, jobs, novelty, tables
from jaxfew.cli.folders import Listing, holds_media
from jaxfew.cli.output import as_csv, write
from jaxfew.cli.running import about, say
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


def _score_files(model: Any, paths: Sequence[Any]) -> Scored:
    estimator, inspects = jobs.learner(model), jobs.job(model) is defects
    learned, errors = images.attempt_each(
        model.inspect if inspects else model.describe, paths, "scores"
    )
    read = [str(path) for path, error in zip(paths, errors, strict=True) if not error]
    # With nothing to score, a training row still gives the names of the columns.
    rows: Any = learned if inspects else np.array(learned or estimator.examples_.values[:1])
    results = {
        k: list(v)[: len(read)] for k, v in jobs.job(model).predict(estimator, rows, None).items()
    }
    return Scored(read, rows[: len(read)], results, errors)


def _write_maps(folder: Path | None, scored: Scored, root: Path | None) -> None:
    for item, inspection in zip(scored.items, scored.learned, strict=True) if folder else ():
        # Paths that come one by one have no common folder, so each keeps the name of its own.
        name = Path(item).relative_to(root) if root else Path(*Path(item).resolve().parts[1:][-2:])
        defects.write_map(folder or Path(), name, inspection)


def _score_windows(model: Any, paths: list[Path], seconds: float) -> dict[str, Any]:
    extractor, *others = getattr(model, "extractors_", [None])
    if others or not hasattr(extractor, "windows"):
        raise ValueError("--window is for models of videos")
    found, errors = images.attempt_each(
        lambda path: [*model.windows(path, seconds)], paths, "scores"
    )
    rows = np.array([row for each in found for _, _, row in each] or model.examples_.values[:1])
    each_video, inputs = iter(found), []
    for path, error in zip(paths, errors, strict=True):
        spans = [("", "")] if error else [(f"{a:.2f}", f"{b:.2f}") for a, b, _ in next(each_video)]
        inputs += [(path, *span, error) for span in spans]
    items, starts, ends, failures = map(list, zip(*inputs, strict=True))
    scored = Scored([], rows, jobs.job(model).predict(model.estimator_, rows, None), failures)
    return scored.columns(items) | {"start": starts, "end": ends}


def _refuse_media(source: Source) -> None:
    if holds_media(source.path):
        raise ValueError("these are images or videos, and the model was fitted on a table")


def _score_table(
    model: Any, table: Table, identifier: str | None, before: int = 0
) -> tuple[Scored, dict[str, Any]]:
    items, carried = tables.items(model, table, identifier, before)
    learned = tables.features(table, tables.roles_of(model))
    results = {k: list(v) for k, v in jobs.job(model).predict(model, learned, table).items()}
    return Scored(list(items), learned, results | {"empty": tables.empty_columns(learned)}), carried


def _truth_in_folders(model: Any, found: Listing, normal: str | None) -> Table:
    """The subfolders as a column of labels."""
    estimator = jobs.learner(model)
    if estimator.estimator_name.endswith("Classifier") or getattr(estimator, "background", None):
        return found.labels()
    if (novel := found.is_novel(normal)) is None:
        raise ValueError(
            f"say which subfolder of {found.root} is normal with --normal, or name it 'good'"
        )
    labels = np.where(novel, "novel", "normal").astype(TEXT)
    return Table({"subfolder": labels, "path": np.array(found.paths)}, np.arange(len(novel)))


def _report(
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


def _refuse_to_overwrite_models(*outputs: Path | None) -> None:
    for output in filter(None, outputs):
        if output.is_file() and store.files.looks_like_model(output):
            raise ValueError(f"{output} is a model; choose another name")


def _fail_on_errors(errors: Sequence[Any] | None) -> None:
    if failed := sum(map(bool, errors or [])):
        raise ValueError(f"{failed:,} of {len(errors or []):,} files could not be read")


class Wanted(NamedTuple):
    """The options of `predict`."""

    output: Path | None
    identifier: str | None
    report: Path | None
    maps: Path | None
    window: float | None


def _summarise(model: Any, labels: Counter[str], unit: str) -> None:
    if jobs.job(model) in (novelty, defects):
        promise = jobs.job(model).promise(jobs.learner(model))
        say(f"{labels['novel']:,} of {labels.total():,} {unit} are novel. {promise}")


def _follow_input(model: Any, maps: Path | None) -> None:
    """Score each path as it arrives. The header says that the model is ready."""
    write([as_csv(_score_files(model, []).columns([]), {})], None)
    outcomes: Counter[bool] = Counter()
    for line in sys.stdin.buffer:
        if path := os.fsdecode(line.rstrip(b"\r\n")):
            scored = _score_files(model, [path])
            _write_maps(maps, scored, None)
            write([as_csv(scored.columns([path]), {}, header=False)], None)
            outcomes[not scored.items] += 1
    _fail_on_errors(list(outcomes.elements()))


def _predict_files(model: Any, data: Path, wanted: Wanted) -> None:
    found, labels = images.listing(model, data), None
    found.refuse_to_overwrite(wanted.output, wanted.report)
    if wanted.window is not None:
        columns = _score_windows(model, found.paths, wanted.window)
        write([as_csv(columns, {})], wanted.output)
        return _fail_on_errors(columns["error"])
    scored = _score_files(model, found.paths)
    _write_maps(wanted.maps, scored, found.root)
    write([as_csv(scored.columns(found.paths), {})], wanted.output)
    _summarise(model, Counter(scored.results["label"]), "files")
    with contextlib.suppress(ValueError):  # Subfolders need not be labels.
        labels = (
            _truth_in_folders(model, found, None).keep(np.array(scored.errors) == ""),
            "subfolder",
        )
    _report(wanted.report, model, scored, labels, None)
    return _fail_on_errors(scored.errors)


def _predict_table(model: Any, source: Source, wanted: Wanted) -> None:
    labels: Counter[str] = Counter()
    whole: list[Any] = []

    def pieces() -> Iterator[bytes]:
        _refuse_media(source)
        # A report needs all rows at once, and so does the centre of a new group.
        together, expected = (
            wanted.report or getattr(model, "centre_groups", False),
            tables.expected_by(model),
        )
        for block in [source.read(expected)] if together else source.blocks(expected):
            table = tables.match_columns(model, block, quiet=bool(labels))
            scored, carried = _score_table(model, table, wanted.identifier, labels.total())
            yield as_csv(scored.columns([]), carried, header=not labels)
            labels.update(scored.results["label"])
            whole[:] = scored, table
        if not labels:
            raise ValueError("the table has no rows below its header")

    with about(source.path):
        write(pieces(), wanted.output)
    _summarise(model, labels, "rows")
    column = tables.label_of(whole[1], tables.roles_of(model))
    _report(wanted.report, model, whole[0], None if column is None else (whole[1], column), None)


def predict(model: Any, source: Source, wanted: Wanted) -> None:
    _refuse_to_overwrite_models(wanted.output, wanted.report)
    if wanted.maps is not None and jobs.job(model) is not defects:
        raise ValueError("--maps is for models from `fit defects`")
    if wanted.window is not None and (wanted.report or not jobs.takes_files(model)):
        raise ValueError("--window is for models of videos, without --report")
    if source.path != Path("-"):
        return (
            _predict_files(model, source.path, wanted)
            if jobs.takes_files(model)
            else _predict_table(model, source, wanted)
        )
    if wanted.output or wanted.report or wanted.window or not jobs.takes_files(model):
        raise ValueError("- reads paths of images or videos, and writes only to standard output")
    return _follow_input(model, wanted.maps)


def evaluate(
    model: Any, source: Source, label: str | None, normal: str | None, report: Path | None
) -> None:
    _refuse_to_overwrite_models(report)
    if jobs.takes_files(model):
        found = images.listing(model, source.path, "test")
        found.refuse_to_overwrite(report)
        table, column = _truth_in_folders(model, found, normal), "subfolder"
        scored, normal = _score_files(model, found.paths), None
        _fail_on_errors(scored.errors)
        jobs.show(
            jobs.job(model).evaluate(jobs.learner(model), scored.learned, table, column, normal)
        )
        return _report(report, model, scored, (table, column), normal)
    with about(source.path):
        _refuse_media(source)
        table = tables.read_for(model, source)
        column, learned = (
            tables.label_column(model, table, label),
            tables.features(table, tables.roles_of(model)),
        )
        jobs.show(jobs.job(model).evaluate(model, learned, table, column, normal))
    if report is not None:
        _report(report, model, _score_table(model, table, None)[0], (table, column), normal)
    return None
