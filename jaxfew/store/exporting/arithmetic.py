"""Elementwise operators. Those with a constant are dropped or merged where that is possible."""

import dataclasses
import math
from typing import Any

import numpy as np

from jaxfew.store.exporting.graph import Graph, Shape, Value, broadcast, long_axes, tensor_type

_ONLY_FLOAT32 = {"Asinh", "Atan", "Erf", "Gelu"}  # In ONNX Runtime.
_NEUTRAL = {"Add": 0, "Mul": 1, "And": True, "Or": False, "Max": -np.inf, "Min": np.inf}


def cast(graph: Graph, x: Value, dtype: Any) -> Value:
    return x if x.dtype == dtype else _write(graph, "Cast", [x], dtype, to=tensor_type(dtype))


def elementwise(graph: Graph, operator: str, dtype: Any, *values: Value, **options: Any) -> Value:
    if operator in _ONLY_FLOAT32:
        single = _write(graph, operator, [cast(graph, values[0], np.float32)], np.float32)
        return cast(graph, single, dtype)
    if operator == "Neg":
        return elementwise(graph, "Mul", dtype, *values, Value.constant(-1, dtype))
    if operator == "Where" and (which := _single(values[0])) is not None:
        return values[1 if which else 2]
    if operator not in _NEUTRAL:
        return _write(graph, operator, values, dtype, **options)
    x, other = sorted(values, key=lambda each: isinstance(each.source, np.ndarray))
    if (number := _single(other)) is None:
        return _write(graph, operator, values, dtype)
    shape = broadcast([x.shape, other.shape])
    x = dataclasses.replace(x, compact=broadcast([x.compact, (1,) * len(shape)]), shape=shape)
    if number == _NEUTRAL[operator]:
        return x
    step, earlier, constant = graph.steps.get(str(x.source), ("", "", None))
    before = dataclasses.replace(x, source=earlier)
    if (step, operator) == ("Mul", "Mul"):
        return elementwise(graph, "Mul", dtype, before, Value.constant(number * constant))
    if (step, operator) == ("Max", "Min"):
        return _write(graph, "Clip", [before, *map(Value.constant, (constant, number))], dtype)
    found = _write(graph, operator, [x, Value.constant(number)], dtype)
    if isinstance(x.source, str):
        graph.steps[str(found.source)] = operator, x.source, number
    return found


def _single(x: Value) -> Any:
    """The number, if the value is a constant with just one."""
    same = (
        isinstance(x.source, np.ndarray) and x.source.size and (x.source == x.source.flat[0]).all()
    )
    return np.asarray(x.source).flat[0] if same else None


def _write(graph: Graph, operator: str, values: Any, dtype: Any, **options: Any) -> Value:
    """The result is held as a full-sized operand is, if the others can be aligned with that."""
    compact = broadcast([each.compact for each in values])
    axes, large = long_axes(compact), [each for each in values if math.prod(each.compact) != 1]
    sizes = tuple(compact[axis] for axis in axes)
    full = [x.held for x in large if isinstance(x.source, str) and x.compact == compact]
    held = next((each for each in full if tuple(n for n in each if n != 1) == sizes), sizes)

    def layout(x: Value) -> Shape:
        if full and all(each.compact == compact for each in large):
            wanted = full[0] if x in large else ()
        else:
            own = dict(zip(long_axes(held), axes, strict=True)) if x in large else {}
            wanted = tuple(x.compact[own[at]] if at in own else 1 for at in range(len(held)))
        ones = (1,) * (len(wanted) + len(x.held))
        fits = isinstance(x.source, str) and broadcast([ones, wanted]) == broadcast([ones, x.held])
        return x.held if fits else wanted

    layouts = list(map(layout, values))
    name = graph.node(operator, *map(graph.reshaped, values, layouts, strict=True), **options)
    shape = broadcast([each.shape for each in values])
    return Value(name, np.dtype(dtype), broadcast(layouts), compact, shape)
