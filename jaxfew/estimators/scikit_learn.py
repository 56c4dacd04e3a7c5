"""Each model with scikit-learn's base classes added.

The command line uses the models without them, since importing scikit-learn takes longer
than scoring a table does.
"""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin, TransformerMixin
from sklearn.utils import get_tags

from jaxfew.estimators import actions, features, words
from jaxfew.estimators.classifier import ClassifierModel
from jaxfew.estimators.defects import DefectModel
from jaxfew.estimators.extraction import Extractor
from jaxfew.estimators.forest import ForestModel
from jaxfew.estimators.images import ImageModel
from jaxfew.estimators.one_class import OneClassModel
from jaxfew.estimators.transfer import TransferModel


class _AllowsGaps(BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class OneClassGP(OneClassModel, OutlierMixin, _AllowsGaps):
    __doc__ = OneClassModel.__doc__


class GPClassifier(ClassifierModel, ClassifierMixin, _AllowsGaps):
    __doc__ = ClassifierModel.__doc__


class ForestClassifier(ForestModel, ClassifierMixin, _AllowsGaps):
    __doc__ = ForestModel.__doc__


class TransferGP(TransferModel, ClassifierMixin, _AllowsGaps):
    __doc__ = TransferModel.__doc__

    def score(self, X: Any, y: Any) -> float:
        """The ROC AUC of the target against all other labels."""
        from sklearn.metrics import roc_auc_score

        return roc_auc_score(np.asarray(y) == self.borrower_.target, self.score_samples(X))


class _TakesImages(BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        return tags


class OnImages(ImageModel, _TakesImages):
    __doc__ = ImageModel.__doc__

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator or OneClassGP())
        tags.estimator_type, tags.classifier_tags = inner.estimator_type, inner.classifier_tags
        return tags


class DefectDetector(DefectModel, OutlierMixin, _TakesImages):
    __doc__ = DefectModel.__doc__


class _Transforms(Extractor, TransformerMixin, _TakesImages):
    # `set_output` wraps only a method that a subclass of `TransformerMixin` defines itself.
    def transform(self, X: Any) -> np.ndarray:
        """A row of features for each image."""
        return super().transform(X)


class DepthWords(_Transforms, words.DepthExtractor):
    __doc__ = words.DepthExtractor.__doc__


class DinoFeatures(_Transforms, features.DinoExtractor):
    __doc__ = features.DinoExtractor.__doc__


class PhogFeatures(_Transforms, features.PhogExtractor):
    __doc__ = features.PhogExtractor.__doc__


class HogFeatures(_Transforms, features.HogExtractor):
    __doc__ = features.HogExtractor.__doc__


class PixelFeatures(_Transforms, features.PixelExtractor):
    __doc__ = features.PixelExtractor.__doc__


class MotionWords(_Transforms, actions.MotionExtractor):
    __doc__ = actions.MotionExtractor.__doc__


class SiftWords(_Transforms, words.SiftExtractor):
    __doc__ = words.SiftExtractor.__doc__
