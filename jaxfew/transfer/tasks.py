"""Dependent Gaussian processes (thesis 3.4.1), as an ordinary kernel on `(task, x)`."""

import abc
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxfew import optimize
from jaxfew.batching import count_rows
from jaxfew.kernels.base import Diagonal, Gram, Inputs, Kernel
from jaxfew.linalg import matmul

Tasks = Int[Array, " n"]


class Correlation(eqx.Module):
    """A correlation matrix over tasks that is valid for every value of its parameters."""

    @abc.abstractmethod
    def between(self, a: Tasks, b: Tasks) -> Gram:
        """The entries for unequal tasks."""

    def __call__(self, a: Tasks, b: Tasks) -> Gram:
        return jnp.where(a[:, None] == b, 1, self.between(a, b))


class Uniform(Correlation):
    """The same `rho` between any two tasks, equation 3.30."""

    rho: Float[Array, ""] = optimize.field(optimize.Unit, default=0.5)

    def between(self, a: Tasks, b: Tasks) -> Gram:
        return jnp.full((len(a), len(b)), self.rho)


class Star(Correlation):
    """`rho[j - 1]` between the target, task 0, and support task j.

    Two support tasks correlate by the product of theirs. If they were independent, the
    matrix would be indefinite once the squares summed past 1.
    """

    rho: Float[Array, " supports"] = optimize.field(optimize.Unit)

    def between(self, a: Tasks, b: Tasks) -> Gram:
        loadings = jnp.concatenate([jnp.ones(1, self.rho.dtype), self.rho])
        return jnp.outer(jnp.take(loadings, a), jnp.take(loadings, b))


class Full(Correlation):
    """Any correlation matrix: the cosines between one free vector per task."""

    vectors: Float[Array, "tasks rank"] = optimize.field(optimize.ranges.Range)

    @classmethod
    def uniform(cls, tasks: int, rho: float = 0.5) -> Full:
        return cls(jnp.linalg.cholesky(rho + (1 - rho) * jnp.eye(tasks)))

    def between(self, a: Tasks, b: Tasks) -> Gram:
        # The floor acts as a private direction per task, which keeps the matrix definite.
        units = self.vectors / jnp.sqrt(jnp.sum(self.vectors**2, axis=1, keepdims=True) + 1e-6)
        return matmul(jnp.take(units, a, axis=0), jnp.take(units, b, axis=0).T)


def _as_correlation(value: Any) -> Correlation:
    if isinstance(value, Correlation):
        return value
    rho = optimize.ranges.as_float(value)
    return Star(rho) if rho.ndim else Uniform(rho)


def _as_scales(value: Any) -> Any:
    return None if value is None else optimize.ranges.as_float(value)


class TaskKernel(Kernel):
    """correlation(task, task') kernel(x, x'), equation 3.26. Inputs are pairs `(task, x)`.

    A number for `correlation` means `Uniform`, and a vector `Star`. With `scales`, the entry is
    also multiplied by scales[task] scales[task'], so that each task can have its own units.

    Examples:
        >>> from jaxfew import kernels
        >>> TaskKernel(kernels.Gaussian(), 0.25)((jnp.arange(2), jnp.zeros(2))).tolist()
        [[1.0, 0.25], [0.25, 1.0]]
    """

    kernel: Kernel
    correlation: Correlation = eqx.field(converter=_as_correlation, default=0.5)
    scales: Float[Array, " tasks"] | None = optimize.field(
        optimize.Positive, default=None, converter=_as_scales
    )

    def _scaled(self, gram: Gram, a: Tasks, b: Tasks) -> Gram:
        if self.scales is None:
            return gram * self.correlation(a, b).astype(gram.dtype)
        every = jnp.arange(len(self.scales))
        table = jnp.outer(self.scales, self.scales) * self.correlation(every, every)
        # The gradient of a product is far cheaper than that of a look-up for every entry.
        left, right = jnp.take(table, a, axis=0), jnp.take(jnp.eye(len(table)), b, axis=0)
        return gram * matmul(left.astype(gram.dtype), right.T.astype(gram.dtype))

    def gram(self, x: Inputs, z: Inputs) -> Gram:
        return self._scaled(self.kernel.gram(x[1], z[1]), x[0], z[0])

    def diag(self, x: Inputs) -> Diagonal:
        own = self.kernel.diag(x[1])
        return own if self.scales is None else own * jnp.take(self.scales, x[0]) ** 2

    def prepare(self, x: Inputs) -> Callable[[Any], Gram]:
        gram_of = self.kernel.prepare(x[1])
        return lambda other: other._scaled(gram_of(other.kernel), x[0], x[0])

    @property
    def constant_diagonal(self) -> bool:
        return self.scales is None and self.kernel.constant_diagonal


class TaskMeans(eqx.Module):
    """A constant prior mean for each task, for the `mean` of `gp.regress` with a `TaskKernel`."""

    values: Float[Array, " tasks"] = optimize.field(optimize.ranges.Range)

    def __call__(self, x: Inputs) -> Float[Array, " n"]:
        return jnp.take(self.values, x[0])


def on_target(x: Inputs) -> tuple[Tasks, Inputs]:
    """Rows as inputs of the target task."""
    return jnp.zeros(count_rows(x), int), x


def flatten_tasks(x_support: Inputs) -> Inputs:
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), x_support)


def support_defaults(
    x_support: Inputs, y_support: Array | None, support_mask: Array | None
) -> tuple[Array, Bool[Array, "tasks m"]]:
    """Positives only (3.4.2.1), and no padding."""
    shape = jax.tree.leaves(x_support)[0].shape[:2]
    mask = jnp.ones(shape, bool) if support_mask is None else support_mask.astype(bool)
    return jnp.where(mask, 1 if y_support is None else y_support, 0), mask


def stack_tasks(
    x: Inputs,
    y: Array,
    x_support: Inputs,
    *,
    y_support: Array | None = None,
    mask: Array | None = None,
    support_mask: Array | None = None,
) -> tuple[tuple[Tasks, Inputs], Array, Array]:
    """The inputs, labels and mask for a `TaskKernel`: the target's rows first, as task 0."""
    y_support, support_mask = support_defaults(x_support, y_support, support_mask)
    tasks, rows = support_mask.shape
    task = jnp.concatenate([jnp.zeros(len(y), int), jnp.repeat(jnp.arange(1, tasks + 1), rows)])
    inputs = jax.tree.map(lambda *pair: jnp.concatenate(pair), x, flatten_tasks(x_support))
    mask = jnp.ones(len(y), bool) if mask is None else mask
    return (task, inputs), jnp.append(y, y_support), jnp.append(mask, support_mask)
