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
from jaxfew.scaling import PerColumn, product

# Each column has the mean and half the difference of its log gammas, log linear and log additive.
# The table has two log sizes, the log noise, and an offset for each of the columns' four.
_OWN, _SHARED, _OVERALL = 4, 7, 7
_MEANS = np.array([0, 0, 0, 0, -1, -1.3, -2, -1.7, 0, -1.5, -3])
_WIDTHS = np.array([1.5, 1, 1.3, 1.3, 1.2, 1.4, 2, 1.1, 0.6, 1.5, 1.5])
_FLOOR = 1e-5  # Of the prior variance. With less noise, a factorisation in float32 is inexact.
_STEPS = 5, 7, 10  # For up to 24 rows, up to 64, and more.


class Design(NamedTuple):
    kernel: RegressionKernel
    noise: RowNoise
    left_out: tuple[PerRow, PerRow]
    """The latent mean and variance at each row, by which `noise` tells the outliers."""
    optimism: Float[Any, ""]
    """The factor by which tuning on all rows is expected to have shrunk their left-out errors."""


class _Answer(NamedTuple):
    """The network's outputs. All but the first two are logarithms of factors."""

    mean: Float[Any, " p"]
    precision: Float[Any, " p"]
    gaps: PerColumn
    reach: PerColumn
    tolerance: Float[Any, ""]
    optimism: Float[Any, ""]


class _Search(NamedTuple):
    parameters: Float[Any, " p"]
    answer: _Answer
    left_out: tuple[PerRow, PerRow]


def _read(search: _Search, problem: Problem) -> Design:
    """What the parameters stand for."""
    xp, (parameters, answer, left_out) = problem.y.__array_namespace__(), search
    own, table = parameters[:-_SHARED].reshape(_OWN, -1), parameters[-_SHARED:]
    common, contrast, *rest = own + table[-_OWN:, None]
    logs, sizes = xp.stack([common + contrast, common - contrast, *rest]), xp.exp(table[:2])
    weights = xp.exp(logs.clip(-25, 12)) * problem.shares
    reach = xp.exp(answer.reach)
    kernel = RegressionKernel(weights[:2], sizes, weights[2], weights[3], reach, problem.knots)
    level = xp.exp(table[2]) + _FLOOR * (1 + sizes.sum() + weights[2:].sum())
    noise = RowNoise(level, kernel.sensitivity * xp.exp(answer.gaps), xp.exp(answer.tolerance))
    return Design(kernel, noise, left_out, xp.exp(answer.optimism))


