"""The noise of a robust regression, and intervals from its leave-one-out residuals.

As in `scaling`, JAX and NumPy arrays are both accepted.
"""

import dataclasses
from typing import Any

import jax
from jaxtyping import Bool, Float

from jaxfew.scaling import PerColumn, product

PerRow = Float[Any, " n"]
Empty = Bool[Any, "n d"]

_STRAY = 6.0  # Times the residual that four fifths stay below. For normal noise, 7.7 deviations.
_TAIL_FREEDOM, _GROWTH_RIDGE = 5.0, 3.0


# Not an Equinox module, since calling a method of one takes longer than this arithmetic does.
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class RowNoise:
    """The noise variance of each row, for targets on a unit scale."""

    level: Float[Any, ""]
    gaps: PerColumn
    """What an empty cell adds, in each column."""
    tolerance: Float[Any, ""]
    """The squared residual, in variances, at which a target is halfway to being ignored."""
    growth: Float[Any, ""] | float = 0.0
    """How the log deviation changes with the prediction: large values are often less exact."""

    def __call__(self, empty: Empty) -> PerRow:
        return self.level + product(empty.astype(self.gaps.dtype), self.gaps)

    def of_examples(
        self, y: PerRow, empty: Empty, mean: PerRow, variance: PerRow, doubted: Any = True
    ) -> PerRow:
        """The noise of training rows with these left-out moments.

        A target that the others contradict gets up to its squared error more, which mutes it.
        """
        usual, squares = self(empty), (y - mean) ** 2
        share = 1 / (1 + (self.tolerance / (squares / (variance + usual) + 1e-2)) ** 1.5)
        return usual + doubted * share * squares

    def deviation(self, empty: Empty, mean: PerRow, variance: PerRow) -> PerRow:
        """Return the standard deviation of a new target, given the latent moments."""
        xp = mean.__array_namespace__()
        return xp.sqrt(variance + self(empty)) * xp.exp(self.growth * xp.tanh(mean / 2))

    def calibrated(
        self, y: PerRow, empty: Empty, mean: PerRow, variance: PerRow, mask: Any = True
    ) -> tuple["RowNoise", PerRow]:
        """With the `growth` that these left-out moments show, and their errors in deviations."""
        xp, errors = y.__array_namespace__(), abs(y - mean)
        scores = errors / self.deviation(empty, mean, variance)
        counted = (mask & ~strays(scores, mask)).astype(y.dtype)
        shares, height = counted / counted.sum(), xp.tanh(mean / 2)
        height = (height - product(shares, height)) * counted
        relative = xp.minimum(scores / (product(shares, scores) + 1e-9), 4)
        growth = product(height, relative) / (product(height, height) + _GROWTH_RIDGE)
        found = dataclasses.replace(self, growth=growth)
        return found, errors / found.deviation(empty, mean, variance)


def _quantile(scores: PerRow, counted: Bool[Any, " n"], share: Any) -> Any:
    """The value below which a new score falls with this probability, or else the greatest."""
    xp = scores.__array_namespace__()
    count = counted.sum()
    ordered = xp.concat([xp.zeros_like(scores[:1]), xp.sort(xp.where(counted, scores, xp.inf))])
    place = xp.minimum(share * (count + 1), count)
    below = xp.floor(place).astype(int)
    return ordered[below] + (place - below) * (ordered[xp.ceil(place).astype(int)] - ordered[below])


def strays(scores: PerRow, mask: Any = True) -> Bool[Any, " n"]:
    """Return which absolute standardised residuals lie far beyond the rest, as typing errors do."""
    xp = scores.__array_namespace__()
    counted = mask & xp.ones(len(scores), bool)
    return counted & (scores > _STRAY * xp.maximum(_quantile(scores, counted, 0.8), 0.5))


def half_width(scores: PerRow, coverage: Any, mask: Any = True) -> Any:
    """Return how many predicted deviations to each side hold the share `coverage` of targets.

    It is the conformal quantile of the absolute standardised left-out residuals, without the
    `strays`. Beyond n / (n + 1), where they say nothing, it follows a power-law tail.

    Examples:
        >>> import jax.numpy as jnp
        >>> round(float(half_width(jnp.arange(1.0, 20.0), 0.9)), 3)
        18.0
    """
    xp = scores.__array_namespace__()
    counted = mask & ~strays(scores, mask)
    rarity = 1 / ((1 - coverage) * (counted.sum() + 1))
    return _quantile(scores, counted, coverage) * xp.maximum(rarity, 1) ** (1 / _TAIL_FREEDOM)
