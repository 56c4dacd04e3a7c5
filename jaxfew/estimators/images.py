"""Any of the estimators on images, with features and a kernel that suit each other."""

import copy
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from jaxfew import kernels, scaling
from jaxfew.estimators import actions, copies, features, words
from jaxfew.estimators import labels as labelling
from jaxfew.estimators.classifier import ClassifierModel
from jaxfew.estimators.detector import Recipe
from jaxfew.estimators.drift import Drift
from jaxfew.estimators.extraction import Extractor, as_items, rows_of
from jaxfew.estimators.model import (
    Model,
    all_but,
    one_at_a_time,
    refuse_too_many,
    require,
    require_positive,
)
from jaxfew.estimators.one_class import OneClassModel
from jaxfew.estimators.parts import squared_distances
from jaxfew.estimators.screening import ALL_CONFIRMED
from jaxfew.estimators.thumbnails import Thumbnails
from jaxfew.estimators.transfer import TransferModel
from jaxfew.optimize.ranges import as_float

EXTRACTORS: dict[str, Any] = {
    kind.title: kind
    for kind in (
        features.DinoExtractor,
        words.SiftExtractor,
        features.PhogExtractor,
        features.HogExtractor,
        features.PixelExtractor,
        actions.MotionExtractor,
        words.DepthExtractor,
    )
}

_TAKE_IMAGES = (
    "predict",
    "predict_proba",
    "decision_function",
    "score_samples",
    "p_values",
    "score",
)


def extractors_for(wanted: Any, **dino: Any) -> list[Extractor]:
    """From names, as in "dino,sift", or transformers. DINOv2 gets the keyword arguments."""
    parts = wanted.split(",") if isinstance(wanted, str) else wanted
    found = []
    for part in parts if isinstance(parts, list | tuple) else [parts]:
        if isinstance(part, Extractor):
            found.append(type(part)(**part._parameters()))
            continue
        name = str(part).strip().casefold()
        require("features", part, name in EXTRACTORS, f"one or more of {', '.join(EXTRACTORS)}")
        found.append(EXTRACTORS[name](**(dino if name == "dino" else {})))
    require("features", wanted, bool(found), "at least one kind")
    if len({each.extensions for each in found}) > 1:
        raise ValueError("features of images and of videos cannot be combined")
    return found


