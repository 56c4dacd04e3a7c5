"""Labels that the other examples contradict.

As in `scaling`, JAX and NumPy arrays are both accepted.
"""

from typing import Any

from jaxtyping import Bool, Float, Int

from jaxfew import scaling

_DEVIATIONS = 2.5


def label_margins(left_out: Float[Any, "n outputs"], labels: Int[Any, " n"]) -> Float[Any, " n"]:
    """How far each row's left-out mean for its own class exceeds the highest of the others."""
    xp = left_out.__array_namespace__()
    means = xp.concat([-left_out, left_out], axis=1) if left_out.shape[1] == 1 else left_out
    own = labels[:, None] == xp.arange(means.shape[1])
    return xp.where(own, means, 0).sum(axis=1) - xp.where(own, -xp.inf, means).max(axis=1)


def doubtful(margins: Float[Any, " n"]) -> Bool[Any, " n"]:
    """The rows that another class wins clearly, and by more than overlapping classes explain."""
    usual = scaling.median(margins[:, None])[0]
    deviation = 1.48 * scaling.median(abs(margins - usual)[:, None])[0]
    return (margins < -usual / 2) & (margins < usual - _DEVIATIONS * deviation) & (usual > 0)
