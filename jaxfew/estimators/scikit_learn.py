"""Each model with scikit-learn's base classes added.

The command line uses the models without them, since importing scikit-learn takes longer
than scoring a table does.
"""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin

from jaxfew.estimators.classifier import ClassifierModel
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


class TransferGP(TransferModel, ClassifierMixin, _AllowsGaps):
    __doc__ = TransferModel.__doc__

    def score(self, X: Any, y: Any) -> float:
        """The ROC AUC of the target against all other labels."""
        from sklearn.metrics import roc_auc_score

        return roc_auc_score(np.asarray(y) == self.borrower_.target, self.score_samples(X))
