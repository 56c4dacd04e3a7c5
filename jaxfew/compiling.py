"""How the core's functions are compiled."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import equinox as eqx
import jax
from jax.core import Tracer
from jaxtyping import PyTree

from jaxfew.batching import on_cpu

P = ParamSpec("P")
T = TypeVar("T")

_TINY_ARRAY, _TINY_WORK = 2**13, 2**21


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Frame:
    """A pytree with None in the place of each leaf that is traced."""

    structure: Any
    leaves: tuple[Any, ...]

    def filled(self, traced: list[Any]) -> PyTree:
        rest = iter(traced)
        return self.structure.unflatten(next(rest) if x is None else x for x in self.leaves)


def _is_number(leaf: Any) -> bool:
    return eqx.is_array(leaf) or isinstance(leaf, float)


def widened(leaf: Any) -> Any:
    """Half precision as float32: it can hold features, but not their distances or factors."""
    half = eqx.is_inexact_array(leaf) and leaf.dtype.itemsize < 4
    return leaf.astype("float32") if half else leaf


def _opaque(leaf: Any) -> Any:
    """Hide that a number may be a constant, or JAX 0.12 drops the sign of exp(-(c * d)) on CPUs."""
    single = eqx.is_inexact_array(leaf) and leaf.size == 1
    return jax.lax.optimization_barrier(leaf) if single else leaf


def _split(tree: PyTree, is_traced: Callable[[Any], bool]) -> tuple[_Frame, list[Any]]:
    leaves, structure = jax.tree.flatten(tree)
    others = tuple(None if is_traced(leaf) else leaf for leaf in leaves)
    traced = [leaf for leaf, other in zip(leaves, others, strict=True) if other is None]
    return _Frame(structure, others), traced


def _is_tiny(arrays: list[Any]) -> bool:
    """Work grows with the rows times all numbers. Images are too large, as they come in crowds."""
    shapes = [getattr(each, "shape", ()) for each in arrays]
    longest = max((shape[0] for shape in shapes if shape), default=1)
    sizes = [math.prod(shape) for shape in shapes]
    return max(sizes, default=0) <= _TINY_ARRAY and longest * sum(sizes) <= _TINY_WORK


def compiled(function: Callable[P, T]) -> Callable[P, T]:
    """`jit` that traces arrays and floats, and takes all other leaves as static.

    `eqx.filter_jit` would compile again for each float, and costs three times as much a call.
    Called directly on tiny inputs, it skips LLVM's optimiser. That halves the first call,
    which is hundreds of times longer than the work itself.
    """

    def flat(frame: _Frame, arrays: list[Any]) -> tuple[_Frame, list[Any]]:
        args, kwargs = frame.filled([_opaque(widened(each)) for each in arrays])
        return _split(function(*args, **kwargs), eqx.is_array)

    flat.__name__ = getattr(function, "__name__", "compiled")
    optimised = jax.jit(flat)
    hasty = jax.jit(flat, compiler_options={"xla_backend_optimization_level": 0})

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        frame, arrays = _split((args, kwargs), _is_number)
        if on_cpu() and _is_tiny(arrays) and not any(isinstance(x, Tracer) for x in arrays):
            try:
                done, results = hasty(frame, arrays)
                return done.filled(results)
            except ValueError as error:
                # Only the outermost `jit` may have options, and constants do not reveal another.
                if "compiler_options" not in str(error):
                    raise
        frame, arrays = optimised(frame, arrays)
        return frame.filled(arrays)

    return call


def compiled_without_callbacks(function: Callable[P, T]) -> Callable[P, T]:
    """`compiled`, unless a keyword argument holds a function, whose data may have changed."""
    once = compiled(function)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        anew = any(map(callable, jax.tree.leaves(kwargs)))
        return (function if anew else once)(*args, **kwargs)

    return call
