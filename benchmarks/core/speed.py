"""Kernels, regression and one-class scores, as functions."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.metrics.pairwise import additive_chi2_kernel

from benchmarks.report import print_header
from benchmarks.timing import HEADER, compare, precisions, time_peers
from jaxfew import batching, gp, kernels, oneclass

NOISE = 0.01


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def scikit_learn_variance(gamma, x, queries):
    model = GaussianProcessRegressor(RBF((2 * gamma) ** -0.5), alpha=NOISE, optimizer=None)
    return -(model.fit(x, np.ones(len(x))).predict(queries, return_std=True)[1] ** 2) - NOISE


def variance(gamma, x, queries):
    return oneclass.score(oneclass.fit(kernels.Gaussian(gamma), x, NOISE), queries)


def small_tasks():
    x, queries = normal(1000, 15, 64), normal(1000, 500, 64)

    def loop():
        return np.array([scikit_learn_variance(0.01, *t) for t in zip(x, queries, strict=True)])

    # Groups of tasks that fit the cache are fastest on a CPU; a GPU wants them all at once.
    size = 20 if jax.default_backend() == "cpu" else len(x)
    tasks = jax.vmap(lambda task: variance(0.01, *task))
    run = jax.jit(lambda data: batching.map_chunks(tasks, data, size))
    peers = time_peers(scikit_learn=loop)
    for precision, target in zip(precisions(), (25, 12), strict=True):
        data = jnp.asarray(x), jnp.asarray(queries)
        compare("1,000 one-class tasks", precision, lambda d=data: run(d), peers, target)


def gpytorch_evidence(x, y, start, precision):
    import gpytorch
    import torch

    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    place = {"dtype": getattr(torch, precision), "device": device}
    x, y = torch.tensor(x, **place), torch.tensor(y, **place)
    identity = {"transform": torch.exp, "inv_transform": torch.log}
    positive = gpytorch.constraints.Positive
    base = gpytorch.kernels.RBFKernel(lengthscale_constraint=positive(**identity))
    kernel = gpytorch.kernels.ScaleKernel(base, outputscale_constraint=positive(**identity))
    noise = gpytorch.likelihoods.GaussianLikelihood(noise_constraint=positive(**identity))
    kernel, noise = kernel.to(**place), noise.to(**place)
    logs = kernel.raw_outputscale, base.raw_lengthscale, noise.noise_covar.raw_noise
    for parameter, value in zip(logs, start, strict=True):
        parameter.data.fill_(value)

    def run():
        # Its default above 800 rows is a stochastic estimate, which is not the same job.
        with gpytorch.settings.fast_computations(False, False, False):
            prior = gpytorch.distributions.MultivariateNormal(torch.zeros_like(y), kernel(x))
            value = noise(prior).log_prob(y)
            return value.item(), np.array([g.item() for g in torch.autograd.grad(value, logs)])

    return run


def evidence_gradient(rows=2000):
    x, start = normal(rows, 32), np.log([1.0, 5.0, 0.1])
    y = np.sin(x[:, 0]) + 0.3 * normal(rows)

    @jax.jit
    @jax.value_and_grad
    def evidence(logs, x, y):
        scale, length, noise = jnp.exp(logs)
        return gp.regress(scale * kernels.Gaussian(0.5 / length**2), x, y, noise).log_evidence

    for precision in precisions():
        peers = {"GPyTorch": gpytorch_evidence(x, y, start, precision)}
        if precision == "float64" and jax.default_backend() == "cpu":
            kernel = ConstantKernel() * RBF() + WhiteKernel()
            model = GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(x, y)
            peers["scikit_learn"] = lambda m=model: m.log_marginal_likelihood(start, True)
        data = [jnp.asarray(array) for array in (start, x, y)]
        work = f"Evidence and gradient, n = {rows:,}"
        compare(work, precision, lambda d=data: evidence(*d), time_peers(**peers), 2)


def large_variance():
    x, queries, run = normal(4096, 32), normal(20_000, 32), jax.jit(variance)
    peers = time_peers(scikit_learn=lambda: scikit_learn_variance(0.02, x, queries))
    for precision, target in zip(precisions(), (3, 1.5), strict=True):
        data = jnp.asarray(x), jnp.asarray(queries)
        work = "Fit at n = 4,096, variance of 20,000"
        compare(work, precision, lambda d=data: run(0.02, *d), peers, target)


def histogram_grams():
    x, z = np.abs(normal(2, 1000, 4000)).astype(np.float32)
    totals, data = x.sum(axis=1)[:, None] + z.sum(axis=1), (jnp.asarray(x), jnp.asarray(z))
    peers = time_peers(SciPy=lambda: (totals - cdist(x, z, "cityblock")) / 2)
    compare("Intersection Gram", "float32", lambda: kernels.Intersection()(*data), peers, 20)
    peers = time_peers(scikit_learn=lambda: (totals + additive_chi2_kernel(x, z)) / 2)
    compare("Chi-squared Gram", "float32", lambda: kernels.ChiSquared()(*data), peers, 20)


def core_speed():
    """Kernels and regression

    The large problems gain least, because XLA allocates its temporaries afresh at each call, and
    pays for their page faults. JAX 0.12 also runs LAPACK on one thread.
    """
    print_header(*HEADER)
    small_tasks()
    evidence_gradient()
    large_variance()
    histogram_grams()
