"""The commands' work for novelty detectors."""

import math
from typing import Any

import numpy as np

from jaxfew import metrics
from jaxfew.cli import tables
from jaxfew.cli.output import figures
from jaxfew.cli.running import about, say
from jaxfew.estimators.model import MAX_ROWS
from jaxfew.estimators.one_class import OneClassModel, examples_needed
from jaxfew.readers import Table
from jaxfew.readers.table import fold, quote_all

_NORMAL = {"0", "false", "no", "normal", "ok", "good", "pass", "inlier"}
_NOVEL = {"1", "true", "yes", "novel", "anomaly", "anomalous", "abnormal", "outlier"}
_NOVEL |= {"nok", "bad", "fail", "defect", "defective", "faulty"}
_VAGUE = {"0", "1", "true", "false", "yes", "no"}


def is_novel(table: Table, column: str, normal: str | None) -> np.ndarray:
    def plain(label: str) -> str:
        return fold(label).removesuffix(".0").removeprefix("+")

    labels = np.array([plain(label) for label in tables.filled(table, column)])
    kinds = set(labels.tolist())
    if normal is not None:
        return labels != plain(normal)
    if "-1" in kinds and kinds <= {"-1", "1"}:
        return labels == "-1"  # scikit-learn's convention.
    if kinds <= _NORMAL | _NOVEL:
        return np.isin(labels, list(_NOVEL))
    raise ValueError(
        f"column {column!r} has the labels {quote_all(sorted(kinds))}; "
        "say which one is normal with --normal"
    )


def _examples(
    table: Table, assigned: dict[str, str], novel: bool, normal: str | None
) -> tuple[Table, Table]:
    """The rows of the kind wanted."""
    column = tables.label_of(table, assigned)
    if column is not None:
        kinds = set(map(fold, table.text(column)))
        # One label on every row may just name the class, unless it is a verdict.
        if normal is not None or len(kinds) > 1 or kinds <= (_NORMAL | _NOVEL) - _VAGUE:
            kept = is_novel(table, column, normal) == novel
            if not kept.any():
                raise ValueError(
                    f"column {column!r} marks no row as {'novel' if novel else 'normal'}"
                )
            table = tables.report(table.keep(kept, f"labelled {'normal' if novel else 'novel'}"))
    return tables.examples(table, assigned)


def _groups_to_centre(model: OneClassModel, table: Table) -> np.ndarray | None:
    return tables.column_of(table, tables.roles_of(model), "group") if model.centre_groups else None


def fit(model: Any, source: tables.Source, chosen: tables.Chosen, normal: str | None) -> None:
    with about(source.path):
        table = source.read(limit=MAX_ROWS)
        assigned = tables.assign_roles(table, chosen)
        if normal is not None and not tables.named(assigned, "label"):
            raise ValueError("--normal needs the column of labels; name it with --label")
        table, learned = _examples(table, assigned, False, normal)
        model.fit(learned, groups=tables.column_of(table, assigned, "group"))
    model.roles_ = assigned


def add(model: OneClassModel, source: tables.Source, novel: bool, normal: str | None) -> None:
    assigned = tables.roles_of(model)
    table, learned = _examples(tables.read_for(model, source, MAX_ROWS), assigned, novel, normal)
    if novel:
        model.calibrate(learned, _groups_to_centre(model, table))
    else:
        model.partial_fit(learned, groups=tables.column_of(table, assigned, "group"))


def _blame(shares: np.ndarray, names: list[str]) -> str:
    largest = np.argsort(-shares, kind="stable")[:3]
    kept = [i for i in largest if shares[i] > 0 and shares[i] >= shares.max() / 4]
    return "; ".join(f"{names[index]} ({shares[index]:.0%})" for index in kept)


def predict(model: OneClassModel, table: Table) -> dict[str, Any]:
    learned, groups = (
        tables.features(table, tables.roles_of(model)),
        _groups_to_centre(model, table),
    )
    scores, names = model.score_samples(learned, groups), list(learned.columns)
    novel = scores < model.offset_
    blame = np.full(len(table), "", object)
    blame[novel] = [_blame(shares, names) for shares in model.explain(learned, groups, rows=novel)]
    say(f"{novel.sum():,} of {len(table):,} rows are novel. {_promise(model)}")
    return {
        "label": np.where(novel, "novel", "normal").tolist(),
        "novelty": figures(-scores),
        "p_value": figures(model.p_values_of(scores)),
        "blame": blame,
        "empty": tables.empty_columns(learned),
    }


def evaluate(model: OneClassModel, table: Table, column: str, normal: str | None) -> list[str]:
    truth = is_novel(table, column, normal)
    learned = tables.features(table, tables.roles_of(model))
    scores = model.score_samples(learned, _groups_to_centre(model, table))
    lines = describe_alarms(truth, -scores, scores < model.offset_, "Anomalies caught")
    return [*lines, _promise(model)]


def describe_alarms(
    truth: np.ndarray, scores: np.ndarray, alarms: np.ndarray, hits: str
) -> list[str]:
    lines = []
    if truth.any() and not truth.all():
        lines.append(f"ROC AUC: {metrics.roc_auc(truth, scores):.4f}")
        lines.append(f"Average precision: {metrics.average_precision(truth, scores):.4f}")
    for title, rows in ((hits, truth), ("False alarms", ~truth)):
        if rows.any():
            lines.append(
                f"{title}: {alarms[rows].sum()} of {rows.sum()} ({alarms[rows].mean():.1%})"
            )
    return lines


def _promise(model: OneClassModel) -> str:
    asked, promised = model.false_alarm_rate, model.promised_rate_
    if len(model.left_out_scores_) == 1:
        return "One example cannot set a threshold, so nothing is flagged."
    promise = f"Promised false-alarm rate: {100 * promised:.3g}%"
    if math.isclose(asked, promised):
        return promise + "."
    units = "groups" if model.examples_.groups else "distinct examples"
    needed = examples_needed(asked)
    return f"{promise}; the {100 * asked:.3g}% asked for needs {needed:,} {units}."


def describe(model: OneClassModel) -> list[str]:
    groups = model.examples_.groups
    grouped = f" in {len(set(groups))} groups" if groups else ""
    lines = [f"Normal examples: {len(model.examples_.values):,}{grouped}", _promise(model)]
    if model.n_anomalies_:
        lines.append(
            f"Catches {model.n_caught_} of {model.n_anomalies_} known anomalies. "
            "It was tuned on them, so evaluate it on others."
        )
    return lines
