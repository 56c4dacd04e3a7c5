"""Learn a prior from episodes: small tasks that are drawn from a family of tables."""

import abc
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree


class Prior(eqx.Module):
    """A rule that designs a GP from training rows. `train` moves its floating-point arrays."""

    @abc.abstractmethod
    def episode(self, table: Any, rng: np.random.Generator) -> PyTree | None:
        """Draw a task from the table, or return None if this draw gives none.

        It runs on the host, and should compute all that no weight affects. Each shape of its
        result is compiled once, so pad to a few sizes.
        """

    @abc.abstractmethod
    def loss(self, episode: PyTree) -> Float[Array, ""]:
        """Return the loss on the episode's queries of the GP that this prior designs."""


def padded(array: Any, *shape: int) -> Any:
    """In float32 or Boolean, and filled up with zeros along its first axes. None stays None."""
    if array is None:
        return None
    array = np.asarray(array)
    room = np.zeros((*shape, *array.shape[len(shape) :]), bool if array.dtype == bool else "f")
    room[tuple(map(slice, array.shape))] = array
    return room


def train[Learned: "Prior"](
    prior: Learned,
    tables: Sequence[Any],
    *,
    steps: int = 300,
    episodes: int = 8,
    learning_rate: float = 3e-3,
    seed: int = 0,
    progress: Callable[[int, float], None] | None = None,
) -> Learned:
    """Train a prior on a family of tables, and return it for an estimator's `prior=`.

    The optimiser is AdamW with a cosine schedule.

    Args:
        prior: Training starts from it. From a shipped prior, a few tables and steps go a long way.
        tables: Each is a pair `(X, y)`, as the prior's class describes.
        steps: The weights are updated this often.
        episodes: Each step averages this many episodes. The gradient of each is clipped to length
            1, and one that is not finite is dropped.
        learning_rate: This is the largest step size of the schedule.
        seed: The same seed draws the same episodes.
        progress: It is called after each step, with the steps done and that step's mean loss.
    """
    import optax  # Fitting with a prior should not wait for this import.

    if not len(tables) or steps < 1 or episodes < 1:
        raise ValueError("training needs at least one table, one step and one episode")
    weights, rest = eqx.partition(prior, eqx.is_inexact_array)
    schedule = optax.warmup_cosine_decay_schedule(0, learning_rate, steps // 20, steps)
    optimiser = optax.adamw(schedule, weight_decay=0.02)

    @jax.jit
    def add(total: PyTree, weights: PyTree, episode: PyTree) -> tuple[PyTree, Array]:
        loss, slope = jax.value_and_grad(lambda own: eqx.combine(own, rest).loss(episode))(weights)
        length = jnp.maximum(optax.tree.norm(slope), 1)
        slope = jax.tree.map(lambda leaf: jnp.where(jnp.isfinite(length), leaf / length, 0), slope)
        return optax.tree.add_scale(total, 1 / episodes, slope), loss

    @jax.jit
    def update(weights: PyTree, state: PyTree, slope: PyTree) -> tuple[PyTree, PyTree]:
        changes, state = optimiser.update(slope, state, weights)
        return optax.apply_updates(weights, changes), state

    def draw() -> PyTree:
        for _ in range(1000):
            table = tables[int(rng.integers(len(tables)))]
            if isinstance(table, tuple) and len({len(each) for each in table}) > 1:
                raise ValueError("a table (X, y) needs one entry in y for each row of X")
            if (found := prior.episode(table, rng)) is not None:
                return found
        raise ValueError("these tables give no episodes; they have too few rows of some kind")

    rng, weights = np.random.default_rng(seed), jax.tree.map(jnp.asarray, weights)
    state, zeros = optimiser.init(weights), optax.tree.zeros_like(weights)
    for step in range(steps):
        total, losses = zeros, []
        for _ in range(episodes):
            total, loss = add(total, weights, draw())
            losses.append(loss)
        weights, state = update(weights, state, total)
        if progress is not None:
            progress(step + 1, float(np.mean(losses)))
    return eqx.combine(jax.tree.map(np.asarray, weights), rest)
