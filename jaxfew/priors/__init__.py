"""Priors that are learned from a family of tables, by gradient through the whole GP."""

from jaxfew.priors.classification import ClassifierPrior
from jaxfew.priors.network import ColumnNetwork
from jaxfew.priors.novelty import NoveltyPrior
from jaxfew.priors.regression import RegressionPrior
from jaxfew.priors.statistics import STATISTICS, column_statistics
from jaxfew.priors.training import Prior, train

__all__ = [
    "STATISTICS",
    "ClassifierPrior",
    "ColumnNetwork",
    "NoveltyPrior",
    "Prior",
    "RegressionPrior",
    "column_statistics",
    "train",
]
