"""A Gaussian kernel whose few parameters adapt its metric to the data."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfew import optimize, scaling
from jaxfew.kernels import distances
from jaxfew.kernels.base import Exponential, Gram, as_matrices
from jaxfew.linalg import matmul

_RIDGE = 0.1  # Of the mean variance. Fainter directions are all treated alike.


class AdaptiveGaussian(Exponential):
    """A Gaussian kernel that weighs each principal direction by its variance to a power.

    A positive `power` plays down faint directions, which in images are mostly noise, and
    a negative one whitens. Columns may have `weights` too. Distances are in units of the
    typical one, so `gamma` keeps its meaning whatever the others do.
    """

    gamma: Float[Array, ""] = optimize.field(optimize.Positive)
    power: Float[Array, ""] = optimize.field(optimize.ranges.Range)
    weights: Float[Array, " d"] | None = optimize.field(optimize.Positive, converter=None)
    directions: Float[Array, "d r"] = optimize.field(optimize.Frozen)
    variances: Float[Array, " r"] = optimize.field(optimize.Frozen)

    @classmethod
    def design(
        cls,
        x: Float[Array, "n d"],
        gamma: float = 1.5,
        power: float = 0.0,
        weigh_columns: bool = False,
        rank: int = 64,
    ) -> "AdaptiveGaussian":
        """The kernel on the principal directions of JAX or NumPy rows."""
        xp = x.__array_namespace__()
        directions, variances, rest = scaling.principal_directions(x, rank)
        weights = xp.ones(x.shape[1], x.dtype) if weigh_columns else None
        return cls(gamma, power, weights, directions, xp.concat([variances, rest[None]]))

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
