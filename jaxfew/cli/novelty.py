"""The commands' work for novelty detectors."""

import copy
import math
from typing import Any

import numpy as np

from jaxfew import metrics
from jaxfew.cli import tables
from jaxfew.cli.arguments import Addition
from jaxfew.cli.output import figures
from jaxfew.cli.running import about, say
from jaxfew.estimators.drift import Drift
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
        if plain(normal) not in kinds:
            raise ValueError(
                f"--normal {normal!r} is not in column {column!r}, "
                f"which has the labels {quote_all(sorted(kinds), most=20)}"
            )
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


def groups_for(model: OneClassModel, table: Table) -> np.ndarray | None:
    """The groups of rows to score. Only a model that centres them insists on them."""
    assigned = tables.roles_of(model)
    if model.centre_groups:
        return tables.column_of(table, assigned, "group")
    found = [table.text(name) for name in table.find_all(tables.named(assigned, "group")) if name]
    return found[0] if found and (found[0] != "").all() else None


def fit(model: Any, source: tables.Source, chosen: tables.Chosen, normal: str | None) -> np.ndarray:
    with about(source.path):
        table = tables.read_to_fit(model, source, chosen)
        assigned = tables.assign_roles(table, chosen)
        if normal is not None and not tables.named(assigned, "label"):
            raise ValueError("--normal needs the column of labels; name it with --label")
        table, learned = _examples(table, assigned, False, normal)
        model.fit(learned, groups=tables.column_of(table, assigned, "group"))
    model.roles_ = assigned
    return table.rows


def add(model: OneClassModel, source: tables.Source, how: Addition) -> np.ndarray | None:
    assigned = tables.roles_of(model)
    table, learned = _examples(
        tables.read_for(model, source, model.most_rows), assigned, how.novel, how.normal
    )
    if how.novel:
        model.calibrate(learned, groups_for(model, table))
        return None
    groups, earlier = tables.column_of(table, assigned, "group"), copy.copy(model)
    model.partial_fit(learned, groups=groups, confirmed=how.confirm)
    if not how.confirm:
        point_to_confirm(tables.names_of(learned), earlier.predict(learned, groups) < 0)
    return table.rows


def point_to_confirm(added: list[str], flagged: np.ndarray) -> None:
    if flagged.any():
        say(
            f"Note: the model had flagged {quote_all(np.array(added)[flagged].tolist())}. Such an "
            "example can raise the threshold; if it is certainly normal, add it with --confirm"
        )


def _blame(shares: np.ndarray, names: list[str]) -> str:
    largest = np.argsort(-shares, kind="stable")[:3]
    kept = [i for i in largest if shares[i] > 0 and shares[i] >= shares.max() / 4]
    return "; ".join(f"{names[index]} ({shares[index]:.0%})" for index in kept)


def verdicts(model: Any, scores: np.ndarray) -> dict[str, Any]:
    return {
        "label": np.where(scores < model.offset_, "novel", "normal").tolist(),
        "novelty": (-scores).tolist(),
        "p_value": figures(model.p_values_of(scores)),
    }


def predict(model: OneClassModel, learned: Any, table: Table | None) -> dict[str, Any]:
    if table is None:
        return verdicts(model, model.score_samples(learned))
    groups, names = groups_for(model, table), list(learned.columns)
    scores = model.score_samples(learned, groups)
    novel, blame = scores < model.offset_, np.full(len(learned), "", object)
    blame[novel] = [_blame(shares, names) for shares in model.explain(learned, groups, rows=novel)]
    return verdicts(model, scores) | {"blame": blame}


def evaluate(
    model: OneClassModel, learned: Any, table: Table, column: str, normal: str | None
) -> list[str]:
    truth = is_novel(table, column, normal)
    scores = model.score_samples(learned, groups_for(model, table))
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
    if np.isinf(model.offset_):
        return "One example cannot set a threshold, so nothing is flagged."
    line = f"Promised false-alarm rate: {100 * promised:.3g}%"
    if math.isclose(asked, promised) or not asked:
        return line + "."
    units = "distinct examples"
    if isinstance(model, OneClassModel):
        units = (
            "groups" if model.examples_.groups else "independent rows" if model.ordered_ else units
        )
    return f"{line}; the {100 * asked:.3g}% asked for needs {examples_needed(asked):,} {units}."


def describe_drift(drift: Drift) -> str:
    what = "it scores as more novel than they did"
    if drift.columns:
        what = f"column {quote_all(drift.columns)} moved"
    return (
        f"Drift: this batch as a whole no longer looks like the training data ({what}), so the "
        "false-alarm rate may not hold. If the change is normal, add such examples or fit again."
    )


def _describe_order(model: OneClassModel) -> list[str]:
    if not model.ordered_:
        return []
    lines = [
        "The rows are in time order, and count as about "
        f"{model.left_out_weights_.sum():,.0f} independent ones for the threshold."
    ]
    if model.window > 1:
        lines.append(f"Each row is judged together with the {model.window - 1} before it.")
    elif model.ordered is None:
        lines[0] += " If they are merely sorted, fit again with --shuffled."
    low, high = model.inputs_.timeline.low, model.inputs_.timeline.high  # type: ignore[union-attr]
    for name in model.trending_[:10]:
        index = model.examples_.columns.names.index(name)
        allowed = f"{low[index]:.6g} to {high[index]:.6g}"
        lines.append(f"Column {name!r} trends or wanders, so it may take any value from {allowed}.")
    if model.trending_[10:]:
        lines.append(f"So do the columns {quote_all(model.trending_[10:])}.")
    return lines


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
    lines = [f"Normal examples: {len(model.examples_.values):,}{grouped}"]
    if model.n_copies_:
        lines.append(f"Copies of other examples, which count once: {model.n_copies_:,}")
    lines += [*_describe_order(model), promise(model), *describe_approximation(model)]
    if model.n_anomalies_:
        lines.append(
            f"Catches {model.n_caught_} of {model.n_anomalies_} known anomalies. "
            "It was tuned on them, so evaluate it on others."
        )
    return lines
