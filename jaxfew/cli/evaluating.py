"""`jaxfew evaluate`: how well a model does on labelled rows or folders."""

from pathlib import Path
from typing import Any

from jaxfew.cli import images, jobs, scoring, tables
from jaxfew.cli.running import about
from jaxfew.cli.source import Source


def _on_files(model: Any, data: Path, normal: str | None, report: Path | None) -> None:
    found = images.listing(model, data, "test")
    found.refuse_to_overwrite(report)
    labels = scoring.truth_in_folders(model, found, normal), "subfolder"
    scored = scoring.score_files(model, found.paths)
    scoring.fail_on_errors(scored.errors)
    jobs.show(jobs.job(model).evaluate(jobs.learner(model), scored.learned, *labels, None))
    scoring.write_report(report, model, scored, labels, None)


def evaluate(
    model: Any, source: Source, label: str | None, normal: str | None, report: Path | None
) -> None:
    scoring.refuse_to_overwrite_models(report)
    if jobs.takes_files(model):
        _on_files(model, source.path, normal, report)
        return
    with about(source.path):
        scoring.refuse_media(source)
        table = tables.read_for(model, source)
        labels = table, tables.label_column(model, table, label)
        learned = tables.features(table, tables.roles_of(model))
        jobs.show(jobs.job(model).evaluate(model, learned, *labels, normal))
    if report is not None:
        scored, _ = scoring.score_table(model, table, None)
        scoring.write_report(report, model, scored, labels, normal)
