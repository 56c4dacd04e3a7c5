"""What transfer costs when the support is of no use, on data that its weighting never saw."""

import functools

import numpy as np

from benchmarks import datasets
from benchmarks.report import missed, print_header, print_row
from benchmarks.transfer import caltech, quality
from jaxfew import kernels

_EPISODES = 300


def _handwriting(load):
    x, labels = load()
    rows = datasets.few_shot_split(labels, min(np.bincount(labels).min(), 110), 0)[0]
    x, labels = x[rows], labels[rows]
    kernel = kernels.Precomputed(kernels.Gaussian(1 / x.var(axis=0).sum())(x))
    return kernel, range(labels.max() + 1), functools.partial(_episode, labels)


def _episode(labels, target, examples, seed, like_background):
    return quality.episode(labels, examples, 100 * seed + target, like_background, target)


def _sets():
    yield "Alphadigits", *_handwriting(datasets.alphadigits)
    yield "USPS", *_handwriting(datasets.usps)
    episode = functools.partial(caltech.episode, datasets.caltech()[1])
    yield "Caltech targets", caltech.kernel_on("sift, pyramid match"), caltech.TARGETS, episode


def transfer_harm():
    """When the support is of no use

    Points of average precision that `transfer.fit` gains over learning alone, from 1 / 3 / 10
    examples, when the support is drawn from the background's own classes. Each figure is over
    about 300 episodes, so a single target's rests on 8 to 30 and is noisy. The weighting was
    trained on none of these classes.

    Target: lose at most 0.5 points on average, and 2 for any one target.
    """
    print_header("Data", "Mean gain", "Worst target")
    for name, kernel, targets, episode in _sets():
        gains = np.zeros((3, len(targets), _EPISODES // len(targets)))
        for size, target, seed in np.ndindex(gains.shape):
            x, *rest = episode(targets[target], examples := (1, 3, 10)[size], seed, True)
            y = np.repeat([1, -1], [examples, quality.BACKGROUND])
            alone, ours = quality.average_precisions(kernel, x, y, *rest, methods=2)
            gains[size, target, seed] = 100 * (ours - alone)
        figures = (gains.mean(axis=(1, 2)), -0.5), (gains.mean(axis=2).min(axis=1), -2)
        print_row(
            name,
            *(
                " / ".join(f"{v:+.1f}" for v in own) + missed(own.min() >= least)
                for own, least in figures
            ),
        )
