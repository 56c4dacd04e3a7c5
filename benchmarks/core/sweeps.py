"""Many small Gaussian processes under `vmap`, beside tinygp, GPJax and GPyTorch."""

import functools
import math
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.core.speed import NOISE, normal
from benchmarks.report import print_header
from benchmarks.timing import HEADER, agree, best_time, compare, time_peers
from jaxfew import gp, kernels, linalg, optimize

_SIZES = (16, 1024), (32, 1024), (100, 256)


def _log_density(y, mean, variance):
    return jax.scipy.stats.norm.logpdf(y, mean, jnp.sqrt(variance)).sum(axis=-1)


def ours(gamma, noise, x, y):
    posterior = gp.regress(kernels.Gaussian(gamma), x, y, noise)
    return posterior.log_evidence, gp.left_out_log_probability(posterior, y)


def with_tinygp(gamma, noise, x, y):
    import tinygp

    kernel = tinygp.kernels.ExpSquared((2 * gamma) ** -0.5, tinygp.kernels.L2Distance())
    process = tinygp.GaussianProcess(kernel, x, diag=noise)
    root = process.solver.solve_triangular(jnp.eye(len(x)))
    variance = 1 / (root**2).sum(axis=0)
    return process.log_probability(y), _log_density(root.T @ (root @ y) * variance, 0, variance)


def with_gpjax(gamma, noise, x, y):
    import gpjax

    kernel, zero = gpjax.kernels.RBF(lengthscale=(2 * gamma) ** -0.5), gpjax.mean_functions.Zero()
    model = gpjax.gps.Prior(kernel, zero, jitter=0.0) * gpjax.likelihoods.Gaussian(noise**0.5)
    data = gpjax.Dataset(x, y[:, None])
    return gpjax.objectives.conjugate_mll(model, data), gpjax.objectives.conjugate_loocv(
        model, data
    )


def with_gpytorch(work, *arrays):
    import gpytorch
    import torch

    gammas, noises, x, y = (torch.tensor(np.asarray(each)) for each in arrays)
    kernel, gammas = gpytorch.kernels.RBFKernel(), gammas.requires_grad_(work == "gradient")
    kernel.raw_lengthscale.requires_grad_(False).fill_(math.log(math.e - 1))  # A length of 1.

    def run():
        with gpytorch.settings.fast_computations(False, False, False):
            gram = kernel(x * (2 * gammas[:, None, None]) ** 0.5)
            gram = gram.add_diagonal(noises[:, None].expand(-1, len(y)))
            if work == "leave-one-out":  # As `LeaveOneOutPseudoLikelihood` does it.
                inverse = torch.cholesky_inverse(gram.cholesky().to_dense())
                variance = 1 / inverse.diagonal(dim1=1, dim2=2)
                errors = torch.distributions.Normal(0, variance.sqrt())
                return errors.log_prob(inverse @ y * variance).sum(1).numpy()
            value = gpytorch.distributions.MultivariateNormal(y.expand(len(noises), -1), gram)
            value = value.log_prob(0 * y)
            return (
                value if work == "evidence" else torch.autograd.grad(value.sum(), gammas)[0]
            ).numpy()

    return run


def _swept(both, work, *arrays):
    def one(*task):
        return both(*task)[work == "leave-one-out"]

    swept = jax.vmap(jax.grad(one) if work == "gradient" else one, (0, 0, None, None))
    return functools.partial(jax.jit(swept), *arrays)


def _peers(work, *arrays):
    with jax.default_matmul_precision("highest"):
        return time_peers(
            tinygp=_swept(with_tinygp, work, *arrays),
            GPJax=_swept(with_gpjax, work, *arrays),
            GPyTorch=with_gpytorch(work, *arrays),
        )


def _task(rows, count):
    x = jnp.asarray(normal(rows, 8))
    return jnp.geomspace(0.01, 10, count), x, jnp.sin(x[:, 0])


def widths():
    for rows, count in _SIZES:
        gammas, x, y = _task(rows, count)
        arrays = gammas, jnp.full(count, NOISE), x, y
        for work in "evidence", "gradient", "leave-one-out":
            title, target = f"{count:,} widths, n = {rows}: {work}", 3 if rows < 100 else 2
            compare(title, "float32", _swept(ours, work, *arrays), _peers(work, *arrays), target)


def grid():
    (gammas, x, y), noises = _task(100, 32), jnp.geomspace(0.01, 1, 32)

    @functools.partial(jax.jit, static_argnums=0)
    def run(work, gammas, noises, x, y):
        path = jax.vmap(lambda gamma: gp.noise_path(kernels.Gaussian(gamma), x, y, noises))(gammas)
        left_out = _log_density(y, path.left_out_mean, path.left_out_variance + noises[:, None])
        return (path.log_evidence if work == "evidence" else left_out).ravel()

    for work in "evidence", "leave-one-out":
        peers = _peers(work, gammas.repeat(32), jnp.tile(noises, 32), x, y)
        swept = functools.partial(run, work, gammas, noises, x, y)
        compare(f"32 widths by 32 noises, n = 100: {work}", "float32", swept, peers, 10)


def iterations():
    def tuned(kernel, x, y):
        return optimize.minimize(lambda k: -gp.regress(k, x, y).log_evidence, kernel).loss

    works = {
        "Laplace": lambda kernel, x, y: gp.laplace(kernel, x, y > 0).log_evidence,
        "EP": lambda kernel, x, y: gp.ep(kernel, x, y > 0).log_evidence,
        "`minimize`": tuned,
    }
    for rows, count in _SIZES:
        _, x, y = _task(rows, count)
        gammas = jnp.geomspace(0.02, 0.5, count)
        for name, work in works.items():
            swept = jax.vmap(
                lambda gamma, x, y, f=work: f(kernels.Gaussian(gamma), x, y), (0, None, None)
            )
            run = functools.partial(jax.jit(swept), gammas, x, y)
            with mock.patch.object(linalg, "_FEWEST_STACKED", math.inf):
                peers = {"itself, with LAPACK": best_time(run)[::2]}
            jax.clear_caches()
            compare(f"{count:,} tasks, n = {rows}: {name}", "float32", run, peers, 2, agree(3e-3))
            jax.clear_caches()


def small_sweeps():
    """Sweeps of small tasks

    `jit(vmap(...))` over the width of a Gaussian kernel on 8 columns, beside the fastest of tinygp,
    GPJax and batched GPyTorch. "Gradient" is that of the evidence, and "leave-one-out" the log
    predictive density. The grid uses `gp.noise_path`. The last rows compare with one LAPACK call
    for each matrix, which is how version 0.2 worked.

    The larger the task, the more of the time goes into page faults for the stack of Gram matrices,
    which XLA allocates afresh at each call, for jaxfew as for its peers. That also makes the rows
    for n = 100 unsteady: the ratio for their evidence has ranged from 0.5 to 1.4.
    """
    print_header(*HEADER)
    widths()
    grid()
    iterations()
