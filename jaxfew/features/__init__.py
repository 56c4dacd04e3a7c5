"""Images, videos and other items as rows of features or as grids of patches."""

from jaxfew.features.encoder import Encoder
from jaxfew.features.registry import ENCODERS, encoders_for, register

__all__ = ["ENCODERS", "Encoder", "encoders_for", "register"]
