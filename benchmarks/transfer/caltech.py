"""The thesis's transfer experiments on Caltech-101 (5.2 and 5.3.3)."""

import collections
import functools
import itertools
import typing

import jax
import jax.numpy as jnp
import numpy as np
from scipy.stats import rankdata, spearmanr

from benchmarks import datasets
from benchmarks.report import print_header, print_row
from benchmarks.transfer import quality as transfer_quality
from jaxfew import gp, kernels, metrics, transfer
from jaxfew.readers import wordnet

TARGETS = [
    "butterfly",
    "chair",
    "cougar_body",
    "emu",
    "gerenuk",
    "hedgehog",
    "kangaroo",
    "llama",
    "okapi",
    "panda",
    "rooster",
    "watch",
    "wild_cat",
]
DRAWS = 20


@functools.cache
def kernel_on(kind):
    """The thesis's pyramid match, or the Gaussian kernel that `OnImages` gives `TransferGP`."""
    if kind == "sift, pyramid match":
        return kernels.Precomputed(kernels.Intersection()(datasets.caltech_features("sift")))
    features = datasets.caltech_features(kind) ** (0.5 if kind == "sift" else 1)
    return kernels.Precomputed(kernels.Gaussian(1 / features.var(axis=0).sum())(features))


def episode(labels, target, examples, seed, like_background):
    """As `transfer_quality.episode`. Support rows are never among the queries."""
    rng = np.random.default_rng([seed, examples, *target.encode()])
    rows = {
        name: rng.permutation(np.flatnonzero(labels == name)) for name in np.unique(labels).tolist()
    }
    own, background = rows.pop(target)[:35], rows.pop(datasets.BACKGROUND)
    support, others = np.array([each[:30] for each in rows.values()]), background[200:]
    if like_background:
        support, others = others[:120].reshape(4, 30), others[120:]
    queries = np.append(own[examples:], others)
    truth = np.arange(len(queries)) < len(own) - examples
    # Equal shapes share compiled code.
    padding = (0, 35 - len(own))
    x = np.append(own[:examples], background[:200])
    return (
        x,
        support,
        background[:30],
        np.pad(queries, padding),
        np.pad(truth, padding),
        np.pad(queries >= 0, padding),
    )


def _rows(kind, like_background, draws, methods):
    labels, support = (
        datasets.caltech()[1],
        "background images" if like_background else "other classes",
    )
    for examples in (1, 3, 10):
        y, results = np.repeat([1, -1], [examples, 200]), []
        for target, seed in itertools.product(TARGETS, range(draws)):
            x, *rest = episode(labels, target, examples, seed, like_background)
            results.append(
                transfer_quality.average_precisions(kernel_on(kind), x, y, *rest, methods=methods)
            )
        print_row(kind, support, examples, *(f"{m:.3f}" for m in np.mean(results, 0)))


def caltech_transfer():
    """Caltech targets

    Mean average precision on the thesis's 13 targets, with 200 background images and 30 examples of
    each of 100 other classes (5.3.3). The column "Thesis" is its method, run here, with its prior
    mean of 0. "Alone" and jaxfew have the background's label as their prior mean, as `TransferGP`
    does. The first three rows have 20 draws of each target, the next three 5, and the second table
    one. "Pyramid match" is the thesis's kernel on `SiftWords`, and the other rows have the Gaussian
    kernel of `OnImages`. The weighting was trained on other Caltech classes, and never on these.

    Target: lead the thesis's method by 8, 7 and 4 points.
    """
    print_header("Features", "Support", "Examples", *transfer_quality.METHODS[:3])
    _rows("sift, pyramid match", False, DRAWS, 3)
    _rows("sift", False, 5, 3)
    # Pooling factorises 3,200 rows for each episode, so it gets one draw of each target.
    print_header("Kernel", "Support", "Examples", *transfer_quality.METHODS)
    _rows("sift, pyramid match", False, 1, 6)


