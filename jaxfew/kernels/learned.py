"""The kernel that `priors.ClassifierPrior` designs: new features, and a blend of distances."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfew import optimize
from jaxfew.batching import chunk_size, map_chunks
from jaxfew.kernels import distances
from jaxfew.kernels.base import Diagonal, Gram, Kernel
from jaxfew.kernels.inputs import OnFeatures
from jaxfew.linalg import matmul

_LARGE = 2**16  # Entries from which fewer passes over a matrix repay a longer compilation.


class Blend(Kernel):
    """A weighted sum of kernels exp(-gamma_1 d_1 - gamma_2 d_2).

    d_1 is the squared Euclidean distance of the first columns. d_2 adds up g / (1 + g / reach)
    over the gaps g in the last ones: like a tree, it lets no single column decide, and with a
    short `reach` it only asks whether two values are equal.
    """

    weights: Float[Array, " parts"] = optimize.field(optimize.Positive)
    gamma: Float[Array, "parts 2"] = optimize.field(optimize.Positive)
    reach: Float[Array, " last"] = optimize.field(optimize.Frozen)

    def _distances(self, x: Array, z: Array) -> list[Gram]:
        def add(total: Gram, column: tuple[Array, Array, Array]) -> tuple[Gram, None]:
            gaps = abs(column[0][:, None] - column[1])
            return total + gaps / (1 + gaps * column[2]), None

        first = x.shape[1] - len(self.reach)
        a, last = x[:, :first], (x[:, first:].T, z[:, first:].T, 1 / self.reach)
        squares = distances.squared_euclidean(a, a if z is x else z[:, :first])
        if not len(self.reach):
            return [squares]
        unroll = 8 if squares.size > _LARGE else 1
        return [squares, jax.lax.scan(add, jnp.zeros_like(squares), last, unroll=unroll)[0]]

    def _blend(self, found: list[Gram]) -> Gram:
        parts = (
            weight * jnp.exp(-sum(each * gamma[index] for index, each in enumerate(found)))
            for weight, gamma in zip(self.weights, self.gamma, strict=True)
        )
        return sum(parts, jnp.zeros_like(found[0]))

    def gram(self, x: Array, z: Array) -> Gram:
        return self._blend(self._distances(x, z))

    def diag(self, x: Array) -> Diagonal:
        return jnp.full(len(x), self.weights.sum(), x.dtype)

    def prepare(self, x: Array) -> Callable[[Any], Gram]:
        found = self._distances(x, x)
        return lambda kernel: kernel._blend(found)

    @property
    def stationary(self) -> bool:
        return True


def views(x: Float[Array, "n d"], knots: Float[Array, "knots d"]) -> Float[Array, "3 n d"]:
    """Standardised cells as ranks among the `knots`, as their arcsinh, and softly clipped."""
    ramps = (x[:, None] - knots) / (jnp.asarray(jnp.gradient(knots, axis=0)) + 1e-5)
    return jnp.stack(
        [1.7 * jnp.clip(ramps, -1, 1).mean(axis=1), jnp.arcsinh(x), 6 * jnp.tanh(x / 6)]
    )


class OnViews(OnFeatures):
    """A kernel on one or two weighted sums of each column's `views`, side by side.

    The first sum is then moved by `shear` within the span of the `directions`.
    """

    knots: Float[Array, "knots d"] = optimize.field(optimize.Frozen)
    weights: Float[Array, "sums 3 d"] = optimize.field(optimize.Frozen)
    directions: Float[Array, "d r"] = optimize.field(optimize.Frozen)
    shear: Float[Array, "r r"] = optimize.field(optimize.Frozen)
    kernel: Kernel

    def features(self, x: Float[Array, "n d"]) -> Float[Array, "n features"]:
        return map_chunks(self._features, x, chunk_size(self.knots.size))

    def _features(self, x: Array) -> Array:
        first, *others = (self.weights[:, :, None] * views(x, self.knots)).sum(axis=1)
        moved = matmul(matmul(matmul(first, self.directions), self.shear), self.directions.T)
        return jnp.hstack([first + moved, *others])
