"""The regressor's prior: a network steers a few Newton steps on the evidence.

Before each step, it reads the columns' statistics and the slope and curvature of the evidence, and
answers with a Gaussian prior for each parameter. With few rows that prior decides, and with many
the evidence does. As in `scaling`, JAX and NumPy arrays are both accepted.
"""

import functools
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxfew import gp
from jaxfew.gp.residuals import PerRow, RowNoise, half_width
from jaxfew.kernels.regression import RegressionKernel, Views
from jaxfew.priors import shipped
from jaxfew.priors.network import ColumnNetwork
from jaxfew.priors.regression_problems import DESCRIPTION, Episode, Problem, draw_episode
from jaxfew.priors.training import Prior
from jaxfew.scaling import product

# Each column has the mean and half the difference of its log gammas, log linear and log additive.
# The table has two log sizes, the noise's log level and slope, and an offset for each of the first.
_OWN, _SHARED, _OVERALL = 4, 8, 7
_MEANS = np.array([0, 0, 0, 0, -1, -1.3, -2, 0, -1.7, 0, -1.5, -3])
_WIDTHS = np.array([1.5, 1, 1.3, 1.3, 1.2, 1.4, 2, 0.2, 1.1, 0.6, 1.5, 1.5])
_INPUTS = DESCRIPTION + 3 * (_OWN + _SHARED) + _OVERALL
_FLOOR = 1e-5  # Of the prior variance. With less noise, a factorisation in float32 is inexact.
_STEPS = 5, 7, 10  # For up to 24 rows, up to 64, and more.


class Design(NamedTuple):
    kernel: RegressionKernel
    noise: RowNoise
    left_out: tuple[PerRow, PerRow]
    """The latent mean and variance at each row, by which `noise` tells the outliers."""
    optimism: Float[Any, ""]
    """The factor by which tuning on all rows is expected to have shrunk their left-out errors."""


class _Search(NamedTuple):
    parameters: Float[Any, " p"]
    answer: tuple[Any, Any]
    """The network's last outputs."""
    left_out: tuple[PerRow, PerRow]
    done: Float[Any, ""]
    """The share of the steps that have been taken."""


def _read(search: _Search, problem: Problem) -> Design:
    """What the parameters stand for."""
    xp = problem.y.__array_namespace__()
    own, table = search.parameters[:-_SHARED].reshape(_OWN, -1), search.parameters[-_SHARED:]
    (common, contrast, *rest), (per_column, per_table) = own + table[_OWN:, None], search.answer
    logs, sizes = xp.stack([common + contrast, common - contrast, *rest]), xp.exp(table[:3])
    variances, reach = (
        xp.exp(logs.clip(-25, 12)) * problem.shares,
        xp.exp(1 + 2 * per_column[:, -1]),
    )
    kernel = RegressionKernel(
        variances[:2], sizes[:2], variances[2], variances[3], reach, problem.knots
    )
    floor = _FLOOR * (1 + sizes[:2].sum() + variances[2:].sum())
    # Outliers would hide each other, so the first steps suspect more rows than the last.
    tolerance = xp.exp(2.5 + 2 * search.done + 2 * per_table[-1])
    gaps = kernel.sensitivity * xp.exp(per_column[:, -2] - 1)
    noise = RowNoise(sizes[2], 2 * table[3], floor, gaps, tolerance, xp.exp(per_table[-4] - 1))
    return Design(kernel, noise, search.left_out, xp.exp(per_table[-2] / 2))


