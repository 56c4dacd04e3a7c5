"""Map a function over more tasks than fit in memory, on every device of every machine."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from jaxfew.batching import count_rows, on_cpu, take_rows
from jaxfew.compiling import as_array

_FIRST_GUESS = 256
_CPU_BYTES = 2**25  # Larger temporaries come in fresh memory, which costs more than the work.


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _replicated(leaf: Any) -> Any:
    """Tasks are picked by indexing, which needs an input that is not split over a mesh."""
    if not isinstance(own := getattr(leaf, "sharding", None), NamedSharding):
        return leaf
    return jax.device_put(leaf, NamedSharding(own.mesh, PartitionSpec()))


def _spread(leaf: Any, sharding: NamedSharding) -> jax.Array:
    """Every process holds the whole chunk, and gives its own devices their parts."""
    if _is_key(leaf):
        bits = _spread(jax.random.key_data(leaf), sharding)
        return jax.random.wrap_key_data(bits, impl=jax.random.key_impl(leaf))
    return jax.make_array_from_callback(leaf.shape, sharding, lambda part: leaf[part])


@dataclasses.dataclass(frozen=True)
class Swept:
    """The results of a sweep over named axes. One array of them also works as that array.

    `pandas.DataFrame(swept.columns())` has a row for each task, and
    `xarray.Dataset(*swept.labelled())` a dimension for each axis.
    """

    values: PyTree
    """What a sweep over the same inputs by position gives."""
    axes: dict[str, PyTree]
    grid: bool

    def labelled(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the results and the coordinates by name, each as a pair of dimensions and values.

        Results are named by their place in the pytree, or "value". An axis of keys or of
        anything but plain numbers is numbered from 0.
        """
        leading, results, coordinates = [*self.axes] if self.grid else ["task"], {}, {}
        for path, leaf in jax.tree.leaves_with_path(eqx.filter(self.values, eqx.is_array)):
            name = jax.tree_util.keystr(path, simple=True, separator=".") or "value"
            own = [f"{name}_{axis}" for axis in range(leaf.ndim - len(leading))]
            results[name] = (leading + own, jax.device_get(leaf))
        for name, axis in self.axes.items():
            plain = eqx.is_array(axis) and axis.ndim == 1 and not _is_key(axis)
            ticks = axis if plain else jnp.arange(count_rows(eqx.filter(axis, eqx.is_array)))
            coordinates[name] = ([name] if self.grid else leading, jax.device_get(ticks))
        return results, coordinates

    def columns(self) -> dict[str, Any]:
        """Return a flat array for each axis and result, or for each entry of a vector result."""
        results, coordinates = self.labelled()
        ticks = [values for _, values in coordinates.values()]
        if self.grid:
            places = jax.device_get(jnp.indices([*map(len, ticks)]))
            ticks = [own[place.ravel()] for own, place in zip(ticks, places, strict=True)]
        found = dict(zip(coordinates, ticks, strict=True))
        for name, (_, values) in results.items():
            each = values.reshape(len(ticks[0]), -1).T
            found |= {f"{name}_{at}" if len(each) > 1 else name: x for at, x in enumerate(each)}
        return found

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __getitem__(self, index: Any) -> Any:
        return self.values[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self.values.__array__(dtype, copy=copy)


def sweep(
    function: Callable[..., Any],
    *inputs: PyTree,
    grid: bool = False,
    memory: int = 2**30,
    progress: Callable[[int, int], Any] | None = None,
    **axes: PyTree,
) -> Any:
    """Compute `jax.vmap(function)(*inputs)` in chunks that are sharded over all devices.

    Under `jax.set_mesh`, those are the devices of that mesh. If it has explicit axes, each device
    runs every task, which is slower. After `jax.distributed.initialize`, make the same call in
    every process, and each gets all results. A task that fails affects no other. The loop over
    chunks runs in Python, so `sweep` cannot be called under `jit`.

    Args:
        function: It runs one task, and takes whatever all tasks share from its closure.
        *inputs: They are arrays, keys or pytrees such as kernels, with tasks along the first axis.
            NumPy arrays reach the devices one chunk at a time.
        grid: If true, every combination is run, and results have a leading axis for each input.
        memory: A chunk may take this many bytes on each device, but always holds at least one task.
        progress: It is called after each chunk, with the number of tasks done and their total.
        **axes: Inputs may instead be given by the names of the function's arguments. The result is
            then a `Swept`, which keeps those names.

    Examples:
        >>> sweep(jnp.multiply, jnp.arange(2), jnp.arange(3), grid=True).tolist()
        [[0, 0, 0], [0, 1, 2]]
    """
    if inputs and axes:
        raise TypeError("give the inputs of a sweep either all by position or all by name")
    inputs = jax.tree.map(as_array, inputs)
    axes = {name: _as_axis(own) for name, own in axes.items()}

    def task(*own: PyTree) -> PyTree:
        return function(**dict(zip(axes, own, strict=True))) if axes else function(*own)

    values = _run(task, inputs or tuple(axes.values()), grid, memory, progress)
    return Swept(values, axes, grid) if axes else values


def _as_axis(axis: Any) -> PyTree:
    """A list of numbers is meant as an axis, and not as a pytree."""
    if isinstance(axis, list | tuple | range) and all(isinstance(x, int | float) for x in axis):
        return jnp.array(axis)
    return jax.tree.map(as_array, axis)


def _run(
    function: Callable[..., Any],
    inputs: tuple[PyTree, ...],
    grid: bool,
    memory: int,
    progress: Callable[[int, int], Any] | None,
) -> PyTree:
    arrays, static = eqx.partition(inputs, eqx.is_array)
    arrays = jax.tree.map(_replicated, arrays)
    shape = tuple(map(count_rows, arrays)) if grid else (count_rows(arrays),)
    if not (total := math.prod(shape)):
        raise ValueError("there are no tasks to sweep")
    outer = jax.sharding.get_mesh()
    mesh = Mesh(jax.devices(), ("tasks",)) if outer.empty else outer
    # shard_map cannot close over arrays on explicit axes, so those do not share out the tasks.
    by_task = PartitionSpec(None if mesh.explicit_axes else mesh.axis_names)
    other_results = []

    def one(task: PyTree) -> PyTree:
        results, others = eqx.partition(function(*eqx.combine(task, static)), eqx.is_array)
        other_results.append(others)
        return results

    # Loops that start from a constant would fail the check of varying axes.
    sharded = jax.shard_map(
        jax.vmap(one), mesh=mesh, in_specs=by_task, out_specs=by_task, check_vma=False
    )
    jitted = jax.jit(
        jax.vmap(one) if mesh.explicit_axes else sharded,
        out_shardings=NamedSharding(mesh, PartitionSpec()),
    )

    def chunk(start: int, size: int) -> PyTree:
        # The last task fills up the last chunk.
        numbers = jnp.minimum(start + jnp.arange(size * mesh.size), total - 1)
        places = jax.device_get(
            jnp.unravel_index(numbers, shape) if grid else [numbers] * len(arrays)
        )
        tasks = tuple(map(take_rows, arrays, places, strict=True))
        return jax.tree.map(lambda leaf: _spread(leaf, NamedSharding(mesh, by_task)), tasks)

    most = -(-total // mesh.size)
    size = min(most, _FIRST_GUESS)
    run = jitted.lower(chunk(0, size)).compile()
    used: Any = run.memory_analysis()
    each = (
        max(used.temp_size_in_bytes + used.argument_size_in_bytes + used.output_size_in_bytes, 1)
        / size
    )
    fitting = max(int((min(memory, _CPU_BYTES) if on_cpu() else memory) / each), 1)
    # Compiling again is worth it to keep to the budget, or to save many small chunks.
    if each * size > memory or (fitting > 4 * size and most > 64 * size):
        size = min(fitting, most)
        run = jitted.lower(chunk(0, size)).compile()

    parts = []
    for start in range(0, total, size * mesh.size):
        done = min(start + size * mesh.size, total)
        results = jax.block_until_ready(run(chunk(start, size)))
        local = jax.tree.map(lambda leaf: leaf.addressable_data(0), results)
        parts.append(local if outer.empty else results)
        if progress is not None:
            progress(done, total)

    def join(*leaves: jax.Array) -> jax.Array:
        return jnp.concatenate(leaves)[:total].reshape(*shape, *leaves[0].shape[1:])

    return eqx.combine(jax.tree.map(join, *parts), other_results[0])
