"""Gaussian processes (thesis 2.6): fit a posterior, and then predict from it.

Throughout the core, `kernel` is the prior covariance and `x` has one row for each example. `y`
holds the observations, and `labels` holds classes that are numbered from 0. `mask` is false for
rows that are padding, which change no result. `posterior` is the result of a fit, and `key` is a
PRNG key. In formulas, K is the Gram matrix of the training rows, and k holds the kernel values
between them and a query. Numbers such as 2.77 are equations of the thesis.
"""

from jaxfew.gp.calibration import Link, fit_link, fit_temperature
from jaxfew.gp.classes import (
    classify,
    infer_gram,
    log_probability_highest,
    one_against_all,
    predict_classes,
    predict_probability,
)
from jaxfew.gp.expectation_propagation import ep, ep_gram
from jaxfew.gp.few_shot import tune_classifier
from jaxfew.gp.inducing import choose_inducing
from jaxfew.gp.intersection import SortedFeatures, regress_intersection
from jaxfew.gp.laplace_approximation import laplace, laplace_gram
from jaxfew.gp.likelihoods import GaussianNoise, Likelihood, Logistic, Poisson, Probit, StudentT
from jaxfew.gp.low_rank import Condensed, regress_low_rank
from jaxfew.gp.noises import NoisePath, noise_path
from jaxfew.gp.normal import probit_ratio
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
from jaxfew.gp.tuning import left_out_log_probability, tune

__all__ = [
    "Condensed",
    "Link",
    "fit_link",
    "tune_classifier",
    "GaussianNoise",
    "Likelihood",
    "Logistic",
    "NoisePath",
    "Poisson",
    "Posterior",
    "Probit",
    "SortedFeatures",
    "StudentT",
    "choose_inducing",
    "classify",
    "ep",
    "ep_gram",
    "extend",
    "fit_temperature",
    "infer_gram",
    "laplace",
    "laplace_gram",
    "leave_one_out",
    "left_out_log_explained_variance",
    "left_out_log_probability",
    "log_explained_variance",
    "log_probability_highest",
    "noise_path",
    "one_against_all",
    "predict",
    "predict_classes",
    "predict_gram",
    "predict_mean",
    "predict_probability",
    "probit_ratio",
    "regress",
    "regress_gram",
    "regress_intersection",
    "regress_low_rank",
    "sample",
    "sample_prior",
    "tune",
]
