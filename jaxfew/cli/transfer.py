"""The commands' work for transfer models."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from jaxfew.cli import novelty, tables
from jaxfew.cli.output import figures
from jaxfew.cli.running import about, say
from jaxfew.estimators.transfer import MAX_SUPPORT_ROWS, TransferModel
from jaxfew.readers import Table, cells
from jaxfew.readers.table import as_text, fold, quote_all, tidy

_TABLES = {".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".xls", ".ods", ".npy", ".npz"}
BACKGROUND = "background"


def _files(path: Path) -> list[tuple[Path, str | None]]:
    """Each table with its class: in a folder, the name of its subfolder or of itself."""
    if not path.is_dir():
        return [(path, None)]
    found: list[tuple[Path, str | None]] = []
    for file in sorted(path.rglob("*")):
        parts = file.relative_to(path).parts
        if file.suffix.casefold() in _TABLES and not any(p.startswith((".", "~$")) for p in parts):
            found.append((file, file.stem if len(parts) == 1 else parts[0]))
    if not found:
        raise ValueError(f"{path} holds no tables")
    return found


def _read(source: tables.Source) -> Table:
    with about(source.path):
        return source.read(limit=MAX_SUPPORT_ROWS)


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
    rows, labels = [], []
    for index, (path, name, table) in enumerate(parts):
        with about(path):
            table, learned = tables.examples(table, assigned)
            column = tables.column_of(table, assigned, "label") if name is None else None
        names = [name] * len(table) if column is None else list(map(tidy, column))
        # An older class may bear the target's name, and is still a task of its own.
        taken = (model.target, model.background) if index < count else ()
        labels += [f"{each} (support)" if each in taken else each for each in names]
        rows.append(learned)
    with warnings.catch_warnings(record=True) as caught:
        model.fit(Table.stack(rows), labels)
    for warning in caught:
        say(f"Note: {warning.message}")
    model.roles_ = assigned


def add(model: TransferModel, source: tables.Source, novel: bool, normal: str | None) -> None:
    found = model.borrower_
    if normal is not None or (novel and found.background is None):
        raise ValueError(
            "this model takes more rows of its target or, with --novel, its background"
        )
    table = tables.read_for(model, source, MAX_SUPPORT_ROWS)
    table, learned = tables.examples(table, tables.roles_of(model))
    labels = [found.background if novel else found.target] * len(table)
    if not novel and (column := tables.label_of(table, tables.roles_of(model))):
        known = {fold(as_text(each)): each for each in np.unique(model.examples_.labels).tolist()}
        labels = [known.get(fold(each), tidy(each)) for each in tables.filled(table, column)]
    model.partial_fit(learned, np.array(labels, object))


def predict(model: TransferModel, table: Table) -> dict[str, Any]:
    learned = tables.features(table, tables.roles_of(model))
    scores, found = model.score_samples(learned), model.borrower_
    is_target = model._is_target(scores)
    if found.background is None:
        results = {"label": np.where(is_target, "normal", "novel"), "novelty": figures(-scores)}
    else:
        label, probability = (
            np.where(is_target, *map(as_text, model.classes_[::-1].tolist())),
            model._probability(scores),
        )
        results = {
            "label": label,
            "probability": figures(np.where(is_target, probability, 1 - probability)),
        }
    return results | {
        "p_value": figures(model._p_values(scores)),
        "empty": tables.empty_columns(learned),
    }


def evaluate(model: TransferModel, table: Table, column: str, normal: str | None) -> list[str]:
    scores, found = (
        model.score_samples(tables.features(table, tables.roles_of(model))),
        model.borrower_,
    )
    if found.background is None:
        truth = novelty.is_novel(table, column, normal)
        return novelty.describe_alarms(
            truth, -scores, ~model._is_target(scores), "Anomalies caught"
        )
    labels = tables.filled(table, column)
    truth = np.array([fold(label) == fold(as_text(found.target)) for label in labels])
    if not truth.any():
        values = [cells.readings(label).get(".") for label in labels]
        if not set(values) <= {-1, 0, 1}:
            raise ValueError(f"column {column!r} must mark the target with {found.target!r} or 1")
        truth = np.array(values) == 1
    return novelty.describe_alarms(truth, scores, model._is_target(scores), "Targets found")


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
