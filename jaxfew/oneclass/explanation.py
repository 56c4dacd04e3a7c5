"""Which features made a row unusual."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfew import gp
from jaxfew.batching import chunk_size, map_chunks
from jaxfew.compiling import compiled
from jaxfew.oneclass.scores import Kind, score

Rows = Float[Any, "m *features"]


@compiled
def explain(posterior: gp.Posterior, x: Rows, kind: Kind = "variance", steps: int = 16) -> Rows:
    """Return each feature's share of how much lower a row scores than its nearest training row.

    The shares are integrated gradients (Sundararajan, Taly and Yan, 2017), at `steps` points on the
    line between the two rows. They add up to the drop in the score, and a feature on which the rows
    agree gets none. Far from the data, use `kind="log_explained"`, since the other scores are flat
    there.
    """
    kernel, training = posterior.kernel, posterior.x
    gradient = jax.grad(lambda rows: score(posterior, rows, kind).sum())

    def shares(rows: Rows) -> Rows:
        cross, shift = kernel.shifted(training, rows)
        if not kernel.constant_diagonal:
            cross = cross * jnp.exp(shift) - kernel.diag(training)[:, None] / 2
        start = training[jnp.argmax(cross, axis=0)]

        def add(total: Rows, step: Array) -> tuple[Rows, None]:
            # Squaring spends most steps near the data, where the score changes fastest.
            slope = gradient(start + step**2 * (rows - start))
            return total + 2 * step * slope / steps, None

        midpoints = (jnp.arange(steps, dtype=rows.dtype) + 0.5) / steps
        return jax.lax.scan(add, jnp.zeros_like(rows), midpoints)[0] * (start - rows)

    return map_chunks(shares, x, chunk_size(8 * len(training)))
