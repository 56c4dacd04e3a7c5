"""Transfer beside the thesis's method and the baselines, on handwritten characters."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import datasets
from benchmarks.report import print_header, print_row
from jaxfew import gp, kernels, metrics, transfer
from jaxfew.transfer import baselines

EPISODES, NOISE, BACKGROUND = 60, 0.02, 200
METHODS = "Alone", "jaxfew", "Thesis", "Pooling", "Adapted LS-SVM", "With several"


def episode(labels, examples, seed, like_background, first=None):
    """Row numbers. Other classes are split between the background and the support."""
    rng = np.random.default_rng(20_000 + seed)
    order = sorted(rng.permutation(labels.max() + 1), key=lambda each: each != first)
    classes = [rng.permutation(np.flatnonzero(labels == each)) for each in order]
    target, others, support = (
        classes[0],
        classes[1 : len(classes) // 2],
        classes[len(classes) // 2 :],
    )
    background = rng.permutation(np.concatenate([rows[8:] for rows in others]))
    support = [rows[:8] for rows in others] if like_background else [rows[:30] for rows in support]
    x = np.append(target[:examples], background[:BACKGROUND])
    queries = np.append(target[examples:], background[BACKGROUND : 2 * BACKGROUND])
    return (
        x,
        np.array(support),
        background[-30:],
        queries,
        np.arange(len(queries)) < len(target) - examples,
    )


@functools.partial(jax.jit, static_argnames="methods")
def average_precisions(kernel, x, y, support, negatives, queries, truth, mask=None, methods=6):
    problem = kernel, x, y, support, NOISE
    thesis = transfer.fit(*problem, criterion="average_precision", best=1)
    # Adapted LS-SVM needs two-class support models, so each task gets 30 more background rows.
    both = jnp.hstack([support, jnp.tile(negatives, (len(support), 1))])
    signs = jnp.broadcast_to(
        jnp.where(jnp.arange(both.shape[1]) < support.shape[1], 1, -1), both.shape
    )
    adapt = functools.partial(baselines.adapted_ls_svm, kernel, x, y, both, NOISE, y_support=signs)
    means = [
        gp.predict_mean(gp.regress(kernel, x, y, NOISE, mean=-1.0), queries),
        transfer.predict(transfer.fit(*problem, mean=-1.0), queries)[0],
        transfer.predict(thesis, queries)[0],
        gp.predict_mean(baselines.pool(*problem), queries),
        gp.predict_mean(adapt()[0], queries),
        gp.predict_mean(adapt(several=True)[0], queries),
    ]
    return jax.vmap(metrics.average_precision, (None, 0, None))(
        truth, jnp.stack(means[:methods]), mask
    )


def transfer_quality():
    """Handwriting

    The same over 60 episodes, with a Gaussian kernel on pixels. Half of the other classes make the
    background. The support is either the remaining classes, with up to 30 rows each, or eight
    further rows of each background class. The weighting was trained on Omniglot, and has never
    seen Alphadigits.
    """
    print_header("Data", "Support", "Examples", *METHODS)
    for load in (datasets.omniglot, datasets.alphadigits):
        features, labels = load()
        kernel = kernels.Precomputed(kernels.Gaussian(1 / features.var(axis=0).sum())(features))
        for like_background in (False, True):
            for examples in (1, 3, 10):
                y, results = np.repeat([1, -1], [examples, BACKGROUND]), []
                for seed in range(EPISODES):
                    x, *rest = episode(labels, examples, seed, like_background)
                    results.append(average_precisions(kernel, x, y, *rest))
                support = "background's classes" if like_background else "other classes"
                print_row(
                    load.__name__, support, examples, *(f"{m:.3f}" for m in np.mean(results, 0))
                )
