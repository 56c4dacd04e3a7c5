"""From a pool of unlabelled rows, and what a model doubts about them, to those to label next."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxfew import active, gp, kernels, scaling
from jaxfew.common.checks import require, require_count
from jaxfew.common.padding import cast, pad
from jaxfew.common.sampling import seeded_sample
from jaxfew.compiling import compiled
from jaxfew.estimators.defects.parts import same_photos
from jaxfew.estimators.tables import copies
from jaxfew.estimators.tables.columns import Columns, without_values
from jaxfew.estimators.tables.preparation import robust_scaling, scale_rows
from jaxfew.optimize.ranges import as_float

_MOST_SUGGESTIONS = 1000
_MOST_KNOWN = 2048
_ROOM = 128  # For known rows, so that the first rounds share one program.
_LEAST_DOUBT = 0.02  # A model can be sure and wrong, above all about a class that it never saw.


class View(NamedTuple):
    """A model's own kernel, with its features of the known examples and of the pool."""

    kernel: kernels.Kernel
    known: np.ndarray
    rows: np.ndarray


class Pool(NamedTuple):
    columns: Columns
    known: np.ndarray
    """The values of the examples that have a label."""
    values: np.ndarray
    scale: str = "none"
    doubt: np.ndarray | None = None
    """From 0 to 1, how much the model needs to be told about each row."""
    view: View | None = None
    own_share: float = 0.5
    """The weight of the `view`. The rest goes to a Gaussian kernel on the pool's columns."""
    noise: float = 0.1


def check_count(count: Any) -> None:
    require_count("count", count)
    require("count", count, count <= _MOST_SUGGESTIONS, f"at most {_MOST_SUGGESTIONS:,}")


def choose(pool: Pool, count: int) -> np.ndarray:
    """The rows whose labels most lower the variance among those that are in doubt."""
    both, known = np.vstack([pool.known, pool.values], dtype=float), len(pool.known)
    fresh = (copies.number_rows(both) == np.arange(len(both)))[known:]
    fresh &= ~without_values(pool.values)
    if not fresh.any():
        return np.empty(0, int)
    parts = [] if pool.view is None else [(pool.own_share, pool.view)]
    if (rest := 1 - pool.own_share * len(parts)) > 0:
        parts.append((rest, _plain_view(pool, both)))
    sample = seeded_sample(known, _MOST_KNOWN)
    # With no example yet, a masked row makes the posterior the prior.
    x, real = zip(
        *(pad(v.known[sample] if known else v.rows[:1], _ROOM) for _, v in parts), strict=True
    )
    doubt = np.ones(len(fresh)) if pool.doubt is None else pool.doubt + _LEAST_DOUBT
    weights, mask = pad(doubt)
    mask[: len(fresh)] = fresh
    found = _choose(
        cast([(np.asarray(share, float), view.kernel) for share, view in parts]),
        (x, real[0] & (known > 0), pool.noise),
        tuple(pad(view.rows)[0] for _, view in parts),
        int(count),
        weights=weights,
        mask=mask,
    )
    return (chosen := np.asarray(found, int))[chosen >= 0]


def _plain_view(pool: Pool, both: np.ndarray) -> View:
    sample = pool.columns.expand(both[seeded_sample(len(both), 4 * _MOST_KNOWN)])
    found, tame = robust_scaling(None, sample, pool.columns, pool.scale)
    spread = scaling.total_variance(scale_rows(found, tame))
    parts = np.array_split(both, -(-both.size // 2**20))
    rows = np.vstack([cast(scale_rows(found, pool.columns.expand(each))) for each in parts])
    kernel = kernels.Gaussian(as_float(1 / spread if spread > 0 else 1.0))
    return View(kernel, *np.split(rows, [len(pool.known)]))


@compiled
def _choose(parts: Any, known: Any, rows: Any, count: int, **options: Any) -> Any:
    x, mask, noise = known
    kernel = kernels.WeightedSum(
        [kernels.OnEntry(key=index, kernel=kernel) for index, (_, kernel) in enumerate(parts)],
        jnp.stack([share for share, _ in parts]),
    )
    posterior = gp.regress(kernel, x, 0 * mask, noise, mask=mask)
    return active.choose(posterior, rows, count, "variance_reduction", **options)


def new_photos(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The positions of those that could be read and are none of the known ones, on any machine."""
    parts = np.array_split(rows, len(rows) * len(others) // 2**22 + 1)
    seen = np.concatenate([same_photos(part, others) for part in parts])
    return np.flatnonzero(~seen & ~without_values(rows))


def choose_photos(
    rows: np.ndarray,
    known: Sequence[np.ndarray],
    doubt: Callable[[np.ndarray], np.ndarray],
    count: int,
) -> np.ndarray:
    """`choose` for a model without a table. `doubt` takes the positions of the new photos."""
    others = np.vstack([each.reshape(-1, rows.shape[1]) for each in known], dtype=float)
    if not len(new := new_photos(rows, others)):
        return new
    return new[choose(Pool(Columns.of(rows), others, rows[new], doubt=doubt(new)), count)]
