"""Defects in photos: verdicts with boxes, and measures over the pixels."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self, cast

import numpy as np

from jaxfew.errors import InputError
from jaxfew.estimators.defects.estimator import DefectModel
from jaxfew.estimators.defects.invariances import TURNS
from jaxfew.estimators.defects.localisation import PixelCounts
from jaxfew.estimators.inspection import Inspection
from jaxfew.features.patches import RopeBlocks
from jaxfew.readers import images
from jaxfew.readers.masks import masks_for
from jaxfew.readers.table import quote_all
from jaxfew.service import sentences
from jaxfew.service.batches import Batch, Files
from jaxfew.service.maps import MOST_BOXES
from jaxfew.service.notes import note
from jaxfew.service.reading import Request
from jaxfew.service.results import Answers, Evaluation, Predictions, Seen
from jaxfew.service.tasks.novelty import Detection, measure_alarms, verdicts


def _measure_pixels(
    inspected: Sequence[Inspection], paths: list[Path], truth: np.ndarray
) -> dict[str, float]:
    flawed = [path for path, novel in zip(paths, truth, strict=True) if novel]
    if not (masks := masks_for(flawed)):
        return {}
    if missing := dict.fromkeys(path for path in flawed if path not in masks):
        note(f"found no mask for {quote_all(map(str, missing))}, whose pixels are not measured")
    counts = PixelCounts()
    for each, path in zip(inspected, paths, strict=True):
        if path in missing:
            continue
        marked = images.read_mask(mask) if (mask := masks.get(path)) else np.zeros(each.shape, bool)
        if marked.shape != each.shape:
            raise InputError(
                f"{mask} must have the size of its image, {each.shape[1]} x {each.shape[0]}"
            )
        counts.add(each.heat_map(), marked)
    return {"Pixel AUC": counts.auc, "Per-region overlap (AUPRO)": counts.region_overlap}


def _invariances(model: DefectModel) -> str:
    names = model.invariances_
    turns = [each for each in names if each in TURNS][-1:]
    accepted = ", ".join([*turns, *(each for each in names if each not in TURNS)]) or "none"
    if model.invariances != "auto":
        reason = "as you asked"
    elif model.parts_.any():
        reason = "as the good images suggest; --invariances overrules that"
    else:
        reason = "since one part cannot show which way up it must lie"
    return f"Changes that are not flaws: {accepted}, {reason}."


class Defects(Detection[DefectModel]):
    name, estimator = "defects", DefectModel

    @classmethod
    def fit(cls, request: Request, **parameters: Any) -> Self:
        return super().fit(
            request, features=request.features or "dino", **request.for_dino, **parameters
        )

    def look(self, item: Path) -> Inspection:
        return self.learner.inspect(item)

    def answer_files(self, looks: list[Any], batch: Files) -> tuple[Seen, Answers]:
        return looks, self.answer(looks, batch, False)

    def answer(self, seen: Seen, batch: Batch, explain: bool) -> Answers:
        assert isinstance(seen, list)
        threshold, scores = self.learner.threshold, -np.array([each.novelty for each in seen])
        answers = verdicts(threshold, threshold.judge(scores, self.learner.false_alarm_rate))
        answers.columns["boxes"] = [
            "; ".join(" ".join(map(str, box)) for box in each.boxes[:MOST_BOXES]) for each in seen
        ]
        return answers

    def measure(self, found: Predictions, normal: str | None) -> Evaluation:
        truth, paths = found.batch.is_novel(normal), list(map(Path, found.items))
        pixels = _measure_pixels(cast(list[Inspection], found.seen), paths, truth)
        whole = measure_alarms(truth, found.answers, "Defects caught")
        return dataclasses.replace(whole, measures=whole.measures | pixels)

    def promise(self) -> str:
        if np.isinf(self.learner.offset_):
            return (
                "One part cannot set a threshold, so nothing is flagged and no false-alarm rate is "
                "promised. Scores still rank images, and maps show where to look."
            )
        return super().promise()

    def describe(self) -> list[str]:
        model, state = self.learner, self.learner.state
        details = [*sentences.depth(state.tones), *map(str, model.backbones)]
        count = len(state.parts)
        parts = state.parts.max() + 1
        if isinstance(state.patcher, RopeBlocks):
            details.append(f"along a rope {state.patcher.cells} cells wide")
        lines = [
            ", ".join([f"Features: {model.features}", *details]),
            f"Good images: {count:,}, of {parts:,} distinct part{'s' * int(parts > 1)}; "
            f"{len(state.memory.owners):,} of their patches are kept",
        ]
        if state.groups is None and parts < count:
            lines.append("Shots of one part count once. If that number is wrong, fit with --group.")
        if state.focus is not None:
            lines.append(
                "The parts lie on a plain background, which is not inspected. If that is the "
                "product's own surface, fit with --no-foreground."
            )
        if state.layouts is not None:
            lines.append(_invariances(model))
        return [
            *lines,
            *[f"Flawed images: {state.n_flawed:,}"] * bool(state.n_flawed),
            self.promise(),
        ]