def _evidence(design: Design, views: Views, problem: Problem) -> tuple[Any, ...]:
    """Its gradient; each derivative of the matrix times the weights; the matrix and its inverse."""
    xp, real = problem.y.__array_namespace__(), problem.mask.astype(problem.y.dtype)
    kernel, noise, (mean, variance), _ = design
    gram, derivatives = kernel.with_derivatives(views)
    both, row_noise = (
        real[:, None] * real,
        noise.of_examples(problem.y, problem.empty, mean, variance),
    )
    matrix = gram * both + xp.diag(row_noise * real + 1 - real)
    inverse = xp.linalg.inv(matrix) * both
    weights, diagonal = product(inverse, problem.y), xp.diagonal(inverse)
    traces, pushes = derivatives(inverse, weights)
    noises = noise.measured(mean)[:, None] * xp.stack([real, 2 * xp.tanh(mean / 2)], axis=1)
    table = xp.concat([traces[None], pushes * real[:, None]])
    by_noise = xp.concat([product(diagonal, noises)[None], weights[:, None] * noises])
    plain, ranked, *rest = xp.unstack(table[:, :-2].reshape(len(table), _OWN, -1), axis=1)
    own = xp.stack([plain + ranked, plain - ranked, *rest], axis=1)
    table = xp.concat([own.reshape(len(own), -1), table[:, -2:], by_noise, own.sum(axis=2)], axis=1)
    variances = 1 / (diagonal + 1 - real)
    left_out = problem.y - weights * variances, xp.maximum(variances - row_noise, 0) * real
    return (product(weights, table[1:]) - table[0]) / 2, table[1:], matrix, inverse, left_out


def _newton(pull: Any, stiffness: Any, pushes: Any, pulled: Any, matrix: Any) -> Any:
    """Solve with the average information plus a diagonal, in the smaller of two spaces."""
    xp = pull.__array_namespace__()
    if len(pull) <= len(matrix):
        return xp.linalg.solve(product(pushes.T, pulled) + xp.diag(stiffness), pull)
    eased = pushes / stiffness
    inner = xp.linalg.solve(2 * matrix + product(eased, pushes.T), product(eased, pull))
    return pull / stiffness - product(inner, eased)


