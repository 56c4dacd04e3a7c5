"""Multi-task regression beside GPyTorch's multitask GP."""

import gpytorch
import numpy as np
import torch

from benchmarks.report import missed, print_header, print_row
from benchmarks.timing import best_time, duration, peer_time
from jaxfew import gp, kernels, transfer

_TASKS = 4


def _draw(rng, task):
    """The second task moves against the first, and the last has nothing to do with the others."""
    x = rng.uniform(-2, 2, (len(task), 2))
    shared, other = np.sin(2 * x[:, 0]) * np.cos(x[:, 1]), np.cos(2 * x[:, 1] + x[:, 0])
    f = np.array([1, -1, 0.8, 0])[task] * shared + np.array([0, 0, 0.4, 1])[task] * other
    units = np.array([1, 40, 0.1, 3])[task]
    return x, np.array([0, 500, -2, 7])[task] + units * f, units


def _peer(task, x, y, at_task, at):
    """GPyTorch's Hadamard model with a full rank, on standardised tasks, fitted by L-BFGS."""
    centre, unit = (np.array([f(y[task == t]) for t in range(_TASKS)]) for f in (np.mean, np.std))
    torch.manual_seed(0)
    inputs = torch.tensor(x).float(), torch.tensor(task)[:, None]
    values = torch.tensor((y - centre[task]) / unit[task]).float()

    class Model(gpytorch.models.ExactGP):
        def __init__(self):
            super().__init__(inputs, values, gpytorch.likelihoods.GaussianLikelihood())
            self.rows = gpytorch.kernels.RBFKernel()
            self.tasks = gpytorch.kernels.IndexKernel(_TASKS, rank=_TASKS)

        def forward(self, x, task):
            covariance = self.rows(x).mul(self.tasks(task))
            return gpytorch.distributions.MultivariateNormal(torch.zeros(len(x)), covariance)

    model = Model()
    evidence = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    optimiser = torch.optim.LBFGS(
        model.parameters(), max_iter=100, tolerance_change=1e-4, line_search_fn="strong_wolfe"
    )

    def closure():
        optimiser.zero_grad()
        (loss := -evidence(model(*inputs), values)).backward()
        return loss

    with gpytorch.settings.fast_computations(False, False, False):
        optimiser.step(closure)
        with torch.no_grad(), gpytorch.settings.skip_posterior_variances():
            mean = model.eval()(torch.tensor(at).float(), torch.tensor(at_task)[:, None]).mean
    return centre[at_task] + unit[at_task] * mean.numpy()


def many_tasks():
    """Multi-task regression

    Fitting and predicting in float32, for four tasks in different units. The second has a tenth of
    the rows and moves against the first. Errors are on 400 new points, in each task's own unit, and
    the noise is 0.1 of it. GPyTorch gets standardised tasks and one noise for all, which is true
    here. jaxfew fits a mean, a scale and a noise for each.

    Target: twice as fast.
    """
    print_header("Rows", "jaxfew", "Compile", "GPyTorch", "Ratio", "jaxfew's RMSE", "GPyTorch's")
    for rows in (100, 400, 1000):
        rng = np.random.default_rng(rows)
        task, at_task = rng.choice(_TASKS, rows, p=[0.3, 0.1, 0.3, 0.3]), np.arange(400) % _TASKS
        (x, y, units), (at, truth, at_units) = _draw(rng, task), _draw(rng, at_task)
        problem = task, x, y + 0.1 * units * rng.normal(size=rows), at_task, at

        def ours(task, x, y, at_task, at):
            posterior, _ = transfer.regress_tasks(kernels.Gaussian(), (task, x), y, _TASKS)
            return gp.predict_mean(posterior, (at_task, at))

        mean, first, best = best_time(lambda p=problem: ours(*p))
        theirs, seconds = peer_time(lambda p=problem: _peer(*p))
        errors = (np.sqrt(np.mean(((each - truth) / at_units) ** 2)) for each in (mean, theirs))
        times = duration(best), duration(max(first - best, 0)), duration(seconds)
        ratio = f"{seconds / best:.3g}{missed(seconds >= 2 * best)}"
        print_row(f"{rows:,}", *times, ratio, *(f"{each:.3f}" for each in errors))
