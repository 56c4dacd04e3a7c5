"""Fit parameters by gradient, within the ranges that they declare."""

from jaxfew.optimize.free import constrain, unconstrain
from jaxfew.optimize.loop import History, Result, minimize
from jaxfew.optimize.ranges import Frozen, NonNegative, Positive, Unit, field, near

__all__ = [
    "Frozen",
    "History",
    "NonNegative",
    "Positive",
    "Result",
    "Unit",
    "constrain",
    "field",
    "minimize",
    "near",
    "unconstrain",
]
