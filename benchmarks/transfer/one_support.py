"""Transfer from one given support class, as in section 5.2 of the thesis."""

import dataclasses
import functools
import itertools

import jax
import numpy as np

from benchmarks import datasets
from benchmarks.report import missed, print_header, print_row
from jaxfew import forest, gp, kernels, metrics, vision
from jaxfew.estimators import ForestClassifier, SiftWords, TransferGP
from jaxfew.features.encoder import usual_shape

DRAWS = 10
_GRID = vision.Grid(step=10, cells=(5, 10), triangular=True)  # Section 4.1.1, at 3 sigma a cell.
_TABLE_B2 = {"n_estimators": 200, "max_features": 300, "max_depth": 100, "min_samples_split": 11}
_PAIRS = ("okapi", "gerenuk"), ("gerenuk", "okapi")


class _Photos:
    """The okapis, gerenuks, chairs and background, as binary bags under any codebook."""

    def __init__(self):
        paths, labels = datasets.caltech()
        used = np.isin(labels, ["okapi", "gerenuk", "chair", datasets.BACKGROUND])
        self.paths, self.labels, rng = paths[used], labels[used], np.random.default_rng(0)
        self.rows = {
            name: rng.permutation(np.flatnonzero(self.labels == name))
            for name in np.unique(self.labels).tolist()
        }
        self.background, self.others = np.split(self.rows[datasets.BACKGROUND], [200])

    @functools.cached_property
    def _local(self):
        read, shape = SiftWords().fit(self.paths[:1]).read, usual_shape(300 * 240, 8)
        return [vision.opponent_sift(read(path, shape), _GRID) for path in self.paths]

    def bags(self, own):
        """Under a forest codebook of these photos against the background."""
        outer, train = self, np.append(own, self.background)

        class Known(SiftWords):
            def local_features(self, item):
                return outer._local[item]

            def photos_among(self, items):
                return []

        def compute():
            words = Known(1500, codebook="forest", grids=[(1, 1)], kind="binary")
            return words.fit(list(train), self.labels[train]).transform(
                list(range(len(self.paths)))
            )

        return datasets.kept("bags-" + "-".join(map(str, own[:4])), compute)

    def draw(self, target, examples, seed):
        """The training rows without a support, and a function from all scores to their AUC."""
        own, rest = np.split(np.random.default_rng(seed).permutation(self.rows[target]), [examples])
        test = np.append(rest, self.others)
        truth = np.arange(len(test)) < len(rest)
        return np.append(own, self.background), lambda s: float(metrics.roc_auc(truth, s[test]))


def _gp(x, train, examples, mean=-1.0, sharpness=1.0):
    kernel = kernels.Gaussian(sharpness / x[train].var(axis=0).sum())
    signs = np.repeat([1.0, -1.0], [examples, len(train) - examples])
    return gp.predict_mean(gp.regress(kernel, x[train], signs, 0.02, mean=mean), x)


def _forest(x, train, labels, target, **options):
    model = ForestClassifier(**_TABLE_B2, **options).fit(x[train], labels[train])
    return model.predict_proba(x)[:, model.classes_ == target][:, 0]


def _methods(photos):
    alone = "Forest, own codebook", "GP, own codebook", "Forest", "GP"
    print_header(
        "Target", "Support", "Examples", *alone, "Relevance", "Regularised", "Dependent GP"
    )
    labels = photos.labels
    for (target, related), examples in itertools.product(_PAIRS, (1, 3)):
        draws = [photos.draw(target, examples, seed) for seed in range(DRAWS)]

        def alone_on(x, train, target=target, examples=examples):
            return _forest(x, train, labels, target, max_samples=0.75), _gp(x, train, examples)

        own = [[*map(auc, alone_on(photos.bags(t[:examples]), t))] for t, auc in draws]
        for support in (related, "chair"):
            x, areas = photos.bags(older := photos.rows[support][:30]), []
            roles = {"target": target, "background": datasets.BACKGROUND}
            for train, auc in draws:
                both = np.append(train, older)
                borrowed = [
                    _forest(x, both, labels, **roles, transfer=how, prior_variance=1e-3)
                    for how in ("relevance", "regularised")
                ]
                dependent = TransferGP(scale="none", **roles).fit(x[both], labels[both])
                areas.append(
                    [*map(auc, [*alone_on(x, train), *borrowed, dependent.score_samples(x)])]
                )
            means = np.mean(np.hstack([own, areas]), axis=0)
            needed = [0, 0, 0.05] if support == related else [-0.02] * 3
            marks = ["", "", "", "", *map(missed, means[4:] - means[[2, 2, 3]] > needed)]
            print_row(target, support, examples, *map("{:.3f}{}".format, means, marks, strict=True))


