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
_BLUNT = 0.03  # Without it, the root would magnify the rounding errors of small distances.


class Views(NamedTuple):
    """Rows as the kernel's parts see them."""

    plain: Table
    ranked: Table
    waves: Float[Any, "n waves d"]

    @classmethod
    def of(cls, x: Table, knots: Float[Any, "k d"], reach: Any = 1.0) -> "Views":
        xp = x.__array_namespace__()
        inside = xp.clip(x, knots[0], knots[-1])
        # A soft step for each interval between quantiles adds up to a smooth rank.
        middles, widths = (knots[1:] + knots[:-1]) / 2, knots[1:] - knots[:-1] + 0.01
        rank = xp.tanh((inside[:, None] - middles) / widths).mean(axis=1)
        orders = xp.arange(1, _WAVES + 1, dtype=x.dtype)[:, None]
        waves = xp.cos((rank[:, None] + 1) * (orders * (math.pi / 2))) / orders
        return cls(inside + reach * xp.arcsinh((x - inside) / reach), 3**0.5 * rank, waves)


class RegressionKernel(Kernel):
    """The sum of a constant, a linear, an additive and two stationary kernels, on z-scores.

    The additive part is a short cosine series in each column's rank. The stationary parts, one
    Gaussian and one exponential, share a distance in which each column has its own width.
    """

    gamma: PerColumn = optimize.field(optimize.Positive, converter=None)
    linear: PerColumn = optimize.field(optimize.Positive, converter=None)
    additive: PerColumn = optimize.field(optimize.Positive, converter=None)
    warp: PerColumn = optimize.field(optimize.Unit, converter=None)
    """How far the distance uses a column's ranks in place of its values."""
    smooth: Float[Any, ""] = optimize.field(optimize.Positive, converter=None)
    rough: Float[Any, ""] = optimize.field(optimize.Positive, converter=None)
    reach: PerColumn = optimize.field(optimize.Frozen)
    """This far beyond the training range, a column's values start to count logarithmically."""
    knots: Float[Any, "k d"] = optimize.field(optimize.Frozen)
    """Evenly spaced quantiles of the training rows, from the least to the greatest."""

    def gram(self, x: Table, z: Table) -> Gram:
        own = self.views(x)
        return self.between(own, own if z is x else self.views(z))[0]

    def diag(self, x: Table) -> Diagonal:
        return self.variance(self.views(x))

    def views(self, x: Table | Views) -> Views:
        """The kernel takes these in place of rows, which saves computing them again."""
        return x if isinstance(x, Views) else Views.of(x, self.knots, self.reach)

    def variance(self, rows: Views) -> Diagonal:
        return 1 + self.smooth + self.rough + (self._features(rows) ** 2).sum(axis=1)

    @property
    def sensitivity(self) -> PerColumn:
        """Roughly the prior variance of the change that a unit step in each column makes."""
        return self.gamma * (self.smooth + self.rough) + self.linear + self.additive

    def between(self, left: Views, right: Views) -> tuple[Gram, Gram, Gram, Gram]:
        """The Gram matrix, its smooth and its rough part, and the distances."""
        xp = left.plain.__array_namespace__()
        a, b = (self._warped(each) * xp.sqrt(self.gamma) for each in (left, right))
        squares = (a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - product(2 * a, b.T)
        distances = xp.sqrt(xp.maximum(squares, 0) + _BLUNT**2)
        smooth, rough = xp.exp(-squares / 2) * self.smooth, xp.exp(_BLUNT - distances) * self.rough
        flat = product(self._features(left), self._features(right).T)
        return flat + smooth + rough + 1, smooth, rough, distances

    def with_derivatives(self, rows: Views) -> tuple[Gram, Callable[[Gram, Any], tuple[Any, Any]]]:
        """The Gram matrix K, and a function of a symmetric matrix A and a vector w.

        For each parameter's derivative D of K, that gives the trace of A D, and D w. Their order is
        log gamma, log linear, log additive and logit warp, each for all columns, and then log
        smooth and log rough. Automatic differentiation would need a pass over K for each.
        """
        xp = rows.plain.__array_namespace__()
        gram, smooth, rough, distances = self.between(rows, rows)
        decay, place = -(smooth + rough / distances) / 2, self._warped(rows)
        shift = 2 * (rows.ranked - rows.plain) * self.warp * (1 - self.warp)
        basis = xp.concat([rows.plain[:, None], rows.waves], axis=1)
        flat = basis.reshape(len(basis), -1)

        def contract(weights: Any, pulled: Any) -> Any:
            """The row sums of `weights` times each D. `pulled` is `weights @ flat`."""
            along = weights * decay
            sums = product(along, xp.concat([place, shift, place * place, place * shift], axis=1))
            by_place, by_shift, by_square, by_both = xp.split(sums, 4, axis=1)
            gaps = place * along.sum(axis=1)[:, None] - by_place
            widths = place * (gaps - by_place) + by_square
            warps = shift * gaps - place * by_shift + by_both
            terms = basis * pulled.reshape(-1, *basis.shape[1:])
            curves = terms[:, 0] * self.linear, terms[:, 1:].sum(axis=1) * self.additive
            sizes = [(weights * each).sum(axis=1)[:, None] for each in (smooth, rough)]
            return xp.concat([widths * self.gamma, *curves, warps * self.gamma, *sizes], axis=1)

        def derivatives(matrix: Gram, vector: Any) -> tuple[Any, Any]:
            traces = contract(matrix, product(matrix, flat)).sum(axis=0)
            return traces, contract(vector, product(vector, flat))

        return gram, derivatives

    def _warped(self, rows: Views) -> Table:
        return rows.plain + self.warp * (rows.ranked - rows.plain)

    def _features(self, rows: Views) -> Any:
        xp = rows.plain.__array_namespace__()
        waves = (rows.waves * xp.sqrt(self.additive)).reshape(len(rows.plain), -1)
        return xp.concat([rows.plain * xp.sqrt(self.linear), waves], axis=1)
