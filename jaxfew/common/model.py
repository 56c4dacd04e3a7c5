"""What encoders and estimators have in common: parameters, and declared fitted state."""

import functools
import inspect
import threading
import weakref
from collections.abc import Callable
from typing import Any, ClassVar, cast

# Locks are kept beside the models, since those must stay fit for `copy` and `pickle`.
_locks: weakref.WeakKeyDictionary[Any, threading.RLock] = weakref.WeakKeyDictionary()


def one_at_a_time[Method: Callable[..., Any]](method: Method) -> Method:
    """For a method that builds on the examples so far: other threads wait, so that none is lost."""

    @functools.wraps(method)
    def locked(self: Any, *arguments: Any, **options: Any) -> Any:
        with _locks.setdefault(self, threading.RLock()):
            return method(self, *arguments, **options)

    return cast(Method, locked)


class Model:
    """Its parameters are the arguments of its constructor, kept under their own names."""

    estimator_name: ClassVar[str]
    """The public name, which is also the tag in a model file."""
    stored: ClassVar[dict[str, str]]
    """For each key in a model file, the attribute that it holds. `fit` sets the first one last."""

    @property
    def parameters(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    @property
    def is_fitted(self) -> bool:
        return next(iter(self.stored.values())) in vars(self)

    def _require_fitted(self) -> None:
        if not self.is_fitted:
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"this {self.estimator_name} is not fitted yet; call fit first")