def _evidence(
    search: _Search, views: Views, problem: Problem, doubted: Any = True
) -> tuple[Any, ...]:
    """Its gradient; each derivative of the matrix times the weights; the matrix; its inverse."""
    xp, real = problem.y.__array_namespace__(), problem.mask.astype(problem.y.dtype)
    kernel, noise, left_out, _ = _read(search, problem)
    gram, derivatives = kernel.with_derivatives(views)
    row_noise = noise.of_examples(problem.y, problem.empty, *left_out, doubted)
    both = real[:, None] * real
    matrix = gram * both + xp.diag(row_noise * real + 1 - real)
    inverse = xp.linalg.inv(matrix) * both
    weights, diagonal = product(inverse, problem.y), xp.diagonal(inverse)
    traces, pushes = derivatives(inverse, weights)
    # The traces are the first row, so that both go from the kernel's parameters to ours at once.
    table = xp.concat([traces[None], pushes * real[:, None]])
    plain, ranked, *rest = xp.unstack(table[:, :-2].reshape(len(table), _OWN, -1), axis=1)
    own = xp.stack([plain + ranked, plain - ranked, *rest], axis=1)
    by_noise = xp.concat([diagonal.sum()[None], weights]) * xp.exp(search.parameters[2 - _SHARED])
    table = [own.reshape(len(own), -1), table[:, -2:], by_noise[:, None], own.sum(axis=2)]
    traces, pushes = (table := xp.concat(table, axis=1))[0], table[1:]
    variances = 1 / (diagonal + 1 - real)
    left_out = problem.y - weights * variances, xp.maximum(variances - row_noise, 0) * real
    surprises = (weights * variances) ** 2 / (left_out[1] + noise(problem.empty))
    return (product(weights, pushes) - traces) / 2, pushes, matrix, inverse, left_out, surprises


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
        """Return an untrained prior, which is the same for all columns and tables."""
        inputs = DESCRIPTION + 3 * (_OWN + _SHARED) + _OVERALL
        return cls(ColumnNetwork.create(inputs, 2 * _OWN + 2, 2 * _SHARED + 2, key, width=40))

    @classmethod
    def shipped(cls) -> Self:
        """Return the prior that `GPRegressor` uses by default."""
        return cls(shipped.load("regression"))

    def design(self, problem: Problem, doubted: Any = True) -> Design:
        """Return the kernel and noise for a `problem`. Only `doubted` rows may be outliers."""
        xp, y = problem.y.__array_namespace__(), problem.y
        step = functools.partial(
            self._step, Views.of(problem.rows, problem.knots), problem, doubted
        )
        nothing = xp.zeros((3, _OWN * len(problem.shares) + _SHARED), y.dtype)
        answer = self._ask(problem, nothing, xp.zeros(_OVERALL, y.dtype))
        search = _Search(answer.mean, answer, (0 * y, 0 * y + 0.5))
        steps = _STEPS[(len(y) > 24) + (len(y) > 64)]
        progress = xp.linspace(1 / steps, 1, steps, dtype=y.dtype)
        if isinstance(y, Array):
            search = jax.lax.scan(lambda s, t: (step(s, t), 0), search, progress)[0]
        else:
            for done in progress:
                search = step(search, done)
        return _read(search, problem)

    def _ask(self, problem: Problem, per_parameter: Any, overall: Any) -> _Answer:
        """The first of `overall` is the share of the steps that have been taken."""
        xp, count, dtype = overall.__array_namespace__(), len(problem.shares), overall.dtype
        own = per_parameter[:, :-_SHARED].reshape(-1, count).T
        table = xp.concat([per_parameter[:, -_SHARED:].ravel(), overall])
        inputs = [problem.statistics, own, xp.broadcast_to(table, (count, len(table)))]
        own, table = self.network(xp.concat(inputs, axis=1), problem.shares > 0)
        # Its say fades as rows get many, also beyond the sizes that it was trained on.
        say = xp.sqrt(24 / xp.maximum(problem.mask.sum(), 24).astype(dtype))
        beliefs = own[:, :-2].T.reshape(2, -1), table[:-2].reshape(2, -1)
        moves, firmness = say * xp.concat(beliefs, axis=1)
        kinds = np.append(np.repeat(np.arange(_OWN), count), _OWN + np.arange(_SHARED))
        means, widths = (xp.asarray(each[kinds], dtype) for each in (_MEANS, _WIDTHS))
        return _Answer(
            mean=means + 2 * widths * moves,
            precision=xp.exp(firmness) / widths**2,
            gaps=own[:, -2] - 1,
            reach=1 + 2 * own[:, -1],
            # Outliers would hide each other, so the first steps suspect more rows than the last.
            tolerance=3 + 3.5 * overall[0] + 3 * say * table[-2],
            optimism=say * (0.2 + table[-1] / 2),
        )

    def _step(
        self, views: Views, problem: Problem, doubted: Any, search: _Search, done: Any
    ) -> _Search:
        xp, now, rows = problem.y.__array_namespace__(), search.parameters, problem.mask.sum()
        slope, pushes, matrix, inverse, left_out, surprises = _evidence(
            search, views, problem, doubted
        )
        pulled = product(inverse, pushes) / 2
        curvature = abs((pushes * pulled).sum(axis=0))
        seen = now / 3, xp.arcsinh(slope / xp.sqrt(curvature + 1e-4)), xp.log(curvature + 1e-3) / 4
        overall = [
            done,
            xp.log(xp.log1p((problem.y - left_out[0]) ** 2).sum() / rows + 1e-5) / 3,
            *(xp.log(xp.log1p(surprises / cap).sum() / rows * cap + 1e-3) for cap in (0.1, 1, 30)),
            xp.log1p(surprises.max()) / 2 - 1,
            xp.log((curvature / (curvature + 1)).sum() / rows + 0.01),
        ]
        answer = self._ask(problem, xp.stack(seen), xp.stack(overall).astype(now.dtype))
        pull = slope - answer.precision * (now - answer.mean)
        system = answer.precision + abs(pull) / 2 + 0.05 * curvature, pushes, pulled, matrix
        if isinstance(now, Array):  # It sets only the way to the optimum, so it would add noise.
            system = jax.lax.stop_gradient(system)
        return _Search(now + 3 * xp.tanh(_newton(pull, *system) / 3), answer, left_out)

    def episode(self, table: Any, rng: np.random.Generator) -> Episode | None:
        return draw_episode(table, rng)

    def loss(self, episode: Episode) -> Float[Array, ""]:
        """The log squared error, some log loss, and the quantile loss of the 90% interval."""
        problem, queries, empty, truth, clean = episode
        kernel, noise, left_out, optimism = self.design(problem)
        row_noise = noise.of_examples(problem.y, problem.empty, *left_out)
        rows, queries = Views.of(problem.rows, problem.knots), kernel.views(queries)
        gram, cross = (kernel.gram(rows, each) for each in (rows, queries))
        posterior = gp.regress_gram(gram, problem.y, row_noise, mask=problem.mask)
        mean, variance = gp.predict_gram(posterior, cross, kernel.diag(queries))
        squares = (truth - mean) ** 2 + 1e-6
        moments = jax.lax.stop_gradient(gp.leave_one_out(posterior))
        noise, scores = noise.calibrated(problem.y, problem.empty, *moments, problem.mask)
        variance = noise.deviation(empty, mean, variance) ** 2
        surprise = jnp.log(variance + 0.01) / 2 + 3 * jnp.log1p(squares / (variance + 0.01) / 4)
        width = half_width(scores, 0.9, problem.mask) + 1e-3
        excess = jax.lax.stop_gradient(jnp.log(squares / variance / width**2) / 2)
        excess -= jnp.log(optimism)
        missed = clean * jnp.maximum(0.9 * excess, -0.1 * excess).mean()
        # The floor keeps nearly exact functions from outweighing all other tables.
        return jnp.log(squares.mean() + 3e-3) + 0.1 * surprise.mean() + 0.3 * missed
