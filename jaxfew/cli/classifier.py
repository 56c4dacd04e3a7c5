"""The commands' work for classifiers."""

from typing import Any

import numpy as np

from jaxfew import metrics
from jaxfew.cli import tables
from jaxfew.cli.arguments import Addition
from jaxfew.cli.novelty import describe_approximation, point_to_confirm
from jaxfew.cli.output import figures
from jaxfew.cli.running import about, say
from jaxfew.estimators.classifier import ClassifierModel
from jaxfew.readers import Table, cells
from jaxfew.readers.table import as_text, fold, quote_all, tidy


def _key(label: Any) -> str:
    """Equal for spellings of one class: "Cat" and "cat", 1 and "1.0", True and "TRUE"."""
    text = as_text(label)
    whole = text.removesuffix(".0") if cells.readings(text) else text
    return fold(whole)


def spell_labels(text: Any, known: np.ndarray) -> list[Any]:
    """Each label as the model spells it, or else in its most common spelling.

    Spellings that differ only in case are one class, except common single letters.
    """
    written = [tidy(label) for label in text]
    exact = {as_text(label): label for label in known.tolist()}
    loose = {_key(label): label for label in known.tolist()}
    spellings, counts = np.unique(written, return_counts=True)
    usual: dict[str, tuple[Any, int]] = {}
    for count, spelling in sorted(
        zip(counts.tolist(), spellings.tolist(), strict=True), reverse=True
    ):
        label, most = usual.setdefault(_key(spelling), (loose.get(_key(spelling), spelling), count))
        # "a" and "A" may be two letters, but then neither is a rare slip.
        distinct = len(spelling) == 1 and spelling.isalpha() and 3 * count >= most
        if spelling not in exact:
            exact[spelling] = spelling if distinct else label
            if exact[spelling] != spelling and isinstance(label, str):
                say(f"Note: read the label {spelling!r} as {label!r}")
    return [exact[label] for label in written]


def as_known(text: Any, known: np.ndarray) -> Any:
    """`spell_labels`, as numbers if a model from Python has numbers for labels."""
    labels = spell_labels(text, known)
    if known.dtype.kind == "U":
        return labels
    numbers = (
        cells.readings(each).get(".", each) if isinstance(each, str) else each for each in labels
    )
    return np.array(
        [int(n) if isinstance(n, float) and n.is_integer() else n for n in numbers], object
    )


def _learn(
    model: Any, table: Table, assigned: dict[str, str], column: str, confirm: bool = False
) -> np.ndarray:
    table, learned = tables.examples(table, assigned)
    known = getattr(model, "classes_", np.empty(0, str))
    learn_labels(
        model,
        learned,
        as_known(tables.filled(table, column), known),
        tables.names_of(learned),
        confirm,
    )
    return table.rows


def learn_labels(model: Any, examples: Any, labels: Any, names: list[str], confirm: bool) -> None:
    """Add labelled examples, and point out those of known classes that the model found unknown."""
    flagged = np.zeros(len(names), bool)
    if not confirm and getattr(model, "novelty_", None) is not None:
        known = model.classes_.tolist()
        pairs = zip(labels, model.predict(examples).tolist(), strict=True)
        flagged = np.array([label in known and answer not in known for label, answer in pairs])
    model.partial_fit(examples, labels, **{"confirmed": True} if confirm else {})
    point_to_confirm(names, flagged)


def fit(model: Any, source: tables.Source, chosen: tables.Chosen) -> np.ndarray:
    with about(source.path):
        table = tables.read_to_fit(model, source, chosen)
        assigned = tables.assign_roles(table, chosen)
        if not (columns := tables.named(assigned, "label")):
            raise ValueError(f"name the column of labels with --label: {quote_all(table.columns)}")
        labels = np.unique(tables.filled(table, columns[0]))
        if any(value % 1 for label in labels for value in cells.readings(label).values()):
            raise ValueError(f"column {columns[0]!r} holds measurements, not classes")
        if len(labels) < 2:
            raise ValueError(f"column {columns[0]!r} has one class; for that, use `fit novelty`")
        rows = _learn(model, table, assigned, columns[0])
    model.roles_ = assigned
    return rows


