"""Active learning: which rows of an unlabelled pool would teach a posterior most."""

from jaxfew.active.batches import choose
from jaxfew.active.scores import (
    STRATEGIES,
    blend,
    margin,
    model_output_change,
    variance,
    variance_reduction,
)

__all__ = [
    "STRATEGIES",
    "blend",
    "choose",
    "margin",
    "model_output_change",
    "variance",
    "variance_reduction",
]
