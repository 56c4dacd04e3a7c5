"""Image features that need no training images."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxfew import vision
from jaxfew.common.checks import require_count
from jaxfew.common.tracing import namespace, on_host
from jaxfew.compiling import compiled
from jaxfew.features.backbone import Backbone
from jaxfew.features.encoder import Encoder, usual_shape
from jaxfew.readers.weights import DINO
from jaxfew.vision.filters import unit_length


class DinoEncoder(Encoder):
    """DINOv2's summary of the whole image, with unit length.

    Args:
        weights: A repository on Hugging Face, or a folder.
        size: Images are resized to about this many pixels squared. Nothing is cropped.
        block: Stop after so many. The default is all.
        embed_weights: Whether a saved model holds the weights, and so needs no network.
    """

    estimator_name, title = "DinoFeatures", "dino"
    stored = Encoder.stored | {"backbone_": "backbone_"}

    def __init__(
        self,
        weights: Any = DINO,
        *,
        size: int = 224,
        block: int | None = None,
        embed_weights: bool = False,
    ) -> None:
        self.weights = weights
        self.size = size
        self.block = block
        self.embed_weights = embed_weights

    def learn(self, items: Sequence[Any], y: Any) -> None:
        require_count("size", self.size)
        self.backbone_ = Backbone.fetch(self.weights, self.embed_weights)

    @property
    def backbones(self) -> list[Backbone]:
        return [self.backbone_]

    def _count_features(self, example: Any) -> int:
        return len(self.backbone_.network(self.block).norm.bias)

    def describe(self, item: Any) -> np.ndarray:
        network = self.backbone_.network(self.block)
        image = self.read(item, usual_shape(self.size**2, network.patch_size))
        features = on_host(network.image_features(image, self.block))
        return features / namespace(features).linalg.norm(features)


@compiled
def _phog(image: Any, levels: int, bins: int, signed: bool) -> Any:
    return vision.phog(vision.grey(image), levels, bins, signed)


class PhogEncoder(Encoder):
    """A pyramid of edge directions, which describes shape. The arguments are `vision.phog`'s."""

    estimator_name, title = "PhogFeatures", "phog"
    histograms = True

    def __init__(self, levels: int = 4, bins: int = 16, signed: bool = False) -> None:
        self.levels = levels
        self.bins = bins
        self.signed = signed

    def learn(self, items: Sequence[Any], y: Any) -> None:
        require_count("levels", self.levels)
        require_count("bins", self.bins, least=2)

    def describe(self, item: Any) -> np.ndarray:
        image = self.read(item, usual_shape(192**2, 8))
        return np.asarray(_phog(image, int(self.levels), int(self.bins), bool(self.signed)))


@compiled
def _hog(image: Any, cell: int, bins: int) -> Any:
    cells = vision.hog(vision.grey(image), cell, bins, entropy=False)
    return unit_length(unit_length(cells, floor=0.01).ravel())


class HogEncoder(Encoder):
    """Edge directions in `cells` x `cells` parts of the image, each normalised for contrast."""

    estimator_name, title = "HogFeatures", "hog"

    def __init__(self, cells: int = 8, bins: int = 9) -> None:
        self.cells = cells
        self.bins = bins

    def learn(self, items: Sequence[Any], y: Any) -> None:
        require_count("cells", self.cells)
        require_count("bins", self.bins, least=2)

    def describe(self, item: Any) -> np.ndarray:
        return np.asarray(
            _hog(self.read(item, lambda _: (12 * self.cells,) * 2), 12, int(self.bins))
        )


@compiled
def _pixels(image: Any, rows: int, columns: int, colour: bool) -> Any:
    planes = image.transpose(2, 0, 1) if colour else vision.grey(image)
    return vision.grid_features(planes, rows, columns).ravel()


class PixelEncoder(Encoder):
    """The mean of each cell of a grid, from 0 to 1. It suits aligned images, such as characters."""

    estimator_name, title = "PixelFeatures", "pixels"

    def __init__(self, rows: int = 16, columns: int = 16, colour: bool = True) -> None:
        self.rows = rows
        self.columns = columns
        self.colour = colour

    def learn(self, items: Sequence[Any], y: Any) -> None:
        require_count("rows", self.rows)
        require_count("columns", self.columns)

    def describe(self, item: Any) -> np.ndarray:
        image = self.read(item, lambda _: (4 * self.rows, 4 * self.columns))
        return np.asarray(_pixels(image, int(self.rows), int(self.columns), bool(self.colour)))
