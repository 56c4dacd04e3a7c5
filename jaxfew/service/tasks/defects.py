"""Defects in photos: verdicts with boxes, and measures over the pixels."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self, cast

import numpy as np

from jaxfew.errors import InputError
from jaxfew.estimators.defects.estimator import DefectModel
from jaxfew.estimators.defects.localisation import PixelCounts
from jaxfew.estimators.inspection import Inspection
from jaxfew.features.patches import RopeBlocks
from jaxfew.readers import images
from jaxfew.readers.table import quote_all
from jaxfew.service.batches import Batch, Files
from jaxfew.service.maps import MOST_BOXES
from jaxfew.service.reading import Request
from jaxfew.service.results import Answers, Evaluation, Predictions, Seen
from jaxfew.service.tasks.novelty import Detection, measure_alarms, verdicts


def _mask_of(path: Path) -> Path | None:
    """MVTec keeps that of test/KIND/NAME.png in ground_truth/KIND/NAME_mask.png."""
    folder = path.absolute().parent
    folder = folder.parent.parent / "ground_truth" / folder.name
    return next(
        filter(Path.exists, (folder / f"{path.stem}{end}.png" for end in ("_mask", ""))), None
    )


def _measure_pixels(
    inspected: Sequence[Inspection], paths: list[Path], truth: np.ndarray
) -> dict[str, float]:
    masks = [_mask_of(path) if flawed else None for path, flawed in zip(paths, truth, strict=True)]
    if not any(masks):
        return {}
    if missing := [str(paths[index]) for index in np.flatnonzero(truth) if not masks[index]]:
        raise InputError(f"ground_truth has no mask for {quote_all(missing)}")
    counts = PixelCounts()
    for each, mask in zip(inspected, masks, strict=True):
        marked = images.read_image(mask).max(axis=2) if mask else np.zeros(each.shape)
        if marked.shape != each.shape:
            raise InputError(
                f"{mask} has not the size of its image, {each.shape[1]} x {each.shape[0]}"
            )
        counts.add(each.heat_map(), marked > marked.max() / 2)
    return {"Pixel AUC": counts.auc, "Per-region overlap (AUPRO)": counts.region_overlap}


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
        whole = measure_alarms(truth, found.answers, "Defects caught")
        pixels = _measure_pixels(cast(list[Inspection], found.seen), paths, truth)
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
        details = list(map(str, model.backbones))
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
        return [
            *lines,
            *[f"Flawed images: {state.n_flawed:,}"] * bool(state.n_flawed),
            self.promise(),
        ]
