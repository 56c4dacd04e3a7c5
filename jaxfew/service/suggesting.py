"""One run of `suggest`: from a pool to a table in which the user fills in the labels."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxfew.errors import InputError
from jaxfew.estimators.base import Estimator, TakesFiles
from jaxfew.estimators.classifier import ClassifierModel
from jaxfew.readers.roles import LABEL_NAMES, named
from jaxfew.readers.table import as_text
from jaxfew.service import reading, roles
from jaxfew.service.batches import Files, Rows
from jaxfew.service.folders import Listing
from jaxfew.service.lists import keep_labels
from jaxfew.service.notes import note, noting_warnings
from jaxfew.service.outputs import check_output
from jaxfew.service.reading import Request
from jaxfew.service.results import Cells, Suggestions
from jaxfew.service.task import Task
from jaxfew.service.tasks.classifier import Classification
from jaxfew.store.files import looks_like_model


def suggest(
    task: Task[Any] | None, request: Request, count: int, output: Path | None = None
) -> Suggestions:
    """Without a `task`, the examples that cover the pool best."""
    if task is None:
        if request.source.path.is_file() and looks_like_model(request.source.path):
            raise InputError(f"{request.source.path} is a model; name the pool after it")
        task = Classification(request.suited(ClassifierModel()))
    elif any(request.chosen) or request.features:
        raise InputError("the model knows its columns and features, so leave out those options")
    with task.naming(request.source), noting_warnings():
        pool = read_pool(task.model, request)
        check_output(output, *pool.X if isinstance(pool, Files) else ())
        chosen = task.suggest(pool, count)
    keep_labels(output)
    if len(chosen) < count:
        note(f"only {len(chosen):,} of the examples are new, distinct and readable")
    if isinstance(pool, Rows):
        return Suggestions(_rows_to_label(pool, chosen))
    # The list is to work from any folder.
    paths = [str(pool.X[each].absolute()) for each in chosen]
    return Suggestions({"item": paths, "label": [""] * len(paths)})


def read_pool(model: Estimator[Any], request: Request) -> Files | Rows:
    if model.is_fitted:
        return reading.read(model, request.source)
    if isinstance(model, TakesFiles):
        return Files(Listing.of(request.source.path, None, model.extensions))
    table = request.source._replace(text=request.chosen.as_written).read()
    label = request.chosen.label
    if label and not table.find(label):
        table.columns[label] = np.full(len(table), np.nan)
    return Rows(table, roles.assign_roles(table, request.chosen))


def _rows_to_label(pool: Rows, chosen: np.ndarray) -> dict[str, Cells]:
    """The columns of labels, then the pool's others, and last each row's number in the pool."""
    table, learned = pool.table, pool.X
    spare = next(name for name in (*LABEL_NAMES, "answer") if not table.find(name))
    labels = named(pool.assigned, "label") or [roles.label_of(table, pool.assigned) or spare]
    columns: dict[str, Cells] = {table.find(name) or name: [""] * len(chosen) for name in labels}
    for name, cells in table.columns.items():
        columns[name] = list(map(as_text, cells[chosen]))
    # A few rows do not show whether 1,234 is a thousand, or "-" a gap, so write what was read.
    gaps = roles.gaps(learned)[chosen]
    for index, (name, cells) in enumerate(learned.columns.items()):
        texts = (f"{as_text(cell)} {learned.units[name]}".strip() for cell in cells[chosen])
        pairs = zip(texts, gaps[:, index], strict=True)
        columns[table.require([name])[0]] = ["" if gap else text for text, gap in pairs]
    return columns | {roles.SUGGESTED: list(map(str, chosen + 1))}
