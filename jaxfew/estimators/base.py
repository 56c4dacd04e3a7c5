"""What every estimator offers. Its fitted state is one frozen record, which it replaces whole.

A method reads that record once, so threads can predict while another one adds examples.
"""

import abc
import copy
import dataclasses
import operator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from jaxfew.common.model import Model
from jaxfew.errors import InputError
from jaxfew.estimators import suggestions
from jaxfew.estimators.threshold import Threshold, Verdicts
from jaxfew.features.backbone import Backbone
from jaxfew.features.thumbnails import Thumbnails

NO_POSITIONS = np.empty(0, int)


def fitted(path: str) -> Any:
    """A fitted attribute that is read from the state."""
    return property(operator.attrgetter(f"state.{path}"))


@dataclasses.dataclass(frozen=True)
class Origin:
    """How `jaxfew fit` read a model's examples, so that later commands read theirs alike."""

    task: str | None
    part_rule: str | None
    """The `--group` of `fit defects`."""


class ExampleList(NamedTuple):
    """A model's training examples. The last four hold positions."""

    names: list[str]
    rows: np.ndarray
    """Numbers that are equal for copies of an example."""
    labels: np.ndarray | None
    scores: np.ndarray
    confirmed: np.ndarray
    suspects: np.ndarray = NO_POSITIONS
    strange: np.ndarray = NO_POSITIONS
    """The suspects that are not learned. The others only seem to have a wrong label."""
    trusted: np.ndarray = NO_POSITIONS
    """The examples that the strange ones stand out from."""


class Estimator[State](Model, abc.ABC):
    stored: ClassVar[dict[str, str]] = {"state": "state_", "origin": "origin_"}
    most_rows: ClassVar[int] = 10_000
    state_: State
    origin_: Origin | None = None
    false_alarm_rate: Any

    @property
    def state(self) -> State:
        """Everything that fitting found, and that prediction needs."""
        self._require_fitted()
        return self.state_

    @property
    def learner(self) -> "Estimator[Any]":
        """The estimator itself, or the one behind its image features."""
        return self

    @property
    @abc.abstractmethod
    def threshold(self) -> Threshold | None:
        """What its false-alarm rate rests on, if it has one."""

    @abc.abstractmethod
    def list_examples(self) -> ExampleList:
        """Return the training examples, with what is known about each."""

    @abc.abstractmethod
    def fit(self, *arguments: Any, **options: Any) -> Self: ...

    @abc.abstractmethod
    def partial_fit(self, *arguments: Any, **options: Any) -> Self: ...

    @abc.abstractmethod
    def predict(self, *arguments: Any, **options: Any) -> np.ndarray: ...

    @abc.abstractmethod
    def remove(self, positions: Any) -> Self:
        """Forget the examples at these positions."""

    def suggest(self, X: Any, count: int = 10, **options: Any) -> np.ndarray:
        """Return the positions in X of the `count` examples to label next, best first.

        They are spread over what the model is unsure about or, before its first fit, over all of
        X. None is known already or a copy of another, so there may be fewer than `count`. The
        options, such as `groups`, are those that scoring X takes.
        """
        suggestions.check_count(count)
        # The copy keeps one state, whatever other threads add.
        return copy.copy(self)._suggest(X, count, **options)

    def _suggest(self, X: Any, count: int) -> np.ndarray:
        raise InputError(f"{self.estimator_name} cannot suggest examples")

    @property
    def suspects_(self) -> np.ndarray:
        return self.list_examples().suspects

    @property
    def example_scores_(self) -> np.ndarray:
        """Every example's left-out score, or NaN where it has none."""
        return self.list_examples().scores

    def _begin(self, state: State) -> Self:
        """End a `fit`. What a command noted about earlier examples does not hold for these."""
        self.state_, self.origin_ = state, None
        return self


class Thresholded[State](Estimator[State]):
    """An estimator that sets a threshold on its left-out scores."""

    @property
    def _threshold(self) -> Threshold:
        if (threshold := self.threshold) is None:
            raise AttributeError(f"this {self.estimator_name} has no threshold")
        return threshold

    @property
    def left_out_scores_(self) -> np.ndarray:
        return self._threshold.scores

    @property
    def offset_(self) -> float:
        return self._threshold.offset(self.false_alarm_rate)

    @property
    def promised_rate_(self) -> float:
        return self._threshold.promised_rate(self.false_alarm_rate)

    def _doubt(self, scores: np.ndarray) -> np.ndarray:
        """1 for what is flagged, as a false alarm or a new anomaly, and less for the others."""
        return np.minimum(self.promised_rate_ / self._threshold.p_values(scores), 1) ** 2


class Judging[State](Thresholded[State]):
    """One whose scores and decisions all follow from `judge`."""

    @abc.abstractmethod
    def judge(self, X: Any) -> Verdicts:
        """Return the scores, which of them are beyond the threshold, and the threshold."""

    def score_samples(self, X: Any) -> np.ndarray:
        """Return scores. Higher is more normal or, for transfer, more like the target."""
        return self.judge(X).scores

    def decision_function(self, X: Any) -> np.ndarray:
        """Return `score_samples` minus `offset_`. It is positive for normal or target items."""
        scores, _, offset = self.judge(X)
        return scores - offset


class TakesFiles[State](Estimator[State]):
    """An estimator whose examples are images or other files."""

    thumbnails_: Thumbnails = fitted("thumbnails")

    @property
    @abc.abstractmethod
    def extensions(self) -> tuple[str, ...]:
        """The extensions of the files that it takes from a folder."""

    @property
    @abc.abstractmethod
    def backbones(self) -> list[Backbone]:
        """The pretrained networks that it uses."""

    @abc.abstractmethod
    def preview(self, item: Any, side: int) -> np.ndarray:
        """Return a picture of an item that is at most `side` pixels long."""
