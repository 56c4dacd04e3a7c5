"""Estimators that follow scikit-learn's conventions and need no arguments."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxfew.estimators.threshold import FewExamplesWarning

if TYPE_CHECKING:
    from jaxfew.estimators.scikit_learn import (
        DefectDetector,
        DepthWords,
        DinoFeatures,
        ForestClassifier,
        GPClassifier,
        GPRegressor,
        HogFeatures,
        MotionWords,
        OneClassGP,
        OnImages,
        PhogFeatures,
        PixelFeatures,
        SiftWords,
        TransferGP,
    )

__all__ = [
    "FewExamplesWarning",
    "ForestClassifier",
    "GPClassifier",
    "GPRegressor",
    "OneClassGP",
    "TransferGP",
    "MotionWords",
    "OnImages",
    "DefectDetector",
    "DepthWords",
    "DinoFeatures",
    "HogFeatures",
    "PhogFeatures",
    "PixelFeatures",
    "SiftWords",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(importlib.import_module("jaxfew.estimators.scikit_learn"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
