"""Map a function over more tasks than fit in memory, on every device of every machine."""

import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from jaxfew.batching import count_rows, on_cpu, take_rows

_FIRST_GUESS = 256
_CPU_BYTES = 2**25  # Larger temporaries come in fresh memory, which costs more than the work.


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _spread(leaf: Any, sharding: NamedSharding) -> jax.Array:
    """Every process holds the whole chunk, and gives its own devices their parts."""
    if _is_key(leaf):
        bits = _spread(jax.random.key_data(leaf), sharding)
        return jax.random.wrap_key_data(bits, impl=jax.random.key_impl(leaf))
    return jax.make_array_from_callback(leaf.shape, sharding, lambda part: leaf[part])


def sweep(
    function: Callable[..., Any],
    *inputs: PyTree,
    grid: bool = False,
    memory: int = 2**30,
    progress: Callable[[int, int], Any] | None = None,
) -> PyTree:
    """`jax.vmap(function)(*inputs)`, in chunks that are sharded over all devices.

    After `jax.distributed.initialize`, call it with the same arguments in every process,
    and each gets all results. A task that fails gives NaN or a status, and no other is
    affected. It runs a loop in Python, so it cannot stand under `jit`.

    Args:
        function: Of one task. Whatever all tasks share, it takes from its closure.
        *inputs: Arrays, keys or pytrees such as kernels, with tasks along the first axis.
            NumPy arrays reach the devices a chunk at a time.
        grid: Run every combination. Results then have a leading axis for each input.
        memory: The bytes that a chunk may take on each device. One task always runs.
        progress: Called after each chunk, with the tasks done and their total.

    Examples:
        >>> sweep(jnp.multiply, jnp.arange(2), jnp.arange(3), grid=True).tolist()
        [[0, 0, 0], [0, 1, 2]]
    """
    arrays, static = eqx.partition(inputs, eqx.is_array)
    shape = tuple(map(count_rows, arrays)) if grid else (count_rows(arrays),)
    if not (total := math.prod(shape)):
        raise ValueError("there are no tasks to sweep")
    mesh, by_task = Mesh(jax.devices(), ("tasks",)), PartitionSpec("tasks")
    other_results = []

    def one(task: PyTree) -> PyTree:
        results, others = eqx.partition(function(*eqx.combine(task, static)), eqx.is_array)
        other_results.append(others)
        return results

    # Loops that start from a constant would fail the check of varying axes.
    sharded = jax.shard_map(
        jax.vmap(one), mesh=mesh, in_specs=by_task, out_specs=by_task, check_vma=False
    )
    jitted = jax.jit(sharded, out_shardings=NamedSharding(mesh, PartitionSpec()))

    def chunk(start: int, size: int) -> PyTree:
        # The last task fills up the last chunk.
        numbers = jnp.minimum(start + jnp.arange(size * mesh.size), total - 1)
        places = jax.device_get(
            jnp.unravel_index(numbers, shape) if grid else [numbers] * len(arrays)
        )
        tasks = tuple(map(take_rows, arrays, places))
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
        parts.append(jax.tree.map(lambda leaf: leaf.addressable_data(0), results))
        if progress is not None:
            progress(done, total)

    def join(*leaves: jax.Array) -> jax.Array:
        return jnp.concatenate(leaves)[:total].reshape(*shape, *leaves[0].shape[1:])

    return eqx.combine(jax.tree.map(join, *parts), other_results[0])
