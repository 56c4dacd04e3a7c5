"""Samples of rows that are the same in every fit, so that equal examples give equal models."""

import numpy as np


def seeded_sample(count: int, most: int) -> np.ndarray:
    """A repeatable random sample of the numbers below `count`, in order."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))
