"""The commands' work for transfer models."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxfew.cli import classifier, novelty, tables
from jaxfew.cli.arguments import Addition
from jaxfew.cli.output import figures
from jaxfew.cli.running import about, say
from jaxfew.estimators.transfer import TransferModel
from jaxfew.readers import Table, cells
from jaxfew.readers.folders import find_files
from jaxfew.readers.table import as_text, fold, quote_all, tidy

_TABLES = {".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".xls", ".ods", ".npy", ".npz"}
BACKGROUND = "background"


def _files(path: Path) -> list[tuple[Path, str | None]]:
    """Each table with its class: in a folder, the name of its subfolder or of itself."""
    if not path.is_dir():
        return [(path, None)]
    if not (files := find_files(path, _TABLES)):
        raise ValueError(f"{path} holds no tables")
    return [
        (file, file.stem if file.parent == path else file.relative_to(path).parts[0])
        for file in files
    ]


def _read(source: tables.Source) -> Table:
    with about(source.path):
        return source.read(limit=TransferModel.most_rows)


def support_labels(model: Any, names: list[Any]) -> list[Any]:
    """An older class may bear the target's name, and is still a task of its own."""
    return [
        f"{each} (support)" if each in (model.target, model.background) else each for each in names
    ]


@contextlib.contextmanager
def warnings_as_notes() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        yield
    for warning in caught:
        say(f"Note: {warning.message}")


def fit(
    model: Any, source: tables.Source, support: Path, background: Path | None, chosen: tables.Chosen
) -> None:
    # Roles come from the support, since one row of the target shows nothing.
    parts = [(path, name, _read(source._replace(path=path))) for path, name in _files(support)]
    path, name, largest = max(parts, key=lambda part: len(part[2]))
    with about(path):
        assigned = tables.assign_roles(largest, chosen)
        if name is None and not tables.named(assigned, "label"):
            raise ValueError(
                f"name the column of classes with --label: {quote_all(largest.columns)}"
            )
    count = len(parts)
    parts.append((source.path, model.target, _read(source)))
    for path, _ in _files(background) if background else []:
        parts.append((path, BACKGROUND, _read(source._replace(path=path))))
    rows, labels = [], list[Any]()
    for index, (path, name, table) in enumerate(parts):
        with about(path):
            table, learned = tables.examples(table, assigned)
            column = tables.column_of(table, assigned, "label") if name is None else None
        names = [name] * len(table) if column is None else list(map(tidy, column))
        labels += support_labels(model, names) if index < count else names
        rows.append(learned)
    with warnings_as_notes():
        model.fit(Table.stack(rows), labels)
    model.roles_ = assigned


def added_labels(model: Any, named: Any, count: int, how: Addition) -> Any:
    """The labels of new examples: those `named`, or else the target's."""
    if how.normal is not None or (how.novel and model.background is None):
        raise ValueError(
            "this model takes more examples of its target or, with --novel, its background"
        )
    if how.novel or named is None:
        return [model.background if how.novel else model.target_] * count
    return classifier.as_known(named, np.unique(model.examples_.labels))


def learn(model: Any, examples: Any, labels: Any, names: list[str], confirm: bool) -> None:
    """Add labelled examples, and point out those of the target that the model had flagged."""
    flagged = np.zeros(len(names), bool)
    learner = getattr(model, "estimator_", model)
    if not confirm and isinstance(learner, TransferModel) and learner.background is None:
        flagged = (model.predict(examples) < 0) & [each == model.target_ for each in labels]
    model.partial_fit(examples, labels, **{"confirmed": True} if confirm else {})
    novelty.point_to_confirm(names, flagged)


def add(model: Any, source: tables.Source, how: Addition) -> np.ndarray:
    table = tables.read_for(model, source, model.most_rows)
    table, learned = tables.examples(table, tables.roles_of(model))
    column = None if how.novel else tables.label_of(table, tables.roles_of(model))
    named = None if column is None else tables.filled(table, column)
    learn(
        model,
        learned,
        added_labels(model, named, len(table), how),
        tables.names_of(learned),
        how.confirm,
    )
    return table.rows


def predict(model: TransferModel, learned: Any, table: Table | None) -> dict[str, Any]:
    scores, found = model.score_samples(learned), model.borrower_
    is_target = model._is_target(scores)
    if found.background is None:
        results = {"label": np.where(is_target, "normal", "novel"), "novelty": (-scores).tolist()}
    else:
        label, probability = (
            np.where(is_target, *map(as_text, model.classes_[::-1].tolist())),
            model._probability(scores),
        )
        results = {
            "label": label,
            "probability": figures(np.where(is_target, probability, 1 - probability)),
        }
    return results | {"p_value": figures(model._p_values(scores))}


def is_target(model: Any, table: Table, column: str) -> np.ndarray:
    labels = tables.filled(table, column)
    truth = np.array([fold(label) == fold(as_text(model.target_)) for label in labels])
    if truth.any():
        return truth
    values = [cells.readings(label).get(".") for label in labels]
    if not set(values) <= {-1, 0, 1}:
        raise ValueError(f"column {column!r} must mark the target with {model.target_!r} or 1")
    return np.array(values) == 1


def evaluate(
    model: TransferModel, learned: Any, table: Table, column: str, normal: str | None
) -> list[str]:
    scores = model.score_samples(learned)
    found = model._is_target(scores)
    if model.borrower_.background is None:
        truth = novelty.is_novel(table, column, normal)
        return novelty.describe_alarms(truth, -scores, ~found, "Anomalies caught")
    return novelty.describe_alarms(is_target(model, table, column), scores, found, "Targets found")


def describe(model: TransferModel) -> list[str]:
    found, weights = model.borrower_, model.weight_
    examples = int(np.sum(model.examples_.labels == found.target))
    lines = [f"Target {found.target!r}: {examples:,} examples, and {len(weights):,} support tasks"]
    for task in np.argsort(-weights, kind="stable")[: np.sum(weights >= 0.005)]:
        name = model.tasks_[task].item()
        lines.append(f"  {name!r} helps: rho {model.rho_[task]:.2f}, weight {weights[task]:.2f}")
    lines.append(f"  Learning alone: weight {max(1 - weights.sum(), 0):.2f}")
    if model.n_shared_:
        lines.append(
            f"Left out {model.n_shared_} support rows that the target or background has too."
        )
    if model.gain_ is None:
        lines.append("With one example, no gain over learning alone can be measured.")
    elif found.background is None:
        lines.append(f"Gain over learning alone, on held-out rows: {model.gain_:.0%} less variance")
    else:
        lines.append(f"Gain over learning alone, on held-out rows: {model.gain_:+.3f} ROC AUC")
    if found.background is None and examples == 1:
        return [*lines, "One example cannot set a threshold, so nothing is flagged."]
    return [*lines, f"Promised false-alarm rate: {100 * model.promised_rate_:.3g}%."]