class ImageModel(Model):
    """An estimator that takes paths, arrays, Pillow images or a folder in place of rows.

    It has the estimator's methods and fitted attributes. Unlike a `Pipeline`, it can be
    saved, and it gives each kind of features a kernel with a weight of its own.

    Args:
        estimator: `OneClassGP`, the default, `GPClassifier`, `TransferGP` or
            `ForestClassifier`.
        features: "dino", "sift", "phog", "hog", "pixels" or, for videos, "motion"; several with
            commas between them; or a list of names and transformers.

    Attributes:
        estimator_: The fitted estimator.
        extractors_: The fitted transformers.

    Examples:
        >>> from jaxfew.estimators import GPClassifier, OnImages
        >>> dark, light = np.zeros((20, 30)), np.ones((40, 40))
        >>> model = OnImages(GPClassifier(), "pixels").fit([dark, light], ["night", "day"])
        >>> model.predict([0.9 * light]).tolist()
        ['day']
    """

    estimator_name, fitted_last = "OnImages", "estimator_"
    estimator_: Any
    extractors_: list[Extractor]
    thumbnails_: Thumbnails

    def __init__(self, estimator: Any = None, features: Any = "dino") -> None:
        self.estimator = estimator
        self.features = features

    def fit(self, X: Any, y: Any = None, **options: Any) -> Self:
        """The options, such as `groups`, go to the estimator."""
        given = OneClassModel() if self.estimator is None else self.estimator
        takes_rows = isinstance(given, Model) and not isinstance(given, Extractor | ImageModel)
        require("estimator", given, takes_rows, "one of jaxfew's estimators for tables")
        items, extractors = as_items(X, self.extensions), extractors_for(self.features)
        refuse_too_many(len(items), given.most_rows)
        thumbnails = Thumbnails.of(items)  # First, since that finds a damaged file soonest.
        labels = None if isinstance(given, OneClassModel) else y
        rows = _rows([each.fit(items, labels) for each in extractors], items)
        estimator = type(given)(**given._parameters())
        self.estimator_ = self._learn(
            estimator, extractors, rows, y, lambda each: each.fit(rows, y, **options)
        )
        self.extractors_, self.thumbnails_ = extractors, thumbnails
        return self

    @one_at_a_time
    def partial_fit(self, X: Any, y: Any = None, **options: Any) -> Self:
        """Add images. A codebook stays as it is, since the older images are gone.

        The options, such as `confirmed`, go to the estimator.
        """
        if not hasattr(self, "estimator_"):
            if options.pop("confirmed", False):
                raise ValueError(ALL_CONFIRMED)
            return self.fit(X, y, **options)
        items, known = as_items(X, self.extensions), self._examples.values
        refuse_too_many(len(items) + len(known), self.estimator_.most_rows)
        thumbnails, rows = self.thumbnails_ + Thumbnails.of(items), self._new_rows(items)
        return self._change(
            np.vstack([known, rows]), thumbnails, lambda each: each.partial_fit(rows, y, **options)
        )

    @one_at_a_time
    def remove(self, positions: Any) -> Self:
        """Forget the images at these positions, with their features and thumbnails."""
        kept = all_but(positions, len(self._examples.values))
        rows, thumbnails = self._examples.values[kept], self.thumbnails_.among(kept)
        return self._change(rows, thumbnails, lambda each: each.remove(positions))

    @one_at_a_time
    def calibrate(self, X: Any, **options: Any) -> Self:
        """Add known anomalies to a novelty detector, which tunes its kernel weights on them.

        A normal image that is among them changes sides.
        """
        rows, known = self._new_rows(X), self._examples.values
        kept = ~copies.sole_matches(known, rows)
        thumbnails = self.thumbnails_.among(kept)
        return self._change(known[kept], thumbnails, lambda each: each.calibrate(rows, **options))

    def drift(self, X: Any) -> Drift:
        """Test whether these images as a whole still score as the training images did."""
        scores, test = self.score_samples(X), self.estimator_.score_drift_test()
        test.add(scores)
        return test.result()

    def _new_rows(self, X: Any) -> np.ndarray:
        """As `transform`, but a known photo gets exactly its known row, on any machine."""
        rows, examples = self.transform(X).astype(float), self._examples
        known = np.vstack([examples.values, getattr(examples, "anomalies", rows[:0])])
        for part in np.array_split(rows, -(-len(rows) * len(known) // 2**24)):
            same = squared_distances(part, known) == 0
            part[same.any(axis=1)] = known[same.argmax(axis=1)[same.any(axis=1)]]
        return rows

    def _change(self, rows: np.ndarray, thumbnails: Thumbnails, change: Callable[..., Any]) -> Self:
        """`rows` and `thumbnails` are those of the examples after the `change`."""
        estimator = copy.copy(self.estimator_)
        self.estimator_ = self._learn(estimator, self.extractors_, rows, None, change)
        self.thumbnails_ = thumbnails
        return self

    def _learn(
        self,
        estimator: Any,
        extractors: list[Extractor],
        rows: np.ndarray,
        y: Any,
        change: Callable[..., Any],
    ) -> Any:
        """Apply the `change` with a kernel that suits the rows, apart from the suspects."""
        transfers = isinstance(estimator, TransferModel)
        if len(rows) and (y is not None or not transfers):
            self._suit(estimator, extractors, rows, y)
        if isinstance(estimator, OneClassModel) and estimator.window == 1:
            estimator.ordered = bool(estimator.ordered)  # Files are sorted by name, not by time.
        change(estimator)
        if isinstance(estimator, OneClassModel) and len(suspects := estimator.suspects_):
            self._suit(estimator, extractors, np.delete(rows, suspects, axis=0), y)
            estimator.remove([])
        return estimator

    def transform(self, X: Any) -> np.ndarray:
        """The rows that the estimator sees."""
        self._require_fitted()
        return _rows(self.extractors_, as_items(X, self.extensions))

    def describe(self, item: Any) -> np.ndarray:
        """The row of one image."""
        return _describe(self.extractors_, item)

    def windows(self, video: Any, seconds: float) -> Iterator[tuple[float, float, np.ndarray]]:
        """The start, end and row of each stretch of a video. `estimator_` takes those rows."""
        (extractor,) = self.extractors_
        stretches = extractor.windows(video, seconds)  # type: ignore[attr-defined]
        return ((start, end, extractor.for_kernel(row)) for start, end, row in stretches)

    @property
    def extensions(self) -> tuple[str, ...]:
        """Of the files that a folder contributes."""
        return extractors_for(self.features)[0].extensions

    @property
    def _examples(self) -> Any:
        self._require_fitted()
        return self.estimator_.examples_

    def __getattr__(self, name: str) -> Any:
        own = vars(self)
        if name in _TAKE_IMAGES and hasattr(own.get("estimator") or OneClassModel, name):

            def on_images(X: Any, *arguments: Any, **options: Any) -> Any:
                rows = self.transform(X)
                return getattr(self.estimator_, name)(rows, *arguments, **options)

            on_images.__name__ = name
            return on_images
        if name.endswith("_") and not name.startswith("_") and "estimator_" in own:
            return getattr(own["estimator_"], name)
        raise AttributeError(f"{self.estimator_name} has no attribute {name!r}")

    def _suit(self, estimator: Any, extractors: list[Extractor], rows: np.ndarray, y: Any) -> None:
        """Features of one kind share a unit, so they are not scaled one by one."""
        given = OneClassModel() if self.estimator is None else self.estimator
        if "kernel" not in given._parameters() or given.kernel is not None or given.scale != "auto":
            return
        estimator.scale = "none"
        # Pixels are the table that the classifier's own kernel was made for.
        if isinstance(estimator, ClassifierModel) and [each.title for each in extractors] == [
            "pixels"
        ]:
            return
        edges = [0, *itertools.accumulate(each.n_features_out_ for each in extractors)]
        sharpness = 1.0 if isinstance(estimator, TransferModel) else 0.3
        if isinstance(estimator, OneClassModel):
            require_positive("gamma", estimator.gamma)
            sharpness *= estimator.gamma / Recipe().gamma
        parts = [
            kernels.Gaussian(as_float(sharpness / (spread if spread > 1e-10 else 1)))
            for spread in (
                scaling.total_variance(rows[:, a:b].astype(float))
                for a, b in itertools.pairwise(edges)
            )
        ]
        columns = itertools.starmap(range, itertools.pairwise(edges))
        estimator.kernel = (
            kernels.WeightedSum(map(kernels.OnColumns, columns, parts)) if parts[1:] else parts[0]
        )
        if isinstance(estimator, TransferModel) and parts[1:]:
            # The kinds that tell the older classes apart will serve the new one too.
            sample = labelling.stratified_sample(np.unique(y, return_inverse=True)[1], 1024)
            older = ClassifierModel(kernel=estimator.kernel).fit(
                rows[sample], np.asarray(y)[sample]
            )
            weights = np.asarray(older.kernel_.weights)  # type: ignore[attr-defined]
            estimator.kernel = kernels.WeightedSum(
                estimator.kernel.kernels, weights / weights.sum()
            )


def _describe(extractors: list[Extractor], item: Any) -> np.ndarray:
    return np.concatenate([each.for_kernel(each.describe(item)) for each in extractors])


def _rows(extractors: list[Extractor], items: Sequence[Any]) -> np.ndarray:
    width = sum(each.n_features_out_ for each in extractors)
    return rows_of(functools.partial(_describe, extractors), items, width)
