"""Gaussian processes (thesis 2.6): fit a posterior, then ask it questions."""

from jaxfew.gp.likelihoods import GaussianNoise, Likelihood
from jaxfew.gp.posterior import Posterior
from jaxfew.gp.prediction import (
    leave_one_out,
    left_out_log_explained_variance,
    log_explained_variance,
    predict,
    predict_gram,
    predict_mean,
)
from jaxfew.gp.regression import extend, regress, regress_gram
from jaxfew.gp.sampling import sample, sample_prior

__all__ = [
    "GaussianNoise",
    "Likelihood",
    "Posterior",
    "extend",
    "leave_one_out",
    "left_out_log_explained_variance",
    "log_explained_variance",
    "predict",
    "predict_gram",
    "predict_mean",
    "regress",
    "regress_gram",
    "sample",
    "sample_prior",
]
