"""The commands' work for forests: as classifiers, or with a background as detectors."""

from typing import Any

import numpy as np

from jaxfew.cli import classifier, novelty, tables, transfer
from jaxfew.cli.arguments import Addition
from jaxfew.estimators.forest import ForestModel
from jaxfew.readers import Table
from jaxfew.readers.table import quote_all

predict = classifier.predict


def add(model: ForestModel, source: tables.Source, how: Addition) -> np.ndarray:
    return (transfer if model.transfer else classifier).add(model, source, how)


def evaluate(
    model: ForestModel, learned: Any, table: Table, column: str, normal: str | None
) -> list[str]:
    if model.background is None:
        return classifier.evaluate(model, learned, table, column, normal)
    scores = model.predict_proba(learned)[:, model.classes_ == model.target_][:, 0]
    truth = transfer.is_target(model, table, column)
    return novelty.describe_alarms(truth, scores, scores > 0.5, "Targets found")


def describe(model: ForestModel) -> list[str]:
    trees = model.forest_.trees
    lines = classifier.describe_classes(model)
    leaves = trees.is_leaf.sum(axis=1)
    lines.append(f"Trees: {len(leaves):,}, with {leaves.mean():,.0f} leaves on average")
    if model.transfer:
        how = (
            "feature relevance"
            if model.prior_variance_ is None
            else f"prior variance {model.prior_variance_:.2g}"
        )
        lines.append(
            f"Target {model.target_!r} borrows from {quote_all(model.support_.tolist())}, by {how}"
        )
    if model.background is not None:
        lines.append(f"Promised false-alarm rate: {100 * model.promised_rate_:.3g}%.")
    return lines
