"""The learned default of `GPClassifier`: a network designs the kernel, the noise and the link."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxfew import scaling
from jaxfew.gp.calibration import Link
from jaxfew.kernels.learned import Blend, OnViews, views
from jaxfew.linalg import add_diagonal, matmul
from jaxfew.priors import shipped
from jaxfew.priors.network import ColumnNetwork
from jaxfew.priors.relevance import RELEVANCE, column_relevance
from jaxfew.priors.statistics import STATISTICS, column_statistics
from jaxfew.priors.training import Prior, padded

_NARROW = 48  # Wider tables get only the Euclidean distance, which is a matrix product.
_KNOTS, _QUERIES = 16, 48
# The padded rows of an episode, how often it is drawn, and its padded classes and columns.
_EPISODES = (
    (12, 0.38, 12, (8, _NARROW, 128, 512)),
    (48, 0.47, 32, (8, 20, _NARROW, 128, 512)),
    (160, 0.135, 32, (8, _NARROW, 128)),
    (384, 0.015, 128, (16, 128)),
)


class Summary(NamedTuple):
    """All that a design needs and no weight affects. Padding is zero."""

    statistics: Float[Any, "*sets d statistics"]
    classes: Float[Any, "*sets n classes"]
    """One-hot, and zero for a row whose label is hidden."""
    rows: Float[Any, "n d"]
    mask: Bool[Any, " n"]
    knots: Float[Any, "knots d"]
    directions: Float[Any, "d r"]
    variances: Float[Any, " r"]
    """Along the principal `directions`, as logarithms relative to the directions left over."""


def standardise(x: np.ndarray, shared: bool | None, measured: Any) -> tuple[scaling.Scaling, Any]:
    """The scaling in front of the kernel, and the spread that each column is left with.

    The `measured` columns get one unit if that is `shared`. By default they do if they are many
    and look like one kind of measurement, as pixels and embeddings do.
    """
    own = scaling.standardise(x)
    alike = measured & (own.spread > 0) & (shared is not False)
    if shared is None and alike.sum() > _NARROW:
        spreads, singly = (scaling.z_scores(x[:, alike], each).spread for each in (None, False))
        alike[alike] = np.isin(spreads, spreads[spreads != singly])
    elif shared is None:
        alike[:] = False
    unit = np.where(alike, own.spread[alike].sum() / max(alike.sum(), 1), own.spread)
    left = np.divide(own.spread, unit, out=np.ones_like(unit), where=alike)
    return scaling.Scaling(own.centre, unit, np.zeros(())), left


def summarise(rows: np.ndarray, filled: np.ndarray, spreads: np.ndarray, classes: Any) -> Summary:
    """From the results of `standardise`, and one or several sets of one-hot `classes`."""
    (count, width), own = rows.shape, rows / spreads
    sizes = classes.sum(axis=-2, keepdims=True)
    known = sizes.sum(axis=-1, keepdims=True)
    targets = classes + (1 - classes.sum(axis=-1, keepdims=True)) * sizes / known
    usual = known / classes.shape[-1]
    parts = (
        column_statistics(own, filled),
        column_relevance(own.astype(np.float32), targets.astype(np.float32)),
        np.log(spreads + 0.05)[:, None],
        np.log(usual) / 1.5 - 1,
        np.log(np.maximum(sizes.min(axis=-1, keepdims=True), 1) / usual),
        np.array([width > _NARROW, (spreads != 1).any()]),
    )
    shape = parts[1].shape[:-1]
    statistics = np.concatenate([np.broadcast_to(p, (*shape, p.shape[-1])) for p in parts], -1)
    below, beyond = np.divmod(np.linspace(0, count - 1, _KNOTS), 1)
    low, high = np.sort(rows, axis=0)[np.minimum([below, below + 1], count - 1).astype(int)]
    directions, variances, rest = scaling.principal_directions(np.arcsinh(rows), _NARROW)
    ridge = 0.1 * (variances.sum() + rest) / max(parts[0][:, 0].sum(), 1) + 1e-9
    variances = np.log((variances + ridge) / (rest / max(width - _NARROW, 1) + ridge))
    knots = low + (high - low) * beyond[:, None]
    return Summary(statistics, classes, rows, np.ones(count, bool), knots, directions, variances)


class ClassifierPrior(Prior):
    """Designs a classifier from its columns' statistics and their relevance to the labels.

    `priors.train` takes tables `(X, y)` of numbers and class labels. It uses the classes that
    have at least four rows.
    """

    network: ColumnNetwork

    @classmethod
    def create(cls, key: PRNGKeyArray) -> Self:
        """Return an untrained prior, which is a start for training on hundreds of tables."""
        return cls(ColumnNetwork.create(STATISTICS + RELEVANCE + 5, 7, 16, key, width=48))

    @classmethod
    def shipped(cls) -> Self:
        """Return the prior that `GPClassifier` uses by default."""
        return cls(shipped.load("classification"))

    def design(self, summary: Summary) -> tuple[OnViews, Float[Array, ""], Link]:
        """Return the kernel on standardised rows, its noise, and the link for label regression."""
        statistics, classes, rows, mask, knots, directions, variances = summary
        varies, shares = statistics[:, 0] > 0, (mask / mask.sum()).astype(rows.dtype)
        columns, table = self.network(statistics, varies)
        # A column that is constant here may still vary among the rows beyond this sample.
        usual = matmul(varies.astype(rows.dtype), columns) / jnp.maximum(varies.sum(), 1)
        columns = 8 * jnp.tanh(jnp.where(varies[:, None], columns, usual).T / 4)
        table, weights = 6 * jnp.tanh(table / 3), jnp.exp(columns[:6]).reshape(2, 3, -1)
        sums = (weights[:, :, None] * views(rows, knots)).sum(axis=1)
        first, second = (sums - matmul(shares, sums)[:, None]) * jnp.sqrt(shares)[:, None]

        # Principal directions are stretched, and then those shrink along which a class varies.
        stretch = jnp.exp(table[0] * variances / 8 + table[1] * jnp.tanh(variances / 2) / 4)
        along = matmul(first, directions) * stretch
        means = matmul(classes.T, along) / jnp.maximum(classes.sum(axis=0), 1)[:, None]
        within = along * classes.sum(axis=1, keepdims=True) - matmul(classes, means)
        scatter = matmul(within.T, within) * jnp.exp(table[2] + 1) / (jnp.sum(along**2) + 1e-12)
        factor = jnp.linalg.cholesky(add_diagonal(scatter, 1.0))
        shear = jax.scipy.linalg.solve_triangular(factor, jnp.diag(stretch), lower=True).T
        shear = add_diagonal(shear, -1.0)
        first += matmul(matmul(matmul(first, directions), shear), directions.T)

        # Both distances are given a typical size near 1, so that gamma keeps its meaning.
        spreads, bends = jnp.sqrt(jnp.sum(second**2, axis=0) + 1e-12), jnp.exp(columns[6] - 0.5)
        growth, size = (1 + bends) / spreads.sum(), jnp.sqrt(jnp.sum(first**2) + 1e-12)
        reach = jnp.where(varies, spreads, weights[1].sum(axis=0)) * growth / bends
        weights = jnp.stack([weights[0] / size, weights[1] * growth])
        gamma = jnp.exp(table[6:12].reshape(3, 2) + jnp.array([[-3, 0], [-1.5, -3], [-0.5, 0.5]]))
        if len(varies) > _NARROW:
            weights, reach = weights[:1], reach[:0]
        blend = Blend(jax.nn.softmax(table[3:6]), gamma, reach)
        link = jnp.exp(table[13:] / jnp.array([1, 2, 3])) * jnp.array([0.4, 1.5, 1])
        noise = jnp.exp(table[12] - 2.3) + 1e-3
        kernel = OnViews(
            knots=knots, weights=weights, directions=directions, shear=shear, kernel=blend
        )
        return kernel, noise, Link(*link)

    def episode(self, table: Any, rng: np.random.Generator) -> Any:
        x, labels = np.asarray(table[0], float), np.unique(table[1], return_inverse=True)[1]
        kind = rng.choice(len(_EPISODES), p=[each[1] for each in _EPISODES])
        (size, _, room, widths), available = _EPISODES[kind], np.bincount(labels)
        chosen = rng.permutation(np.flatnonzero(available >= 4))[:room]
        if len(chosen) < 2:
            return None
        chosen = chosen if rng.random() < 0.6 else chosen[: rng.integers(2, len(chosen) + 1)]
        least, count = _EPISODES[kind - 1][0] if kind else 1.5, len(chosen)
        extra = max(int(least * (size / least) ** rng.random()) // count, 1) - 1
        shares = np.ones(count) if rng.random() < 0.75 else rng.dirichlet([2] * count) * count
        counts = np.minimum(1 + (shares * extra).astype(int), available[chosen] * 3 // 4)
        known = np.repeat(np.arange(count), counts)
        asked = known[((np.arange(_QUERIES) + rng.random()) * len(known) / _QUERIES).astype(int)]
        pools = [rng.permutation(np.flatnonzero(labels == each)) for each in chosen]
        own = np.concatenate([pool[:n] for pool, n in zip(pools, counts, strict=True)])
        others = np.concatenate(
            [rng.choice(pools[c][counts[c] :], n) for c, n in enumerate(np.bincount(asked))]
        )
        width = x.shape[1] if rng.random() < 0.85 else rng.integers(x.shape[1]) + 1
        columns = rng.permutation(x.shape[1])[: min(width, widths[-1])]
        x, queries = x[own][:, columns], x[others][:, columns]
        scale, spreads = standardise(x, None, True)
        if not scale.spread.any():
            return None
        found = summarise(scale(x), ~np.isnan(x), spreads, np.eye(count)[known])
        d = min(each for each in widths if each >= len(columns))
        r, inputs = min(d, _NARROW), found.statistics.shape[1]
        shapes = (d, inputs), (size, room), (size, d), (size,), (_KNOTS, d), (d, r), (r,)
        found = Summary(*(padded(a, *shape) for a, shape in zip(found, shapes, strict=True)))
        return found, padded(scale(queries), _QUERIES, d), asked

    def loss(self, episode: Any) -> Float[Array, ""]:
        """The log loss of label regression, as in `gp.classify`, with padded classes."""
        summary, queries, labels = episode
        (kernel, noise, link), mask = self.design(summary), summary.mask
        features, size = kernel.features(jnp.vstack([summary.rows, queries])), len(mask)
        gram = kernel.kernel.gram(features[:size], features) * mask[:, None]
        factor = jnp.linalg.cholesky(add_diagonal(gram[:, :size] * mask, noise))
        weights = jax.scipy.linalg.cho_solve((factor, True), 2 * summary.classes)
        logs = link(matmul(gram[:, size:].T, weights), summary.classes.any(axis=0))
        return -logs[jnp.arange(len(labels)), labels].mean()
