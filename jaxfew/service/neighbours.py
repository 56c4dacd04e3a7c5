"""An item beside its nearest training examples, as pictures or as a small table."""

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from jaxfew.estimators.base import TakesFiles
from jaxfew.estimators.defects.estimator import DefectModel
from jaxfew.estimators.tables.estimator import TableEstimator
from jaxfew.readers import Table, images
from jaxfew.service import examples, maps
from jaxfew.service.results import Seen

_NEIGHBOURS, MOST_COLUMNS = 3, 12

Pictures = list[tuple[str, bytes]]
"""Captions and JPEG files."""


class Grid(NamedTuple):
    header: list[str]
    rows: list[tuple[str, list[tuple[Any, str]]]]
    """Each row's title, and the text and style of its cells."""
    caption: str = ""


def beside_file(
    model: TakesFiles[Any], path: str, seen: Seen, index: int, side: int | None = None
) -> Pictures:
    known, labels, close_ups = model.thumbnails_, model.list_examples().labels, []
    if isinstance(model, DefectModel) and isinstance(seen, list):
        photo, found = model.preview(path, side or 288), seen[index]
        pictures = [("this item", images.encode(photo)), ("its map", maps.overlay(photo, found))]
        if found.matches:
            close_ups = [*maps.beside_good_patches(model.preview(path, 640), found, known)]
        near = model.nearest(found, 1)
    else:
        pictures = [("this item", images.encode(model.preview(path, side or 160)))]
        learner = cast(TableEstimator[Any], model.learner)
        near = learner.nearest(np.asarray(seen)[[index]])[0, :_NEIGHBOURS]
    for each in near:
        label = "" if labels is None else f" ({examples.label_text(labels[each])})"
        pictures.append((f"near: {known.names[each] or each + 1}{label}", known.jpeg(each)))
    return [*pictures, *close_ups]


def beside_rows(model: TableEstimator[Any], seen: Table, order: np.ndarray) -> Iterator[Grid]:
    kept = seen.keep(np.isin(np.arange(len(seen)), order))
    columns = model.examples_.columns
    listed = model.list_examples()
    known, places = listed.rows, np.argsort(np.argsort(order))
    spread = np.nan_to_num(known).std(axis=0) + 1e-300
    for values, near in zip(
        columns.read(kept, "")[places], model.nearest(kept)[places, :_NEIGHBOURS], strict=True
    ):
        # Of many columns, those in which the row differs most from its nearest example.
        gaps = np.nan_to_num(abs(values - known[near[0]]) / spread)
        chosen = np.sort(np.argsort(-gaps, kind="stable")[:MOST_COLUMNS])
        rows = [
            ("this row", values, "item"),
            *((examples.title(listed, each, True), known[each], "") for each in near),
        ]
        cells = [
            (title, [(columns.cell(i, row[i]), style) for i in chosen])
            for title, row, style in rows
        ]
        yield Grid(["", *(columns.names[index] for index in chosen)], cells)
