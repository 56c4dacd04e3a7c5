"""scikit-learn's regressors, on standardised columns and targets."""

import warnings

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR


def their_gp(columns):
    """With lengths of 1, its optimiser would start on a plateau in any wide table."""
    kernel = ConstantKernel() * RBF(np.full(columns, columns**0.5)) + WhiteKernel(0.1)
    return make_pipeline(StandardScaler(), GaussianProcessRegressor(kernel, normalize_y=True))


def tuned_svr(columns):
    grid = {"C": [0.3, 3, 30], "gamma": np.array([0.03, 0.2, 1]) / columns, "epsilon": [0.03, 0.2]}
    folds = KFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(SVR(), grid, cv=folds, scoring="neg_mean_squared_error")
    return TransformedTargetRegressor(
        make_pipeline(StandardScaler(), search), transformer=StandardScaler()
    )


PEERS = {
    "GP with ARD": their_gp,
    "Bayesian ridge": lambda _: make_pipeline(StandardScaler(), BayesianRidge()),
    "Random forest": lambda _: RandomForestRegressor(random_state=0),
    "Tuned SVR": tuned_svr,
}


def fit_peer(name, x, y):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return PEERS[name](x.shape[1]).fit(x, y)
