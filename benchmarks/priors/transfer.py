"""Learn how far to trust each support task, over episodes from several data sets.

It never sees Alphadigits, USPS, or the 13 Caltech classes that are the thesis's targets.
"""

import itertools
import json

import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.datasets import load_digits

from benchmarks import datasets
from benchmarks.transfer.caltech import TARGETS, kernel_on
from jaxfew import kernels
from jaxfew.transfer import Grams, mixture, weighting
from jaxfew.transfer.coupling import labels_of
from jaxfew.transfer.selection import Appraisal

_POSITIVES, _NEGATIVES, _ROWS = 12, 200, 30
_ASKED, _QUERIES, _KEPT = 22, 172, 24
_EPISODES, _STEPS, _BATCH, _WIDTH = 6000, 2000, 128, 24
_GIVEN = 1500
_HARM = 1.0  # A loss against learning alone counts so much more than a gain.


def _gaussian(x, labels, per_class=120):
    rows = datasets.few_shot_split(labels, per_class, 0)[0]
    x = x[rows] - x[rows].mean(axis=0)
    return np.asarray(kernels.Gaussian(1 / x.var(axis=0).sum())(x)), labels[rows], None


def _clusters(seed):
    rng = np.random.default_rng(seed)
    width, labels = 4 << seed % 4, np.repeat(np.arange(40), 45)
    centres = rng.normal(size=(20, width))[np.arange(40) // 2] + rng.normal(size=(40, width)) / 2
    spreads = rng.lognormal(0, 0.2, (40, width)) * (0.6 + 0.3 * (seed % 4))
    return _gaussian(centres[labels] + spreads[labels] * rng.normal(size=(1800, width)), labels)


def sources():
    """Each is a Gram matrix, its labels and any background class, and has a share of episodes."""
    labels = datasets.caltech()[1]
    labels = np.where(np.isin(labels, TARGETS), "", labels)
    for kind, share in (("sift, pyramid match", 4), ("sift", 2)):
        yield (np.asarray(kernel_on(kind).matrix), labels, datasets.BACKGROUND), share
    yield _gaussian(*datasets.omniglot()), 2
    yield _gaussian(*datasets.letters()), 2
    yield _gaussian(*load_digits(return_X_y=True)), 2
    for seed in range(4):
        yield _clusters(seed), 0.5


@jax.jit
def _appraise(grams, y, mask, support_mask, mean, noise, cross, support_cross):
    """The statistics of the likeliest tasks, and what each adds to the queries' means alone."""
    labels = labels_of(grams, y, None, mask, support_mask, mean)
    found = Appraisal.of(grams, labels, noise, None, "pairwise")
    kept = jax.lax.top_k(jnp.where(found.rho > 0, found.statistics[:, 0], -9), _KEPT)[1]
    cross = cross * mask[:, None]

    def added(coupling, rho, own, real):
        return mixture.change(coupling, rho, cross, own, real)[0]

    changes = jax.vmap(added)(found.couplings, found.rho, support_cross, support_mask)
    alone = found.target.posterior._weights @ cross
    return found.statistics[kept], found.rho[kept] > 0, alone, changes[kept]


def episode(source, rng, given=False):
    """The support is other classes, rows like the background, more of the target, or a mix.

    A `given` support is the likest class or two, as a user would pick them.
    """
    gram, labels, background = source
    names = rng.permutation([each for each in np.unique(labels) if each not in ("", background)])
    own, *others = (rng.permutation(np.flatnonzero(labels == each)) for each in names)
    rows, kind = rng.choice([8, 15, _ROWS], p=[0.2, 0.2, 0.6]), rng.random()
    kind = 1.0 if given else kind
    if background is None:
        half = rng.integers(max(len(others) // 3, 2), len(others) * 3 // 4 + 1)
        rows = min(rows, 8) if kind < 0.4 and len(others[0]) < 2 * rows else rows
        alike, others = others[:half], others[half:]
        clutter = rng.permutation(np.concatenate([each[rows * (kind < 0.4) :] for each in alike]))
    else:
        clutter = rng.permutation(np.flatnonzero(labels == background))
        alike, clutter = np.split(clutter[:120], 4), clutter[120 * (kind < 0.4) :]
    tasks = alike if kind < 0.3 else alike + others if kind < 0.4 else others
    tasks = [tasks[at] for at in rng.permutation(len(tasks))]
    if len(own) > 50 and rng.random() < 0.12:
        tasks.insert(0, own[-15:])
    tasks = tasks[: rng.choice([1, 3, 10, 88], p=[0.2, 0.12, 0.13, 0.55])]
    if given:
        centre = gram[own[:30]].mean(axis=0) - gram[clutter[:100]].mean(axis=0)
        others.sort(key=lambda each: -centre[each].mean())
        tasks = others[: rng.choice([1, 2], p=[0.8, 0.2])]
    support = np.full((_KEPT if len(tasks) <= _KEPT else 88, _ROWS), -1)
    for row, task in zip(support, tasks, strict=False):
        row[: len(task[:rows])] = task[:rows]
    positives = rng.choice([1, 2, 3, 5, 10, 12], p=[0.33, 0.1, 0.25, 0.07, 0.2, 0.05])
    negatives = min(rng.choice([20, 60, _NEGATIVES], p=[0.1, 0.15, 0.75]), len(clutter) * 3 // 5)
    x = np.append(own[:_POSITIVES], np.resize(clutter, _NEGATIVES))
    mask = np.append(np.arange(_POSITIVES) < positives, np.arange(_NEGATIVES) < negatives)
    asked = own[positives:35], clutter[negatives:]
    queries = np.append(*map(np.resize, asked, (_ASKED, _QUERIES - _ASKED), strict=True))
    cross, own = gram[x][:, support].swapaxes(0, 1), gram[support[:, :, None], support[:, None]]
    grams, y = Grams(gram[x][:, x], cross, own), np.repeat([1.0, -1.0], [_POSITIVES, _NEGATIVES])
    settings = rng.choice([0.0, -1.0], p=[0.35, 0.65]), rng.choice([0.01, 0.02, 0.02, 0.1])
    at = gram[queries]
    asked = at[:, x].T, np.moveaxis(at[:, support], 0, 2)
    return _appraise(grams, y, mask, support >= 0, *settings, *asked)


def quality(scores, softness=0.1):
    """A smooth mean of the average precision, counted twice, and the AUC."""
    scores = scores / (scores[_ASKED:].std() + 1e-6)
    above = jax.nn.sigmoid((scores - scores[:_ASKED, None]) / softness)
    hits, misses = above[:, :_ASKED].sum(axis=1) + 0.5, above[:, _ASKED:].sum(axis=1)
    return jnp.mean(2 * hits / (hits + misses) + 1 - misses / (_QUERIES - _ASKED)) / 3


def gain(layers, statistics, usable, alone, changes):
    weights = weighting.weigh(layers, statistics, usable, 10)
    return quality(alone + weights @ changes) - quality(alone)


def episodes(count, given):
    rng, (known, shares) = np.random.default_rng(int(given)), zip(*sources(), strict=True)
    origins = rng.choice(len(known), count, p=np.divide(shares, sum(shares)))
    drawn = [jax.device_get(episode(known[each], rng, given)) for each in origins]
    return [np.stack(each) for each in zip(*drawn, strict=True)]


def fit(drawn, progress):
    rng, sizes = np.random.default_rng(0), (drawn[0].shape[-1], _WIDTH, _WIDTH, 2)
    layers = [jnp.array(rng.normal(size=(a + 1, b)) / a**0.5) for a, b in itertools.pairwise(sizes)]
    layers[-1] *= 0
    optimiser = optax.adamw(optax.cosine_decay_schedule(6e-3, _STEPS), weight_decay=0.1)

    def loss(layers, batch):
        gains = jax.vmap(gain, (None, 0, 0, 0, 0))(layers, *batch)
        return jnp.mean(_HARM * jax.nn.relu(-gains) - gains)

    @jax.jit
    def step(layers, state, batch):
        value, slope = jax.value_and_grad(loss)(layers, batch)
        changes, state = optimiser.update(slope, state, layers)
        return optax.apply_updates(layers, changes), state, value

    state = optimiser.init(layers)
    for number in range(1, _STEPS + 1):
        rows = rng.integers(len(drawn[0]), size=_BATCH)
        layers, state, value = step(layers, state, [each[rows] for each in drawn])
        progress(number, float(value))
    return layers


def train(progress):
    parts = zip(episodes(_EPISODES, False), episodes(_GIVEN, True), strict=True)
    trained = fit([np.concatenate(each) for each in parts], progress)
    layers = [np.asarray(each, float).round(4).tolist() for each in trained]
    weighting.WEIGHTS.write_text(json.dumps(layers) + "\n")
