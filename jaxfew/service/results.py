"""What the jobs return. The numbers stay numbers until `formats` or `report` shows them."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np

from jaxfew.estimators.drift import Drift
from jaxfew.estimators.inspection import Inspection
from jaxfew.readers import Table
from jaxfew.service.batches import Batch
from jaxfew.service.notes import take_notes

Cells = Sequence[str | float]
"""A column of output. NaN is an empty cell."""
Seen = Table | np.ndarray | list[Inspection]
"""What an estimator made of some items: their features, or what it found in each."""


@dataclasses.dataclass(frozen=True)
class Result:
    notes: tuple[str, ...] = dataclasses.field(default_factory=take_notes, kw_only=True)
    """What was passed over, filled in or guessed on the way."""


@dataclasses.dataclass(frozen=True)
class Answers:
    """What a task says about some items."""

    labels: list[str]
    columns: dict[str, Cells]
    """The further output. A report is sorted by `novelty` or, without that, by `probability`."""
    evidence: np.ndarray | None = None
    """For a task that raises alarms, how strongly each item calls for one."""
    alarms: np.ndarray | None = None
    """Which items raise one. With both, `predict` counts them and tests for drift."""
    probabilities: np.ndarray | None = None
    """For a classifier, a column for each class."""
    intervals: np.ndarray | None = None
    """For a regression, the value, the low end and the high end, for each item and target."""
    title: str = "label"
    """What the output calls the `labels`."""

    def __getitem__(self, rows: slice) -> Self:
        evidence, alarms, probabilities, intervals = (
            None if each is None else each[rows]
            for each in (self.evidence, self.alarms, self.probabilities, self.intervals)
        )
        labels, columns = self.labels[rows], {k: v[rows] for k, v in self.columns.items()}
        return type(self)(labels, columns, evidence, alarms, probabilities, intervals, self.title)


@dataclasses.dataclass(frozen=True)
class Predictions(Result):
    """`items`, `carried` and `errors` cover every input, and the rest those that could be read."""

    items: list[str]
    batch: Batch
    seen: Seen
    answers: Answers
    carried: dict[str, Cells] = dataclasses.field(default_factory=dict)
    errors: list[str] | None = None

    @property
    def readable(self) -> list[str]:
        return [
            item for row, item in enumerate(self.items) if not (self.errors and self.errors[row])
        ]


@dataclasses.dataclass(frozen=True)
class Tally(Result):
    """What a whole batch came to."""

    total: int
    failed: int
    alarms: int
    drift: Drift | None
    """None if the model promises no rate for such a batch."""


@dataclasses.dataclass(frozen=True)
class Suggestions(Result):
    """A table of the examples to label next, best first, with an empty column for the labels."""

    columns: dict[str, Cells]


@dataclasses.dataclass(frozen=True)
class Count:
    """How many items of some kind were found."""

    title: str
    hits: int
    total: int
    mistaken_for: str | None = None


@dataclasses.dataclass(frozen=True)
class Evaluation(Result):
    """What `evaluate` prints: measures by name, then counts of alarms or of classes."""

    measures: dict[str, float]
    rates: list[Count] = dataclasses.field(default_factory=list)
    classes: list[Count] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True)
class Summary(Result):
    """A model in sentences."""

    inputs: list[str]
    facts: list[str]


@dataclasses.dataclass(frozen=True)
class Change(Result):
    facts: list[str]
    thresholds: tuple[float, float] | None = None
    """Before and after, if the model has one."""
