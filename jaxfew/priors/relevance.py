"""How each column relates to the targets. Units, signs and the order of rows do not matter.

As in `scaling`, JAX and NumPy arrays are both accepted.
"""

from typing import Any

from jaxtyping import Bool, Float

from jaxfew.scaling import Table, product

RELEVANCE = 14
"""How many numbers describe a column's relation to the targets."""

_TINY = 1e-6
_RIDGE, _NOISE = 0.3, 0.2


def ranks(x: Table, mask: Bool[Any, " n"]) -> Table:
    """Each cell's place between 0 and 1 among the real rows. Ties share their mean place."""
    xp = x.__array_namespace__()
    x = xp.where(mask[:, None], x, xp.inf)
    order = xp.argsort(x, axis=0)
    ordered, place = xp.take_along_axis(x, order, axis=0), xp.arange(len(x))[:, None]
    rises, edge = ordered[1:] > ordered[:-1], xp.ones_like(x[:1], dtype=bool)
    below = xp.maximum.accumulate(xp.concat([edge, rises]) * place, axis=0)
    above = xp.maximum.accumulate(xp.concat([edge, rises[::-1]]) * place, axis=0)[::-1]
    middle = (below + len(x) - above).astype(x.dtype) / (2 * mask.sum().astype(x.dtype))
    return xp.take_along_axis(middle, xp.argsort(order, axis=0), axis=0)


def _centred(x: Any, real: Float[Any, "n 1"]) -> Any:
    return (x - (x * real).sum(axis=-2, keepdims=True) / real.sum()) * real


def _unit(x: Table) -> Table:
    return x / ((x * x).sum(axis=0) + _TINY) ** 0.5


def _power(columns: Table, targets: Any) -> Any:
    return (product(columns.T, targets) ** 2).sum(axis=-1)


def _ridge_probe(x: Table, y: Any, rows: Any) -> tuple[Any, Any]:
    """What each column adds to a ridge regression on the others, and its left-out error."""
    xp = x.__array_namespace__()
    tall = len(x) > x.shape[1]
    gram = product(x.T, x) if tall else product(x, x.T)
    ridge = _RIDGE * xp.maximum((x * x).sum() / rows, 0.1)
    inverse = xp.linalg.inv(gram + ridge * xp.eye(len(gram), dtype=x.dtype))
    solved = product(x, inverse) if tall else product(inverse, x)
    slopes = product(solved.T, y)
    free = xp.maximum(1 - 1 / rows - (solved * x).sum(axis=1), _TINY)
    errors = (y - product(x, slopes)) / free[:, None]
    return (slopes**2).sum(axis=-1) / ((solved**2).sum(axis=0) + _TINY), errors


def _gaussian_probe(x: Table, y: Any, real: Any, outputs: Any) -> tuple[Any, Any]:
    """The slope of a fixed GP's evidence in each column's log width, and its left-out error."""
    xp = x.__array_namespace__()
    x = x / ((x * x).sum() / real.sum() + _TINY) ** 0.5
    lengths = (x * x).sum(axis=1)
    gram = xp.exp(product(x, x.T) - lengths[:, None] / 2 - lengths / 2) * real * real.T
    inverse = xp.linalg.inv(gram + _NOISE * xp.eye(len(x), dtype=x.dtype))
    weights = product(inverse, y)
    amplitude = (weights * y).sum(axis=(-2, -1), keepdims=True) / real.sum() + _TINY
    pull = (inverse - product(weights / amplitude, weights.mT)) * gram
    slope = product(pull.sum(axis=-2), x * x) - (product(pull, x) * x).sum(axis=-2)
    return slope * outputs**0.5, weights / xp.diagonal(inverse)[:, None]


def column_relevance(
    scaled: Table, targets: Float[Any, "*sets n t"], mask: Bool[Any, " n"] | None = None
) -> Float[Any, "*sets d relevance"]:
    """For each column: how much of the targets it explains, alone and beside the other columns.

    Alone, it is tried as it is, by its ranks, and by curves through its ranks. Beside the others,
    it is tried in a ridge regression and in a fixed GP, whose left-out errors are also given.

    Args:
        scaled: The rows after `scaling.standardise`. A column of zeros is padding.
        targets: Real numbers on a common scale, or one-hot classes. A column of zeros is padding.
            Several sets of targets share most of the work. To hide a row's targets from one set,
            as cross-validation must, give it the mean of the other rows.
        mask: False for a row that is padding.
    """
    xp, dtype = scaled.__array_namespace__(), scaled.dtype
    mask = xp.ones(len(scaled), bool) if mask is None else mask
    real = mask[:, None].astype(dtype)
    scaled, y = xp.where(real > 0, scaled, 0), _centred(xp.where(real > 0, targets, 0), real)
    y = y / xp.sqrt(xp.maximum((y * y).sum(axis=(-2, -1), keepdims=True), xp.finfo(dtype).tiny))
    # The number of independent targets, which for balanced classes is one less than theirs.
    outputs = 1 / xp.maximum((product(y.mT, y) ** 2).sum(axis=(-2, -1))[..., None], _TINY)
    place, freedom = 2 * ranks(scaled, mask) - 1, xp.maximum(real.sum() - 1, 1)
    curves = [_unit(_centred(place, real))]
    for _ in range(3):  # Orthogonal polynomials, which vanish once they outnumber the values.
        curve = _centred(curves[-1] * place, real)
        curves.append(_unit(curve - sum(each * (each * curve).sum(axis=0) for each in curves)))
    tame = _unit(_centred(xp.arcsinh(scaled), real))
    present = [(each * each).sum(axis=0) for each in curves]
    plain, by_rank, bent, *wavy = (_power(each, y) for each in (tame, *curves))
    partial, linear_errors = _ridge_probe(tame, y, real.sum())
    slope, errors = _gaussian_probe(curves[0], y, real, outputs)

    def surprise(share: Any, tried: Any) -> Any:
        """Roughly in standard deviations above what noise explains."""
        return xp.arcsinh((share * freedom - tried) * (outputs / 2) ** 0.5 / 2)

    def strength(share: Any) -> Any:
        return -xp.log(1.02 - xp.minimum(share * outputs, 1))

    def left_out(errors: Any) -> Any:
        return xp.log((errors**2).sum(axis=(-2, -1))[..., None] + 0.02) + 0 * slope

    overall, columns = by_rank + bent + sum(wavy), xp.maximum(present[0].sum(), 1)
    relative = slope * columns - slope.sum(axis=-1, keepdims=True) * present[0]
    statistics = [
        surprise(plain, present[0]),
        surprise(by_rank, present[0]),
        surprise(bent, present[1]),
        surprise(sum(wavy), sum(present[2:])),
        surprise(partial, present[0]),
        strength(plain),
        strength(by_rank),
        strength(overall),
        2 * (by_rank + _TINY) / (by_rank.max(axis=-1, keepdims=True) + _TINY) - 1,
        xp.arcsinh(slope),
        xp.arcsinh(relative / columns**0.5),
        left_out(linear_errors),
        left_out(errors),
        xp.log(xp.minimum(outputs, freedom)) / 2 + 0 * slope,
    ]
    return xp.stack(statistics, axis=-1)
