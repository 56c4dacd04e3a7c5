"""Kernels (thesis 2.4): small modules that compute whole Gram matrices.

`x` and `z` have one row for each example. A larger `gamma` makes a kernel narrower.
"""

from jaxfew.kernels.adaptive import AdaptiveGaussian
from jaxfew.kernels.base import Constant, Kernel, Product, Scaled, Sum, WeightedSum
from jaxfew.kernels.dot import Linear, Polynomial
from jaxfew.kernels.histogram import ChiSquared, ExpChi2, Intersection
from jaxfew.kernels.inputs import Mapped, OnColumns, OnEntry, Precomputed
from jaxfew.kernels.learned import Blend, OnViews
from jaxfew.kernels.regression import RegressionKernel
from jaxfew.kernels.stationary import ExpL1, Gaussian, Matern, Periodic
from jaxfew.kernels.transforms import Centred, GeneralisedRBF, Normalised

__all__ = [
    "AdaptiveGaussian",
    "Blend",
    "Centred",
    "ChiSquared",
    "Constant",
    "ExpChi2",
    "ExpL1",
    "Gaussian",
    "GeneralisedRBF",
    "Intersection",
    "Kernel",
    "Linear",
    "Mapped",
    "Matern",
    "Normalised",
    "OnColumns",
    "OnEntry",
    "OnViews",
    "Periodic",
    "Polynomial",
    "Precomputed",
    "Product",
    "RegressionKernel",
    "Scaled",
    "Sum",
    "WeightedSum",
]
