"""Kernels made by changing another kernel's feature space."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfew import optimize
from jaxfew.kernels.base import Diagonal, Exponential, Gram, Inputs, Kernel
from jaxfew.kernels.distances import clamped


class Transformed(Kernel):
    kernel: Kernel

    @property
    def parts(self) -> tuple[Kernel, ...]:
        return (self.kernel,)


class Normalised(Transformed):
    """The kernel k(x, z) / sqrt(k(x, x) k(z, z)). A row with k(x, x) = 0 is like no other."""

    def gram(self, x: Inputs, z: Inputs) -> Gram:
        def inverse_length(rows: Inputs) -> Diagonal:
            squares = self.kernel.diag(rows)
            return jax.lax.rsqrt(jnp.where(squares == 0, 1, squares))

        gram = inverse_length(x)[:, None] * self.kernel.gram(x, z) * inverse_length(z)
        return jnp.where(jnp.eye(len(gram), dtype=bool), 1 + 0 * gram, gram) if z is x else gram

    def diag(self, x: Inputs) -> Diagonal:
        return 1 + 0 * self.kernel.diag(x)

    @property
    def constant_diagonal(self) -> bool:
        return True


class Centred(Transformed):
    """The kernel after subtracting the mean of the `reference` rows in feature space."""

    reference: Inputs = optimize.field(optimize.Frozen)

    def _offset(self, x: Inputs) -> Diagonal:
        overall = self.kernel.gram(self.reference, self.reference).mean()
        return self.kernel.gram(self.reference, x).mean(axis=0) - overall / 2

    def gram(self, x: Inputs, z: Inputs) -> Gram:
        return self.kernel.gram(x, z) - self._offset(x)[:, None] - self._offset(z)

    def diag(self, x: Inputs) -> Diagonal:
        return self.kernel.diag(x) - 2 * self._offset(x)


class GeneralisedRBF(Transformed, Exponential):
    """The kernel exp(-gamma (k(x, x) - 2 k(x, z) + k(z, z))), which gives any k a width."""

    gamma: Float[Array, ""] = optimize.field(optimize.Positive, default=1.0)
    linear_in_gamma = True

    def distance(self, x: Inputs, z: Inputs) -> Gram:
        gram = self.kernel.gram(x, z)
        if z is x:
            squares = jnp.diagonal(gram)[:, None] + jnp.diagonal(gram) - 2 * gram
        else:
            squares = self.kernel.diag(x)[:, None] + self.kernel.diag(z) - 2 * gram
        return clamped(squares) * self.gamma.astype(gram.dtype)

    def diag(self, x: Inputs) -> Diagonal:
        return 1 + 0 * self.kernel.diag(x)
