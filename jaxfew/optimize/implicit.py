"""How a minimum moves with what its loss depends on, by the implicit function theorem."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Point = Float[Array, " p"]

_MOST_STEPS = 1000


@eqx.filter_custom_jvp
def at_minimum(
    objective: Callable[[Point], Array], point: Point, value: Array, inside: Bool[Array, " p"]
) -> tuple[Point, Array]:
    """The `point` and `value`, with derivatives for the arrays in the pytree `objective`.

    The gradient g stays 0 for the coordinates `inside` the bounds, so they move by -H^-1 dg.
    """
    return point, value


@at_minimum.def_jvp
def _at_minimum_jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
    objective, *_, inside = primals
    point, value = at_minimum(*primals)
    _, (gained, tilted) = eqx.filter_jvp(
        lambda own: jax.value_and_grad(own)(point), (objective,), tangents[:1]
    )
    _, curvature = jax.linearize(jax.grad(objective), point)
    moved, _ = jax.scipy.sparse.linalg.cg(
        lambda step: jnp.where(inside, curvature(jnp.where(inside, step, 0)), step),
        jnp.where(inside, 0 * point if tilted is None else -tilted, 0),
        tol=float(jnp.finfo(point.dtype).eps) ** 0.6,
        maxiter=min(10 * len(point), _MOST_STEPS),
    )
    return (point, value), (moved, 0 * value if gained is None else gained)
