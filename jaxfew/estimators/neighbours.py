"""The training examples that a row resembles most, as its model sees it."""

from typing import Any

import numpy as np

from jaxfew import kernels
from jaxfew.compiling import compiled
from jaxfew.estimators.padding import cast
from jaxfew.estimators.preparation import scale_rows, z_scores
from jaxfew.kernels.base import Exponential


@compiled
def _distances(kernel: kernels.Kernel, x: Any, queries: Any) -> Any:
    measured = kernel if isinstance(kernel, Exponential) else kernels.GeneralisedRBF(kernel)
    return measured.distance(x, queries)


def nearest_examples(model: Any, values: np.ndarray, count: int) -> np.ndarray:
    """For each of a few rows, the numbers of its `count` nearest examples, nearest first."""
    columns = model.examples_.columns
    known, queries = columns.expand(model.examples_.values), columns.expand(values)
    found = [
        getattr(model, name)
        for name in ("detector_", "classifier_", "borrower_")
        if hasattr(model, name)
    ]
    scaling, kernel = (
        (found[0].scaling, found[0].kernel)
        if found
        else (z_scores(known, columns, "auto"), kernels.Gaussian())
    )
    distances = _distances(
        *cast((kernel, scale_rows(scaling, known), scale_rows(scaling, queries)))
    )
    return np.argsort(np.asarray(distances).T, axis=1, kind="stable")[:, :count]
