"""Laplace, EP and many classes. All but the episodes need USPS in JAXFEW_DATA."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF, ConstantKernel
from sklearn.linear_model import LogisticRegression

from benchmarks import datasets
from benchmarks.classification.quality import grid_searched_svm, their_gp
from benchmarks.report import print_header
from benchmarks.timing import HEADER, agree, compare, precisions, time_peers
from jaxfew import batching, gp, kernels
from jaxfew.estimators import GPClassifier


def no_worse(slack):
    def check(ours, theirs):
        assert ours >= theirs - slack, (ours, theirs)

    return check


def gaussian(log_length, log_size):
    return jnp.exp(2 * log_size) * kernels.Gaussian(0.5 * jnp.exp(-2 * log_length))


def laplace_tuning():
    x, y = datasets.usps("usps_3v5")

    def theirs():
        model = GaussianProcessClassifier(ConstantKernel(1.0) * RBF(np.exp(3)))
        return model.fit(x, y).log_marginal_likelihood_value_

    @jax.jit
    def ours(x, y):
        kernel, _ = gp.tune(gaussian(3.0, 0.0), x, y, "laplace", likelihood=gp.Logistic()).params
        return gp.laplace(kernel, x, y, gp.Logistic()).log_evidence

    peers = time_peers(scikit_learn=theirs)
    for precision in precisions():
        compare("Laplace with tuning", precision, lambda: ours(x, y), peers, 3, no_worse(0.01))


def ep_gradient():
    import GPy

    x, y = datasets.usps("usps_3v5")

    def theirs(parallel):
        kernel = GPy.kern.RBF(x.shape[1], np.exp(2 * 3.96), np.exp(2.55))
        method = GPy.inference.latent_function_inference.EP(parallel_updates=parallel)
        likelihood = GPy.likelihoods.Bernoulli()
        model = GPy.core.GP(x, (y > 0)[:, None] * 1.0, kernel, likelihood, inference_method=method)
        return model.log_likelihood()  # Building the model computes the gradient too.

    both = jax.jit(jax.value_and_grad(lambda p, x, y: gp.ep(gaussian(*p), x, y).log_evidence))
    peers = time_peers(GPy=lambda: theirs(False), GPy_parallel=lambda: theirs(True))
    for precision in precisions():

        def ours():
            return jax.block_until_ready(both(np.array([2.55, 3.96]), x, y))[0]

        compare("EP evidence and gradient", precision, ours, peers, 5, agree(2e-4))


def ten_classes():
    warnings.simplefilter("ignore")
    (x, y), (queries, truth) = datasets.usps(), datasets.usps(part="test")
    train, _ = datasets.few_shot_split(y, 100, seed=0)
    x, y = x[train], y[train]

    def check(ours, theirs):
        no_worse(0.003)(ours.score(queries, truth), theirs.score(queries, truth))

    svm = time_peers(SVM=lambda: grid_searched_svm(x, y, n_jobs=-1))
    their_gps = time_peers(scikit_learn_GP=lambda: their_gp(x, n_jobs=-1).fit(x, y))
    for peers, target in ((their_gps, 10), (svm, 2)):
        work = "Ten classes, 1,000 rows, tuned"
        compare(work, "float32", lambda: GPClassifier().fit(x, y), peers, target, check)


def episodes():
    rng = np.random.default_rng(0)
    centres = 0.2 * rng.normal(size=(1000, 5, 384))
    labels, truth = np.arange(25) % 5, np.arange(75) % 5
    x, queries = (
        centres[:, each] + rng.normal(size=(1000, len(each), 384)) for each in (labels, truth)
    )

    def loop():
        tasks = zip(x, queries, strict=True)
        return np.array([LogisticRegression().fit(a, labels).predict(b) for a, b in tasks])

    def episode(task):
        posterior = gp.classify(kernels.Gaussian(1 / 768), task[0], labels, 5, noise=0.1)
        return gp.predict_mean(posterior, task[1]).argmax(axis=1)

    def check(ours, theirs):
        no_worse(0.003)(np.mean(ours == truth), np.mean(theirs == truth))

    size = 20 if jax.default_backend() == "cpu" else len(x)
    run = jax.jit(lambda tasks: batching.map_chunks(jax.vmap(episode), tasks, size))
    data, peers = (jnp.asarray(x), jnp.asarray(queries)), time_peers(logistic_regression=loop)
    compare("1,000 five-way episodes", "float32", lambda: run(data), peers, 25, check)


def classifier_speed():
    """Laplace, EP and many classes

    On USPS, except the episodes. Tuned classifiers are checked to be no worse than the peer's. The
    float64 rows are bound by matrix products and factorisations.
    """
    print_header(*HEADER)
    laplace_tuning()
    ep_gradient()
    ten_classes()
    episodes()
