"""What every model has: parameters, the examples it was given, and their columns."""

import functools
import inspect
import math
import threading
import weakref
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np

from jaxfew import kernels
from jaxfew.estimators.columns import Columns

EXACT_ROWS = 10_000
NO_VALUES_SCORE = -1e6  # Filled in, a row without any value would look perfectly typical.

Method = TypeVar("Method", bound=Callable[..., Any])

# Locks are kept beside the models, since those must stay fit for `copy` and `pickle`.
_locks: weakref.WeakKeyDictionary[Any, threading.RLock] = weakref.WeakKeyDictionary()


def one_at_a_time(method: Method) -> Method:
    """For a method that builds on the examples so far: other threads wait, so that none is lost."""

    @functools.wraps(method)
    def locked(self: Any, *arguments: Any, **options: Any) -> Any:
        with _locks.setdefault(self, threading.RLock()):
            return method(self, *arguments, **options)

    return cast(Method, locked)


def require(name: str, value: Any, valid: bool | np.bool_, expected: str) -> None:
    if not valid:
        raise ValueError(f"{name} must be {expected}, not {value!r}")


def require_one_of(name: str, value: Any, options: tuple[Any, ...]) -> None:
    require(name, value, isinstance(value, str | None) and value in options, f"one of {options}")


def require_positive(name: str, value: Any, below: float = math.inf) -> None:
    valid = isinstance(value, int | float | np.number) and 0 < value < below
    limit = "" if below == math.inf else f" and below {below:g}"
    require(name, value, bool(valid), f"a number above 0{limit}")


def require_rate(value: Any) -> None:
    valid = isinstance(value, int | float | np.number) and 0 <= value < 1
    require("false_alarm_rate", value, bool(valid), "a number from 0 to below 1")


def all_but(positions: Any, count: int) -> np.ndarray:
    """The mask of the examples that remain when those at these positions are removed."""
    given = np.atleast_1d(positions)
    valid = not given.size or (
        given.dtype.kind in "iu" and ((-count <= given) & (given < count)).all()
    )
    require("positions", positions, valid, f"whole numbers from 0 to {count - 1}")
    kept = np.ones(count, bool)
    kept[given.astype(int)] = False
    if not kept.any():
        raise ValueError("a model needs at least one example, so they cannot all be removed")
    return kept


def require_count(name: str, value: Any, least: int = 1) -> None:
    require(
        name, value, isinstance(value, int | np.integer) and value >= least, f"a count from {least}"
    )


def as_seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None:
        return int(np.random.randint(2**31))  # As in scikit-learn, `np.random.seed` decides it.
    require_count("random_state", random_state, least=0)
    return int(random_state) % 2**31


def refuse_too_many(rows: int, limit: int = EXACT_ROWS) -> None:
    if rows > limit:
        raise ValueError(f"{rows:,} rows are more than the limit of {limit:,}; use a sample")


def _check_for_kernel(
    kernel: kernels.Kernel | None, scale: str, values: np.ndarray, columns: Columns
) -> None:
    """Name the column that a user's kernel cannot take."""
    if kernel is None:
        return
    sources, scaled = columns.sources, scale in ("columns", "shared")
    bins = sorted({sources[each] for each in kernel.histogram_columns(tuple(range(len(sources))))})
    if bins and scaled:
        raise ValueError("scaling would make bins negative; use scale='none' with this kernel")
    negative = (values[:, bins] < 0).any(axis=0) & ~columns.is_category[bins]
    if negative.any():
        name = columns.names[bins[np.argmax(negative)]]
        raise ValueError(f"column {name!r} has a negative value, but the kernel needs histograms")
    if not (scaled or kernel.stationary) and np.isnan(values).any():
        name = columns.names[np.argmax(np.isnan(values).any(axis=0))]
        raise ValueError(f"column {name!r} contains NaN, which this kernel cannot fill in")


class Model:
    """Attributes that end in an underscore are the fitted state, and go into model files."""

    estimator_name: ClassVar[str]
    examples_: Any
    fitted_last: ClassVar[str] = "examples_"
    most_rows: ClassVar[int] = EXACT_ROWS
    kernel: kernels.Kernel | None = None
    scale: str = "none"

    def _parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def _read(self, columns: Columns, X: Any) -> np.ndarray:
        values = columns.read(X, self.estimator_name)
        _check_for_kernel(self.kernel, self.scale, values, columns)
        return values

    def _forget_commands(self) -> Self:
        """What `jaxfew fit` noted about its input does not describe that of a new `fit`."""
        for name in ("roles_", "part_rule_"):
            vars(self).pop(name, None)
        return self

    def _restore(self) -> None:
        """Rebuild what a model file leaves out."""

    def _require_fitted(self) -> None:
        if not hasattr(self, self.fitted_last):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"this {self.estimator_name} is not fitted yet; call fit first")

    @property
    def _examples(self) -> Any:
        self._require_fitted()
        return self.examples_

    @property
    def n_features_in_(self) -> int:
        return len(self._examples.columns.names)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self._examples.columns.named:
            raise AttributeError("the training data had no column names")
        return np.array(self.examples_.columns.names, object)
