"""Losses that judge a support task and its rho by the target's left-out rows (5.3.3)."""

from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxfew import metrics
from jaxfew.gp.posterior import masked_mean
from jaxfew.transfer.coupling import LeftOut, PerRow, Scalar

_SHARPNESS = 3.0

Rows = Bool[Array, " n"]
Criterion = Literal[
    "pairwise", "average_precision", "auc", "log_probability", "squashed", "conditional"
]


@jax.custom_jvp
def _pairs(scores: PerRow, positive: Rows, negative: Rows) -> tuple[Scalar, PerRow]:
    """The loss and its gradient, in one pass per positive, since those are few."""
    share = negative / jnp.maximum(positive.sum() * negative.sum(), 1).astype(scores.dtype)
    rows = jnp.nonzero(positive, size=len(positive))[0]

    def add(index: Array, totals: tuple[Scalar, PerRow]) -> tuple[Scalar, PerRow]:
        gaps = scores - scores[rows[index]]
        slopes = share * jax.nn.sigmoid(gaps)
        slopes -= jnp.where(jnp.arange(len(scores)) == rows[index], slopes.sum(), 0)
        return totals[0] + jnp.sum(share * jax.nn.softplus(gaps)), totals[1] + slopes

    return jax.lax.fori_loop(0, positive.sum(), add, (0 * scores[0], 0 * scores))


@_pairs.defjvp
def _pairs_jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
    """Only a second derivative pays for the matrix of all pairs."""
    (scores, positive, negative), moved = primals, tangents[0]
    loss, gradient = _pairs(*primals)
    chance, pairs = jax.nn.sigmoid(scores - scores[:, None]), positive[:, None] & negative
    bends = pairs * chance * (1 - chance) / jnp.maximum(pairs.sum(), 1).astype(scores.dtype)
    changes = bends * (moved - moved[:, None])
    return (loss, gradient), (jnp.sum(gradient * moved), changes.sum(0) - changes.sum(1))


def pairwise(left_out: LeftOut, y: PerRow, mask: Rows) -> Scalar:
    """The logistic loss over pairs of a positive and a negative: a smooth 1 - AUC."""
    return _pairs(_SHARPNESS * left_out.mean, mask & (y > 0), mask & (y <= 0))[0]


def average_precision(left_out: LeftOut, y: PerRow, mask: Rows) -> Scalar:
    return 1 - metrics.average_precision(y, left_out.mean, mask)


def auc(left_out: LeftOut, y: PerRow, mask: Rows) -> Scalar:
    return 1 - metrics.roc_auc(y, left_out.mean, mask)


def log_probability(left_out: LeftOut, y: PerRow, mask: Rows) -> Scalar:
    """Minus equation 3.36, averaged."""
    mean, variance, _ = left_out
    return 0.5 * masked_mean(jnp.log(2 * jnp.pi * variance) + (y - mean) ** 2 / variance, mask)


def balanced_mean(values: PerRow, y: PerRow, mask: Rows) -> Scalar:
    """With the weights of equation 3.44."""
    return (masked_mean(values, mask & (y > 0)) + masked_mean(values, mask & (y <= 0))) / 2


def squashed(left_out: LeftOut, y: PerRow, mask: Rows) -> Scalar:
    """The weighted error of equation 3.43, with the sign that makes it fall with the margin."""
    return balanced_mean(jax.nn.sigmoid(10 * (1 - y * left_out.mean)), y, mask)


def conditional(left_out: LeftOut, y: PerRow, mask: Rows) -> Scalar:
    """Minus the log likelihood of the target given the support, less that of learning alone."""
    return -left_out.log_evidence_gain


_BY_NAME = {
    each.__name__: each
    for each in (pairwise, average_precision, auc, log_probability, squashed, conditional)
}
STEPWISE = ("average_precision", "auc")


def by_name(criterion: Criterion) -> Callable[[LeftOut, PerRow, Rows], Scalar]:
    if criterion not in _BY_NAME:
        raise ValueError(f"criterion must be one of {', '.join(_BY_NAME)}, not {criterion!r}")
    return _BY_NAME[criterion]
