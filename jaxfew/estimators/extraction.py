"""What all image transformers share: their input, their sizes, and the walk over images."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from jaxfew.estimators.model import Model
from jaxfew.estimators.progress import watcher
from jaxfew.estimators.threads import map_threads
from jaxfew.readers import images
from jaxfew.readers.folders import find_files
from jaxfew.readers.images import Shape

T = TypeVar("T")


def as_items(X: Any, extensions: tuple[str, ...] = images.EXTENSIONS) -> Sequence[Any]:
    """Paths or images, from a sequence of them, a column of paths, or a folder."""
    if isinstance(X, str | os.PathLike):
        X = find_files(Path(X), extensions) if Path(X).is_dir() else [X]
    elif hasattr(X, "shape"):
        X = np.asarray(X)
        if X.dtype.kind in "OUT":
            X = X.ravel() if X.shape[1:] == (1,) else X
        elif X.ndim < 3:
            raise ValueError(f"X has shape {X.shape}; pass paths, or images along the first axis")
    if not len(X := list(X)):
        raise ValueError("there are no images")
    return X


def for_each(function: Callable[[Any], T], items: Sequence[Any], title: str) -> Iterator[T]:
    """Some threads decode while others compute, and each holds one image."""
    return iter(watcher.get()(map_threads(function, items), len(items), title))


def rows_of(describe: Callable[[Any], Any], items: Sequence[Any], width: int) -> np.ndarray:
    rows = for_each(describe, items, "features")
    return np.fromiter(rows, np.dtype((np.float32, width)), len(items))


def usual_shape(pixels: int, multiple: int, most_steps: int = 2) -> Callable[[Shape], Shape]:
    """About so many pixels, in the nearest of a few proportions, since each one compiles."""

    def shape(own: Shape) -> Shape:
        steps = max(-most_steps, min(round(math.log(own[0] / own[1], 4 / 3)), most_steps))
        sides = (math.sqrt(pixels * (4 / 3) ** (sign * steps)) for sign in (1, -1))
        height, width = (max(round(side / multiple), 1) * multiple for side in sides)
        return height, width

    return shape


class Extractor(Model):
    """Turns each image into a row of features, whatever other images come with it."""

    fitted_last = "n_features_out_"
    title: ClassVar[str]
    extensions: ClassVar[tuple[str, ...]] = images.EXTENSIONS
    histograms: ClassVar[bool] = False
    n_features_out_: int

    def fit(self, X: Any, y: Any = None) -> Self:
        """X is a sequence of paths, arrays or Pillow images, or one folder."""
        items = as_items(X, self.extensions)
        self._learn(items, y)
        self.n_features_out_ = self._count_features(items[0])
        return self

    def transform(self, X: Any) -> np.ndarray:
        """A row of features for each image."""
        self._require_fitted()
        return rows_of(self.describe, as_items(X, self.extensions), self.n_features_out_)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array([f"{self.title}{index}" for index in range(self.n_features_out_)], object)

    def describe(self, item: Any) -> np.ndarray:
        """The features of one image."""
        raise NotImplementedError

    def for_kernel(self, features: np.ndarray) -> np.ndarray:
        """Histograms become their square roots, between which Euclidean distances make sense."""
        return np.sqrt(features) if self.histograms else features

    def _count_features(self, example: Any) -> int:
        return len(self.describe(example))

    def _learn(self, items: Sequence[Any], y: Any) -> None:
        """Check the parameters, and estimate whatever there is to estimate."""
