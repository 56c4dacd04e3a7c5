"""The regressor's kernel: trends, a curve for each column, and interactions between columns.

As in `scaling`, JAX and NumPy arrays are both accepted, so designing it compiles nothing.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from jaxtyping import Float

from jaxfew import optimize
from jaxfew.kernels.base import Diagonal, Gram, Kernel
from jaxfew.scaling import PerColumn, Table, product

_WAVES = 6


class Views(NamedTuple):
    """Rows as the kernel's parts see them."""

    plain: Table
    ranked: Table
    basis: Float[Any, "n functions"]
    """The plain values, and then each wave for all columns."""

    @classmethod
    def of(cls, x: Table, knots: Float[Any, "k d"], reach: Any = 1.0) -> Views:
        xp = x.__array_namespace__()
        inside = xp.clip(x, knots[0], knots[-1])
        # A soft step for each interval between quantiles adds up to a smooth rank.
        middles, widths = (knots[1:] + knots[:-1]) / 2, knots[1:] - knots[:-1] + 0.01
        rank = xp.tanh((inside[:, None] - middles) / widths).mean(axis=1)
        orders = xp.arange(1, _WAVES + 1, dtype=x.dtype)[:, None]
        waves = xp.cos((rank[:, None] + 1) * (orders * (math.pi / 2))) / orders
        plain = inside + reach * xp.arcsinh((x - inside) / reach)
        return cls(plain, 3**0.5 * rank, xp.concat([plain, waves.reshape(len(x), -1)], axis=1))


class RegressionKernel(Kernel):
    """The sum of a constant, a linear, an additive and two rational quadratic kernels, on z-scores.

    The additive part is a short cosine series in each column's rank. One rational quadratic
    measures distances between values and the other between ranks, each with a width per column.
    """

    gammas: Float[Any, "2 d"] = optimize.field(optimize.Positive, converter=None)
    sizes: Float[Any, " 2"] = optimize.field(optimize.Positive, converter=None)
    """The variances of the rational quadratic kernels."""
    linear: PerColumn = optimize.field(optimize.Positive, converter=None)
    additive: PerColumn = optimize.field(optimize.Positive, converter=None)
    reach: PerColumn = optimize.field(optimize.Frozen)
    """This far beyond the training range, a column's values start to count logarithmically."""
    knots: Float[Any, "k d"] = optimize.field(optimize.Frozen)
    """Evenly spaced quantiles of the training rows, from the least to the greatest."""

    def views(self, x: Table | Views) -> Views:
        """The kernel takes these in place of rows, which saves computing them again."""
        return x if isinstance(x, Views) else Views.of(x, self.knots, self.reach)

    def gram(self, x: Table | Views, z: Table | Views) -> Gram:
        return self._parts(self.views(x), self.views(z))[0]

    def diag(self, x: Table | Views) -> Diagonal:
        return 1 + self.sizes.sum() + ((self.views(x).basis ** 2) * self._variances).sum(axis=1)

    @property
    def sensitivity(self) -> PerColumn:
        """Roughly the prior variance of the change that a unit step in each column makes."""
        return product(self.sizes, self.gammas) + self.linear + self.additive

    def doubt_beyond(self, x: Table) -> Diagonal:
        """The variance of a trend over the distance that flattening hides from the kernel."""
        return product((x - self.views(x).plain) ** 2, self.sensitivity)

    def with_derivatives(self, rows: Views) -> tuple[Gram, Callable[[Gram, Any], tuple[Any, Any]]]:
        """The Gram matrix K, and a function of a symmetric matrix A and a vector w.

        For the derivative D of K by each parameter's logarithm, that gives the trace of A D, and
        D w as a column. The order is `gammas`, `linear`, `additive`, `sizes`. Automatic
        differentiation would need a pass over K for each parameter.
        """
        xp = rows.plain.__array_namespace__()
        gram, similarities = self._parts(rows, rows)

        def row_sums(weights: Any) -> Any:
            """Of `weights` times each D."""
            widths, sizes = [], []
            for x, near, gamma, size in zip(
                rows[:2], similarities, self.gammas, self.sizes, strict=True
            ):
                slopes = (weighted := weights * near) * near
                squares = x * (x * slopes.sum(axis=1)[:, None] - 2 * product(slopes, x))
                widths.append((squares + product(slopes, x * x)) * gamma * (-size / 2))
                sizes.append(weighted.sum(axis=1)[:, None] * size)
            terms = rows.basis * product(weights, rows.basis) * self._variances
            terms = terms.reshape(len(terms), 1 + _WAVES, -1)
            return xp.concat([*widths, terms[:, 0], terms[:, 1:].sum(axis=1), *sizes], axis=1)

        return gram, lambda matrix, vector: (row_sums(matrix).sum(axis=0), row_sums(vector))

    @property
    def _variances(self) -> Any:
        """Of the weight on each function of `Views.basis`."""
        return self.linear.__array_namespace__().concat([self.linear, *[self.additive] * _WAVES])

    def _parts(self, left: Views, right: Views) -> tuple[Gram, list[Gram]]:
        """The Gram matrix, and the two rational quadratic kernels without their sizes."""
        gram, similarities = product(left.basis, (right.basis * self._variances).T) + 1, []
        for x, z, gamma, size in zip(left[:2], right[:2], self.gammas, self.sizes, strict=True):
            halves = (product(x * x, gamma) / 2 + 1)[:, None] + product(z * z, gamma) / 2
            similarities.append(1 / (halves - product(x, (z * gamma).T)).clip(0.5))
            gram = gram + size * similarities[-1]
        return gram, similarities
