"""The commands' work for defect detectors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from jaxfew.cli import novelty
from jaxfew.estimators.defects import DefectModel
from jaxfew.estimators.inspection import Inspection
from jaxfew.estimators.localisation import PixelCounts
from jaxfew.estimators.thumbnails import preview
from jaxfew.readers import Table, images
from jaxfew.readers.table import quote_all
from jaxfew.store.files import write_atomically

_MOST_BOXES = 20


def predict(model: DefectModel, inspected: Sequence[Inspection], table: None) -> dict[str, Any]:
    boxes = [
        "; ".join(" ".join(map(str, box)) for box in each.boxes[:_MOST_BOXES]) for each in inspected
    ]
    return novelty.verdicts(model, -np.array([each.novelty for each in inspected])) | {
        "boxes": boxes
    }


def _mask_of(path: Path) -> Path | None:
    """MVTec keeps that of test/KIND/NAME.png in ground_truth/KIND/NAME_mask.png."""
    folder = path.absolute().parent
    folder = folder.parent.parent / "ground_truth" / folder.name
    return next(
        filter(Path.exists, (folder / f"{path.stem}{end}.png" for end in ("_mask", ""))), None
    )


def evaluate(
    model: DefectModel, inspected: Sequence[Inspection], table: Table, column: str, normal: None
) -> list[str]:
    truth, scores = (
        novelty.is_novel(table, column, normal),
        np.array([each.novelty for each in inspected]),
    )
    lines = novelty.describe_alarms(truth, scores, scores > -model.offset_, "Defects caught")
    paths = table.columns["path"]
    masks = [_mask_of(path) if flawed else None for path, flawed in zip(paths, truth, strict=True)]
    if any(masks):
        if missing := [
            str(p)
            for p, mask, flawed in zip(paths, masks, truth, strict=True)
            if flawed and not mask
        ]:
            raise ValueError(f"ground_truth has no mask for {quote_all(missing)}")
        counts = PixelCounts()
        for each, mask in zip(inspected, masks, strict=True):
            marked = images.read_image(mask).max(axis=2) if mask else np.zeros(each.shape)
            if marked.shape != each.shape:
                raise ValueError(
                    f"{mask} has not the size of its image, {each.shape[1]} x {each.shape[0]}"
                )
            counts.add(each.heat_map(), marked > marked.max() / 2)
        lines += [
            f"Pixel AUC: {counts.auc:.4f}",
            f"Per-region overlap (AUPRO): {counts.region_overlap:.4f}",
        ]
    return [*lines, promise(model)]


def _glow(inspection: Inspection, shape: Any = None) -> np.ndarray:
    """From 0 to 1, with the threshold at one half. Without a threshold, the peak is 1."""
    heat, known = inspection.heat_map(shape), np.isfinite(inspection.threshold)
    return np.minimum(heat / max(2 * inspection.threshold if known else heat.max(), 1e-6), 1)


def overlay(path: Any, inspection: Inspection, side: int = 288) -> bytes:
    pixels = preview(path, side)
    glow = np.clip(3 * _glow(inspection, pixels.shape[:2]) - 1.1, 0, 0.6)[..., None]
    image = Image.fromarray(np.uint8(255 * ((1 - glow) * pixels + glow * [1, 0.15, 0])))
    for box in inspection.boxes[:_MOST_BOXES]:
        ImageDraw.Draw(image).rectangle(
            tuple(np.multiply(box, len(pixels) / inspection.shape[0])), outline="yellow"
        )
    return images.encode(np.asarray(image) / 255)


def write_map(folder: Path, name: Path, inspection: Inspection) -> None:
    """The name keeps its extension, so that a.jpg and a.png do not share a map."""
    if np.prod(inspection.shape) > images.MAX_PIXELS:
        raise ValueError(f"the map of {name} would have more than {images.MAX_PIXELS:,} pixels")
    target = folder / name.parent / f"{name.name}.map.png"
    target.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(target, images.encode(_glow(inspection), "PNG"))


def promise(model: DefectModel) -> str:
    if np.isinf(model.offset_):
        return (
            "One part cannot set a threshold, so nothing is flagged and no false-alarm rate is "
            "promised. Scores still rank images, and maps show where to look."
        )
    return novelty.promise(model)


def describe(model: DefectModel) -> list[str]:
    backbone, cells = getattr(model, "backbone_", None), getattr(model.patcher_, "cells", None)
    detail = f", {backbone}" if backbone else f", along a rope {cells} cells wide" if cells else ""
    return [
        f"Features: {model.features}{detail}",
        f"Good images: {len(model.parts_):,}, of {model.parts_.max() + 1:,} distinct parts; "
        f"{len(model.memory_.owners):,} of their patches are kept",
        *["Shots of one part count once. If that number of parts is wrong, fit with --group."]
        * bool(model.groups_ is None and model.parts_.max() + 1 < len(model.parts_)),
        *[f"Flawed images: {model.n_anomalies_:,}"] * bool(model.n_anomalies_),
        promise(model),
    ]
