"""One-class recognition (thesis 5.5) and 101-way classification on Caltech-101."""

import functools
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import sklearn
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestCentroid
from sklearn.svm import OneClassSVM

from benchmarks import datasets
from benchmarks.report import print_header, print_row
from jaxfew import gp, kernels, oneclass
from jaxfew.estimators import GPClassifier

SPLITS, KINDS = 50, oneclass.KINDS[:4]
NAMES = [f"{fit}, {kind}" for fit in ("Regression", "Laplace", "EP") for kind in KINDS] + ["Parzen"]
PUBLISHED = {
    "Regression, variance": (0.692, 0.766),
    "Regression, mean": (0.693, 0.736),
    "Regression, probability": (0.696, 0.761),
    "Regression, heuristic": (0.696, 0.755),
    "Laplace, variance": (0.686, 0.758),
    "Laplace, mean": (0.684, 0.745),
    "Laplace, probability": (0.684, 0.748),
    "EP, variance": (0.685, 0.757),
    "EP, mean": (0.683, 0.744),
    "EP, probability": (0.683, 0.747),
    "SVDD, 0.5": (0.690, 0.739),
    "SVDD, 0.9": (0.685, 0.746),
}


@functools.cache
def gram_of(kind):
    """The pyramid match for histograms, and for DINOv2 the Gaussian kernel exp(-|x - z|^2 / 4)."""
    kernel = kernels.Gaussian(0.25) if kind == "dino" else kernels.Intersection()
    return kernel(datasets.caltech_features(kind))


@functools.partial(jax.jit, static_argnums=3)
def gp_scores(gram, train, queries, everything=True):
    kernel, ones = kernels.Precomputed(gram), jnp.ones(len(train))
    fits = [oneclass.fit(kernel, train)]
    fits += [fit(kernel, train, ones) for fit in (gp.laplace, gp.ep)] if everything else []
    return jnp.stack(
        [
            *(oneclass.score(p, queries, kind) for p in fits for kind in KINDS),
            oneclass.parzen(kernel, train, queries),
        ]
    )


def svdd(gram, train, queries, nu):
    model = OneClassSVM(kernel="precomputed", nu=nu).fit(gram[np.ix_(train, train)])
    return model.dual_coef_[0] @ gram[np.ix_(train[model.support_], queries)]


def gmm(gram, train, queries):
    """Two spherical components in the kernel's feature space, which the examples span."""
    root = np.linalg.inv(np.linalg.cholesky(gram[np.ix_(train, train)] + 1e-5 * np.eye(len(train))))
    own, others = ((root @ gram[np.ix_(train, rows)]).T for rows in (train, queries))
    # What lies outside that span is one more coordinate, and is zero for the examples.
    own, others = (
        np.column_stack([z, (1 - np.sum(z**2, 1)).clip(0) ** 0.5]) for z in (own, others)
    )
    options = {"covariance_type": "spherical", "init_params": "random_from_data", "random_state": 0}
    return GaussianMixture(2, **options).fit(own).score_samples(others)


def areas(scores, positives):
    ranks = rankdata(scores, axis=-1)[..., :positives]
    return (ranks.mean(axis=-1) - (positives + 1) / 2) / (np.shape(scores)[-1] - positives)


def experiment(gram, name, against, count, splits, everything=False):
    """The mean AUC of each method. The GMM is slow, so it gets the first five splits."""
    labels, rng, host = datasets.caltech()[1], np.random.default_rng(0), np.asarray(gram)
    own, others = np.flatnonzero(labels == name), np.flatnonzero(labels == against)
    own = own[:35] if everything else own
    results, mixtures = [], []
    for split in range(splits):
        train, rest = np.split(rng.permutation(own), [count])
        queries = np.append(rest, others)
        padded = np.pad(queries, (0, -len(queries) % 128))
        scores = np.asarray(gp_scores(gram, train, padded, everything))[:, : len(queries)]
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            results.append(
                areas([*scores, *(svdd(host, train, queries, nu) for nu in (0.5, 0.9))], len(rest))
            )
            mixtures += [areas(gmm(host, train, queries), len(rest))] if split < 5 else []
    return np.append(np.mean(results, axis=0), np.mean(mixtures))