def _causes(photos):
    x = photos.bags(photos.rows["gerenuk"][:30])
    draws = [photos.draw("okapi", 1, seed) for seed in range(DRAWS)]
    print_header("GP alone, one okapi", "A tenth of the width's gamma", "Default", "Four times")
    for mean in (0.0, -1.0):
        areas = [[auc(_gp(x, t, 1, mean, s)) for s in (0.1, 1.0, 4.0)] for t, auc in draws]
        print_row(f"Prior mean {mean:.0f}", *(f"{each:.3f}" for each in np.mean(areas, axis=0)))
    print_header("Words in a bag, of 1,500", "Mean", "Deviation")
    groups = photos.background, photos.others, photos.rows["okapi"]
    titles = "Background that built the codebook", "Other background", "Okapis"
    for title, rows in zip(titles, groups, strict=True):
        print_row(title, f"{(counts := x[rows].sum(axis=1)).mean():.0f}", f"{counts.std():.0f}")


def _dirichlet(photos):
    x, betas = photos.bags(older := photos.rows["okapi"][:30]), (1.0, 1.1, 2.0, 10.0, 100.0)
    settings, areas = dataclasses.replace(forest.THESIS, thresholds=1), []

    def grow(seed, rows, **options):
        labels = (photos.labels[rows] != datasets.BACKGROUND).astype(int)
        return forest.grow(jax.random.key(seed), x[rows], labels, 2, 200, settings, **options)

    trees = grow(0, np.append(older, photos.background)).trees
    for seed, beta in itertools.product(range(DRAWS), betas):
        train, auc = photos.draw("gerenuk", 1, seed)
        relevance = forest.feature_relevance(trees, x.shape[1], beta)
        areas.append(
            auc(forest.predict(grow(seed, train, feature_distribution=relevance), x)[:, 1])
        )
    print_header("Dirichlet parameter", *(f"{each:g}" for each in betas))
    print_row("One gerenuk", *(f"{each:.3f}" for each in np.reshape(areas, (DRAWS, -1)).mean(0)))


def okapi():
    """One given support class

    ROC AUC against the background (5.2), over ten draws. The features are the thesis's: binary bags
    of 1,500 forest words, from OpponentSIFT on its triangular grid. Forests follow Table B.2, with
    the thesis's prior variance. The first two columns learn alone, with a codebook of the target's
    own examples. All others have the support's codebook, so "Forest" and "GP" show what that alone
    gives. The chair is the unrelated support. The forests' rule for falling back was chosen on
    these photos. The GP's weighting was trained on no okapi or gerenuk, but its episodes with one
    given support were added because it was too cautious here.

    The second table shows why a GP with the thesis's prior mean of 0 needs a wide kernel. A photo
    that is unlike all others scores 0, far above the background's -1. The third shows that many
    background photos are such outliers, with few words, and that those which built the codebook
    are encoded like the others. The last is the study of 5.2.2, where 100 is almost no transfer.

    Target: with the related support, each method beats learning alone on the same codebook, the
    dependent GP by 5 points. With the chair, none loses 2 points.
    """
    photos = _Photos()
    _causes(photos)
    _dirichlet(photos)
    _methods(photos)


def irrelevant_columns():
    """Feature relevance among irrelevant columns

    ROC AUC of one of the UCI letters against 200 rows of 13 others, after 200 columns of shuffled
    values have been added to its 16. The support is 30 rows of each of the 12 remaining letters,
    and the four likest are chosen. Each letter is the target once, with default settings.
    The weighting of splits was chosen on other draws of this problem.

    Target: a gain of 5 points.
    """
    x, labels = datasets.letters()
    rng = np.random.default_rng(0)
    x = np.hstack([x, rng.permuted(x[:, rng.integers(16, size=200)], axis=0)])
    print_header("Examples", "Forest", "Relevance", "Share of trees that borrow")
    for examples in (1, 3, 10):
        results = []
        for target in range(26):
            others = np.random.default_rng(target).permutation(np.delete(np.arange(26), target))
            own, clutter = (
                np.flatnonzero(labels == target),
                np.flatnonzero(np.isin(labels, others[:13])),
            )
            older = np.concatenate([np.flatnonzero(labels == each)[:30] for each in others[13:]])
            alone, test = (
                np.append(own[:examples], clutter[:200]),
                np.append(own[-100:], clutter[-400:]),
            )
            y, both = np.where(np.isin(labels, others[:13]), -1, labels), np.append(alone, older)
            models = (
                ForestClassifier().fit(x[alone], y[alone]),
                ForestClassifier(transfer="relevance", target=target, background=-1).fit(
                    x[both], y[both]
                ),
            )
            areas = [metrics.roc_auc(y[test] >= 0, m.predict_proba(x[test])[:, 1]) for m in models]
            results.append([*areas, models[1].borrowing_share_])
        plain, ours, share = np.mean(results, axis=0)
        print_row(
            examples, f"{plain:.3f}", f"{ours:.3f}{missed(ours > plain + 0.05)}", f"{share:.0%}"
        )
