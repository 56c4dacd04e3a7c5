"""Fit parameters by gradient, within the ranges that they declare."""

from jaxfew.optimize.loop import Result, minimize
from jaxfew.optimize.ranges import Frozen, NonNegative, Positive, Unit, field, near

__all__ = ["Frozen", "NonNegative", "Positive", "Result", "Unit", "field", "minimize", "near"]