def poster():
    """One class against the background

    The poster's table and Table 5.2: the mean AUC of 101 classes from 15 images, over 50 splits
    (five for the GMM), with the published figure in brackets. The SIFT cell sizes and the weight of
    colour were chosen on a third of these classes. The codebook is shared by all classes, and saw
    five images of each without their labels. Each class has at most 35 images here.
    """
    classes = sorted(set(datasets.caltech()[1]) - {datasets.BACKGROUND})
    table = [
        np.mean(
            [
                experiment(gram_of(kind), name, datasets.BACKGROUND, 15, SPLITS, True)
                for name in classes
            ],
            axis=0,
        )
        for kind in ("phog", "sift", "dino")
    ]
    print_header("Score", "PHoG", "Colour pyramid", "DINOv2")
    for name, row in zip(
        [*NAMES, "SVDD, 0.5", "SVDD, 0.9", "GMM"], np.transpose(table), strict=True
    ):
        theirs = [f" ({auc:.3f})" for auc in PUBLISHED.get(name, ())] or ["", ""]
        print_row(name, f"{row[0]:.3f}{theirs[0]}", f"{row[1]:.3f}{theirs[1]}", f"{row[2]:.4f}")


def poster_studies():
    """Sub-categories, training sizes and smoothness

    ROC AUC for 5.5.3 to 5.5.5, with the colour pyramid and 20 splits. At beta 30 the float32
    variance rounds to the prior's; `kind="log_explained"` is for that.
    """
    gram = gram_of("sift")

    def row(title, gram, *task):
        found = experiment(gram, *task, splits=20)
        print_row(title, *(f"{auc:.3f}" for auc in found[[0, 1, 5, 4]]))

    print_header("Task", "Variance", "Mean", "SVDD, 0.5", "Parzen")
    row("Windsor chair against chair, 30", gram, "windsor_chair", "chair", 30)
    row("The same with DINOv2", gram_of("dino"), "windsor_chair", "chair", 30)
    for name in ("Faces", "Leopards"):
        for count in (5, 15, 70):
            row(f"{name}, {count}", gram, name, datasets.BACKGROUND, count)
        for beta in (0.1, 3, 30):
            row(
                f"{name}, 70, beta {beta}",
                jnp.exp((gram - 1) * (2 * beta)),
                name,
                datasets.BACKGROUND,
                70,
            )


class _AsOnImages(GPClassifier):
    def fit(self, x, y):
        self.kernel = kernels.Gaussian(0.3 / x.var(axis=0).sum())
        return super().fit(x, y)


def all_classes():
    """All 101 classes

    Accuracy over three draws, of `GPClassifier` as `OnImages` sets it up. The peers get the same
    rows. Logistic regression has the better of two regularisations, judged on the test images.
    jaxfew's kernel was chosen on other draws.
    """
    labels = datasets.caltech()[1]
    kept = labels != datasets.BACKGROUND
    print_header("Features", "Per class", "jaxfew", "Logistic", "Centroid")
    for kind in ("dino", "sift"):
        x, y = datasets.caltech_features(kind)[kept] ** (0.5 if kind == "sift" else 1), labels[kept]
        for count in (1, 5):
            models = (
                _AsOnImages(scale="none"),
                LogisticRegression(C=1),
                LogisticRegression(C=100),
                NearestCentroid(),
            )
            splits = [datasets.few_shot_split(y, count, seed) for seed in range(3)]
            with warnings.catch_warnings(action="ignore"):  # The peers dislike one example a class.
                ours, *logistic, centroid = (
                    100 * np.mean([model.fit(x[a], y[a]).score(x[b], y[b]) for a, b in splits])
                    for model in models
                )
            print_row(kind, count, *(f"{each:.1f}" for each in (ours, max(logistic), centroid)))
