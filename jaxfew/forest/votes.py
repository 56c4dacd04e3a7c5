"""Decisions from a forest's votes. As in `scaling`, JAX and NumPy arrays are both accepted."""

from typing import Any

from jaxtyping import Bool, Float

Votes = Float[Any, "n classes"]
Classes = Bool[Any, " classes"]


def likeliest_supports(likeness: Float[Any, " classes"], candidates: Classes, most: int) -> Classes:
    """The candidates with the most votes on the target's rows, and a third of the best one's."""
    xp, likeness = likeness.__array_namespace__(), likeness * candidates
    ranks = xp.argsort(xp.argsort(-(likeness + candidates), stable=True))
    return candidates & (ranks < most) & (likeness >= likeness.max() / 3)


def even_odds(votes: Votes, is_target: Classes, threshold: float) -> Votes:
    """The probabilities of two classes, rescaled so that they are equal at the threshold."""
    xp = votes.__array_namespace__()
    share = xp.sum(votes * is_target, axis=1, keepdims=True)
    even = min(max(threshold + 1e-6, 0), 1 - 1e-6)
    target, other = share * (1 - even), xp.maximum(1 - share, 0) * even
    return xp.where(is_target, target, other) / (target + other)


def weighted(votes: Votes, counts: Float[Any, " classes"], weights: Any) -> Votes:
    """Probabilities with class weights. No vote at all does not make a class impossible."""
    votes = (votes + 1e-3 * counts / counts.sum()) * weights
    return votes / votes.sum(axis=1, keepdims=True)
