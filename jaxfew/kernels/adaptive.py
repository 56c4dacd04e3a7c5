"""A Gaussian kernel whose few parameters adapt its metric to the data."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfew import optimize, scaling
from jaxfew.kernels import distances
from jaxfew.kernels.base import Exponential, Gram, as_matrices
from jaxfew.linalg import matmul

_RANK = 64
_RIDGE = 0.1  # Of the mean variance. Fainter directions are all treated alike.


class AdaptiveGaussian(Exponential):
    """A Gaussian kernel that weighs each principal direction by its variance to a power.

    A positive `power` plays down faint directions, which in images are mostly noise, and
    a negative one whitens. Columns may have `weights` too. Distances are in units of the
    typical one, so `gamma` keeps its meaning whatever the others do.
    """

    gamma: Float[Array, ""] = optimize.field(optimize.Positive, converter=None)
    power: Float[Array, ""] = optimize.field(optimize.ranges.Range, converter=None)
    weights: Float[Array, " d"] | None = optimize.field(optimize.Positive, converter=None)
    directions: Float[Array, "d r"] = optimize.field(optimize.Frozen)
    variances: Float[Array, " r+1"] = optimize.field(optimize.Frozen)
    """Along each direction, and last, in total along all the others."""

    @classmethod
    def design(cls, x: Float[Any, "n d"], per_class: float) -> AdaptiveGaussian:
        """A start for tuning, from JAX or NumPy rows with this many examples per class."""
        xp = x.__array_namespace__()
        rows, columns = x.shape
        directions, variances, rest = scaling.principal_directions(x, _RANK)
        # The more alike all distances are, the sharper a kernel must be to tell them apart.
        sample = x[:: -(-rows // 256)] - x.mean(axis=0)
        lengths = xp.sum(sample**2, axis=1)
        squares = lengths[:, None] + lengths - 2 * scaling.product(sample, sample.T)
        squares = xp.where(xp.eye(len(sample), dtype=bool), xp.nan, squares).reshape(-1, 1)
        typical = scaling.mean(squares)[0]
        variation = xp.sqrt(scaling.mean((squares - typical) ** 2)[0]) / xp.maximum(typical, 1e-30)
        gamma = xp.clip(0.15 * min(per_class, 2) / (variation + 1e-6) ** 1.6, 0.3, 3)
        power = xp.asarray(0.15 if columns > 32 else 0, x.dtype)
        weights = xp.ones(columns, x.dtype) if rows >= 5 * columns else None
        return cls(gamma, power, weights, directions, xp.concat([variances, rest[None]]))

    def log_prior(self, tuned: AdaptiveGaussian) -> Float[Array, ""]:
        """Keeps tuning near this kernel, so that few examples cannot overfit it."""
        squares = (jnp.log(tuned.gamma / self.gamma) / 0.6) ** 2
        squares += ((tuned.power - self.power) / 0.22) ** 2
        if tuned.weights is not None:
            squares += jnp.sum((jnp.log(tuned.weights) / 0.3) ** 2)
        return -squares / 2

    def _stretch(self) -> tuple[Array, Array]:
        """The factor on each direction's squared distance, and the typical total."""
        variances, rest = self.variances[:-1], self.variances[-1]
        total = self.variances.sum()
        ridge = _RIDGE * total / len(self.directions) + jnp.finfo(total.dtype).tiny
        others = max(len(self.directions) - len(variances), 1)
        factors = ((variances + ridge) / (rest / others + ridge)) ** self.power
        typical = 2 * (jnp.sum(factors * variances) + rest)
        return factors, jnp.where(typical > 0, typical, 1)

    def distance(self, x: Array, z: Array) -> Gram:
        x, z = as_matrices(x, z)
        factors, typical = self._stretch()

        def features(rows: Array) -> Array:
            rows = rows if self.weights is None else rows * self.weights
            along = matmul(rows, self.directions) * (jnp.sqrt(factors) - 1)
            return rows + matmul(along, self.directions.T)

        a = features(x)
        return distances.squared_euclidean(a, a if z is x else features(z)) * (self.gamma / typical)

    @property
    def stationary(self) -> bool:
        return True
