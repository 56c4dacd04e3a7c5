"""Measures over all pixels of many heat maps, in the memory of one."""

import numpy as np

from jaxfew import metrics

_BINS, _PER_UNIT = 2**16, 2**13


class PixelCounts:
    """Histograms of novelty, with bins about 0.01% wide."""

    def __init__(self) -> None:
        self.good, self.flawed, self.regions = np.zeros((3, _BINS))

    def add(self, heat: np.ndarray, flawed: np.ndarray) -> None:
        from scipy import ndimage

        bins = np.minimum(np.log1p(heat) * _PER_UNIT, _BINS - 1).astype(int)
        region = ndimage.label(flawed, np.ones((3, 3)))[0][flawed]
        self.good += np.bincount(bins[~flawed], minlength=_BINS)
        self.flawed += np.bincount(bins[flawed], minlength=_BINS)
        self.regions += np.bincount(bins[flawed], 1 / np.bincount(region)[region], _BINS)

    @property
    def auc(self) -> float:
        return float(metrics.binned_auc(self.flawed, self.good))

    @property
    def region_overlap(self) -> float:
        """AUPRO: each region weighs the same, and up to 30% of good pixels may be flagged."""
        return float(metrics.binned_auc(self.regions, self.good, 0.3))
