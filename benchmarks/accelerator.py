"""What `python -m benchmarks accelerator` measures on a GPU, beside GPyTorch on the same card."""

from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import timing
from benchmarks.core import speed as core_speed
from benchmarks.core.speed import NOISE, normal
from benchmarks.report import print_header, print_row
from benchmarks.timing import best_time, compare, duration, time_peers
from jaxfew import forest, gp, kernels, oneclass


def gpytorch_variances(x, queries):
    import gpytorch
    import torch

    x, queries = (torch.tensor(each, device="cuda") for each in (x, queries))
    likelihood = gpytorch.likelihoods.GaussianLikelihood()
    likelihood.noise = NOISE

    class Batch(gpytorch.models.ExactGP):
        def __init__(self):
            super().__init__(x, torch.ones_like(x[..., 0]), likelihood)
            self.kernel = gpytorch.kernels.RBFKernel()
            self.kernel.lengthscale = 0.02**-0.5

        def forward(self, rows):
            return gpytorch.distributions.MultivariateNormal(
                torch.zeros_like(rows[..., 0]), self.kernel(rows)
            )

    model = Batch().cuda().eval()

    def run(fast):
        model.prediction_strategy = None  # So that each call fits again.
        with torch.no_grad(), gpytorch.settings.fast_pred_var(fast):
            return (-model(queries).variance - NOISE).cpu().numpy()

    return time_peers(GPyTorch=lambda: run(False), GPyTorch_fast_variances=lambda: run(True))


def batches():
    tasks = jax.jit(jax.vmap(lambda x, queries: core_speed.variance(0.01, x, queries)))
    for count, queries in ((1000, 500), (20_000, 50)):
        data = [normal(count, rows, 64).astype("float32") for rows in (15, queries)]
        held, work = jax.device_put(data), f"{count:,} one-class tasks, {queries} queries"
        compare(
            work,
            "float32",
            lambda held=held: np.asarray(tasks(*held)),
            gpytorch_variances(*data),
            10,
        )


def agreement():
    x, queries = normal(300, 20), normal(1000, 20)

    def scores():
        fits = [oneclass.fit(kernel, x) for kernel in (kernels.Gaussian(0.02), kernels.ExpL1(0.1))]
        fits.append(gp.laplace(kernels.Gaussian(0.02), x, np.ones(len(x))))
        return np.array(
            [oneclass.score(each, queries, kind) for each in fits for kind in ("variance", "mean")]
        )

    here = scores()
    with jax.default_device(jax.devices("cpu")[0]):
        print(f"\nFloat32 scores differ from the CPU's by {abs(here - scores()).max():.1e} at most")


def forest_strategies():
    """Two ways through a forest

    A CPU takes the trees one at a time, and an accelerator all at once.
    """
    x, labels = jnp.asarray(normal(1000, 64)), jnp.asarray(normal(1000) > 0, int)
    print_header("100 trees on 1,000 rows", "Growing", "Predicting")
    for title, cpu in (("One at a time", True), ("All at once", False)):
        jax.clear_caches()
        with mock.patch("jax.default_backend", lambda cpu=cpu: "cpu" if cpu else "gpu"):
            grown, _, growing = best_time(lambda: forest.grow(jax.random.key(0), x, labels, 2))
            print_row(
                title,
                duration(growing),
                duration(best_time(lambda f=grown: forest.predict(f, x))[2]),
            )


def accelerator():
    """On a GPU

    Beside GPyTorch on the same card, with scores compared to the CPU's. Speed on GPUs and TPUs is
    **unmeasured**. On an H100 with JAX 0.11.2, 801 of the 810 tests of version 0.1.0 passed; the
    other nine were mended, but have not run there since.
    """
    if jax.default_backend() != "gpu":
        print("\nJAX finds no GPU, so there is nothing to compare with GPyTorch on one.")
        return
    print_header(*timing.HEADER)
    batches()
    for rows in (2000, 16_000):
        core_speed.evidence_gradient(rows)
    agreement()
