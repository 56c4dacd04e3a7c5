"""The thesis's transfer experiments on Caltech-101 (5.2 and 5.3.3)."""

import numpy as np

from benchmarks import datasets, transfer_quality
from benchmarks.report import print_header, print_row
from jaxfew import kernels

TARGETS = "butterfly chair cougar_body emu gerenuk hedgehog kangaroo llama okapi panda rooster watch wild_cat".split()  # noqa: SIM905
DRAWS = 10


def kernel_on(kind):
    """What `OnImages` gives `TransferGP`."""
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


def caltech_transfer():
    labels = datasets.caltech()[1]
    print_header("Features", "Support", "Examples", *transfer_quality.METHODS)
    for kind, like_background in [("sift", False), ("sift", True), ("dino", False)]:
        kernel = kernel_on(kind)
        for examples in (1, 3, 10):
            y, results = np.repeat([1, -1], [examples, 200]), []
            for target in TARGETS:
                for seed in range(DRAWS):
                    x, *rest = episode(labels, target, examples, seed, like_background)
                    results.append(transfer_quality.average_precisions(kernel, x, y, *rest))
            support = "background images" if like_background else "100 other classes"
            print_row(kind, support, examples, *(f"{m:.3f}" for m in np.mean(results, 0)))
