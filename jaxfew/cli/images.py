"""The commands' work for folders of images."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxfew.cli import classifier, novelty, transfer
from jaxfew.cli.arguments import Addition
from jaxfew.cli.folders import Listing, mostly_videos, parts_of
from jaxfew.cli.running import say
from jaxfew.estimators.extraction import Extractor, for_each
from jaxfew.estimators.images import ImageModel, extractors_for
from jaxfew.estimators.threshold import Thresholded
from jaxfew.readers.images import UnreadableError
from jaxfew.readers.weights import DINO


class Options(NamedTuple):
    features: str | None
    weights: str | None
    embed_weights: bool

    def refuse(self) -> None:
        if any(self):
            raise ValueError("--features, --weights and --embed-weights are for images")

    @property
    def for_dino(self) -> dict[str, Any]:
        uses_dino = "dino" in (self.features or "dino").casefold()
        if (self.weights or self.embed_weights) and not uses_dino:
            raise ValueError("--weights and --embed-weights are for --features dino")
        return {"embed_weights": self.embed_weights, "weights": self.weights or DINO}

    def model(self, estimator: Any, data: Path) -> ImageModel:
        usual = "motion" if mostly_videos(data) else "dino"
        return ImageModel(estimator, extractors_for(self.features or usual, **self.for_dino))


def fit_novelty(model: Any, data: Path, normal: str | None, group: str | None = None) -> None:
    paths = listing(model, data, "train").of_kind(False, normal)
    model.fit(paths, groups=parts_of(paths, group, strict=True))
    model.part_rule_ = group


def fit_classifier(model: ImageModel, data: Path) -> None:
    found = listing(model, data, "train")
    labels = classifier.spell_labels(found.classes(), np.empty(0, str))
    if len(set(labels)) < 2:
        raise ValueError(f"{data} has one class; for that, use `fit novelty`")
    model.fit(found.paths, labels)


def fit_transfer(model: ImageModel, data: Path, support: Path, background: Path | None) -> None:
    roles, older = model.estimator, listing(model, support)
    own = [(path, roles.target) for path in listing(model, data).paths]
    own += (
        [(path, roles.background) for path in listing(model, background).paths]
        if background
        else []
    )
    # The support's folder may well hold the target's and the background's too.
    taken = {path.resolve() for path, _ in own}
    labels = transfer.support_labels(roles, older.classes(support.name))
    pairs = [
        pair for pair in zip(older.paths, labels, strict=True) if pair[0].resolve() not in taken
    ]
    with transfer.warnings_as_notes():
        model.fit(*map(list, zip(*pairs, *own, strict=True)))


def listing(model: Any, data: Path, split: str | None = None) -> Listing:
    return Listing.of(data, split, model.extensions)


def _add_to_detector(model: Any, paths: list[Path], how: Addition) -> None:
    if how.novel:
        model.calibrate(paths)
        return
    flagged = np.zeros(len(paths), bool) if how.confirm else model.predict(paths) < 0
    groups = parts_of(paths, vars(model).get("part_rule_"), strict=False)
    model.partial_fit(paths, groups=groups, confirmed=how.confirm)
    novelty.point_to_confirm([each.name for each in paths], flagged)


def add(model: ImageModel, data: Path, how: Addition) -> None:
    found, estimator = listing(model, data), getattr(model, "estimator_", model)
    names = [each.name for each in found.paths]
    if isinstance(estimator, Thresholded):
        _add_to_detector(model, found.of_kind(how.novel, how.normal), how)
    elif getattr(estimator, "target_", None) is not None:
        named = found.classes(estimator.target_) if any(found.subfolders) else None
        labels = transfer.added_labels(estimator, named, len(names), how)
        transfer.learn(model, found.paths, labels, names, how.confirm)
    else:
        classifier.refuse_novelty_options(how.novel, how.normal)
        own = found.root.resolve().name
        if not any(found.subfolders):
            say(f"Note: took the folder's name, {own!r}, for the class")
        labels = classifier.as_known(
            found.classes(None if any(found.subfolders) else own), estimator.classes_
        )
        classifier.learn_labels(model, found.paths, labels, names, how.confirm)


def attempt_each(
    function: Callable[[Any], Any], paths: Sequence[Any], title: str
) -> tuple[list[Any], list[str]]:
    """The results for the files that can be read, and for each file its error or ""."""

    @functools.wraps(function)
    def attempt(path: Any) -> Any:
        try:
            return function(path)
        except UnreadableError as error:
            return error

    results, errors = [], []
    for result in for_each(attempt, paths, title):
        if failed := isinstance(result, UnreadableError):
            say(f"error: {result}")
        else:
            results.append(result)
        errors.append(result.cause if failed else "")
    return results, errors


def use_weights(model: Any, weights: str | None) -> None:
    """Look for the same weights in another place."""
    owners = [
        each for each in getattr(model, "extractors_", [model]) if getattr(each, "backbone_", None)
    ]
    if weights and not owners:
        raise ValueError("--weights is for models with dino features")
    for owner in owners if weights else []:
        owner.backbone_.move_to(weights)


def describe_features(extractor: Extractor) -> str:
    backbone = getattr(extractor, "backbone_", None)
    line = f"Features: {extractor.title}, {extractor.n_features_out_:,} numbers"
    return f"{line}, {backbone}" if backbone else line


def describe(model: ImageModel) -> list[str]:
    if not isinstance(model, ImageModel):
        return []
    lines = list(map(describe_features, model.extractors_))
    weights = getattr(
        getattr(model.estimator_, "kernel_", model.estimator_.kernel), "weights", None
    )
    if model.extractors_[1:] and weights is not None:
        shares = zip(model.extractors_, np.asarray(weights) / np.sum(weights), strict=True)
        lines.append(
            "Kernel weights: " + ", ".join(f"{each.title} {share:.2f}" for each, share in shares)
        )
    return lines