def refuse_novelty_options(novel: bool, normal: str | None) -> None:
    if novel or normal is not None:
        raise ValueError("--novel and --normal are for novelty models, and this is a classifier")


def add(model: Any, source: tables.Source, how: Addition) -> np.ndarray:
    refuse_novelty_options(how.novel, how.normal)
    table = tables.read_for(model, source, model.most_rows)
    column = tables.label_column(model, table, None)
    return _learn(model, table, tables.roles_of(model), column, how.confirm)


def predict(model: Any, learned: Any, table: Table | None) -> dict[str, Any]:
    probabilities, rows = model.predict_proba(learned), np.arange(len(learned))
    answers = model._answer(learned, probabilities)
    order = np.argsort(-probabilities, axis=1, kind="stable")
    # Where the answer is none of the classes, the likeliest of them is the alternative.
    known = answers == model.classes_[order[:, 0]]
    other = np.where(known, order[:, min(1, len(model.classes_) - 1)], order[:, 0])
    return {
        "label": map(as_text, answers.tolist()),
        "probability": np.where(known, figures(probabilities[rows, order[:, 0]]), ""),
        "alternative": map(as_text, model.classes_[other].tolist()),
        "alternative_probability": figures(probabilities[rows, other]),
    }


def evaluate(model: Any, learned: Any, table: Table, column: str, normal: str | None) -> list[str]:
    refuse_novelty_options(False, normal)
    probabilities, classes = model.predict_proba(learned), model.classes_.tolist()
    codes = {label: code for code, label in enumerate(classes)}
    # One more code stands for "none of these", as an answer and as a truth.
    truth, answers = (
        np.array([codes.get(label, len(classes)) for label in labels])
        for labels in (
            spell_labels(tables.filled(table, column), model.classes_),
            model._answer(learned, probabilities).tolist(),
        )
    )
    size, known = len(classes) + 1, truth < len(classes)
    lines = [
        f"Accuracy: {metrics.overall_recognition_rate(truth, answers):.4f}",
        f"Average recognition rate: {metrics.average_recognition_rate(truth, answers, size):.4f}",
    ]
    if known.any():
        logs = np.log(probabilities[known] + 1e-30)
        lines.append(f"Log loss: {metrics.log_loss(truth[known], logs):.4f}")
    names = [repr(as_text(label)) for label in classes] + ["none of the model's classes"]
    for code, row in enumerate(np.array(metrics.confusion_matrix(truth, answers, size))):
        total, hits, row[code] = row.sum(), row[code], 0
        mistake = f", most often taken for {names[row.argmax()]}" if row.any() else ""
        lines += [f"{names[code]}: {hits} of {total} correct{mistake}"] if total else []
    return lines


def describe_classes(model: Any) -> list[str]:
    classes, counts = np.unique(model.examples_.labels, return_counts=True)
    return [
        f"Classes ({len(classes)}): {quote_all(classes.tolist(), most=30)}",
        f"Examples: {counts.sum():,}, from {counts.min():,} to {counts.max():,} per class",
    ]


def describe(model: ClassifierModel) -> list[str]:
    lines = [
        *describe_classes(model),
        *describe_approximation(model),
        "With one example per class, nothing can be tuned or checked."
        if np.isnan(model.left_out_accuracy_)
        else f"Left-out accuracy, on the rows it was tuned on: {model.left_out_accuracy_:.1%}",
    ]
    if model.novelty_ is not None:
        rate = 100 * model.novelty_.promised_rate_
        lines.append(f"Answers 'none of these' for at most {rate:.3g}% of known rows, on average.")
    return lines
