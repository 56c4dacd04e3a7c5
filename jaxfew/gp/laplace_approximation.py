"""The Laplace approximation (thesis 2.6.7): a Gaussian at the posterior's mode."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jaxtyping import Array

from jaxfew import linalg
from jaxfew.compiling import compiled
from jaxfew.gp import sites
from jaxfew.gp.likelihoods import Binary, Likelihood, Probit, slope_and_curvature
from jaxfew.gp.posterior import Mask, Posterior, fit_rows
from jaxfew.gp.sites import Labels, Vector
from jaxfew.kernels.base import Inputs, Kernel
from jaxfew.linalg import Square, matmul

_MOST_STEPS = 200
# Newton's step is too short while margins grow, and too long when labels conflict.
_LENGTHS = (4, 2.8, 2, 1.4, 1, 0.7, 0.5, 0.25, 0.1, 0.03, 0.01, 1e-3, 1e-4, 1e-5, 1e-7)


class _Problem(NamedTuple):
    """The unknowns are the weights a. The latent values are f = K a."""

    gram: Square
    y: Vector
    likelihood: Likelihood
    mask: Mask

    def log_likelihoods(self, latent: Vector) -> Vector:
        return jnp.where(self.mask, self.likelihood.log_probability(self.y, latent), 0)

    def objective(self, weights: Vector, latent: Vector) -> Array:
        return jnp.sum(self.log_likelihoods(latent) - 0.5 * weights * latent)

    def derivatives(self, weights: Vector) -> tuple[Vector, Vector]:
        return slope_and_curvature(self.log_likelihoods, matmul(self.gram, weights))

    def scaled(self, root: Vector) -> Square:
        """B = I + S K S, where S holds the roots of the curvatures."""
        return linalg.add_diagonal(root[:, None] * self.gram * root, 1.0)


class _Newton(NamedTuple):
    weights: Vector
    root: Vector
    error: Array
    converged: Array
    steps: Array


def _find_mode(problem: _Problem) -> _Newton:
    gram, epsilon = problem.gram, jnp.finfo(problem.gram.dtype).eps

    def step(state: _Newton) -> _Newton:
        slope, curvature = problem.derivatives(state.weights)
        root = sites.site_root(jnp.abs(curvature))  # So that a step also climbs where it is convex.
        # Solving for the change, not the new weights, lets each step mend earlier rounding.
        residual = slope - state.weights
        solved = linalg.solve(problem.scaled(root), (root * matmul(gram, residual))[:, None])
        change = residual - root * solved.solution[:, 0]
        latent, moved = matmul(gram, state.weights), matmul(gram, change)
        lengths = jnp.array(_LENGTHS, gram.dtype)
        values = jax.vmap(
            lambda t: problem.objective(state.weights + t * change, latent + t * moved)
        )(lengths)
        gain, size = jnp.abs(jnp.sum(residual * moved)), 1 + jnp.abs(values.max())
        length = jnp.where(gain < 1e-3 + 100 * epsilon * size, 1, lengths[jnp.nanargmax(values)])
        # The objective is flat along wide margins, so convergence is judged by the move.
        error = jnp.max(jnp.abs(moved)) / (1 + jnp.max(jnp.abs(latent)))
        stalled = (error >= state.error) & (gain < jnp.sqrt(epsilon) * size)
        converged = (error <= jnp.sqrt(epsilon)) | stalled
        weights = state.weights + length * change
        return _Newton(weights, root, error, converged, state.steps + 1)

    def unfinished(state: _Newton) -> Array:
        return ~state.converged & (state.steps < _MOST_STEPS) & ~jnp.isnan(state.error)

    zeros, infinite = jnp.zeros_like(problem.y), jnp.array(jnp.inf, gram.dtype)
    start = _Newton(zeros, zeros, infinite, jnp.array(False), jnp.array(0))
    return jax.lax.while_loop(unfinished, step, start)


def _laplace(gram: Square, y: Vector, likelihood: Likelihood, mask: Mask) -> sites.Approximation:
    problem = _Problem(gram, y, likelihood, mask)
    mode = _find_mode(jax.lax.stop_gradient(problem))

    def solve_tangent(jacobian: Callable[[Vector], Vector], vector: Vector) -> Vector:
        """The Jacobian is I + W K = S B S^-1, with S from Newton's last step.

        Solving it by a difference, as the steps do, would cancel for a large kernel.
        """
        if not isinstance(likelihood, Binary):  # W may be negative, and then has no root S.
            curvature = problem.derivatives(mode.weights)[1]
            matrix = linalg.add_diagonal(curvature[:, None] * gram, 1.0)
            solvers = [lambda _, b, own=own: jnp.linalg.solve(own, b) for own in (matrix, matrix.T)]
            return jax.lax.custom_linear_solve(jacobian, vector, *solvers)
        factor = linalg.cholesky(jax.lax.stop_gradient(problem).scaled(mode.root))[0], True
        return jax.lax.custom_linear_solve(
            jacobian,
            vector,
            solve=lambda _, b: mode.root * cho_solve(factor, b / mode.root),
            transpose_solve=lambda _, b: cho_solve(factor, b * mode.root) / mode.root,
        )

    weights = jax.lax.custom_root(
        lambda a: a - problem.derivatives(a)[0], mode.weights, lambda _, a: a, solve_tangent
    )
    at_mode = sites.condition(gram, problem.derivatives(weights)[1], jnp.zeros_like(y), mask)
    log_evidence = problem.objective(weights, matmul(gram, weights)) + at_mode.solved.log_density
    return sites.Approximation(log_evidence, mode.converged, weights, at_mode)


@compiled
def laplace_gram(
    gram: Square, y: Labels, likelihood: Likelihood | None = None, *, mask: Mask | None = None
) -> Posterior:
    """Run `laplace` with this `likelihood` on the matrix `gram`. Predict with `predict_gram`."""
    return sites.approximate(_laplace, gram, y, likelihood or Probit(), mask)


@compiled
def laplace(
    kernel: Kernel,
    x: Inputs,
    y: Labels,
    likelihood: Likelihood | None = None,
    *,
    mask: Mask | None = None,
) -> Posterior:
    """Approximate the posterior by a Gaussian at its mode, which is differentiated implicitly.

    The covariance is (K^-1 + W)^-1, where W is minus the second derivative of log p(y | f).

    Args:
        y: For two classes, the labels are -1 and +1, or 0 and 1. Each column is its own problem,
            and their evidences add up. With a value that the likelihood cannot take, `ok` is false.
        likelihood: The default is `Probit()`. Where the logarithm of a likelihood is convex, an
            example adds no precision.

    Examples:
        >>> from jaxfew import gp, kernels
        >>> x, y = jnp.array([-2.0, -1.0, 1.0, 2.0]), jnp.array([-1, -1, 1, 1])
        >>> posterior = gp.laplace(4 * kernels.Gaussian(0.2), x, y)
        >>> round(float(gp.predict_probability(posterior, jnp.zeros(1))[0]), 3)
        0.5
    """
    return fit_rows(lambda gram: laplace_gram(gram, y, likelihood, mask=mask), kernel, x, mask)
