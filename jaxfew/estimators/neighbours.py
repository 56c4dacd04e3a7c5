"""The training examples that a row resembles most, as its model sees it."""

from typing import Any

import numpy as np

from jaxfew import kernels
from jaxfew.compiling import compiled
from jaxfew.estimators.one_class import OneClassModel
from jaxfew.estimators.padding import cast
from jaxfew.estimators.preparation import scale_rows, z_scores
from jaxfew.kernels.base import Exponential


@compiled
def _distances(kernel: kernels.Kernel, x: Any, queries: Any) -> Any:
    measured = kernel if isinstance(kernel, Exponential) else kernels.GeneralisedRBF(kernel)
    return measured.distance(x, queries)


def nearest_examples(model: Any, values: np.ndarray, count: int) -> np.ndarray:
    """For each of a few rows, the numbers of its `count` nearest examples, nearest first."""
    columns, known = model.examples_.columns, model.examples_.values
    numbers = np.arange(len(known))
    if isinstance(model, OneClassModel):
        numbers, known = model._learned, known[model._learned]
        if (timeline := model.inputs_.timeline) is not None:
            # The columns that describe windows stay empty, since only the rows are shown.
            more = (0, 0), (0, len(model._columns.names) - len(columns.names))
            known, values = (
                np.pad(timeline.levels(each), more, constant_values=np.nan)
                for each in (known, values)
            )
            columns = model._columns
    known, queries = columns.expand(known), columns.expand(values)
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
    return numbers[np.argsort(np.asarray(distances).T, axis=1, kind="stable")[:, :count]]
