"""Active learning: find the rows of an unlabelled `pool` whose labels would teach most.

The `posterior` may be any that has a kernel. `mask` is false for padding and for rows that already
have a label. Higher scores are better, and a masked row scores -inf.
"""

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
