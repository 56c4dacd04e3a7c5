"""The fast path: one factorisation of the target serves every support task and rho.

With A = K_tt + noise, L L^T = K_ss + noise and C = K_ts L^-T, everything follows from
(I - rho^2 C^T A^-1 C)^-1, which is written as B diag(w) B^T for a basis B.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxfew import gp, linalg
from jaxfew.batching import fill_masked
from jaxfew.gp.posterior import as_mask
from jaxfew.kernels.base import Inputs, Kernel
from jaxfew.linalg import matmul
from jaxfew.transfer.tasks import flatten_tasks, support_defaults

Scalar = Float[Array, ""]
PerRow = Float[Array, " n"]


class Grams(NamedTuple):
    """The only blocks that transfer needs. Support tasks are never compared."""

    target: Float[Array, "n n"]
    cross: Float[Array, "tasks n m"]
    support: Float[Array, "tasks m m"]


class Labels(NamedTuple):
    y: PerRow
    mask: Bool[Array, " n"]
    y_support: Float[Array, "tasks m"]
    support_mask: Bool[Array, "tasks m"]
    mean: Scalar
    """The prior mean of every task."""

    @property
    def one_class(self) -> Bool[Array, ""]:
        """Whether the target has no background."""
        return ~jnp.any(self.mask & (self.y <= 0))


def grams_of(
    kernel: Kernel, x: Inputs, x_support: Inputs, mask: Array | None, support_mask: Array | None
) -> tuple[Grams, Inputs, Inputs]:
    """The Gram blocks, and the rows with their padding made harmless."""
    _, support_mask = support_defaults(x_support, None, support_mask)
    x, flat = fill_masked(x, mask), fill_masked(flatten_tasks(x_support), support_mask.ravel())
    x_support = jax.tree.map(lambda new, old: new.reshape(old.shape), flat, x_support)
    cross = kernel.gram(x, flat).reshape(-1, *support_mask.shape).swapaxes(0, 1)
    own = jax.vmap(lambda rows: kernel.gram(rows, rows))(x_support)
    return Grams(kernel.gram(x, x), cross, own), x, x_support


def labels_of(
    grams: Grams,
    y: Array,
    y_support: Array | None,
    mask: Array | None,
    support_mask: Array | None,
    mean: Array | float,
) -> Labels:
    y_support, support_mask = support_defaults(grams.support, y_support, support_mask)
    mask, dtype = as_mask(mask, len(y)), grams.target.dtype
    y, y_support = jnp.where(mask, y, 0).astype(dtype), y_support.astype(dtype)
    return Labels(y, mask, y_support, support_mask, jnp.asarray(mean, dtype))


def shared_rows(grams: Grams, labels: Labels) -> Bool[Array, "tasks m"]:
    """The support rows that the kernel cannot tell from a row of the target."""
    sizes = (
        jnp.diagonal(grams.target)[:, None] + jnp.diagonal(grams.support, axis1=1, axis2=2)[:, None]
    )
    same = sizes - 2 * grams.cross <= 32 * jnp.finfo(sizes.dtype).eps * sizes
    return jnp.any(same & labels.mask[:, None], axis=1) & labels.support_mask


class LeftOut(NamedTuple):
    """Equation 3.37 on the target's rows. The variance includes the noise."""

    mean: PerRow
    variance: PerRow
    log_evidence_gain: Scalar
    """log p(y | the support's labels, rho) - log p(y)."""


class Target(NamedTuple):
    posterior: gp.Posterior
    y: PerRow
    """The labels less the prior `mean`."""
    mean: Scalar
    inverse: Float[Array, "n n"]
    inverse_diagonal: PerRow

    @classmethod
    def of(cls, grams: Grams, labels: Labels, noise: Array | float) -> Target:
        y = jnp.where(labels.mask, labels.y - labels.mean, 0)
        posterior = gp.regress_gram(grams.target, y, noise, mask=labels.mask)
        inverse = linalg.lower_gram(posterior._whitener)
        return cls(
            posterior, y, labels.mean, inverse, jnp.where(labels.mask, jnp.diagonal(inverse), 1)
        )

    def alone(self) -> LeftOut:
        mean = self.mean + self.y - self.posterior._weights / self.inverse_diagonal
        return LeftOut(mean, 1 / self.inverse_diagonal, jnp.zeros((), mean.dtype))


class Coupling(NamedTuple):
    """One support task, as the target sees it."""

    influence: Float[Array, "n m"]
    """A^-1 C B."""
    projection: Float[Array, "m m"]
    """B^T L^-1."""
    eigenvalues: Float[Array, " m"]
    support_labels: Float[Array, " m"]
    """B^T L^-1 y_s."""
    target_labels: Float[Array, " m"]
    """(A^-1 C B)^T y."""
    support_mean: PerRow
    """What the support alone predicts at the target's rows."""
    log_determinant: Scalar

    def gains(self, rho: Scalar) -> Float[Array, " m"]:
        """w."""
        return 1 / jnp.maximum(1 - rho**2 * self.eigenvalues, jnp.finfo(self.eigenvalues.dtype).eps)

    def coefficients(self, rho: Scalar) -> Float[Array, " m"]:
        return rho * self.gains(rho) * (self.support_labels - rho * self.target_labels)

    def left_out(self, target: Target, rho: Scalar) -> LeftOut:
        gains, alone = self.gains(rho), target.posterior._weights
        weights = alone - matmul(self.influence, self.coefficients(rho))
        diagonal = target.inverse_diagonal + matmul(self.influence**2, rho**2 * gains)
        fit = jnp.sum((target.y - rho * self.support_mean) * weights - target.y * alone)
        gain = 0.5 * (jnp.sum(jnp.log(gains)) - self.log_determinant - fit)
        return LeftOut(target.mean + target.y - weights / diagonal, 1 / diagonal, gain)


def couple(
    target: Target, grams: Grams, labels: Labels, noise: Array | float, rho: Array | None = None
) -> Coupling:
    """Each support task's coupling, stacked.

    Without `rho`, B holds eigenvectors, and any rho then costs O(n m). Their derivatives
    blow up where eigenvalues repeat, so for gradients in the kernel pass each task's
    `rho`: B then comes from a Cholesky factor, and holds for that rho alone.
    """

    def one(cross: Array, own: Array, y: Array, mask: Array, rho: Array | None) -> Coupling:
        y = jnp.where(mask, y - labels.mean, 0)
        whitener = gp.regress_gram(own, y, noise, mask=mask)._whitener
        whitened = matmul(jnp.where(labels.mask[:, None] & mask, cross, 0), whitener.T)
        solved, whitened_labels = matmul(target.inverse, whitened), matmul(whitener, y)
        overlap = matmul(whitened.T, solved)
        if rho is None:
            eigenvalues, basis = jnp.linalg.eigh(overlap)
            log_determinant = jnp.zeros((), overlap.dtype)
        else:
            remainder = linalg.add_diagonal(-(rho**2) * (overlap + overlap.T) / 2, 1.0)
            factored = linalg.solve(remainder, jnp.zeros_like(y)[:, None])
            eigenvalues, basis = jnp.zeros_like(y), factored.whitener.T
            log_determinant = -2 * factored.log_density
        influence = matmul(solved, basis)
        return Coupling(
            influence,
            matmul(basis.T, whitener),
            eigenvalues,
            matmul(whitened_labels, basis),
            matmul(target.y, influence),
            matmul(whitened, whitened_labels),
            log_determinant,
        )

    return jax.vmap(one)(grams.cross, grams.support, labels.y_support, labels.support_mask, rho)
