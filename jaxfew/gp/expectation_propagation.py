"""Expectation propagation (Minka, 2001), with all sites updated at once."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfew import linalg
from jaxfew.compiling import compiled
from jaxfew.gp import sites
from jaxfew.gp.likelihoods import Binary, Likelihood, Probit, slope_and_curvature
from jaxfew.gp.posterior import Mask, Posterior, fit_rows
from jaxfew.gp.sites import Labels, Vector
from jaxfew.kernels.base import Inputs, Kernel
from jaxfew.linalg import Square, matmul

Sites = Float[Array, "2 n"]
"""The precision of each site, and its precision times its mean."""

_MOST_SWEEPS = 200
_FIRST_STEP = 0.7


class _Cavities(NamedTuple):
    conditioned: sites.Conditioned
    weights: Vector
    mean: Vector
    variance: Vector


class _Problem(NamedTuple):
    gram: Square
    y: Vector
    likelihood: Likelihood
    mask: Mask

    def log_normalisers(self, mean: Vector, variance: Vector) -> Vector:
        return jnp.where(self.mask, self.likelihood.log_predictive(self.y, mean, variance), 0)

    def cavities(self, current: Sites) -> _Cavities:
        conditioned = sites.condition(self.gram, current[0], current[1], self.mask)
        weights = conditioned.root * conditioned.solved.solution[:, 0]
        variance = conditioned.cavity_variance
        mean = matmul(self.gram, weights) - variance * weights
        return _Cavities(conditioned, weights, mean, variance)

    def slopes(self, cavities: _Cavities) -> tuple[Vector, Vector]:
        return slope_and_curvature(
            lambda mean: self.log_normalisers(mean, cavities.variance), cavities.mean
        )

    def matched(self, cavities: _Cavities) -> Sites:
        """The sites that give each cavity the moments that its true likelihood would."""
        _, _, mean, variance = cavities
        slope, curvature = self.slopes(cavities)
        curvature = jnp.maximum(curvature, 0)
        kept = jnp.maximum(1 - variance * curvature, jnp.finfo(mean.dtype).eps)
        return jnp.stack([curvature, slope + mean * curvature]) / kept


class _Iteration(NamedTuple):
    value: Array
    step: Array
    change: Array
    error: Array
    converged: Array
    sweeps: Array


def _settle(propose: Callable[[Array], tuple[Array, Array]], start: Array) -> _Iteration:
    """Damped iteration. `propose` gives a change, and the same in units free of scale."""
    epsilon = jnp.finfo(start.dtype).eps
    tolerance = max(300 * float(epsilon), 1e-7)

    def sweep(state: _Iteration) -> _Iteration:
        change, relative = propose(state.value)
        error = jnp.max(jnp.abs(relative))
        # Sites that share their information overshoot together, and the change swings back.
        echo = jnp.sum(relative * state.change) / jnp.maximum(jnp.sum(state.change**2), 1e-30)
        step = jnp.where(echo < -0.5, state.step / 2, jnp.minimum(1.1 * state.step, 0.9))
        stalled = (error > 0.9 * state.error) & (error < 10 * jnp.sqrt(epsilon))
        converged = (error < tolerance) | (stalled & (epsilon > 1e-10))
        value = state.value + step * change
        return _Iteration(value, step, relative, error, converged, state.sweeps + 1)

    def unfinished(state: _Iteration) -> Array:
        return ~state.converged & (state.sweeps < _MOST_SWEEPS) & ~jnp.isnan(state.error)

    step, infinite = jnp.array([_FIRST_STEP, jnp.inf], start.dtype)
    state = _Iteration(start, step, jnp.zeros_like(start), infinite, jnp.array(False), jnp.array(0))
    return jax.lax.while_loop(unfinished, sweep, state)


def _find_sites(problem: _Problem) -> _Iteration:
    def propose(current: Sites) -> tuple[Sites, Sites]:
        cavities = problem.cavities(current)
        change = problem.matched(cavities) - current
        # How far it would move each marginal, beside that marginal's own spread.
        variance = cavities.variance / (1 + current[0] * cavities.variance)
        mean = cavities.mean + cavities.variance * cavities.weights
        moves = change[0] * variance, (change[1] - change[0] * mean) * jnp.sqrt(variance)
        return change, jnp.stack(moves)

    return _settle(propose, jnp.zeros((2, len(problem.y)), problem.gram.dtype))


def _solve_tangent(jacobian: Callable[[Sites], Sites], vector: Sites) -> Sites:
    """The linearised updates converge for the same reason that the updates do."""

    def solve(apply: Callable[[Sites], Sites], b: Sites) -> Sites:
        def propose(guess: Sites) -> tuple[Sites, Sites]:
            residual = b - apply(guess)
            size = jnp.max(jnp.abs(b) + jnp.abs(guess), axis=1, keepdims=True)
            return residual, residual / (size + jnp.finfo(b.dtype).tiny)

        return _settle(propose, b).value

    return jax.lax.custom_linear_solve(jacobian, vector, solve, solve)


@jax.custom_jvp
def _log_evidence(problem: _Problem, current: Sites, cavities: _Cavities) -> Array:
    conditioned, _, mean, variance = cavities
    widening = 1 + conditioned.root**2 * variance
    gaps = current[1] / conditioned.root - conditioned.root * mean
    scales = problem.log_normalisers(mean, variance) + 0.5 * (
        jnp.log(widening) + gaps**2 / widening
    )
    return conditioned.solved.log_density + scales.sum()


@_log_evidence.defjvp
def _log_evidence_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """The evidence is stationary in the sites, so their derivatives are not needed."""
    problem, _, (conditioned, weights, mean, variance) = primals
    inverse = linalg.lower_gram(conditioned.whitener)
    through_gram = 0.5 * jnp.sum((jnp.outer(weights, weights) - inverse) * tangents[0].gram)
    _, through_likelihood = jax.jvp(
        lambda each: problem._replace(likelihood=each).log_normalisers(mean, variance).sum(),
        (problem.likelihood,),
        (tangents[0].likelihood,),
    )
    return _log_evidence(*primals), through_gram + through_likelihood


def _ep(gram: Square, y: Vector, likelihood: Likelihood, mask: Mask) -> sites.Approximation:
    problem = _Problem(gram, y, likelihood, mask)
    found = _find_sites(jax.lax.stop_gradient(problem))
    current = jax.lax.custom_root(
        lambda each: each - problem.matched(problem.cavities(each)),
        found.value,
        lambda _, each: each,
        _solve_tangent,
    )
    cavities = problem.cavities(current)
    log_evidence = _log_evidence(problem, current, cavities)
    converged = found.converged
    if not isinstance(likelihood, Binary):  # Its sites may need a negative precision.
        converged &= jnp.all(problem.slopes(cavities)[1] * cavities.variance > -1e-2)
    return sites.Approximation(log_evidence, converged, cavities.weights, cavities.conditioned)


@compiled
def ep_gram(
    gram: Square, y: Labels, likelihood: Likelihood | None = None, *, mask: Mask | None = None
) -> Posterior:
    """Run `ep` with this `likelihood` on the Gram matrix `gram`. Predict with `predict_gram`."""
    return sites.approximate(_ep, gram, y, likelihood or Probit(), mask)


@compiled
def ep(
    kernel: Kernel,
    x: Inputs,
    y: Labels,
    likelihood: Likelihood | None = None,
    *,
    mask: Mask | None = None,
) -> Posterior:
    """Approximate the posterior by expectation propagation. The arguments are those of `laplace`.

    It is slower than `laplace`, but its probabilities and evidence are closer to the exact ones,
    most of all when the kernel's variance is large. The logarithm of the `likelihood` must be
    concave, or else `ok` is false. Counts in the thousands need float64.
    """
    return fit_rows(lambda gram: ep_gram(gram, y, likelihood, mask=mask), kernel, x, mask)
