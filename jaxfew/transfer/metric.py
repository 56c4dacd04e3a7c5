"""A kernel for new classes, which is learned from a library of old ones.

Each block of columns is seen in two views: as it is, and through the means of a GP classifier of
the old classes. Each view is whitened against the variation within those classes.
"""

import itertools
from collections.abc import Sequence
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxfew import episodes, gp, metrics, optimize, scaling
from jaxfew.batching import chunk_size, fill_masked, map_chunks
from jaxfew.compiling import compiled
from jaxfew.gp.posterior import as_mask
from jaxfew.kernels.base import Kernel
from jaxfew.kernels.inputs import OnFeatures
from jaxfew.kernels.stationary import Gaussian
from jaxfew.linalg import matmul

Rows = Float[Array, "n d"]
Members = Float[Array, "n classes"]
"""One-hot, and zero for a row that is left aside."""

_RANK = 512
_SHARPNESS, _NOISE = 0.7, 0.1  # Of the old classes' GP. After whitening, they matter little.
_FOLDS, _MOST_WAYS, _ROWS_PER_FOLD = 3, 24, 480
_PRIOR_WIDTH = 14.0  # Beside a mean loss, so it stands for a width of 1 at about 200 rows.


class Whitening(eqx.Module):
    """The directions along which the old classes vary in themselves."""

    centre: Float[Array, " d"]
    directions: Float[Array, "d r"]
    within: Float[Array, " r"]
    """The variances within a class, relative to their mean."""
    totals: Float[Array, " r"]
    total: Float[Array, ""]
    """The variance of all rows: along each direction, and in all."""

    @classmethod
    def of(cls, x: Rows, members: Members) -> Self:
        shares = members.sum(axis=1, keepdims=True) / jnp.maximum(members.sum(), 1)
        x = (x - (centre := jnp.sum(shares * x, axis=0))) * (shares > 0)
        means = matmul(members.T, x) / jnp.maximum(members.sum(axis=0), 1)[:, None]
        directions, within, rest = scaling.principal_directions(x - matmul(members, means), _RANK)
        usual = (within.sum() + rest) / jnp.maximum(jnp.any(x != 0, axis=0).sum(), 1)
        totals = jnp.sum(shares * matmul(x, directions) ** 2, axis=0)
        return cls(centre, directions, within / (usual + 1e-20), totals, jnp.sum(shares * x**2))

    def __call__(self, x: Rows, shrinkage: Array, power: Array, softness: Array) -> Rows:
        """Rows of at most unit length. The less `softness`, the more their length is ignored."""
        change, x = (1 + self.within / shrinkage) ** -power - 1, x - self.centre
        x += matmul(matmul(x, self.directions) * change, self.directions.T)
        size = abs(self.total + jnp.sum(self.totals * change * (change + 2)))
        return x * jax.lax.rsqrt(jnp.sum(x**2, axis=1, keepdims=True) + softness * size + 1e-12)


class Votes(eqx.Module):
    """The means of a GP classifier of the old classes."""

    kernel: Gaussian
    points: Rows
    weights: Float[Array, "n classes"]

    def __call__(self, x: Rows) -> Float[Array, "m classes"]:
        return matmul(self.kernel.gram(x, self.points), self.weights)


class MetricSettings(eqx.Module):
    """What `tune_metric` fits. Each array has an entry for each view."""

    shrinkage: Float[Array, " views"] = optimize.field(optimize.Positive)
    power: Float[Array, " views"] = optimize.field(optimize.Positive)
    softness: Float[Array, " views"] = optimize.field(optimize.Positive)
    weights: Float[Array, " views"] = optimize.field(optimize.Positive)
    noise: Float[Array, ""] = optimize.field(optimize.Positive)

    @classmethod
    def usual(cls, blocks: int = 1) -> Self:
        """The start of tuning, for so many blocks of columns."""
        values = [1.0, 0.3], [0.5, 0.5], [0.5, 0.1], [0.4 / blocks, 0.1 / blocks]
        shrinkage, power, softness, weights = (jnp.array(each * blocks) for each in values)
        return cls(shrinkage, power, softness, weights, jnp.array(0.05))

    def features(self, whitenings: Sequence[Whitening], views: Sequence[Rows]) -> Rows:
        parts = (
            jnp.sqrt(self.weights[at])
            * whiten(views[at], self.shrinkage[at], self.power[at], self.softness[at])
            for at, whiten in enumerate(whitenings)
        )
        return jnp.hstack([*parts])


class ClassMetric(OnFeatures):
    """A Gaussian kernel on the whitened views. `transfer.class_metric` makes one."""

    votes: tuple[Votes, ...] = optimize.field(optimize.Frozen)
    whitenings: tuple[Whitening, ...] = optimize.field(optimize.Frozen)
    settings: MetricSettings = optimize.field(optimize.Frozen)
    kernel: Kernel

    def views(self, x: Rows) -> list[Rows]:
        blocks = _blocks(x, [each.points.shape[1] for each in self.votes])
        pairs = zip(blocks, self.votes, strict=True)
        return [view for own, votes in pairs for view in (own, votes(own))]

    def features(self, x: Rows) -> Rows:
        return map_chunks(
            lambda rows: self.settings.features(self.whitenings, self.views(rows)),
            x,
            chunk_size(len(self.votes[0].points)),
        )


