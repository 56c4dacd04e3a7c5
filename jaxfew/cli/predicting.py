"""`jaxfew predict`: results as CSV, for a table, a folder, or paths as they come."""

import contextlib
import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxfew.cli import defects, images, jobs, novelty, scoring, tables
from jaxfew.cli.output import as_csv, write
from jaxfew.cli.running import about, say
from jaxfew.cli.scoring import Scored
from jaxfew.cli.source import Source
from jaxfew.estimators.drift import DriftTest
from jaxfew.estimators.one_class import OneClassModel
from jaxfew.readers import Table


class Wanted(NamedTuple):
    """The options of `predict`."""

    output: Path | None
    identifier: str | None
    report: Path | None
    maps: Path | None
    window: float | None


def _write_maps(folder: Path | None, scored: Scored, root: Path | None) -> None:
    for item, inspection in zip(scored.items, scored.learned, strict=True) if folder else ():
        name = Path(item).relative_to(root) if root else _own_place(Path(item))
        defects.write_map(folder or Path(), name, inspection)


def _own_place(path: Path) -> Path:
    """Paths that come one by one share no folder, so each keeps all that tells it from others."""
    whole = Path(os.path.abspath(path))
    return whole.relative_to(Path.cwd() if whole.is_relative_to(Path.cwd()) else whole.anchor)


def _score_windows(model: Any, paths: list[Path], seconds: float) -> dict[str, Any]:
    extractor, *others = getattr(model, "extractors_", [None])
    if others or not hasattr(extractor, "windows"):
        raise ValueError("--window is for models of videos")
    found, errors = images.attempt_each(
        lambda path: [*model.windows(path, seconds)], paths, "scores"
    )
    rows = [row for each in found for _, _, row in each]
    each_video, inputs = iter(found), []
    for path, error in zip(paths, errors, strict=True):
        spans = [("", "")] if error else [(f"{a:.2f}", f"{b:.2f}") for a, b, _ in next(each_video)]
        inputs += [(path, *span, error) for span in spans]
    items, starts, ends, failures = map(list, zip(*inputs, strict=True))
    scored = Scored([], *scoring.results_for(model, rows), failures)
    return scored.columns(items) | {"start": starts, "end": ends}


class _Summary:
    """What a novelty detector says about a batch as a whole. It takes the batch in blocks."""

    def __init__(self, model: Any) -> None:
        self.model, self.labels = model, Counter[str]()
        self.test: DriftTest | None = None

    def add(self, scored: Scored, table: Table | None = None) -> None:
        self.labels.update(scored.results["label"])
        if "novelty" not in scored.results:
            return
        scores, learner = -np.array(scored.results["novelty"], float), jobs.learner(self.model)
        if table is not None and isinstance(learner, OneClassModel):
            self.test = self.test or learner.drift_test()
            groups = novelty.groups_for(learner, table)
            self.test.add(scores, *learner.drift_features(scored.learned, groups))
        else:
            self.test = self.test or learner.score_drift_test()
            self.test.add(scores)

    def say(self, unit: str) -> None:
        if self.test is None:
            return
        promise = defects.promise if jobs.job(self.model) is defects else novelty.promise
        drift = self.test.result()
        verdict = novelty.describe_drift(drift) if drift else promise(jobs.learner(self.model))
        say(f"{self.labels['novel']:,} of {self.labels.total():,} {unit} are novel. {verdict}")


def _follow_input(model: Any, maps: Path | None) -> None:
    """Score each path as it arrives. The header says that the model is ready."""
    write([as_csv(scoring.score_files(model, []).columns([]), {})], None)
    outcomes: Counter[bool] = Counter()
    for line in sys.stdin.buffer:
        if path := os.fsdecode(line.rstrip(b"\r\n")):
            scored = scoring.score_files(model, [path])
            _write_maps(maps, scored, None)
            write([as_csv(scored.columns([path]), {}, header=False)], None)
            outcomes[not scored.items] += 1
    scoring.fail_on_errors(list(outcomes.elements()))


def _predict_files(model: Any, data: Path, wanted: Wanted) -> None:
    found, labels = images.listing(model, data), None
    found.refuse_to_overwrite(wanted.output, wanted.report)
    if wanted.window is not None:
        columns = _score_windows(model, found.paths, wanted.window)
        write([as_csv(columns, {})], wanted.output)
        return scoring.fail_on_errors(columns["error"])
    scored = scoring.score_files(model, found.paths)
    _write_maps(wanted.maps, scored, found.root)
    write([as_csv(scored.columns(found.paths), {})], wanted.output)
    summary = _Summary(model)
    summary.add(scored)
    summary.say("files")
    with contextlib.suppress(ValueError):  # Subfolders need not be labels.
        labels = (
            scoring.truth_in_folders(model, found, None).keep(np.array(scored.errors) == ""),
            "subfolder",
        )
    scoring.write_report(wanted.report, model, scored, labels, None)
    return scoring.fail_on_errors(scored.errors)


def _predict_table(model: Any, source: Source, wanted: Wanted) -> None:
    summary, history = _Summary(model), None
    is_detector = isinstance(model, OneClassModel)
    window = model.window if is_detector else 1

    def score(block: Table) -> tuple[Table, Scored, bytes]:
        nonlocal history
        before = summary.labels.total()
        table = tables.match_columns(model, block, quiet=bool(before))
        scored, carried = scoring.score_table(model, table, wanted.identifier, before, history)
        summary.add(scored, table)
        if window > 1:
            seen = Table.stack([*filter(None, [history]), scored.learned])
            history = seen.keep(np.arange(len(seen)) >= len(seen) - window)
        return table, scored, as_csv(scored.columns([]), carried, header=not before)

    with about(source.path):
        scoring.refuse_media(source)
        # A report needs all rows at once, and so do the centre and the windows of a group.
        grouped = is_detector and model.examples_.groups and (model.centre_groups or window > 1)
        if wanted.report or grouped:
            table, scored, text = score(source.read(tables.expected_by(model)))
            write([text], wanted.output)
        else:
            blocks = source.blocks(tables.expected_by(model))
            write((score(block)[2] for block in blocks), wanted.output)
    summary.say("rows")
    if wanted.report:
        column = tables.label_of(table, tables.roles_of(model))
        truth = None if column is None else (table, column)
        scoring.write_report(wanted.report, model, scored, truth, None)


def predict(model: Any, source: Source, wanted: Wanted) -> None:
    scoring.refuse_to_overwrite_models(wanted.output, wanted.report)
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
