"""Which weights a model uses, so that it never runs on others."""

import dataclasses
import functools
import threading
from pathlib import Path
from typing import Any, Self

from jaxfew import vision
from jaxfew.common.checks import require
from jaxfew.errors import InputError
from jaxfew.readers.weights import Weights, read_weights

_loading = threading.Lock()


@dataclasses.dataclass
class Backbone:
    source: str
    weights: Weights
    """Its tensors are None unless they are embedded."""

    @classmethod
    def fetch(cls, source: Any, embed: bool) -> Self:
        require("weights", source, isinstance(source, str | Path), "a repository or a folder")
        weights = read_weights(source)
        name = str(Path(source).resolve()) if weights.revision is None else str(source)
        backbone = cls(name, weights if embed else dataclasses.replace(weights, tensors=None))
        vars(backbone)["_network"] = _build(weights)
        return backbone

    def __str__(self) -> str:
        place = "embedded" if self.weights.tensors else "not embedded"
        return f"weights {self.source} (SHA-256 {self.weights.sha256[:12]}, {place})"

    def move_to(self, source: str) -> None:
        """Read the weights from another place, and check them there."""
        if source != self.source:  # A mirror has commits of its own.
            self.weights = dataclasses.replace(self.weights, revision=None)
        self.source = str(Path(source).resolve()) if Path(source).is_dir() else source
        vars(self).pop("_network", None)
        self.network()

    def network(self, block: int | None = None) -> vision.Dino:
        blocks = self.weights.config["num_hidden_layers"]
        require(
            "block", block, block is None or block in range(1, blocks + 1), f"from 1 to {blocks}"
        )
        with _loading:
            return self._network

    @functools.cached_property
    def _network(self) -> vision.Dino:
        known = self.weights
        if known.tensors is not None:
            return _build(known)
        found = read_weights(self.source, known.revision, whole=False)
        if found.sha256 != known.sha256:
            raise InputError(
                f"the weights in {self.source} (SHA-256 {found.sha256[:12]}) are not those that "
                f"the model was fitted with ({known.sha256[:12]}); find those, and use --weights"
            )
        self.weights = dataclasses.replace(known, revision=found.revision)
        return _build(dataclasses.replace(known, tensors=found.tensors))


def _build(weights: Weights) -> vision.Dino:
    try:
        return vision.Dino.from_tensors(weights.config, weights.tensors or {})
    except KeyError as error:
        raise InputError(f"the weights are not DINOv2's: they lack {error}") from error
