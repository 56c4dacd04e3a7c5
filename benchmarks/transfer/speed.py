"""The whole of `transfer.fit_gram` beside refactorising for ten values of rho."""

import jax
import numpy as np
from scipy.linalg import lapack

from benchmarks.report import missed, print_header, print_row
from benchmarks.timing import HEADER, best_time, compare, duration, time_peers
from jaxfew import kernels, transfer
from jaxfew.transfer.coupling import grams_of

NOISE, RHOS = 0.01, np.linspace(0.1, 1, 10)
Y = np.repeat([1.0, -1.0], [1, 200])


def grams(tasks):
    rng = np.random.default_rng(0)
    centres = 0.5 * rng.normal(size=(tasks, 1, 32))
    support, x = centres + rng.normal(size=(tasks, 30, 32)), rng.normal(size=(201, 32))
    x[0] += centres[0, 0]
    return jax.jit(grams_of)(kernels.Gaussian(1 / 36), x, support, None, None)[0]


def refactorise(target, cross, support):
    """The least pairwise loss of each task."""
    labels, losses = np.append(Y, np.ones(30)), np.empty((len(cross), len(RHOS)))
    matrix = np.zeros((231, 231), target.dtype)
    matrix[:201, :201] = target + NOISE * np.eye(201)
    potrf, trtri = lapack.get_lapack_funcs(("potrf", "trtri"), (matrix,))
    for task, row in enumerate(losses):
        matrix[201:, 201:] = support[task] + NOISE * np.eye(30)
        for index, rho in enumerate(RHOS):
            matrix[:201, 201:] = rho * cross[task]
            root = trtri(potrf(matrix)[0], overwrite_c=True)[0]
            weights = root @ (labels.astype(root.dtype) @ root)
            mean = (labels - weights / np.einsum("ij,ij->i", root, root))[:201]
            row[index] = np.logaddexp(0, 3 * (mean[1:] - mean[0])).mean()
    return losses.min(axis=1)


def transfer_fit():
    few, many = grams(99), grams(990)

    def check(ours, theirs):
        assert np.all(ours <= theirs + 1e-3)

    arrays = jax.device_get(few)
    peers = time_peers(LAPACK_loop=lambda: refactorise(*arrays))
    compare(
        "Transfer, 99 tasks", "float32", lambda: transfer.fit_gram(few, Y).loss, peers, 20, check
    )
    short, long = (best_time(lambda g=g: transfer.fit_gram(g, Y))[2] for g in (few, many))
    times = duration(long), "", "itself, on 99", duration(short), f"{long / short:.3g} times"
    print_row(
        "Transfer, 990 tasks", "float32", *times, "about 10 times" + missed(long < 12 * short)
    )


def transfer_speed():
    """Choosing support tasks

    201 target rows and 30 for each task. jaxfew fits rho and the weights; the peer factorises again
    for ten values of rho, as the thesis does. 990 tasks no longer fit the processor's cache.
    """
    print_header(*HEADER)
    transfer_fit()