def _blocks(x: Rows, widths: Sequence[int] | None) -> list[Rows]:
    return jnp.split(x, [*itertools.accumulate(widths or ())][:-1], axis=1)


@compiled
def class_metric(
    x: Rows,
    labels: Int[Array, " n"],
    classes: int,
    settings: MetricSettings | None = None,
    *,
    widths: Sequence[int] | None = None,
    mask: Bool[Array, " n"] | None = None,
) -> ClassMetric:
    """A kernel that disregards how old classes vary in themselves, and heeds how they differ.

    With the variances v of the old classes along their principal directions, a view is scaled by
    (1 + v / shrinkage)^-power along each, and then brought to about unit length.

    Args:
        x: The old classes' rows, with columns on a common scale.
        labels: Their classes, from 0 to `classes` - 1.
        classes: How many old classes there are.
        settings: The result of `tune_metric`. The default is where tuning starts.
        widths: How many columns each block has, if the rows hold several kinds of features.
        mask: False for padding.

    Examples:
        >>> x = jnp.array([[0.0, -9], [0, 9], [1, -8], [1, 8]])  # The second column is a nuisance.
        >>> gram = class_metric(x, jnp.array([0, 0, 1, 1]), classes=2)(x)
        >>> bool(gram[0, 1] > class_metric(x, jnp.array([0, 1, 0, 1]), classes=2)(x)[0, 1])
        True
    """
    kept, x = as_mask(mask, len(x)), fill_masked(x, mask)
    members = (kept[:, None] & (labels[:, None] == jnp.arange(classes))).astype(x.dtype)
    y, votes, whitenings = members - members.sum(axis=0) / jnp.maximum(kept.sum(), 1), [], []
    for block in _blocks(x, widths):
        plain = Whitening.of(block, members)
        kernel = Gaussian(_SHARPNESS / (plain.total + 1e-12))
        posterior = gp.regress(kernel, block, y, _NOISE, mask=kept)
        votes.append(Votes(kernel, block, posterior._weights))
        # A new row is not among the old ones, so its votes vary as left-out votes do.
        whitenings += [
            plain,
            Whitening.of(fill_masked(gp.leave_one_out(posterior)[0], kept), members),
        ]
    settings = jax.tree.map(
        lambda each: each.astype(x.dtype), settings or MetricSettings.usual(len(votes))
    )
    return ClassMetric(
        votes=tuple(votes),
        whitenings=tuple(whitenings),
        settings=settings,
        kernel=Gaussian(jnp.ones((), x.dtype)),
    )


@compiled
def tune_metric(
    key: PRNGKeyArray,
    x: Rows,
    labels: Int[Array, " n"],
    classes: int,
    shots: int = 3,
    *,
    widths: Sequence[int] | None = None,
    mask: Bool[Array, " n"] | None = None,
) -> MetricSettings:
    """The settings of `class_metric` under which classes that it has not seen are learned best.

    Each third of the classes in turn is held out and plays the new classes, in episodes with
    `shots` rows of each. The loss is the leave-one-out log loss of a GP classifier. It needs four
    classes, and every class needs `shots` rows. The other arguments are those of `class_metric`.
    """
    if classes < 4 or shots < 2:
        raise ValueError(f"tuning needs 4 classes and 2 shots, and got {classes} and {shots}")
    kept, folds = as_mask(mask, len(x)), min(_FOLDS, classes // 2)
    ways, (key, *keys) = min(classes // folds, _MOST_WAYS), jax.random.split(key, folds + 1)
    fold_of = jax.random.permutation(key, classes)[labels] % folds

    def held_out(part: tuple[Array, PRNGKeyArray]) -> tuple[tuple[Whitening, ...], list[Rows]]:
        held = kept & (fold_of == part[0])
        metric = class_metric(x, labels, classes, widths=widths, mask=kept & ~held)
        alone = jnp.where(held, labels, -1 - jnp.arange(len(x)))  # A class of one is never drawn.
        draws = jax.random.split(part[1], _ROWS_PER_FOLD // (ways * shots))
        rows = jax.vmap(lambda own: episodes.sample(own, alone, ways, shots, 0).support)(draws)
        return metric.whitenings, metric.views(x[rows.ravel()])

    parts = jax.lax.map(held_out, (jnp.arange(folds), jnp.stack(keys)))
    answers, kernel = jnp.repeat(jnp.arange(ways), shots), Gaussian(jnp.ones((), x.dtype))

    def loss(params: tuple[MetricSettings, gp.Link]) -> Array:
        settings, link = params

        def of_episode(rows: Rows) -> Array:
            posterior = gp.classify(kernel, rows, answers, ways, noise=settings.noise)
            return metrics.log_loss(answers, link(gp.leave_one_out(posterior)[0]))

        features = jax.vmap(settings.features)(*parts)
        return jax.vmap(of_episode)(features.reshape(-1, len(answers), features.shape[-1])).mean()

    start = MetricSettings.usual(len(widths or [0])), gp.Link(*gp.calibration.USUAL_LINK)
    start = jax.tree.map(lambda each: each.astype(x.dtype), start)
    prior = optimize.near(start, _PRIOR_WIDTH)
    return optimize.minimize(loss, start, log_prior=prior, max_steps=30, tolerance=1e-3).params[0]
