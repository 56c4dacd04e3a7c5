"""A walk over a jaxpr that writes ONNX operators, and computes at once whatever is constant."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

from jaxfew.store.exporting import rewrites, trees
from jaxfew.store.exporting.arithmetic import cast, elementwise
from jaxfew.store.exporting.graph import Graph, Value, is_fixed, long_axes

_SAME_NAME = (
    "abs add and asinh atan ceil cos div erf exp floor log max min mul neg not or pow round"
)
_ELEMENTWISE = {name: name.title() for name in f"{_SAME_NAME} sign sin sqrt sub tanh xor".split()}
_ELEMENTWISE |= {"eq": "Equal", "ge": "GreaterOrEqual", "gt": "Greater", "le": "LessOrEqual"}
_ELEMENTWISE |= {"lt": "Less", "le_to": "LessOrEqual", "lt_to": "Less", "logistic": "Sigmoid"}
_REDUCTIONS = {"sum": "Sum", "max": "Max", "min": "Min", "prod": "Prod", "or": "Max", "and": "Min"}
_SCATTERS = {"scatter": "none", "scatter-add": "add", "scatter-max": "max"}
_UNCHANGED = {"copy", "device_put", "optimization_barrier", "stop_gradient"}
_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vmap_call", "remat2", "checkpoint"}


def lower(graph: Graph, function: Callable[..., Any], *values: Value) -> Any:
    """Write the function into the graph. Its results keep their structure, with `Value` leaves."""
    kinds = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in values]
    jaxpr, results = jax.make_jaxpr(function, return_shape=True)(*kinds)
    return jax.tree.unflatten(jax.tree.structure(results), _walk(graph, jaxpr, values))


def _walk(graph: Graph, jaxpr: Any, arguments: Sequence[Value]) -> list[Value]:
    known = dict(zip(jaxpr.invars, arguments, strict=True))
    for variable, data in zip(jaxpr.constvars, jaxpr.consts, strict=True):
        known[variable] = Value.constant(data, variable.aval.dtype)

    def read(atom: Any) -> Value:
        is_literal = isinstance(atom, core.Literal)
        return Value.constant(atom.val, atom.aval.dtype) if is_literal else known[atom]

    for equation in jaxpr.eqns:
        results = _apply(graph, equation, *map(read, equation.invars))
        results = [results] if isinstance(results, Value) else results
        known.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _apply(graph: Graph, equation: Any, *values: Value) -> Any:
    name, options, result = equation.primitive.name, equation.params, equation.outvars[0].aval
    if name in _UNCHANGED:
        return values
    if name in _LAYOUTS:
        return _LAYOUTS[name](graph, result, *values, **options)
    fixed = all(is_fixed(*each.aval.shape) for each in equation.outvars)
    if name in _CALLS:
        if options.get("name") in _FUNCTIONS:
            return _FUNCTIONS[options["name"]](graph, result, *values)
        return _walk(graph, next(core.jaxprs_in_params(options)), values)
    if fixed and all(each.is_known for each in values):
        found = equation.primitive.bind(*(each.data for each in values), **options)
        return list(map(Value.constant, jax.tree.leaves(found)))
    if name in _ELEMENTWISE:
        return elementwise(graph, _ELEMENTWISE[name], result.dtype, *values)
    if name in rewrites.REWRITES:
        return lower(graph, functools.partial(rewrites.REWRITES[name], **options), *values)
    if name not in _RULES:
        raise NotImplementedError(f"JAX's operation {name}")
    return _RULES[name](graph, result, *values, **options)


def _like(result: Any, name: str, held: Any = None) -> Value:
    return Value.named(name, result.dtype, result.shape, held)


def _as_number(graph: Graph, x: Value) -> Value:
    return cast(graph, x, np.int32) if x.dtype == bool else x


def _unequal(graph: Graph, result: Any, a: Value, b: Value) -> Value:
    if a is b and a.dtype.kind == "f":
        return elementwise(graph, "IsNaN", bool, a)
    return elementwise(graph, "Not", bool, elementwise(graph, "Equal", bool, a, b))


def _select(graph: Graph, result: Any, which: Value, no: Value, yes: Value) -> Value:
    if result.dtype == bool:
        return lower(graph, lambda which, no, yes: which & yes | ~which & no, which, no, yes)
    return elementwise(graph, "Where", result.dtype, cast(graph, which, bool), yes, no)


def _broadcast(graph: Graph, result: Any, x: Value, broadcast_dimensions: Any, **_: Any) -> Value:
    sizes = dict(zip(broadcast_dimensions, x.compact, strict=True))
    compact = tuple(sizes.get(axis, 1) for axis in range(result.ndim))
    return dataclasses.replace(x, compact=compact, shape=result.shape)


def _reshape(graph: Graph, result: Any, x: Value, dimensions: Any = None, **_: Any) -> Value:
    x = x if dimensions is None else _transpose(graph, None, x, dimensions)
    return _relabelled(graph.expanded(x), result.shape)


def _relabelled(x: Value, shape: Any) -> Value:
    return dataclasses.replace(x, compact=shape, shape=shape)


def _transpose(graph: Graph, result: Any, x: Value, permutation: Any) -> Value:
    compact, shape = (tuple(each[axis] for axis in permutation) for each in (x.compact, x.shape))
    if isinstance(x.source, np.ndarray):
        x = Value.constant(x.source.reshape(x.compact).transpose(permutation))
    elif (moved := [axis for axis in permutation if x.compact[axis] != 1]) != sorted(moved):
        # Axes that move together are joined, since ONNX Runtime is fastest with two.
        ranks = np.argsort(np.argsort(moved))
        runs = np.split(np.array(moved), np.flatnonzero(np.diff(ranks) != 1) + 1)
        sizes = tuple(math.prod(x.compact[axis] for axis in run) for run in runs)
        order = np.argsort([run[0] for run in runs])
        tensor = graph.reshaped(x, tuple(sizes[at] for at in order))
        x = Value.named(
            graph.node("Transpose", tensor, perm=np.argsort(order).tolist()), x.dtype, sizes
        )
    return dataclasses.replace(x, compact=compact, shape=shape)


def _cut(graph: Graph, result: Any, x: Value, cuts: dict[int, tuple[int, int, int]]) -> Value:
    """`cuts` has the start, the end and the step along some axes."""
    if x.is_known:
        index = (slice(*cuts.get(axis, [None])) for axis in range(result.ndim))
        return Value.constant(x.data[*index])
    if not cuts:
        return x
    tensor, held, axes = graph.along(x, list(cuts))
    starts, ends, steps = np.array(list(cuts.values())).T
    sizes = {place: result.shape[axis] for place, axis in zip(axes, cuts, strict=True)}
    name = graph.node("Slice", tensor, starts, ends, axes, steps)
    return _like(result, name, tuple(sizes.get(*each) for each in enumerate(held)))


def _slice(
    graph: Graph, result: Any, x: Value, start_indices: Any, limit_indices: Any, strides: Any
) -> Value:
    spans = enumerate(zip(start_indices, limit_indices, strides or [1] * result.ndim, strict=True))
    return _cut(graph, result, x, {i: span for i, span in spans if result.shape[i] != x.shape[i]})


def _reverse(graph: Graph, result: Any, x: Value, dimensions: Any) -> Value:
    return _cut(graph, result, x, {axis: (-1, -x.shape[axis] - 1, -1) for axis in dimensions})


def _concatenate(graph: Graph, result: Any, *parts: Value, dimension: int) -> Value:
    parts = tuple(each for each in parts if each.shape[dimension] != 0)
    if len(parts) == 1:
        return parts[0]
    axes = sorted({dimension, *long_axes(result.shape)})
    tensors = [graph.tensor(each, tuple(each.shape[i] for i in axes)) for each in parts]
    name = graph.node("Concat", *tensors, axis=axes.index(dimension))
    return _like(result, name, tuple(result.shape[i] for i in axes))


def _pad(graph: Graph, result: Any, x: Value, fill: Value, padding_config: Any) -> Value:
    before, after, between = np.array(padding_config).T
    if between.any():
        raise NotImplementedError("padding between entries")
    if result.shape == x.shape and not before.any():
        return x
    return _like(result, graph.node("Pad", graph.tensor(x), [*before, *after], graph.tensor(fill)))


def _iota(graph: Graph, result: Any, dimension: int, **_: Any) -> Value:
    if is_fixed(size := result.shape[dimension]):
        numbers = Value.constant(np.arange(size, dtype=result.dtype))
    else:
        name = graph.node("Range", 0, graph.node("Squeeze", graph.sizes((size,))), 1)
        numbers = cast(graph, Value.named(name, np.int64, (size,)), result.dtype)
    return _broadcast(graph, result, numbers, [dimension])


def _reduce(operator: str, graph: Graph, result: Any, x: Value, axes: Any, **_: Any) -> Value:
    if not (axes := [axis for axis in axes if x.shape[axis] != 1]):
        return _relabelled(graph.expanded(x), result.shape)
    tensor, held, axes = graph.along(x, axes)
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(held))
    return _like(result, graph.node(operator, tensor, axes), kept)


def _extreme(operator: str, graph: Graph, result: Any, x: Value, axes: Any, **_: Any) -> Value:
    name = graph.node(operator, graph.tensor(_as_number(graph, x)), axis=axes[0], keepdims=0)
    return cast(graph, Value.named(name, np.int64, result.shape), result.dtype)


def _cumulate(graph: Graph, result: Any, x: Value, axis: int, reverse: bool) -> Value:
    return _like(result, graph.node("CumSum", graph.tensor(x), axis, reverse=int(reverse)))


def _sort(graph: Graph, result: Any, *values: Value, dimension: int, **_: Any) -> list[Value]:
    """By the first of the values. TopK keeps equal ones in their order."""
    inputs = graph.tensor(_as_number(graph, values[0])), [result.shape[dimension]]
    order = graph.nodes("TopK", inputs, 2, axis=dimension, largest=0)[1]
    return [
        _like(each, graph.node("GatherElements", graph.tensor(each), order, axis=dimension))
        for each in values
    ]


def _scatter(how: str, graph: Graph, result: Any, *values: Value, **_: Any) -> Value:
    table, places, updates = values
    if result.ndim != 1 or places.shape != (*updates.shape, 1):
        raise NotImplementedError("assignment to computed places along several axes")
    flat = (graph.tensor(each, (math.prod(updates.shape),)) for each in (places, updates))
    return _like(result, graph.node("ScatterElements", graph.tensor(table), *flat, reduction=how))


def _product(graph: Graph, result: Any, a: Value, b: Value, **options: Any) -> Value:
    return lower(graph, functools.partial(rewrites.dot_general, swap=a.is_known, **options), a, b)


def _branch(graph: Graph, result: Any, index: Value, *values: Value, branches: Any) -> list[Value]:
    def built(branch: Any) -> Any:
        return graph.subgraph([], lambda: graph.results(_walk(graph, branch, values)))

    (no, yes), kinds = map(built, branches), branches[0].out_avals
    which = graph.tensor(cast(graph, index, bool))
    names = graph.nodes("If", [which], len(kinds), then_branch=yes, else_branch=no)
    return list(map(_like, kinds, names, strict=True))


def _loop(graph: Graph, result: Any, *values: Value, **options: Any) -> list[Value]:
    first, last = options["cond_nconsts"], options["cond_nconsts"] + options["body_nconsts"]

    def with_test(state: Sequence[Value]) -> list[Value]:
        return [*_walk(graph, options["cond_jaxpr"], [*values[:first], *state]), *state]

    def step() -> Any:
        state = _walk(graph, options["body_jaxpr"], [*values[first:last], *inputs[2:]])
        return graph.results(with_test(state))

    start = with_test(values[last:])
    inputs = [_like(each, graph.new_name()) for each in (Value.constant(0), *start)]
    body = graph.subgraph([each.described(str(each.source)) for each in inputs], step)
    names = graph.nodes("Loop", ["", *map(graph.tensor, start)], len(start) - 1, body=body)
    return list(map(_like, start[1:], names, strict=True))


def _scan(
    graph: Graph, result: Any, *values: Value, jaxpr: Any, length: int, **options: Any
) -> Any:
    """A scan is unrolled, unless it only adds up terms, which are then computed side by side."""
    fixed, carried = map(len, options["ft_in"].unpack()[:2])
    if options["reverse"] or len(jaxpr.outvars) > carried:
        raise NotImplementedError("a scan that runs backwards or keeps its steps")
    shared, state, parts = (
        values[:fixed],
        values[fixed : fixed + carried],
        values[fixed + carried :],
    )
    uses = [each for each in jaxpr.eqns if any(x is jaxpr.invars[fixed] for x in each.invars)]
    adds = [(each.primitive.name, each.outvars) for each in uses] == [("add", jaxpr.outvars)]

    def summed(*arrays: Any) -> Any:
        total, step = arrays[fixed], functools.partial(core.jaxpr_as_fun(jaxpr), *arrays[:fixed])
        terms = jax.vmap(lambda part: step(jax.numpy.zeros_like(total), *part)[0])
        return total + terms(arrays[fixed + 1 :]).sum(axis=0)

    if adds and not all(each.is_known for each in parts):
        return lower(graph, summed, *values)
    for at in range(length):
        own = lower(graph, lambda *arrays, at=at: [each[at] for each in arrays], *parts)
        state = tuple(_walk(graph, jaxpr, [*shared, *state, *own]))
    return state


def _multiply(graph: Graph, result: Any, a: Value, b: Value) -> Value:
    tensor, held, (summed,) = graph.along(a, [len(a.shape) - 1])
    if len(b.shape) > 2 or summed != len(held) - 1:
        tensor, held = graph.tensor(a), a.shape
    return _like(result, graph.node("MatMul", tensor, graph.tensor(b)), (*held[:-1], b.shape[-1]))


def _attend(graph: Graph, result: Any, logits: Value, value: Value) -> Value:
    weights = graph.node("Softmax", graph.tensor(logits))
    return _like(result, graph.node("MatMul", weights, graph.tensor(value)))


def _take(graph: Graph, result: Any, table: Value, index: Value) -> Value:
    tensor, held, _ = graph.along(index, [])
    return _like(result, graph.node("Gather", graph.tensor(table), tensor), held + table.shape[1:])


_LAYOUTS: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "reshape": _reshape,
    "rev": _reverse,
    "slice": _slice,
    "squeeze": lambda graph, result, x, **_: _reshape(graph, result, x),
    "transpose": _transpose,
}
"""These rules take constants too."""

_RULES: dict[str, Callable[..., Any]] = {
    "argmax": functools.partial(_extreme, "ArgMax"),
    "argmin": functools.partial(_extreme, "ArgMin"),
    "concatenate": _concatenate,
    "cond": _branch,
    "convert_element_type": lambda graph, result, x, **_: cast(graph, x, result.dtype),
    "cumsum": _cumulate,
    "dot_general": _product,
    "iota": _iota,
    "ne": _unequal,
    "pad": _pad,
    "rem": lambda graph, result, *values: elementwise(graph, "Mod", result.dtype, *values, fmod=1),
    "scan": _scan,
    "select_n": _select,
    "sort": _sort,
    "while": _loop,
    **{f"reduce_{a}": functools.partial(_reduce, f"Reduce{b}") for a, b in _REDUCTIONS.items()},
    **{name: functools.partial(_scatter, how) for name, how in _SCATTERS.items()},
}

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "_attend": _attend,
    "_exact_gelu": lambda graph, result, x: elementwise(graph, "Gelu", result.dtype, x),
    "descend": trees.descend,
    "matrix_product": _multiply,
    "searchsorted": lambda graph, result, *values: lower(graph, rewrites.count_up_to, *values),
    "solve": lambda graph, result, *values: lower(graph, rewrites.solve, *values),
    "take_rows": _take,
}
"""Functions under `jit` that are lowered as a whole, by their names."""
