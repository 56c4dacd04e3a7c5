"""Kernels of the inner product."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfew import optimize
from jaxfew.kernels.base import Diagonal, Gram, Kernel, as_matrices, as_matrix
from jaxfew.linalg import matmul


class Linear(Kernel):
    """The linear kernel, k(x, z) = x . z."""

    def gram(self, x: Array, z: Array) -> Gram:
        x, z = as_matrices(x, z)
        return matmul(x, z.T)

    def diag(self, x: Array) -> Diagonal:
        return jnp.sum(as_matrix(x) ** 2, axis=1)


class Polynomial(Kernel):
    """The polynomial kernel, k(x, z) = (gamma x . z + offset)^degree."""

    degree: int = eqx.field(static=True, default=2)
    gamma: Float[Array, ""] = optimize.field(optimize.Positive, default=1.0)
    offset: Float[Array, ""] = optimize.field(optimize.NonNegative, default=1.0)

    def __check_init__(self) -> None:
        if self.degree != int(self.degree) or self.degree < 1:
            raise ValueError(f"degree must be a whole number from 1, not {self.degree}")

    def _raise(self, products: Array) -> Array:
        gamma, offset = self.gamma.astype(products.dtype), self.offset.astype(products.dtype)
        return (gamma * products + offset) ** int(self.degree)

    def gram(self, x: Array, z: Array) -> Gram:
        return self._raise(Linear().gram(x, z))

    def diag(self, x: Array) -> Diagonal:
        return self._raise(Linear().diag(x))
