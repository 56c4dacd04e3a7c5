"""An ONNX graph under construction.

For one row, a runtime spends its time on starting operators, so few are written: none twice, none
that is unused, and no reshape or broadcast until an operator needs it.
"""

import dataclasses
import hashlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

type Shape = tuple[Any, ...]
"""One of its sizes may be a symbolic multiple of the number of rows."""


def is_fixed(*sizes: Any) -> bool:
    return all(isinstance(size, int | np.integer) for size in sizes)


def long_axes(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size != 1]


def broadcast(shapes: Sequence[Shape]) -> Shape:
    sizes = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(next((size for size in each if size != 1), 1) for each in sizes)[::-1]


def tensor_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@dataclasses.dataclass(frozen=True, eq=False)
class Value:
    """The tensor `source`, which has the shape `held`, reshaped to `compact` and then broadcast."""

    source: str | np.ndarray
    dtype: np.dtype
    held: Shape
    compact: Shape
    shape: Shape

    @classmethod
    def named(cls, name: str, dtype: Any, shape: Shape, held: Shape | None = None) -> Value:
        return cls(name, np.dtype(dtype), shape if held is None else held, shape, shape)

    @classmethod
    def constant(cls, data: Any, dtype: Any = None) -> Value:
        array = np.asarray(data, dtype)
        return cls(array, array.dtype, *[array.shape] * 3)

    @property
    def is_known(self) -> bool:
        return isinstance(self.source, np.ndarray) and is_fixed(*self.shape)

    @property
    def data(self) -> np.ndarray:
        return np.broadcast_to(np.reshape(self.source, self.compact), self.shape)

    def described(self, name: str) -> onnx.ValueInfoProto:
        sizes = [int(size) if is_fixed(size) else str(size) for size in self.shape]
        return helper.make_tensor_value_info(name, tensor_type(self.dtype), sizes)


class Graph:
    def __init__(self, rows: Any = None) -> None:
        self.rows, self.counted = rows, ""
        """The symbol for the number of rows, and a tensor that has so many."""
        self.widest = 1
        """The most numbers that any tensor holds for each row."""
        self.constants: dict[str, np.ndarray] = {}
        self.steps: dict[str, tuple[str, str, Any]] = {}
        """For a tensor that an operator made of another and a number, those three."""
        self._nodes: list[onnx.NodeProto] = []
        self._written: dict[str, list[str]] = {}
        self._numbers = itertools.count()

    def new_name(self) -> str:
        return f"t{next(self._numbers)}"

    def _name(self, tensor: Any) -> str:
        if isinstance(tensor, str):
            return tensor
        array = np.asarray(tensor, order="C")
        digest = hashlib.sha1(f"{array.dtype}{array.shape}".encode())
        digest.update(array.reshape(-1))
        self.constants.setdefault(name := f"c{digest.hexdigest()[:16]}", array)
        return name

    def nodes(self, operator: str, inputs: Sequence[Any], count: int, **options: Any) -> list[str]:
        """The names of an operator's outputs. Each input is a name or a constant."""
        node = helper.make_node(operator, list(map(self._name, inputs)), [], **options)
        if (key := hashlib.sha1(node.SerializeToString()).hexdigest()) not in self._written:
            self._written[key] = [self.new_name() for _ in range(count)]
            node.output.extend(self._written[key])
            self._nodes.append(node)
        return self._written[key]

    def node(self, operator: str, *inputs: Any, **options: Any) -> str:
        return self.nodes(operator, inputs, 1, **options)[0]

    def sizes(self, shape: Shape) -> Any:
        """A shape as a tensor."""
        fixed = np.array([size if is_fixed(size) else 0 for size in shape], np.int64)
        if is_fixed(*shape):
            return fixed
        factors = np.array([0 if is_fixed(size) else size // self.rows for size in shape])
        rows = self.node("Shape", self.counted, end=1)
        return self.node("Add", self.node("Mul", rows, factors), fixed)

    def reshaped(self, value: Value, shape: Shape) -> Any:
        """The value's tensor, without its broadcast, in this shape."""
        if not is_fixed(count := math.prod(shape)):
            self.widest = max(self.widest, count // self.rows)
        if isinstance(value.source, np.ndarray):
            return value.source.reshape(shape)
        if value.held == shape:
            return value.source
        sizes = np.array([size if is_fixed(size) else -1 for size in shape], np.int64)
        return self.node("Reshape", value.source, sizes)

    def expanded(self, value: Value) -> Value:
        if value.compact == value.shape:
            return value
        if value.is_known:
            return Value.constant(value.data)
        pairs = zip(value.shape, value.compact, strict=True)
        repeats = self.sizes(tuple(1 if size == own else size for size, own in pairs))
        name = self.node("Expand", self.reshaped(value, value.compact), repeats)
        return Value.named(name, value.dtype, value.shape)

    def tensor(self, value: Value, shape: Shape | None = None) -> Any:
        """The whole value, in its own shape or another."""
        return self.reshaped(self.expanded(value), value.shape if shape is None else shape)

    def along(self, value: Value, axes: Sequence[int]) -> tuple[Any, Shape, list[int]]:
        """The whole value, if possible as it is held; that shape; and these axes' places in it."""
        value = self.expanded(value)
        own, held = long_axes(value.shape), long_axes(value.held)
        if set(axes) <= set(own) and [value.shape[i] for i in own] == [value.held[i] for i in held]:
            return self.tensor(value, value.held), value.held, [held[own.index(i)] for i in axes]
        return self.tensor(value), value.shape, list(axes)

    def subgraph(
        self,
        inputs: Sequence[onnx.ValueInfoProto],
        build: Callable[[], Sequence[tuple[Any, onnx.ValueInfoProto]]],
    ) -> onnx.GraphProto:
        """The nodes that `build` adds. It gives each output's tensor and description."""
        outer = self._nodes, self._written, self.counted
        self._nodes, self._written = [], {}
        outputs = build()
        for tensor, described in outputs:
            self._nodes.append(helper.make_node("Identity", [self._name(tensor)], [described.name]))
        needed, kept = {described.name for _, described in outputs}, []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(_inputs(node))
                kept.append(node)
        self._nodes, self._written, self.counted = outer
        return helper.make_graph(kept[::-1], self.new_name(), inputs, [each for _, each in outputs])

    def results(self, values: Sequence[Value]) -> list[tuple[Any, onnx.ValueInfoProto]]:
        """For `subgraph`."""
        return [(self.tensor(each), each.described(self.new_name())) for each in values]

    def used_constants(self, graph: onnx.GraphProto) -> dict[str, np.ndarray]:
        used = {name for node in graph.node for name in _inputs(node)}
        return {name: array for name, array in self.constants.items() if name in used}


def _inputs(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _inputs(inner)