@functools.partial(jax.jit, static_argnames="criterion")
def _thesis_method(kernel, candidates, x, y, support, queries, truth, mask, criterion):
    allowed = jnp.broadcast_to(candidates[:, None], support.shape)
    options = {"support_mask": allowed, "criterion": criterion, "best": 1}
    model = transfer.fit(kernel, x, y, support, transfer_quality.NOISE, **options)
    precision = metrics.average_precision(truth, transfer.predict(model, queries)[0], mask)
    return precision, model.rho[model.weight.argmax()]


@functools.cache
def _likeness(target):
    """To each support class, in the order of `episode`."""
    others = sorted(set(datasets.caltech()[1]) - {datasets.BACKGROUND, target})
    return wordnet.similarity(target, others, "resnik")


def transfer_studies():
    """Criteria, WordNet and rho

    The thesis's method, which borrows from one class, with the pyramid match and five draws of each
    target (5.3.3). Cells give the mean average precision / the mean rho of the chosen class.
    WordNet's data must be where NLTK finds it.
    """
    labels, kernel = datasets.caltech()[1], kernel_on("sift, pyramid match")

    def cell(criterion, count, examples):
        y, results = np.repeat([1, -1], [examples, 200]), []
        for target, seed in itertools.product(TARGETS, range(5)):
            x, support, _, *test = episode(labels, target, examples, seed, False)
            candidates = transfer.preselect(_likeness(target), count)
            results.append(_thesis_method(kernel, candidates, x, y, support, *test, criterion))
        return "{:.3f} / {:.2f}".format(*np.mean(results, axis=0))

    print_header("Criterion", "Candidates", "1 example", "3", "10")
    cases = [(criterion, 100) for criterion in typing.get_args(transfer.criteria.Criterion)]
    for case in [*cases, ("average_precision", 10), ("average_precision", 3)]:
        print_row(*case, *(cell(*case, examples) for examples in (1, 3, 10)))


@jax.jit
def _by_both_inferences(kernel, x, y, support, queries, truth, mask):
    noise = transfer_quality.NOISE
    model = transfer.fit(kernel, x, y, support, noise, criterion="average_precision", best=1)
    best = model.weight.argmax()
    inputs, signs, _ = transfer.stack_tasks(x, y, support[best, None])
    dependent = gp.laplace(transfer.TaskKernel(kernel, model.rho[best]), inputs, signs)
    scores = [
        gp.predict_mean(gp.regress(kernel, x, y, noise), queries),
        transfer.predict(model, queries)[0],
        gp.predict_probability(gp.laplace(kernel, x, y), queries),
        gp.predict_probability(dependent, transfer.on_target(queries)),
    ]
    return [metrics.average_precision(truth, each, mask) for each in scores], model.loss


def laplace_and_meaning():
    """Laplace, and meaning against looks

    Mean average precision on the same draws. Laplace has the probit likelihood, the same kernel,
    and the class and rho that regression chose. The second table has Spearman's correlation between
    WordNet's similarity and a class's mean leave-one-out rank at one example (5.3.3.3), over the
    classes that WordNet knows.
    """
    labels, kernel = datasets.caltech()[1], kernel_on("sift, pyramid match")
    ranks = collections.defaultdict(list)
    print_header("Examples", "Regression", "With transfer", "Laplace", "With transfer")
    for examples in (1, 3, 10):
        y, results = np.repeat([1, -1], [examples, 200]), []
        for target, seed in itertools.product(TARGETS, range(5)):
            x, support, _, *test = episode(labels, target, examples, seed, False)
            precisions, losses = _by_both_inferences(kernel, x, y, support, *test)
            results.append(precisions)
            ranks[target, examples].append(rankdata(-losses))
        print_row(examples, *(f"{each:.3f}" for each in np.mean(results, axis=0)))
    agreement = {
        target: spearmanr(np.mean(ranks[target, 1], 0), _likeness(target), nan_policy="omit")[0]
        for target in TARGETS
    }
    shown = [agreement["chair"], agreement["gerenuk"], np.mean([*agreement.values()])]
    print_header("Chair", "Gerenuk", "Mean of 13 targets")
    print_row(*(f"{each:.2f}" for each in shown))
