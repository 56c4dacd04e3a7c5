"""Ranges of parameters, and the coordinates in which an optimiser moves them."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from jaxfew.compiling import widened

_FREE_KNEE = 0.01
_OFF_THE_END = 5e-4  # At the very end of a range, the slope of a free value is 0.


class Range(eqx.Module):
    """Marks every floating-point leaf of `value`. Unmarked leaves may take any value."""

    value: Any
    bounds: ClassVar[tuple[float, float]] = (-jnp.inf, jnp.inf)

    def encode(self, natural: Array) -> Array:
        return natural

    def decode(self, coordinate: Array) -> Array:
        return coordinate

    @staticmethod
    def to_free(natural: Array) -> Array:
        """Unlike a coordinate, a free value needs no bounds: any real number is in range."""
        return natural

    @staticmethod
    def from_free(free: Array) -> Array:
        return free


class Positive(Range):
    """Marks a value that is above zero, such as a noise. It is trained on a logarithmic scale."""

    bounds = (-80.0, 80.0)  # Keeps exp finite and positive in float32.

    def encode(self, natural: Array) -> Array:
        return jnp.log(natural)

    def decode(self, coordinate: Array) -> Array:
        return jnp.exp(coordinate)

    @staticmethod
    def to_free(natural: Array) -> Array:
        return jnp.log(natural)

    @staticmethod
    def from_free(free: Array) -> Array:
        return jnp.exp(jnp.clip(free, *Positive.bounds))


class NonNegative(Range):
    """Marks a value that is zero or more, such as a weight. It can reach zero and leave it."""

    bounds = (0.0, 80.0)

    def _knee(self) -> Array:
        """The scale is linear below this value and logarithmic above it."""
        largest = jax.lax.stop_gradient(jnp.max(self.value))
        return 0.1 * jnp.where(largest > 0, largest, 1)

    def encode(self, natural: Array) -> Array:
        return jnp.log1p(natural / self._knee())

    def decode(self, coordinate: Array) -> Array:
        return jnp.expm1(coordinate) * self._knee()

    @staticmethod
    def to_free(natural: Array) -> Array:
        return jnp.maximum(2 * jnp.arcsinh(jnp.sqrt(natural / _FREE_KNEE)), _OFF_THE_END)

    @staticmethod
    def from_free(free: Array) -> Array:
        return _FREE_KNEE * jnp.sinh(jnp.clip(free, -80, 80) / 2) ** 2


class Unit(Range):
    """Marks a value within [0, 1], such as a task correlation. It can reach both ends."""

    bounds = (0.0, 1.0)

    @staticmethod
    def to_free(natural: Array) -> Array:
        return jnp.clip(jnp.arcsin(jnp.sqrt(natural)), _OFF_THE_END, jnp.pi / 2 - _OFF_THE_END)

    @staticmethod
    def from_free(free: Array) -> Array:
        return jnp.sin(free) ** 2


class Frozen(Range):
    """Marks a value that is never trained, such as data or a parameter that is known."""


def as_float(value: Any) -> Any:
    """Convert a number, a list or an array to a floating-point array."""
    if isinstance(value, Range):
        return value
    array = jnp.asarray(float(value) if isinstance(value, int) else value)
    return widened(array) if jnp.issubdtype(array.dtype, jnp.floating) else array.astype(float)


def field(kind: type[Range], **options: Any) -> Any:
    """Declare that a field of an Equinox module has the range `kind`, such as `Positive`.

    The field keeps its natural units. The options go to `eqx.field`.

    Examples:
        >>> class Decay(eqx.Module):
        ...     rate: Array = field(Positive, default=1.0)
        >>> float(Decay(2).rate)
        2.0
    """
    if kind is not Frozen:
        options.setdefault("converter", as_float)
    return eqx.field(metadata={"range": kind}, **options)


def _leaf_ranges(node: Any, inherited: type[Range]) -> list[type[Range]]:
    """The range of each leaf, in flattening order. The innermost wins, but frozen stays so."""
    if jax.tree_util.all_leaves([node]):
        return [inherited]
    declared: dict[str, Any] = {}
    if isinstance(node, Range):
        declared = {"value": type(node)}
    elif dataclasses.is_dataclass(node):
        declared = {each.name: each.metadata.get("range") for each in dataclasses.fields(node)}
    seen = iter([False])  # Only the first node visited, the root, is opened.
    children, _ = jax.tree.flatten_with_path(node, is_leaf=lambda _: next(seen, True))
    kinds = []
    for (key,), child in children:
        kind = None if inherited is Frozen else declared.get(getattr(key, "name", ""))
        kinds += _leaf_ranges(child, kind or inherited)
    return kinds


def unwrap(tree: PyTree) -> PyTree:
    """Without its markers."""

    def is_range(node: Any) -> bool:
        return isinstance(node, Range)

    return jax.tree.map(lambda n: unwrap(n.value) if is_range(n) else n, tree, is_leaf=is_range)


class Space:
    """The trainable leaves of a pytree, and the way to and from their coordinates."""

    def __init__(self, params: PyTree) -> None:
        kinds = _leaf_ranges(params, Range)
        self.leaves, self.structure = jax.tree.flatten(unwrap(params))
        self.ranges = {
            index: kind(as_float(leaf))
            for index, (leaf, kind) in enumerate(zip(self.leaves, kinds, strict=True))
            if _is_trained(leaf, kind)
        }

    def _tree(self, leaf_at: Callable[[int, Range], Array]) -> PyTree:
        leaves = [None] * len(self.leaves)
        for index, marked in self.ranges.items():
            leaves[index] = leaf_at(index, marked)  # type: ignore[call-overload]
        return jax.tree.unflatten(self.structure, leaves)

    def start(self) -> PyTree[Array]:
        """The starting coordinates, with None for each leaf that is not trained."""
        return self._tree(lambda _, marked: marked.encode(marked.value))

    def bound(self, side: int) -> PyTree[Array]:
        return self._tree(lambda _, marked: jnp.full_like(marked.value, marked.bounds[side]))

    def encode(self, params: PyTree) -> PyTree[Array]:
        leaves = jax.tree.leaves(params)
        return self._tree(lambda index, marked: marked.encode(leaves[index]))

    def natural(self, coordinates: PyTree[Array]) -> PyTree[Array]:
        """The trained leaves in their natural units."""
        moved = dict(zip(self.ranges, jax.tree.leaves(coordinates), strict=True))
        return self._tree(lambda index, marked: marked.decode(moved[index]))

    def decode(self, coordinates: PyTree[Array]) -> PyTree:
        moved = dict(zip(self.ranges, jax.tree.leaves(self.natural(coordinates)), strict=True))
        return jax.tree.unflatten(
            self.structure, itertools.starmap(moved.get, enumerate(self.leaves))
        )


def _is_trained(leaf: Any, kind: type[Range]) -> bool:
    if kind is Range:
        return isinstance(leaf, float) or eqx.is_inexact_array(leaf)
    # A marked whole number counts too, as in `Positive(1)`.
    return kind is not Frozen and (isinstance(leaf, int | float) or eqx.is_array(leaf))


def scaled(params: PyTree, names: tuple[str, ...], factor: Array | float) -> PyTree:
    """With a factor on each trained leaf of bounded range whose field has one of these names."""

    def scale(path: Any, leaf: Any, kind: type[Range]) -> Any:
        name = jax.tree_util.keystr(path[-1:], simple=True)
        chosen = name in names and kind in (Positive, NonNegative)
        return (as_float(leaf) * factor).astype(as_float(leaf).dtype) if chosen else leaf

    paths = [path for path, _ in jax.tree.leaves_with_path(unwrap(params))]
    leaves, structure = jax.tree.flatten(params)
    return jax.tree.unflatten(
        structure, map(scale, paths, leaves, _leaf_ranges(params, Range), strict=True)
    )


def has_parameters(tree: PyTree) -> bool:
    """Whether `minimize` would train any of its leaves."""
    return any(map(_is_trained, jax.tree.leaves(tree), _leaf_ranges(tree, Range), strict=True))


def near(centre: PyTree, width: Array | float = 1.0) -> Callable[[PyTree], Float[Array, ""]]:
    """Return a log prior for `minimize`, Gaussian around `centre` in the optimiser's coordinates.

    That is a log-normal prior for positive parameters: with `width=1`, one standard
    deviation is a factor of e.
    """
    space = Space(centre)

    def log_prior(params: PyTree) -> Float[Array, ""]:
        gaps = jax.tree.map(jnp.subtract, space.encode(params), space.start())
        squares = sum(jnp.sum(gap**2) for gap in jax.tree.leaves(gaps))
        return jnp.asarray(-0.5 * squares / width**2)

    return log_prior
