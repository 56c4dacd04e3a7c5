"""What every model has: parameters, the examples it was given, and their columns."""

import inspect
import math
from typing import Any, ClassVar

import numpy as np

MAX_ROWS = 10_000


def require(name: str, value: Any, valid: bool, expected: str) -> None:
    if not valid:
        raise ValueError(f"{name} must be {expected}, not {value!r}")


def require_one_of(name: str, value: Any, options: tuple[Any, ...]) -> None:
    require(name, value, isinstance(value, str | None) and value in options, f"one of {options}")


def require_positive(name: str, value: Any, below: float = math.inf) -> None:
    valid = isinstance(value, int | float | np.number) and 0 < value < below
    limit = "" if below == math.inf else f" and below {below:g}"
    require(name, value, bool(valid), f"a number above 0{limit}")


def refuse_too_many(rows: int, limit: int = MAX_ROWS) -> None:
    if rows > limit:
        raise ValueError(f"{rows:,} rows are more than the limit of {limit:,}; use a sample")


class Model:
    """Attributes that end in an underscore are the fitted state, and go into model files."""

    estimator_name: ClassVar[str]
    examples_: Any

    def _parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def _restore(self) -> None:
        """Rebuild what a model file leaves out."""
        raise NotImplementedError

    @property
    def _examples(self) -> Any:
        if not hasattr(self, "examples_"):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"this {self.estimator_name} is not fitted yet; call fit first")
        return self.examples_

    @property
    def n_features_in_(self) -> int:
        return len(self._examples.columns.names)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self._examples.columns.named:
            raise AttributeError("the training data had no column names")
        return np.array(self.examples_.columns.names, object)
