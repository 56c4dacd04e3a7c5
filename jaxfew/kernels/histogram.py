"""Kernels for histograms. A row with a negative bin gives NaN."""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfew import optimize
from jaxfew.kernels.base import Diagonal, Exponential, Gram, Kernel, as_matrices, as_matrix
from jaxfew.kernels.distances import sum_over_features


def _invalid(x: Float[Array, "n d"]) -> Diagonal:
    """NaN for rows that are not histograms, and otherwise 0."""
    valid = (x.min(axis=1) >= 0) & jnp.isfinite(x.sum(axis=1))
    return jnp.where(valid, 0, jnp.nan).astype(x.dtype)


def _sum_over_bins(term: Callable[[Array, Array], Array], x: Array, z: Array) -> Gram:
    x, z = as_matrices(x, z)
    return sum_over_features(term, x, z) + _invalid(x)[:, None] + _invalid(z)


def _over_total(numerator: Array, a: Array, b: Array) -> Array:
    """numerator / (a + b), with a finite value and gradient where both bins are empty."""
    total = a + b
    return numerator / jnp.where(total > 1e3 * jnp.finfo(total.dtype).tiny ** 0.5, total, 1)


class Histogram(Kernel):
    def histogram_columns(self, columns: tuple[int, ...]) -> set[int]:
        return set(columns)


class Additive(Histogram):
    """A sum over bins with k(x, x) = sum x."""

    def diag(self, x: Array) -> Diagonal:
        x = as_matrix(x)
        return x.sum(axis=1) + _invalid(x)


class Intersection(Additive):
    """The histogram intersection kernel, k(x, z) = sum_j min(x_j, z_j) (2.43).

    Examples:
        >>> Intersection()(jnp.array([[1.0, 3.0], [2.0, 0.0]])).tolist()
        [[4.0, 1.0], [1.0, 2.0]]
    """

    def gram(self, x: Array, z: Array) -> Gram:
        # `minimum` is nearly twice as slow, since it checks each term for NaN.
        return _sum_over_bins(lambda a, b: jnp.where(a < b, a, b), x, z)


class ChiSquared(Additive):
    """The additive chi-squared kernel, k(x, z) = sum_j 2 x_j z_j / (x_j + z_j)."""

    def gram(self, x: Array, z: Array) -> Gram:
        return 2 * _sum_over_bins(lambda a, b: _over_total(a * b, a, b), x, z)


class ExpChi2(Histogram, Exponential):
    """The kernel k(x, z) = exp(-gamma sum_j (x_j - z_j)^2 / (x_j + z_j)) for histograms (2.42)."""

    gamma: Float[Array, ""] = optimize.field(optimize.Positive, default=1.0)
    linear_in_gamma = True

    def distance(self, x: Array, z: Array) -> Gram:
        total = _sum_over_bins(lambda a, b: _over_total((a - b) ** 2, a, b), x, z)
        return total * self.gamma.astype(total.dtype)
