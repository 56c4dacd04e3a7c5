"""A model's training examples: what they are called, which one a user means, which look wrong."""

from pathlib import PurePath
from typing import Any

import numpy as np

from jaxfew.cli.output import as_csv
from jaxfew.estimators import copies
from jaxfew.estimators.classifier import ClassifierModel
from jaxfew.estimators.defects import DefectModel
from jaxfew.estimators.forest import ForestModel
from jaxfew.estimators.images import ImageModel
from jaxfew.estimators.one_class import OneClassModel
from jaxfew.estimators.screening import blamed_columns
from jaxfew.readers.table import as_text, tidy

_MOST_NAMED = 10
_NUMBER = "number:"


def _on_files(model: Any) -> bool:
    return isinstance(model, DefectModel | ImageModel)


def _learner(model: Any) -> Any:
    return model.estimator_ if isinstance(model, ImageModel) else model


def names(model: Any) -> list[str]:
    """Each example's file name or identifier, or "" if it has none."""
    if _on_files(model):
        return model.thumbnails_.names
    return model.examples_.marks.names(len(model.examples_.values)).tolist()


def _rows(model: Any) -> np.ndarray:
    """Numbers that are equal for copies of an example."""
    if isinstance(model, DefectModel):
        return model.signatures_.astype(float)
    return _learner(model).examples_.values


def _suspects(model: Any) -> np.ndarray:
    return np.empty(0, int) if isinstance(_learner(model), ForestModel) else model.suspects_


def confirmed(model: Any) -> np.ndarray:
    """For each example, whether it or a copy of it was added as certainly normal."""
    is_defects, rows = isinstance(model, DefectModel), _rows(model)
    marked = model.confirmed_ if is_defects else _learner(model).examples_.marks.confirmed
    return copies.is_among(rows, rows[marked])


def title(position: int, name: str) -> str:
    return f"example {position + 1}" + (f" ({name})" if name else "")


def as_table(model: Any) -> bytes:
    own, learner = names(model), _learner(model)
    places = np.arange(len(own))
    scores = (
        np.full(len(own), np.nan) if isinstance(learner, ForestModel) else model.example_scores_
    )
    columns: dict[str, Any] = {
        "item": [name or str(place + 1) for place, name in enumerate(own)],
        "left_out_score": [score if np.isfinite(score) else "" for score in scores.tolist()],
        "suspect": np.where(np.isin(places, _suspects(model)), "true", "false"),
        "confirmed": np.where(confirmed(model), "true", "false"),
        "number": map(str, places + 1),
    }
    if not isinstance(learner, DefectModel | OneClassModel):
        columns["label"] = map(as_text, learner.examples_.labels.tolist())
    return as_csv(columns, {})


def find(model: Any, items: list[str]) -> np.ndarray:
    """The positions that these identifiers, file names and numbers from 1 mean."""
    own, found = names(model), []
    known: dict[str, list[int]] = {}
    for position, name in enumerate(map(tidy, own)):
        for key in {name, PurePath(name).name if _on_files(model) else name} - {""}:
            known.setdefault(key, []).append(position)
    for item in map(tidy, items):
        key = "/".join(PurePath(item).parts[-2:]) if _on_files(model) else item
        named, number = known.get(key, []), item.removeprefix(_NUMBER)
        counted = [int(number) - 1] if number.isdecimal() and 0 < int(number) <= len(own) else []
        if not (meant := sorted({*named, *counted})):
            raise ValueError(
                f"no example is called {item!r}; give an item that `jaxfew info --examples` "
                f"lists, or a number from 1 to {len(own):,}"
            )
        if meant != (named or counted) or copies.number_rows(_rows(model)[meant]).any():
            options = ", ".join(title(each, own[each]) for each in meant[:_MOST_NAMED])
            raise ValueError(
                f"{item!r} is ambiguous, since it may mean {options}; "
                f"say which, as in {_NUMBER}{meant[0] + 1}"
            )
        found += meant
    return np.unique(found)


def remaining_copies(model: Any, positions: np.ndarray) -> int:
    """How many other examples equal one of these."""
    rows = _rows(model)
    return int(copies.is_among(np.delete(rows, positions, axis=0), rows[positions]).sum())


def _reasons(model: Any, suspects: np.ndarray, strange: np.ndarray) -> list[str]:
    learner = _learner(model)
    reasons = ["is far stranger than the others"] * len(suspects)
    if not _on_files(model) and len(strange):
        columns, values = learner.examples_.columns, learner.examples_.values
        others = np.delete(values, strange, axis=0)
        if not isinstance(learner, OneClassModel | ClassifierModel):
            others = values[learner.borrower_.own_rows(learner.examples_)]
        for index, column in enumerate(blamed_columns(columns, others, values[suspects])):
            cell = columns.cell(column, values[suspects[index], column])
            name = columns.names[column]
            reasons[index] = f"has {cell} in column {name!r}" if column >= 0 else "has no readings"
    for index in np.flatnonzero(~np.isin(suspects, strange)).tolist():
        label = as_text(learner.examples_.labels[suspects[index]])
        reasons[index] = f"is labelled {label!r}, but resembles another class"
    return reasons


def describe_suspects(model: Any, rows: np.ndarray | None = None) -> list[str]:
    """`rows` says where the last examples were in the file that they came from."""
    if not len(suspects := _suspects(model)):
        return []
    own, detector, shown = names(model), _learner(model), suspects[:_MOST_NAMED]
    if isinstance(detector, ClassifierModel):
        detector = detector.novelty_
    strange = suspects[:0] if detector is None else detector.suspects_
    lines = [f"Suspect examples: {len(suspects):,}"]
    for position, reason in zip(shown, _reasons(model, shown, strange), strict=True):
        back = len(own) - position
        row = f", row {rows[-back]} of the file," if rows is not None and back <= len(rows) else ""
        lines.append(f"  {title(position, own[position])}{row} {reason}")
    if len(suspects) > len(shown):
        lines.append("  `jaxfew info --examples` lists the others.")
    if len(strange):
        lines.append(
            "Strange examples are kept but not learned, and the promise assumes that they are "
            "faulty. If they are normal, the false-alarm rate rises to about "
            f"{100 * _rate_with(detector, strange):.3g}%; `jaxfew add --confirm` then teaches them."
        )
    return lines


def _rate_with(detector: Any, suspects: np.ndarray) -> float:
    """Every normal example that resembles a suspect would be flagged as well."""
    count = len(_rows(detector))
    if not isinstance(detector, DefectModel | OneClassModel):
        count = int(np.sum(detector.examples_.labels == detector.target_))
    return detector.promised_rate_ + (1 - detector.promised_rate_) * len(suspects) / (count + 1)
