"""What a kind of feature does: which files it takes, and how it encodes and previews one."""

import abc
import math
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from jaxfew.common.model import Model
from jaxfew.common.progress import for_each
from jaxfew.errors import InputError
from jaxfew.features import pictures
from jaxfew.features.backbone import Backbone
from jaxfew.features.thumbnails import preview
from jaxfew.readers import images
from jaxfew.readers.folders import find_files
from jaxfew.readers.images import Shape
from jaxfew.readers.pages import with_pages
from jaxfew.readers.tones import AS_STORED, Tones


def as_items(X: Any, extensions: tuple[str, ...] = images.EXTENSIONS) -> Sequence[Any]:
    """Paths or images, from a sequence of them, a column of paths, or a folder."""
    if isinstance(X, str | os.PathLike):
        X = with_pages(find_files(Path(X), extensions) if Path(X).is_dir() else [Path(X)])
    elif hasattr(X, "shape"):
        X = np.asarray(X)
        if X.dtype.kind in "OUT":
            X = X.ravel() if X.shape[1:] == (1,) else X
        elif X.ndim < 3:
            raise InputError(f"X has shape {X.shape}; pass paths, or images along the first axis")
    if not len(X := list(X)):
        raise InputError("there are no images")
    return X


def tones_of(photos: Sequence[Any]) -> Tones:
    return Tones.of(for_each(images.extent_of, photos, "checking"))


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


class Encoder(Model, abc.ABC):
    """Turns each item into a row of features, whatever other items come with it.

    A new kind of feature subclasses it, sets `estimator_name` and `title`, and has `describe`.
    One for another kind of file also sets `extensions` and has `preview`. One that learns has
    `learn`, and names what it keeps in `stored`. `features.register` makes it known.
    One for photos gets their pixels from `read`, which keeps to the bit depth found in `fit`.
    """

    stored: ClassVar[dict[str, str]] = {"n_features_out_": "n_features_out_", "tones_": "tones_"}
    title: ClassVar[str]
    """What `features=` and `--features` call it."""
    extensions: ClassVar[tuple[str, ...]] = images.EXTENSIONS
    histograms: ClassVar[bool] = False
    n_features_out_: int
    tones_: Tones = AS_STORED

    def fit(self, X: Any, y: Any = None) -> Self:
        """X is a sequence of paths, arrays or Pillow images, or one folder."""
        items = as_items(X, self.extensions)
        self.tones_ = tones_of(photos) if (photos := self.photos_among(items)) else AS_STORED
        self.learn(items, y)
        self.n_features_out_ = self._count_features(items[0])
        return self

    def transform(self, X: Any) -> np.ndarray:
        """A row of features for each image."""
        self._require_fitted()
        return rows_of(self.describe, as_items(X, self.extensions), self.n_features_out_)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array([f"{self.title}{index}" for index in range(self.n_features_out_)], object)

    @abc.abstractmethod
    def describe(self, item: Any) -> np.ndarray:
        """The features of one item."""

    def read(self, item: Any, shape: Callable[[Shape], Shape] | None = None) -> np.ndarray:
        """`readers.read_image`, in the range of the training images."""
        return pictures.read_part(item, shape, None, self.tones_)[0]

    @property
    def takes_photos(self) -> bool:
        """Whether its items are images whose values are brightness."""
        return self.extensions == images.EXTENSIONS

    def photos_among(self, items: Sequence[Any]) -> Sequence[Any]:
        """The images that fix the bit depth."""
        return items if self.takes_photos else []

    def preview(self, item: Any, side: int) -> np.ndarray:
        """A picture of it, shaped (height, width, 3), from 0 to 1 and at most `side` long."""
        return preview(item, side, self.tones_)

    def windows(self, item: Any, seconds: float) -> Iterator[tuple[float, float, np.ndarray]]:
        """The start, end and features of each stretch of so many seconds, as it is read."""
        raise InputError("only models of videos can score windows of time")

    @property
    def backbones(self) -> list[Backbone]:
        """The pretrained networks that it uses."""
        return []

    def for_kernel(self, features: np.ndarray) -> np.ndarray:
        """Histograms become their square roots, between which Euclidean distances make sense."""
        return np.sqrt(features) if self.histograms else features

    def _count_features(self, example: Any) -> int:
        return len(self.describe(example))

    def learn(self, items: Sequence[Any], y: Any) -> None:
        """Check the parameters, and estimate whatever there is to estimate."""