class RegressionPrior(Prior):
    """Designs the kernel and the noise of `GPRegressor`.

    For `train`, a table is `(X, y)`: numbers with NaN for empty cells, and one real target.
    """

    network: ColumnNetwork

    @classmethod
    def create(cls, key: PRNGKeyArray) -> Self:
        """An untrained prior, which is the same for all columns and tables."""
        return cls(ColumnNetwork.create(_INPUTS, 2 * _OWN + 2, 2 * _SHARED + 4, key, width=40))

    @classmethod
    def shipped(cls) -> Self:
        """The default of `GPRegressor`."""
        return cls(shipped.load("regression"))

    def design(self, problem: Problem) -> Design:
        """The kernel and the noise for the result of `pose`."""
        xp, y = problem.y.__array_namespace__(), problem.y
        step = functools.partial(self._step, Views.of(problem.rows, problem.knots), problem)
        nothing = xp.zeros((3, _OWN * len(problem.shares) + _SHARED), y.dtype)
        answer = self._ask(problem, nothing, xp.zeros(_OVERALL, y.dtype))
        search = _Search(_belief(answer)[0], answer, (0 * y, 0 * y + 0.5), nothing[0, 0])
        steps = _STEPS[(len(y) > 24) + (len(y) > 64)]
        progress = xp.linspace(1 / steps, 1, steps, dtype=y.dtype)
        if isinstance(y, Array):
            search = jax.lax.scan(lambda s, t: (step(s, t), 0), search, progress)[0]
        else:
            for done in progress:
                search = step(search, done)
        return _read(search, problem)

    def _ask(self, problem: Problem, per_parameter: Any, overall: Any) -> tuple[Any, Any]:
        xp, count = overall.__array_namespace__(), len(problem.shares)
        own = per_parameter[:, :-_SHARED].reshape(-1, count).T
        table = xp.concat([per_parameter[:, -_SHARED:].ravel(), overall])
        inputs = [problem.statistics, own, xp.broadcast_to(table, (count, len(table)))]
        return self.network(xp.concat(inputs, axis=1), problem.shares > 0)

    def _step(self, views: Views, problem: Problem, search: _Search, done: Any) -> _Search:
        xp, now, rows = problem.y.__array_namespace__(), search.parameters, problem.mask.sum()
        slope, pushes, matrix, inverse, left_out = _evidence(
            design := _read(search, problem), views, problem
        )
        pulled = product(inverse, pushes) / 2
        curvature, squares = abs((pushes * pulled).sum(axis=0)), (problem.y - left_out[0]) ** 2
        seen = [
            now / 3,
            xp.arcsinh(slope / xp.sqrt(curvature + 1e-4)),
            xp.log(curvature + 1e-3) / 4,
        ]
        surprises = design.noise.scores(problem.y, problem.empty, *left_out) ** 2
        overall = [
            2 * done - 1,
            xp.log(xp.log1p(squares).sum() / rows + 1e-5) / 3,
            *(
                xp.log(xp.log1p(surprises / each).sum() / rows * each + 1e-3)
                for each in (0.1, 1, 30)
            ),
            xp.log1p(surprises.max()) - 2.5,
            xp.log((curvature / (curvature + 1)).sum() / rows + 0.01),
        ]
        answer = self._ask(problem, xp.stack(seen), xp.stack(overall).astype(now.dtype))
        mean, precision = _belief(answer)
        pull = slope - precision * (now - mean)
        damping = (abs(pull) / 2 + 0.05 * curvature) * xp.exp(answer[1][-3])
        step = _newton(pull, precision + damping, pushes, pulled, matrix)
        return _Search(now + 3 * xp.tanh(step / 3), answer, left_out, done)

    def episode(self, table: Any, rng: np.random.Generator) -> Episode | None:
        return draw_episode(table, rng)

    def loss(self, episode: Episode) -> Float[Array, ""]:
        """The log RMSE, some of the log loss, and the quantile loss of the 90% interval."""
        problem, queries, empty, truth, clean = episode
        kernel, noise, left_out, optimism = self.design(problem)
        row_noise = noise.of_examples(problem.y, problem.empty, *left_out)
        rows, queries = Views.of(problem.rows, problem.knots), kernel.views(queries)
        gram, cross = (kernel.gram(rows, each) for each in (rows, queries))
        posterior = gp.regress_gram(gram, problem.y, row_noise, mask=problem.mask)
        mean, variance = gp.predict_gram(posterior, cross, kernel.diag(queries))
        squares = (truth - mean) ** 2 + 1e-6
        variance += noise(jax.lax.stop_gradient(mean), empty)
        surprise = jnp.log(variance) / 2 + 3 * jnp.log1p(squares / variance / 4)
        scores = noise.scores(problem.y, problem.empty, *gp.leave_one_out(posterior))
        width = half_width(scores, 0.9, problem.mask) + 1e-3
        excess = jax.lax.stop_gradient(jnp.log(squares / variance / width**2) / 2) - jnp.log(
            optimism
        )
        missed = jnp.maximum(0.9 * excess, -0.1 * excess).mean()
        return jnp.log(squares.mean() + 1e-4) / 2 + 0.15 * surprise.mean() + clean * missed


def _belief(answer: tuple[Any, Any]) -> tuple[Any, Any]:
    """The mean and the precision of each parameter's prior."""
    own, table = answer
    xp = table.__array_namespace__()
    kinds = np.append(np.repeat(np.arange(_OWN), len(own)), _OWN + np.arange(_SHARED))
    means, widths = (xp.asarray(each[kinds], table.dtype) for each in (_MEANS, _WIDTHS))
    moves = xp.concat([own[:, :_OWN].T.ravel(), table[:_SHARED]])
    firmness = xp.concat([own[:, _OWN : 2 * _OWN].T.ravel(), table[_SHARED : 2 * _SHARED]])
    return means + 2 * widths * moves, xp.exp(firmness) / widths**2
