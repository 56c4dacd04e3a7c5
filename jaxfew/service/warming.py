"""Run a model once on made-up input, so that its first real request waits for no compiling."""

import contextlib
import io
from pathlib import Path
from typing import Any, cast

from PIL import Image

from jaxfew.errors import InputError
from jaxfew.estimators.base import TakesFiles
from jaxfew.estimators.defects.estimator import DefectModel
from jaxfew.estimators.inspection import Inspection
from jaxfew.estimators.tables.estimator import TableEstimator
from jaxfew.readers.roles import named
from jaxfew.service import records
from jaxfew.service.batches import Files
from jaxfew.service.folders import Listing
from jaxfew.service.task import Task


def warm(task: Task[Any]) -> None:
    if isinstance(model := task.model, TakesFiles):
        _warm_files(task, model)
        return
    model = cast(TableEstimator[Any], model)
    columns, groups = model.examples_.columns, dict.fromkeys(named(model.roles_, "group"), "0")
    known = {n: columns.cell(i, model.examples_.values[0, i]) for i, n in enumerate(columns.names)}
    # Empty rows are flagged, and so have to be explained. Some kernels refuse them.
    for rows in ([known], [dict.fromkeys(known)], [dict.fromkeys(known)] * 2):
        with contextlib.suppress(InputError):
            task.predict(records.rows_for(model, [{**row, **groups} for row in rows]))


def _warm_files(task: Task[Any], model: TakesFiles[Any]) -> None:
    for backbone in model.backbones:
        backbone.network()
    task.predict(nothing := Files(Listing(Path(), [])))
    # A thumbnail has the proportions of the photos, which decide what is compiled.
    photo: Image.Image = Image.open(io.BytesIO(model.thumbnails_.jpeg(0)))
    if isinstance(model, DefectModel) and (crop := model.state.crop):
        photo = photo.resize(crop[2:])
    with contextlib.suppress(InputError):  # A model of videos takes no photo.
        task.answer_files([look := task.look(cast(Any, photo))], nothing)
        if isinstance(look, Inspection):
            look.heat_map()  # It imports what the boxes around a flaw need.
