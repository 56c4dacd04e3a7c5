"""The commands' work for novelty detectors."""

import math
from typing import Any

import numpy as np

from jaxfew import metrics
from jaxfew.cli import tables
from jaxfew.cli.output import figures
from jaxfew.cli.running import about
from jaxfew.estimators.model import EXACT_ROWS
from jaxfew.estimators.one_class import OneClassModel
from jaxfew.estimators.threshold import examples_needed
from jaxfew.readers import Table
from jaxfew.readers.table import fold, quote_all

NORMAL = {"0", "false", "no", "normal", "ok", "good", "pass", "inlier"}
NOVEL = {"1", "true", "yes", "novel", "anomaly", "anomalous", "abnormal", "outlier"}
NOVEL |= {"nok", "bad", "fail", "defect", "defective", "faulty"}
VAGUE = {"0", "1", "true", "false", "yes", "no"}


def is_novel(table: Table, column: str, normal: str | None) -> np.ndarray:
    def plain(label: str) -> str:
        return fold(label).removesuffix(".0").removeprefix("+")

    labels = np.array([plain(label) for label in tables.filled(table, column)])
    kinds = set(labels.tolist())
    if normal is not None:
        return labels != plain(normal)
    if "-1" in kinds and kinds <= {"-1", "1"}:
        return labels == "-1"  # scikit-learn's convention.
    if kinds <= NORMAL | NOVEL:
        return np.isin(labels, list(NOVEL))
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
        if normal is not None or len(kinds) > 1 or kinds <= (NORMAL | NOVEL) - VAGUE:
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
        table = tables.read_to_fit(model, source, chosen)
        assigned = tables.assign_roles(table, chosen)
        if normal is not None and not tables.named(assigned, "label"):
            raise ValueError("--normal needs the column of labels; name it with --label")
        table, learned = _examples(table, assigned, False, normal)
        model.fit(learned, groups=tables.column_of(table, assigned, "group"))
    model.roles_ = assigned


def add(model: OneClassModel, source: tables.Source, novel: bool, normal: str | None) -> None:
    assigned = tables.roles_of(model)
    table, learned = _examples(
        tables.read_for(model, source, model.most_rows), assigned, novel, normal
    )
    if novel:
        model.calibrate(learned, _groups_to_centre(model, table))
    else:
        model.partial_fit(learned, groups=tables.column_of(table, assigned, "group"))


def _blame(shares: np.ndarray, names: list[str]) -> str:
    largest = np.argsort(-shares, kind="stable")[:3]
    kept = [i for i in largest if shares[i] > 0 and shares[i] >= shares.max() / 4]
    return "; ".join(f"{names[index]} ({shares[index]:.0%})" for index in kept)


def verdicts(model: Any, scores: np.ndarray) -> dict[str, Any]:
    return {
        "label": np.where(scores < model.offset_, "novel", "normal").tolist(),
        "novelty": figures(-scores),
        "p_value": figures(model.p_values_of(scores)),
    }


def predict(model: OneClassModel, learned: Any, table: Table | None) -> dict[str, Any]:
    if table is None:
        return verdicts(model, model.score_samples(learned))
    groups, names = _groups_to_centre(model, table), list(learned.columns)
    scores = model.score_samples(learned, groups)
    novel, blame = scores < model.offset_, np.full(len(table), "", object)
    blame[novel] = [_blame(shares, names) for shares in model.explain(learned, groups, rows=novel)]
    return verdicts(model, scores) | {"blame": blame}


def evaluate(
    model: OneClassModel, learned: Any, table: Table, column: str, normal: str | None
) -> list[str]:
    truth = is_novel(table, column, normal)
    scores = model.score_samples(learned, _groups_to_centre(model, table))
    lines = describe_alarms(truth, -scores, scores < model.offset_, "Anomalies caught")
    return [*lines, promise(model)]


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


def promise(model: Any) -> str:
    asked, promised = model.false_alarm_rate, model.promised_rate_
    if len(model.left_out_scores_) == 1:
        return "One example cannot set a threshold, so nothing is flagged."
    line = f"Promised false-alarm rate: {100 * promised:.3g}%"
    if math.isclose(asked, promised):
        return line + "."
    units = (
        "groups" if hasattr(model, "examples_") and model.examples_.groups else "distinct examples"
    )
    needed = examples_needed(asked)
    return f"{line}; the {100 * asked:.3g}% asked for needs {needed:,} {units}."


def describe_approximation(model: Any) -> list[str]:
    count = model.n_inducing_
    return (
        [f"Beyond {EXACT_ROWS:,} rows the posterior is low-rank: {count:,} inducing points."]
        if count
        else []
    )


def describe(model: OneClassModel) -> list[str]:
    groups = model.examples_.groups
    grouped = f" in {len(set(groups))} groups" if groups else ""
    lines = [f"Normal examples: {len(model.examples_.values):,}{grouped}", promise(model)]
    lines += describe_approximation(model)
    if model.n_anomalies_:
        lines.append(
            f"Catches {model.n_caught_} of {model.n_anomalies_} known anomalies. "
            "It was tuned on them, so evaluate it on others."
        )
    return lines
