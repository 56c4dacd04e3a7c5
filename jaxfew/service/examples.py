"""A model's training examples: what they are called, which one a user means, which look wrong."""

from pathlib import PurePath
from typing import Any

import numpy as np

from jaxfew.errors import InputError
from jaxfew.estimators.base import Estimator, ExampleList
from jaxfew.estimators.novelty.screening import blamed_columns
from jaxfew.estimators.regression.estimator import RegressorModel
from jaxfew.estimators.tables import copies
from jaxfew.estimators.tables.estimator import TableEstimator
from jaxfew.readers.table import as_text, tidy
from jaxfew.service.formats import as_csv
from jaxfew.service.results import Cells

_MOST_NAMED = 10
_NUMBER = "number:"


def label_text(label: Any) -> str:
    """A regression with several targets has a row of them."""
    return "; ".join(map(as_text, np.ravel(label).tolist()))


def title(listed: ExampleList, position: int, with_label: bool = False) -> str:
    label = label_text(listed.labels[position]) if with_label and listed.labels is not None else ""
    details = ", ".join(filter(None, (listed.names[position], label)))
    return f"example {position + 1}" + (f" ({details})" if details else "")


def as_table(listed: ExampleList) -> bytes:
    places = np.arange(len(listed.names))
    confirmed = copies.is_among(listed.rows, listed.rows[listed.confirmed])
    columns: dict[str, Cells] = {
        "item": [name or str(place + 1) for place, name in enumerate(listed.names)],
        "left_out_score": np.where(np.isinf(listed.scores), np.nan, listed.scores).tolist(),
        "suspect": np.where(np.isin(places, listed.suspects), "true", "false").tolist(),
        "confirmed": np.where(confirmed, "true", "false").tolist(),
        "number": list(map(str, places + 1)),
    }
    if listed.labels is not None:
        columns["label"] = list(map(label_text, listed.labels.tolist()))
    return as_csv(columns, {})


def find(listed: ExampleList, items: list[str], are_files: bool) -> np.ndarray:
    """The positions that these identifiers, file names and numbers from 1 mean."""
    own, found = listed.names, []
    known: dict[str, list[int]] = {}
    for position, name in enumerate(map(tidy, own)):
        for key in {name, PurePath(name).name if are_files else name} - {""}:
            known.setdefault(key, []).append(position)
    for item in map(tidy, items):
        key = "/".join(PurePath(item).parts[-2:]) if are_files else item
        named, number = known.get(key, []), item.removeprefix(_NUMBER)
        counted = [int(number) - 1] if number.isdecimal() and 0 < int(number) <= len(own) else []
        if not (meant := sorted({*named, *counted})):
            raise InputError(
                f"no example is called {item!r}; give an item that `jaxfew info --examples` "
                f"lists, or a number from 1 to {len(own):,}"
            )
        if meant != (named or counted) or copies.number_rows(listed.rows[meant]).any():
            options = ", ".join(title(listed, each) for each in meant[:_MOST_NAMED])
            raise InputError(
                f"{item!r} is ambiguous, since it may mean {options}; "
                f"say which, as in {_NUMBER}{meant[0] + 1}"
            )
        found += meant
    return np.unique(found)


def remaining_copies(listed: ExampleList, positions: np.ndarray) -> int:
    """How many other examples equal one of these."""
    others = np.delete(listed.rows, positions, axis=0)
    return int(copies.is_among(others, listed.rows[positions]).sum())


def reason(model: Estimator[Any], listed: ExampleList, position: int) -> str:
    """Why an example is suspect, as the rest of a sentence about it."""
    if isinstance(learner := model.learner, RegressorModel):
        expected = "; ".join(
            f"{each:.4g}" for each in np.ravel(learner.left_out_predictions_[position])
        )
        own = label_text(learner.examples_.labels[position])
        return f"has {own}, but the others predict {expected}"
    if position not in listed.strange and listed.labels is not None:
        return f"is labelled {as_text(listed.labels[position])!r}, but resembles another class"
    if not isinstance(model, TableEstimator):
        return "is far stranger than the others"
    columns, row = model.examples_.columns, listed.rows[position]
    if (column := blamed_columns(columns, listed.rows[listed.trusted], row[None])[0]) < 0:
        return "has no readings"
    return f"has {columns.cell(column, row[column])} in column {columns.names[column]!r}"


def describe_suspects(model: Estimator[Any], rows: np.ndarray | None) -> list[str]:
    """`rows` says where the last examples were in the file that they came from."""
    listed, threshold, rate = model.list_examples(), model.threshold, model.learner.false_alarm_rate
    suspects, lines = listed.suspects, []
    if len(suspects):
        lines.append(f"Suspect examples: {len(suspects):,}")
    for position in suspects[:_MOST_NAMED]:
        back = len(listed.names) - position
        row = f", row {rows[-back]} of the file," if rows is not None and back <= len(rows) else ""
        lines.append(f"  {title(listed, position)}{row} {reason(model, listed, position)}")
    if len(suspects) > _MOST_NAMED:
        lines.append("  `jaxfew info --examples` lists the others.")
    if threshold is None or rate is None or threshold.sign < 0:
        return lines
    sound = "normal" if listed.labels is None else "correct"
    if strange := len(np.unique(listed.rows[listed.strange], axis=0)):
        # Every normal example that resembles a suspect would be flagged as well.
        promised = threshold.promised_rate(rate)
        higher = promised + (1 - promised) * strange / (len(listed.trusted) + strange + 1)
        lines.append(
            "Strange examples are kept but not learned, and the promised rate assumes that they "
            f"are faulty. If they are {sound}, the false-alarm rate rises to about "
            f"{100 * higher:.3g}%; in that case, add them again with `jaxfew add --confirm`."
        )
    # Among few examples, one that is too mild to be suspect can still cost most of the catches.
    if (
        threshold.positions is not None
        and np.isfinite(offset := threshold.offset(rate))
        and offset == threshold.offset(0)
    ):
        setting = threshold.positions[np.argmax(threshold.scores == offset)]
        lines.append(
            f"The threshold is set by {title(listed, setting)}, so check that it is {sound}."
        )
    return lines
