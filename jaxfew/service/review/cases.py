"""One row or file that a person may look at, with the model's verdict in plain words."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

import numpy as np

from jaxfew.errors import InputError
from jaxfew.estimators.base import TakesFiles
from jaxfew.estimators.images import ImageModel
from jaxfew.estimators.tables.estimator import TableEstimator
from jaxfew.features import encoders_for
from jaxfew.readers import images
from jaxfew.readers.pages import file_of
from jaxfew.readers.table import as_text
from jaxfew.service import records
from jaxfew.service.batches import Batch, Files
from jaxfew.service.neighbours import Grid, Pictures, beside_file, beside_rows
from jaxfew.service.records import Record
from jaxfew.service.results import Answers, Predictions, Seen
from jaxfew.service.task import Task
from jaxfew.service.watching import version_of

SIDE = 384


def key_of(*content: Any) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()[:32]


def _file_key(path: Path) -> str:
    return key_of(path.absolute(), version_of(file_of(path)))


@dataclasses.dataclass
class Case:
    key: str
    """The same whenever this row or file comes again."""
    name: str
    item: Path | Record
    verdict: str = ""
    guess: str = ""
    flagged: bool = False
    urgency: float = 0.0
    blame: str = ""
    seen: Seen | None = None
    """What the model made of a file."""
    pictures: Pictures | None = None
    folder: object = None
    """An uploaded file lasts as long as this."""

    @property
    def is_outdated(self) -> bool:
        """Whether a file of the pool has been replaced since it was judged."""
        return isinstance(self.item, Path) and not self.folder and self.key != _file_key(self.item)

    def beside(self, task: Task[Any]) -> Pictures | Grid | None:
        """The item and its nearest examples, or None if it no longer suits the model."""
        model = task.model
        with contextlib.suppress(InputError):
            if isinstance(self.item, Path):
                if not (self.pictures or self.is_outdated) and isinstance(model, TakesFiles):
                    self.pictures = self._drawn(model, self.item)
                return self.pictures
            if not model.is_fitted:
                cells = [(as_text(cell), "item") for cell in self.item.values()]
                return Grid(["", *self.item], [("this row", cells)])
            if isinstance(model, TableEstimator):
                return next(
                    beside_rows(model, records.rows_for(model, [self.item]).X, np.arange(1))
                )
        return None

    def _drawn(self, model: TakesFiles[Any], path: Path) -> Pictures:
        if self.seen is None:
            reader = model if model.is_fitted else encoders_for(cast(ImageModel, model).features)[0]
            return [("this item", images.encode(reader.preview(path, SIDE)))]
        return beside_file(model, str(path), self.seen, 0, SIDE)


def unjudged(batch: Batch, row: int) -> Case:
    if isinstance(batch, Files):
        path = batch.X[row]
        return Case(_file_key(path), str(path.relative_to(batch.listing.root)), path)
    record, names = records.record_of(batch, row), batch.X.identifiers
    name = "" if names is None else names[row]
    return Case(key_of(record), name or f"row {batch.table.rows[row]}", record)


def urgencies(answers: Answers) -> np.ndarray:
    """How much each item deserves a look: from 1 to 2 if it is flagged, and else from 0 to 1."""
    if answers.intervals is not None:
        doubt = answers.intervals[:, 0, 2] - answers.intervals[:, 0, 1]
    elif "novelty" in answers.columns:
        doubt = np.array(answers.columns["novelty"], float)
    else:
        doubt = -np.array(answers.columns["probability"], float)
    alarms = 0 if answers.alarms is None else answers.alarms
    return alarms + 0.5 + np.arctan(np.nan_to_num(doubt)) / np.pi


def judged(task: Task[Any], found: Predictions, rows: Iterable[int]) -> list[Case]:
    """The cases at these positions among the readable items."""
    answers, urgency, cases = found.answers, urgencies(found.answers), []
    for row in rows:
        case, own = unjudged(found.batch, row), answers[row : row + 1]
        case.verdict, case.guess = _in_words(task, own), own.labels[0]
        case.flagged, case.urgency = own.alarms is not None and bool(own.alarms[0]), urgency[row]
        case.blame = str(own.columns.get("blame", [""])[0])
        if isinstance(found.batch, Files):
            case.seen = cast(list[Any], found.seen)[row : row + 1]
        cases.append(case)
    return cases


def _in_words(task: Task[Any], answer: Answers) -> str:
    label, facts = answer.labels[0], {name: cells[0] for name, cells in answer.columns.items()}
    if answer.intervals is not None:
        spans = (f"{a:.4g}, and likely from {b:.4g} to {c:.4g}" for a, b, c in answer.intervals[0])
        return f"About {'; '.join(spans)}."
    if "probability" in facts:
        other = facts.get("alternative", label)
        if np.isnan(sure := float(facts["probability"])):
            return f"Unlike every class, but nearest to “{other}”."
        rest = f" Otherwise “{other}”." * (other != label)
        return f"Looks like “{label}”, {min(sure, 0.99):.0%} sure.{rest}"
    if "p_value" not in facts or (threshold := task.model.threshold) is None:
        return f"Judged to be “{label}”."
    weights = threshold.weights
    count = len(threshold.scores) if weights is None else round(weights.sum())
    if count < 2:
        return "One good example is too few to compare it with."
    passed = round((1 - float(facts["p_value"])) * (count + 1))
    good = "good parts" if isinstance(task.model, TakesFiles) else "good examples"
    if passed <= 0:
        return f"Entirely ordinary beside the {count:,} {good}."
    return f"Stranger than {'all' if passed >= count else f'{passed:,} of the'} {count:,} {good}."
