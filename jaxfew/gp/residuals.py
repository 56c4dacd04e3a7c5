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
_TAIL_FREEDOM = 5.0


# Not an Equinox module, since calling a method of one takes longer than this arithmetic does.
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class RowNoise:
    """The noise variance of each row, for targets on a unit scale."""

    level: Float[Any, ""]
    slope: Float[Any, ""]
    """How its logarithm changes with the prediction: large values are often less exact."""
    floor: Float[Any, ""]
    gaps: PerColumn
    """What an empty cell adds, in each column."""
    tolerance: Float[Any, ""]
    """The squared residual, in variances, from which a target counts as an outlier."""
    distrust: Float[Any, ""]
    """The share of its squared residual that an outlier gets as further noise."""

    def measured(self, mean: PerRow) -> PerRow:
        xp = mean.__array_namespace__()
        return self.level * xp.exp(self.slope * xp.tanh(mean / 2))

    def __call__(self, mean: PerRow, empty: Empty) -> PerRow:
        return self.measured(mean) + self.floor + product(empty.astype(mean.dtype), self.gaps)

    def of_examples(
        self, y: PerRow, empty: Empty, mean: PerRow, variance: PerRow, doubted: Any = True
    ) -> PerRow:
        """The noise of training rows with these left-out moments.

        A target that the others contradict gets more noise, and so has little say.
        """
        usual, squares = self(mean, empty), (y - mean) ** 2
        share = self.distrust / (1 + (self.tolerance / (squares / (variance + usual) + 1e-2)) ** 2)
        return usual + doubted * share * squares

    def scores(self, y: PerRow, empty: Empty, mean: PerRow, variance: PerRow) -> PerRow:
        """The size of each error, in predicted deviations."""
        return abs(y - mean) / (variance + self(mean, empty)) ** 0.5


def _quantile(scores: PerRow, counted: Bool[Any, " n"], share: Any) -> Any:
    """The value below which a new score falls with this probability, or else the greatest."""
    xp = scores.__array_namespace__()
    count = counted.sum()
    ordered = xp.concat([xp.zeros_like(scores[:1]), xp.sort(xp.where(counted, scores, xp.inf))])
    place = xp.minimum(share * (count + 1), count)
    below = xp.floor(place).astype(int)
    return ordered[below] + (place - below) * (ordered[xp.ceil(place).astype(int)] - ordered[below])


def strays(scores: PerRow, mask: Any = True) -> Bool[Any, " n"]:
    """Which absolute standardised residuals are far beyond the rest, as typing errors are."""
    xp = scores.__array_namespace__()
    counted = mask & xp.ones(len(scores), bool)
    return counted & (scores > _STRAY * xp.maximum(_quantile(scores, counted, 0.8), 0.5))


def half_width(scores: PerRow, coverage: Any, mask: Any = True) -> Any:
    """How many predicted deviations to each side hold this share of new targets.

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
