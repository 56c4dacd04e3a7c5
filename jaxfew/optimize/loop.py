"""One compiled loop that evaluates the loss at a single place, for any optimiser."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxfew.optimize.ranges import Frozen, Space

if TYPE_CHECKING:
    import optax


class Result(eqx.Module):
    """The best iterate of `minimize`, and how the search ended."""

    params: Any
    """Shaped like the start, with `Positive` and the other markers taken off."""
    loss: Float[Array, ""]
    """The loss at `params`, less the log prior if there is one."""
    converged: Bool[Array, ""]
    steps: Int[Array, ""]
    """How often the loss and its gradient were evaluated."""


class _State(NamedTuple):
    trial: Array
    best: Array
    loss: Array
    method: Any
    steps: Array
    converged: Array
    stopped: Array


def minimize(
    loss: Callable[[Any], Float[Array, ""]],
    params: PyTree,
    optimizer: "optax.GradientTransformation | None" = None,
    *,
    log_prior: Callable[[Any], Float[Array, ""]] | None = None,
    frozen: Callable[[Any], Any] | None = None,
    max_steps: int = 200,
    tolerance: float | None = None,
) -> Result:
    """Minimise `loss(params)` over every floating-point leaf of `params`.

    The loss is traced anew at each call, so it may close over data that changes. Put
    the call inside `jax.jit` to compile once, or `jax.vmap` for restarts and tasks.

    Args:
        loss: Takes the parameters in natural units, without their markers.
        params: Any pytree. Fields declare their ranges; mark loose values with
            `Positive`, `NonNegative`, `Unit` or `Frozen`.
        optimizer: Any optax optimiser. The default is L-BFGS with a projected
            backtracking search, which steps back from a NaN loss.
        log_prior: Subtracted from the loss. See `near`.
        frozen: Picks parts that stay fixed, like the first argument of `eqx.tree_at`.
        max_steps: The most evaluations of the loss.
        tolerance: Stop when the gradient, or the gain that L-BFGS makes and expects,
            is this small beside the loss. The default follows the dtype.

    Examples:
        >>> from jaxfew.optimize import Unit
        >>> result = minimize(lambda rho: (rho - 2) ** 2, Unit(0.5))
        >>> float(result.params), bool(result.converged)
        (1.0, True)
    """
    # optax takes a tenth of a second to import, which prediction should not pay.
    from jaxfew.optimize import methods

    if frozen is not None:
        params = eqx.tree_at(frozen, params, replace_fn=Frozen)
    space = Space(params)
    start, unravel = ravel_pytree(space.start())
    box = methods.Box(*(ravel_pytree(space.bound(side))[0] for side in (0, 1)))
    if tolerance is None:
        tolerance = max(4 * float(jnp.finfo(start.dtype).eps), 1e-9)

    def objective(point: Array) -> Array:
        natural = space.decode(unravel(point))
        value = loss(natural) - (0 if log_prior is None else log_prior(natural))
        return jnp.asarray(value, start.dtype)

    method: methods.Method = (
        methods.ProjectedLBFGS(box, tolerance)
        if optimizer is None
        else methods.Projected(box, optimizer, objective, unravel)
    )

    def step(state: _State) -> _State:
        value, gradient = jax.value_and_grad(objective)(state.trial)
        better = (value < state.loss) | (state.steps == 0)
        slope = jnp.max(jnp.abs(box.free(state.trial, gradient)), initial=0)
        flat = (value <= state.loss) & (slope <= tolerance * jnp.abs(value))
        move = method.step(state.method, state.trial, value, gradient)
        converged = jnp.isfinite(value) & (flat | move.converged)
        return _State(
            trial=move.trial,
            best=jnp.where(better, state.trial, state.best),
            loss=jnp.where(better, value, state.loss),
            method=move.state,
            steps=state.steps + 1,
            converged=converged,
            stopped=converged | move.failed | (state.steps + 1 >= max_steps),
        )

    start, no = box.clip(start), jnp.array(False)
    infinite = jnp.array(jnp.inf, start.dtype)
    state = _State(start, start, infinite, method.init(start), jnp.array(0), no, no)
    state = jax.lax.while_loop(lambda state: ~state.stopped, step, state)
    return Result(space.decode(unravel(state.best)), state.loss, state.converged, state.steps)
