"""Parameters as free real numbers, for a training loop of your own."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
from jaxtyping import Array, PyTree

from jaxfew.optimize.ranges import Range, Space, unwrap


@dataclasses.dataclass(frozen=True)
class _Fixed:
    """A leaf that no optimiser sees, so that not even weight decay moves it."""

    identity: Any
    leaf: Any = dataclasses.field(compare=False)


class Free(eqx.Module):
    """Its leaves are the trainable values, and any real number is allowed in each."""

    values: dict[str, Array]
    """By the place of each in the original pytree."""
    traced: dict[str, Array]
    """Frozen leaves that were being traced, and so could not be kept out of sight."""
    places: tuple[tuple[str, type[Range] | _Fixed | None], ...] = eqx.field(static=True)
    structure: Any = eqx.field(static=True)


def unconstrain(params: PyTree) -> Free:
    """Turn `params`, such as a kernel, into unbounded values that any optax loop can train.

    A positive value becomes its logarithm. A non-negative one is sinh(t / 2)^2 / 100 and one in
    [0, 1] is sin(t)^2 for the free value t, so both can reach their ends and leave them.

    Examples:
        >>> from jaxfew import kernels
        >>> free = unconstrain(2.0 * kernels.Gaussian(0.5))
        >>> constrain(jax.tree.map(lambda value: value - 100, free)).kernel.gamma > 0
        Array(True, dtype=bool)
    """
    space, values, traced = Space(params), {}, dict[str, Any]()
    places: list[Any] = []
    named = jax.tree.leaves_with_path(unwrap(params))
    for index, (path, leaf) in enumerate(named):
        name = jax.tree_util.keystr(path, simple=True, separator=".")
        if (marked := space.ranges.get(index)) is not None:
            values[name] = marked.to_free(marked.value).astype(marked.value.dtype)
            places.append((name, type(marked)))
        elif isinstance(leaf, jax.core.Tracer):
            traced[name] = leaf
            places.append((name, None))
        else:
            places.append((name, _Fixed(id(leaf) if eqx.is_array(leaf) else leaf, leaf)))
    return Free(values, traced, tuple(places), space.structure)


def constrain(free: Free) -> PyTree:
    """Turn `free` values back into parameters in their natural units and ranges."""

    def leaf(name: str, kind: Any) -> Any:
        if kind is None:
            return jax.lax.stop_gradient(free.traced[name])
        return kind.leaf if isinstance(kind, _Fixed) else kind.from_free(free.values[name])

    return free.structure.unflatten(leaf(*place) for place in free.places)
