"""Kernels for image features, whose widths follow from how far those features spread."""

import itertools
from collections.abc import Sequence

from jaxfew import scaling
from jaxfew.kernels.base import Kernel, WeightedSum
from jaxfew.kernels.inputs import OnColumns
from jaxfew.kernels.stationary import Gaussian, Periodic
from jaxfew.optimize.ranges import as_float

_PATCH_SHARPNESS, _PHASE_GAMMA = 2.5, 4.0


def gaussian_blocks(x: scaling.Table, widths: Sequence[int], sharpness: float) -> Kernel:
    """The mean of a Gaussian kernel on each block of columns, which has that many of them.

    Each is exp(-2 sharpness) at the typical distance between two of these rows.
    """
    edges = list(itertools.pairwise([0, *itertools.accumulate(widths)]))
    spreads = (scaling.total_variance(x[:, a:b]) for a, b in edges)
    parts = [Gaussian(as_float(sharpness / (each if each > 1e-10 else 1))) for each in spreads]
    if len(parts) == 1:
        return parts[0]
    return WeightedSum(map(OnColumns, itertools.starmap(range, edges), parts, strict=True))


def for_patches(x: scaling.Table, phased: bool) -> Kernel:
    """For the patches of one image. If they are `phased`, their last column is a phase."""
    looks = x[:, :-1] if phased else x
    # Features have about unit length, so the floor keeps a blank image from setting the width.
    kernel = Gaussian(as_float(_PATCH_SHARPNESS / max(scaling.total_variance(looks), 0.02)))
    if not phased:
        return kernel
    return OnColumns(range(looks.shape[1]), kernel) * OnColumns(
        -1, Periodic(as_float(_PHASE_GAMMA))
    )
