"""Move a kernel from a start at which no gradient leads towards the data."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxfew.batching import fill_masked
from jaxfew.gp.posterior import Mask, as_mask, masked_mean
from jaxfew.optimize.ranges import scaled, unwrap

_WIDTHS, _WEIGHTS = ("gamma",), ("scale", "value", "weights")
_ALONE, _ALIKE, _MOST_STEPS = 0.1, 0.01, 50
_FAR = 30.0


def on_scale(
    start: Any, gram_of: Callable[[Any], Array], y: Array | None, mask: Mask | None
) -> Any:
    """`start` is a kernel and a noise, with their markers. If near enough, it stays as it is."""

    def gram(params: Any) -> Array:
        return jax.lax.stop_gradient(gram_of(unwrap(params)[0]))

    def likeness(factor: Array) -> tuple[Array, Array]:
        """The mean correlation of a row with its nearest different row, and 1 less the least."""
        own = gram(scaled(start, _WIDTHS, factor))
        kept, root = as_mask(mask, len(own)), jax.lax.rsqrt(jnp.diagonal(own))
        own = root[:, None] * own * root
        apart = ~jnp.eye(len(own), dtype=bool) & kept
        # What every pair shares, such as a constant, says nothing about the widths.
        least = jnp.min(jnp.where(kept & kept[:, None], own, 1))
        nearest = jnp.max(jnp.where(apart & (own < 1 - 1e-5), own, least), axis=1)
        return masked_mean(nearest - least, kept) / (1 - least), 1 - least

    def direction(factor: Array) -> Array:
        nearest, spread = likeness(factor)
        return jnp.where(spread < _ALIKE, 4.0, jnp.where(nearest < _ALONE, 0.25, 1.0))

    def move(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        factor, last, steps = state
        now = direction(factor).astype(factor.dtype)
        return factor * now, jnp.where(now * last == 1, 1, now), steps + 1

    one = jnp.ones((), jax.eval_shape(lambda: gram(start)).dtype)
    factor, last, _ = jax.lax.while_loop(
        lambda state: (state[1] != 1) & (state[2] < _MOST_STEPS), move, (one, 0 * one, jnp.array(0))
    )
    start = scaled(start, _WIDTHS, jnp.where(last == 1, factor, 1))
    if y is None:
        return start
    kept = as_mask(mask, len(y))
    columns = jax.lax.stop_gradient(fill_masked(y, mask).astype(one.dtype).reshape(len(y), -1))
    centred = columns - jax.vmap(masked_mean, (1, None))(columns, kept)
    size, doubled = (
        masked_mean(jnp.diagonal(gram(scaled(start, _WEIGHTS, each))), kept) for each in (1.0, 2.0)
    )

    def gap_to(values: Array) -> Array:
        gap = jnp.log(masked_mean(jnp.mean(values**2, axis=1), kept) / size)
        return jnp.where((abs(gap) > jnp.log(_FAR)) & jnp.isfinite(gap), gap, 0)

    power = jnp.log2(doubled / size)
    start = scaled(start, _WEIGHTS, jnp.exp(jnp.where(power > 0.5, gap_to(columns) / power, 0)))
    # The kernel must cover an offset too, but a noise of that size would swallow all the signal.
    return start[0], scaled(start[1], ("",), jnp.exp(gap_to(centred)))
