"""Bags of visual words, with a codebook learned from the training images."""

import abc
import functools
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxfew import vision
from jaxfew.common import labels as labelling
from jaxfew.common.checks import as_seed, require, require_count, require_one_of, require_positive
from jaxfew.common.padding import cast, pad
from jaxfew.common.progress import for_each
from jaxfew.compiling import compiled
from jaxfew.errors import InputError
from jaxfew.features.encoder import Encoder, usual_shape
from jaxfew.vision.pyramids import LAYOUT

_MOST_IMAGES = 500
_MOST_DESCRIPTORS = 40_000
_GRID = vision.Grid(step=8, cells=(8, 12))
_COLOUR_WEIGHT = 0.5  # Colour is noisier than brightness, above all in JPEG files.


@compiled
def _sift(image: Any, descriptor: str) -> vision.Descriptors:
    if descriptor == "grey":
        return vision.dense_sift(vision.grey(image), _GRID)
    local = (vision.opponent_sift if descriptor == "opponent" else vision.rg_sift)(image, _GRID)
    return local._replace(values=local.values * np.repeat([_COLOUR_WEIGHT, 1], [256, 128]))


@compiled
def _pyramid(codebook: Any, local: vision.Descriptors, grids: Any, kind: Any) -> Any:
    words = codebook(local.values)
    return vision.spatial_pyramid(
        words, local.positions, codebook.size, grids, kind, mask=local.mask
    )


class WordEncoder(Encoder):
    """A subclass gives the local descriptors."""

    stored = Encoder.stored | {"codebook_": "codebook_"}
    histograms = True
    n_words: int
    codebook: str
    grids: Any
    kind: str
    random_state: Any

    @abc.abstractmethod
    def local_features(self, item: Any) -> vision.Descriptors: ...

    def describe(self, item: Any) -> np.ndarray:
        return self.count_words(self.local_features(item))

    def count_words(self, local: vision.Descriptors) -> np.ndarray:
        grids = tuple((int(rows), int(columns)) for rows, columns in self.grids)
        return np.asarray(_pyramid(self._codebook, local, grids, self.kind))

    @functools.cached_property
    def _codebook(self) -> Any:
        return jax.device_put(self.codebook_)

    def learn(self, items: Sequence[Any], y: Any) -> None:
        require_count("n_words", self.n_words)
        require_one_of("codebook", self.codebook, ("kmeans", "forest"))
        require_one_of("kind", self.kind, ("counts", "frequencies", "binary"))
        grids = np.asarray(self.grids)
        require(
            "grids", self.grids, grids.shape[1:] == (2,) and grids.min() >= 1, "pairs of counts"
        )
        codes, seed = np.zeros(len(items), int), as_seed(self.random_state)
        if y is not None or self.codebook == "forest":
            codes = np.unique(labelling.as_labels(y, len(items)), return_inverse=True)[1]
        if self.codebook == "forest" and not codes.any():
            raise InputError("a forest codebook needs two classes or more; use codebook='kmeans'")
        chosen = labelling.stratified_sample(codes, _MOST_IMAGES).tolist()

        def sample(index: int) -> np.ndarray:
            values, _, mask = jax.device_get(self.local_features(items[index]))
            values = values if mask is None else values[mask]
            order = np.random.default_rng([seed, index]).permutation(len(values))
            return values[order[: _MOST_DESCRIPTORS // len(chosen)]]

        parts = list(for_each(sample, chosen, "codebook"))
        points, labels = np.vstack(parts), np.repeat(codes[chosen], [len(part) for part in parts])
        if not len(points):
            raise InputError("there is nothing to describe in any of the examples")
        if self.codebook == "kmeans":
            self.codebook_: Any = vision.Centres(cast(_cluster(points, self.n_words, seed)))
        else:
            (points, mask), classes = pad(points), int(codes.max()) + 1
            options = pad(labels)[0], classes, int(self.n_words)
            found = vision.forest_codebook(jax.random.key(seed), points, *options, mask=mask)
            self.codebook_ = jax.device_get(found)
        vars(self).pop("_codebook", None)


def _cluster(points: np.ndarray, count: int, seed: int) -> Any:
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    means = KMeans(min(count, len(points)), init="random", n_init=1, max_iter=12, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Flat images.
        return means.fit(points).cluster_centers_


class SiftEncoder(WordEncoder):
    """A spatial pyramid of dense SIFT words.

    Args:
        n_words: The size of the codebook.
        descriptor: "opponent", "rg" or "grey".
        codebook: "kmeans", or "forest", which needs labels.
        grids: The rows and columns of each level. `[(1, 1)]` is a plain bag of words.
        kind: "frequencies", "counts" or "binary".
        random_state: For the codebook.
    """

    estimator_name, title = "SiftWords", "sift"

    def __init__(
        self,
        n_words: int = 400,
        *,
        descriptor: str = "opponent",
        codebook: str = "kmeans",
        grids: Any = LAYOUT,
        kind: str = "frequencies",
        random_state: Any = 0,
    ) -> None:
        self.n_words = n_words
        self.descriptor = descriptor
        self.codebook = codebook
        self.grids = grids
        self.kind = kind
        self.random_state = random_state

    def local_features(self, item: Any) -> vision.Descriptors:
        require_one_of("descriptor", self.descriptor, ("opponent", "rg", "grey"))
        return _sift(self.read(item, usual_shape(320 * 240, 8)), self.descriptor)


class DepthEncoder(WordEncoder):
    """A spatial pyramid of words from depth images: 16-bit files in millimetres, 0 if missing.

    Args:
        n_words: The size of the codebook.
        descriptor: "normals", "shape" or "depth".
        focal_length: In pixels. With the distance, it tells how wide a pixel is.
        grids: The rows and columns of each level.
        random_state: For the codebook.
    """

    estimator_name, title = "DepthWords", "depth"
    codebook, kind = "kmeans", "frequencies"
    takes_photos = False  # Millimetres stay as they are.

    def __init__(
        self,
        n_words: int = 100,
        *,
        descriptor: str = "normals",
        focal_length: float = 570.0,
        grids: Any = LAYOUT,
        random_state: Any = 0,
    ) -> None:
        self.n_words = n_words
        self.descriptor = descriptor
        self.focal_length = focal_length
        self.grids = grids
        self.random_state = random_state

    def local_features(self, item: Any) -> vision.Descriptors:
        require_one_of("descriptor", self.descriptor, ("normals", "shape", "depth"))
        require_positive("focal_length", self.focal_length)
        depth = self.read(item)[:, :, 0]
        shape = usual_shape(96**2, 4)(depth.shape)  # type: ignore[arg-type]
        # Nearest pixels, since a mean would mix missing depths with real ones.
        picked = depth[
            np.ix_(
                *(
                    (np.arange(new) * 2 + 1) * old // (2 * new)
                    for old, new in zip(depth.shape, shape, strict=True)
                )
            )
        ]
        distance = np.median(picked[picked > 0]) if picked.any() else 1.0
        spacing = float(distance / self.focal_length * (depth.size / picked.size) ** 0.5)
        return vision.range_histograms(vision.clean_depth(picked), self.descriptor, spacing)  # type: ignore[arg-type]
