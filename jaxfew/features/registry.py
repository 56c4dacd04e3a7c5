"""The kinds of features that models and commands know by name."""

from typing import Any

from jaxfew.common.checks import require
from jaxfew.errors import InputError
from jaxfew.features.encoder import Encoder
from jaxfew.features.motion import MotionEncoder
from jaxfew.features.whole_images import DinoEncoder, HogEncoder, PhogEncoder, PixelEncoder
from jaxfew.features.words import DepthEncoder, SiftEncoder

ENCODERS: dict[str, type[Encoder]] = {}
"""Every known encoder, by its `title`."""


def register(*kinds: type[Encoder]) -> None:
    """Let `OnImages`, `--features` and model files use these encoders."""
    ENCODERS.update((kind.title, kind) for kind in kinds)


register(
    DinoEncoder, SiftEncoder, PhogEncoder, HogEncoder, PixelEncoder, MotionEncoder, DepthEncoder
)


def encoders_for(wanted: Any, **dino: Any) -> list[Encoder]:
    """From names, as in "dino,sift", or transformers. DINOv2 gets the keyword arguments."""
    parts = wanted.split(",") if isinstance(wanted, str) else wanted
    found = []
    for part in parts if isinstance(parts, list | tuple) else [parts]:
        if isinstance(part, Encoder):
            found.append(type(part)(**part.parameters))
            continue
        name = str(part).strip().casefold()
        require("features", part, name in ENCODERS, f"one or more of {', '.join(ENCODERS)}")
        found.append(ENCODERS[name](**(dino if name == "dino" else {})))
    require("features", wanted, bool(found), "at least one kind")
    if len({each.extensions for each in found}) > 1:
        raise InputError(
            "features of different kinds of file, such as images and videos, cannot be combined"
        )
    return found
