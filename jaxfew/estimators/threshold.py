"""A conformal threshold on left-out scores, for every detector of novelty."""

import warnings
from typing import Any

import numpy as np

from jaxfew import oneclass
from jaxfew.estimators.drift import Drift, DriftTest
from jaxfew.estimators.model import Model, require_rate


class FewExamplesWarning(UserWarning):
    """There are too few examples to promise the false-alarm rate that was asked for."""


def examples_needed(false_alarm_rate: float) -> int:
    """The fewest independent examples that can promise this rate."""
    return int(np.ceil(1 / false_alarm_rate - 1 - 1e-9))


class Thresholded(Model):
    """A subclass has `score_samples`, to which the methods here pass their other arguments."""

    false_alarm_rate: float
    left_out_scores_: np.ndarray
    left_out_weights_: np.ndarray
    score_samples: Any

    def decision_function(self, X: Any, *more: Any, **options: Any) -> np.ndarray:
        """`score_samples` less `offset_`: negative for what is novel."""
        return self.score_samples(X, *more, **options) - self.offset_

    def predict(self, X: Any, *more: Any, **options: Any) -> np.ndarray:
        """1 for normal and -1 for novel."""
        return np.where(self.decision_function(X, *more, **options) < 0, -1, 1)

    def p_values(self, X: Any, *more: Any, **options: Any) -> np.ndarray:
        """How often a normal example would be at least this unusual."""
        return self.p_values_of(self.score_samples(X, *more, **options))

    def p_values_of(self, scores: np.ndarray) -> np.ndarray:
        """`p_values`, for results of `score_samples`."""
        return np.asarray(oneclass.p_values(self.left_out_scores_, scores, self.left_out_weights_))

    def drift(self, X: Any) -> Drift:
        """Test whether this batch as a whole still looks like the training data.

        The result is true for at most 1% of the batches that have not drifted.
        """
        test = self.score_drift_test()
        test.add(self.score_samples(X))
        return test.result()

    def score_drift_test(self) -> DriftTest:
        """A test for drift that takes the results of `score_samples` block by block."""
        self._require_fitted()
        return DriftTest(self.left_out_scores_, self.left_out_weights_)

    @property
    def offset_(self) -> float:
        return float(oneclass.threshold(*self._calibration()))

    @property
    def promised_rate_(self) -> float:
        return float(oneclass.promised_rate(*self._calibration()))

    def _calibration(self) -> tuple[Any, float, Any]:
        require_rate(self.false_alarm_rate)
        return self.left_out_scores_, self.false_alarm_rate, self.left_out_weights_

    def _warn_if_too_few(self, stacklevel: int) -> None:
        if 0 < self.false_alarm_rate * (1 + 1e-9) < self.promised_rate_:
            message = (
                f"{self.left_out_weights_.sum():.0f} independent examples can promise a "
                f"false-alarm rate of {self.promised_rate_:.1%}; {self.false_alarm_rate:.1%} needs "
                f"{examples_needed(self.false_alarm_rate)}"
            )
            warnings.warn(message, FewExamplesWarning, stacklevel=stacklevel)
