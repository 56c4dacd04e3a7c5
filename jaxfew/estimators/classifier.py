"""Calibrated class probabilities from a handful of labelled rows."""

import dataclasses
import functools
import warnings
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from jaxfew import gp, kernels, oneclass
from jaxfew.common import labels as labelling
from jaxfew.common.checks import (
    all_but,
    refuse_too_many,
    require,
    require_one_of,
    require_positive,
    require_rate,
)
from jaxfew.common.model import one_at_a_time
from jaxfew.common.padding import cast, pad
from jaxfew.common.sampling import seeded_sample
from jaxfew.common.tracing import namespace
from jaxfew.compiling import compiled
from jaxfew.errors import InputError
from jaxfew.estimators import classifier_design
from jaxfew.estimators.base import NO_POSITIONS, ExampleList, fitted
from jaxfew.estimators.chance import warn_if_guessing
from jaxfew.estimators.library import Library
from jaxfew.estimators.novelty import fitting
from jaxfew.estimators.novelty.detector import Recipe
from jaxfew.estimators.novelty.state import NoveltyState
from jaxfew.estimators.suggestions import Pool, View
from jaxfew.estimators.tables import groups as grouping
from jaxfew.estimators.tables import low_rank
from jaxfew.estimators.tables.columns import Columns, as_table, without_values
from jaxfew.estimators.tables.estimator import TableEstimator
from jaxfew.estimators.tables.examples import LabelledExamples
from jaxfew.estimators.tables.low_rank import EXACT_ROWS
from jaxfew.estimators.tables.preparation import FittedGP, check_kernel_and_scale, checked
from jaxfew.estimators.threshold import FewExamplesWarning, Threshold, examples_needed
from jaxfew.gp.classes import Inference, average_label
from jaxfew.gp.low_rank import LowRank
from jaxfew.gp.margins import doubtful, label_margins, left_out_answers
from jaxfew.kernels.inputs import OnFeatures
from jaxfew.priors import ClassifierPrior
from jaxfew.transfer.metric import ClassMetric

_MOST_ENTRIES = 200_000_000  # Laplace and EP keep a square matrix for every class.
_LINK_ROWS = 2048
_CLASSES_OVER_DETECTOR = 19  # Their weights in the score for "unknown", in deviations of each.
_STEEPNESS, _SLACK = 200, 0.25  # The floor is so many deviations below every left-out example.
_LIKELIHOODS = {"probit": gp.Probit, "logistic": gp.Logistic}


@dataclasses.dataclass(frozen=True)
class Classifier(FittedGP):
    inference: Inference
    likelihood: Any
    calibration: Any = None
    """A `gp.Link` for regression, and otherwise a temperature."""

    @property
    def views(self) -> OnFeatures | None:
        """The posterior holds the features of such a kernel, so that they are computed once."""
        return self.kernel if isinstance(self.kernel, kernels.OnViews | ClassMetric) else None

    @property
    def on_features(self) -> Self:
        return dataclasses.replace(self, kernel=self.views.kernel) if self.views else self

    def features(self, columns: Columns, values: np.ndarray) -> np.ndarray:
        rows = self.scaled(columns, values)
        if self.views is None:
            return rows
        return np.asarray(_features(self.views, pad(rows)[0]))[: len(rows)]


class Classified(NamedTuple):
    classes: np.ndarray
    probabilities: np.ndarray
    """A column for each class, given that the row is of a known class."""
    unknown: np.ndarray
    """Which rows are unlike every class."""
    scores: np.ndarray | None = None
    """Those behind `unknown`, if there is a false-alarm rate. Higher is more familiar."""


@dataclasses.dataclass(frozen=True)
class ClassifierState:
    examples: LabelledExamples
    classifier: Classifier
    classes: np.ndarray
    novelty: NoveltyState | None
    """A detector that ignores the labels. Its threshold is on scores with `familiarity` added."""
    log_evidence: float
    left_out_accuracy: float
    margins: np.ndarray | None
    """By how much each example's own class leads when it is left out."""
    copies: np.ndarray
    """The positions of the examples that repeat another one, and so are not learned again."""
    familiarity: float
    """The weight of `oneclass.familiarity` beside the detector's score."""
    floor: float
    """Below this score of the detector, no familiarity makes up for it."""
    conformity: np.ndarray | None
    """The probability of each left-out example's own class. Older models did not keep it."""
    library: Library | None = None

    @property
    def borrows(self) -> bool:
        return isinstance(self.classifier.kernel, ClassMetric)

    @functools.cached_property
    def learned(self) -> LabelledExamples:
        return self.examples.without(self.copies)

    @functools.cached_property
    def posterior(self) -> gp.Posterior:
        return _condition(self.classifier, self.learned)

    def predict(self, values: np.ndarray, class_weight: Any, rate: float | None) -> Classified:
        seen, counts = np.unique(self.learned.labels, return_counts=True)
        found, own = self.classifier, np.ones((len(values), 1))
        if len(seen) > 1:
            compute = functools.partial(
                _probabilities, self.posterior, found.calibration, found.views
            )
            own = found.apply(compute, self.examples.columns, values)
        xp = namespace(values)
        own = xp.where(without_values(values)[:, None], counts, own)
        weighted = (own + 1e-30) * labelling.class_weights(class_weight, seen, counts)
        if len(seen) < len(self.classes):
            weighted = weighted @ (1.0 * (seen[:, None] == self.classes))
        weighted /= weighted.sum(axis=1, keepdims=True)
        if rate is None:
            return Classified(self.classes, weighted, np.zeros(len(values), bool))
        if self.novelty is None:
            raise InputError("this model was fitted without a false_alarm_rate; fit it with one")
        # A rare class must be judged by its own threshold even where a common one is likelier.
        offsets = xp.asarray(self._class_offsets(self.novelty.threshold, rate))
        offsets = offsets[xp.argmax(own / counts, axis=1)]
        scores = self.novelty.score(values)
        if self.familiarity:
            compute = functools.partial(_familiarity, self.posterior, found.views)
            scores += _STEEPNESS * xp.minimum(scores - self.floor, 0)
            scores += self.familiarity * found.apply(compute, self.examples.columns, values)
        return Classified(self.classes, weighted, scores < offsets, scores)

    def least_probability(self, coverage: float) -> float:
        """What a class needs to be in a set. With too few examples, every class is in it."""
        require_positive("coverage", coverage, 1)
        if (own := self.conformity) is None:
            if self.classifier.condensed is not None:
                raise InputError("this model is from an earlier version; fit it again to get sets")
            codes = np.unique(self.learned.labels, return_inverse=True)[1]
            own = _left_out(self.classifier, self.posterior, codes, 0.0)[1]
        if len(own) >= (needed := examples_needed(1 - coverage)):
            return Threshold(own, None, None).offset(1 - coverage)
        text = f"{100 * coverage:.4g}% coverage needs {needed:,} examples, so sets hold every class"
        warnings.warn(text, FewExamplesWarning, stacklevel=3)
        return 0.0

    def sets(self, values: np.ndarray, least: float) -> np.ndarray:
        """Class weights are left aside, since the left-out examples have none."""
        return self.predict(values, None, None).probabilities >= least * (1 - 1e-5)

    def _class_offsets(self, threshold: Threshold, rate: float) -> np.ndarray:
        """The detector's threshold, lowered for each class that would raise more alarms with it."""
        seen, codes = np.unique(self.examples.labels, return_inverse=True)
        scores = threshold.scores
        weights = threshold.weights
        offsets = np.full(len(seen), threshold.offset(rate))
        if threshold.positions is not None and weights is not None:
            for code in range(len(seen)):
                # Left out, a class's only example is of an unknown class.
                if (own := (codes[threshold.positions] == code) & (weights > 0)).sum() > 1:
                    offsets[code] = min(
                        offsets[code], Threshold(scores[own], None, None).offset(rate)
                    )
        return offsets


@compiled
def _features(views: OnFeatures | None, x: Any) -> jax.Array:
    return x if views is None else views.features(x)


@compiled
def _probabilities(posterior: gp.Posterior, calibration: Any, views: Any, x: Any) -> jax.Array:
    x = _features(views, x)
    if isinstance(calibration, gp.Link):
        return jax.numpy.exp(calibration(gp.predict_mean(posterior, x)))
    return gp.predict_classes(posterior, x, calibration)


@compiled
def _familiarity(posterior: gp.Posterior, views: Any, x: Any) -> jax.Array:
    return oneclass.familiarity(posterior, _features(views, x))


@compiled
def _mean_variance(kernel: kernels.Kernel, x: Any) -> jax.Array:
    return kernel.diag(x).mean() + 1e-20


class ClassifierModel(TableEstimator[ClassifierState]):
    """A Gaussian process classifier that fits its own kernel and calibrates itself.

    Args:
        inference: "regression" on the labels is the fastest. "laplace" and "ep" model
            the labels as labels, and cost one factorisation per class and step.
        kernel: Any `jaxfew.kernels.Kernel`. By default, the `prior` designs one.
        likelihood: "probit" or "logistic", for Laplace and EP.
        tune: Whether to fit the kernel's weights and parameters, and the noise.
        class_weight: "balanced", or a dict. Each class's probability is multiplied by
            its weight, as if it were that much more common.
        false_alarm_rate: If given, `predict` answers `unknown_label` for rows that fit
            no class, and does so for at most about this fraction of each known class.
        unknown_label: That answer. The default is "unknown" for text labels, and
            otherwise one less than the lowest label or 0.
        scale: "columns", "shared" or "none". "auto" chooses between the first two, and
            is "none" with a `kernel`.
        prior: A `priors.ClassifierPrior` that you trained, in the place of the shipped one.

    Attributes:
        classes_: The labels, sorted.
        kernel_: The tuned kernel, on scaled features.
        n_inducing_: The number of inducing points, or None if the posterior is exact.
        log_evidence_: The joint evidence of the classes, or with inducing points a lower bound.
        left_out_accuracy_: Over rows whose class has other examples, or NaN if none has.
            The default kernel is designed again without their labels. Tuning still sees
            them, which makes the figure a little optimistic.
        suspects_: The positions of the examples whose label is likely wrong, worst first.
            They are only reported. With a `false_alarm_rate`, the rows that are far
            stranger than the rest come before them, and do not shape the answer "unknown".

    Examples:
        >>> from jaxfew.estimators import GPClassifier
        >>> GPClassifier().fit([[0, 1], [5, 2]], ["cat", "dog"]).predict([[4, 2]]).tolist()
        ['dog']
    """

    estimator_name = "GPClassifier"
    most_rows = low_rank.MOST_ROWS
    classes_, log_evidence_ = fitted("classes"), fitted("log_evidence")
    kernel_, n_inducing_ = fitted("classifier.kernel"), fitted("classifier.n_inducing")
    left_out_accuracy_ = fitted("left_out_accuracy")

    def __init__(
        self,
        inference: Inference = "regression",
        *,
        kernel: kernels.Kernel | None = None,
        likelihood: str = "probit",
        tune: bool = True,
        class_weight: Any = None,
        false_alarm_rate: float | None = None,
        unknown_label: Any = None,
        scale: str = "auto",
        prior: ClassifierPrior | None = None,
    ) -> None:
        self.inference = inference
        self.kernel = kernel
        self.likelihood = likelihood
        self.tune = tune
        self.class_weight = class_weight
        self.false_alarm_rate = false_alarm_rate
        self.unknown_label = unknown_label
        self.scale = scale
        self.prior = prior

    def fit(self, X: Any, y: Any, *, support: Any = None) -> Self:
        """Learn from labelled rows. NaN marks an empty cell, and text in a frame a category.

        Args:
            X: One row for each example.
            y: Their labels.
            support: A library of old classes with the same columns, from which the kernel is
                learned. They are never answers. It is a pair `(X, y)`, or a fitted classifier.
                If that has a library, it is reused at no cost, and otherwise its examples are one.
        """
        X, library = as_table(X), self.library_of(support)
        library = library and library.matched_to(X)
        old = LabelledExamples.none_with(library.examples.columns) if library else None
        return self._begin(self._add(old, X, y, np.empty(0), False, library))

    def library_of(self, support: Any, widths: tuple[int, ...] | None = None) -> Library | None:
        """The prepared library for the `support` of `fit`. `widths` divide its columns by kind."""
        if support is None or isinstance(support, Library):
            return support
        check_kernel_and_scale(self.kernel, self.scale)
        if self.kernel is not None and not self.kernel.stationary:
            raise InputError("a support teaches distances, so it cannot go with this kernel")
        if isinstance(support, ClassifierModel):
            return support.state.library or Library.of(support.state.examples, self.scale, widths)
        valid = isinstance(support, tuple | list) and len(support) == 2
        require("support", type(support), valid, "a pair (X, y), or a fitted GPClassifier")
        examples = self._with_labelled(None, support[0], support[1], False, self.most_rows)
        return Library.of(examples, self.scale, widths)

    @one_at_a_time
    def partial_fit(self, X: Any, y: Any, classes: Any = None, *, confirmed: bool = False) -> Self:
        """Add rows, of old or new classes. The result is that of `fit` on all rows so far.

        `classes` is never needed. Those in it that have no example get probability 0.
        Rows that are `confirmed` are never suspect, and do not set the threshold for "unknown".
        """
        announced = np.empty(0) if classes is None else labelling.as_labels(classes, len(classes))
        old = self.state.examples if self.is_fitted else None
        announced = labelling.join(self.classes_, announced) if old else announced
        library = self.state.library if old else None
        return self._renew(self._add(old, X, y, announced, confirmed, library))

    @one_at_a_time
    def remove(self, positions: Any) -> Self:
        """Forget the examples at these positions. The result is that of `fit` on the others."""
        old, library = self.state.examples, self.state.library
        older = library.examples.values if library else None
        kept = old.among(all_but(positions, len(old.values)), older=older)
        return self._renew(self._fit(kept, np.empty(0), library))

    def _renew(self, state: ClassifierState) -> Self:
        if state.library is None:
            return super()._renew(state)
        self.state_ = state  # Its kernel may change as the examples overrule the library.
        return self

    def classify(self, X: Any) -> Classified:
        """The probabilities of the rows, and which of them are unknown."""
        state = self.state
        values = self._read(state.examples.columns, X)
        return state.predict(values, self.class_weight, self.false_alarm_rate)

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`, given that the row is of a known class."""
        state = self.state
        values = self._read(state.examples.columns, X)
        return state.predict(values, self.class_weight, None).probabilities

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class, or `unknown_label` if a `false_alarm_rate` is set."""
        return self.labels_of(self.classify(X))

    def predict_set(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Which of `classes_` are possible for each row, as Booleans.

        If the examples were drawn at random, the sets hold the true class for about this share of
        the rows. They are conformal on left-out probabilities, so no example is set aside. A row
        for which no class is likely enough gets an empty set.
        """
        least = (state := self.state).least_probability(coverage)
        return state.sets(self._read(state.examples.columns, X), least)

    def labels_of(self, found: Classified) -> np.ndarray:
        """`predict`, for a result of `classify`."""
        answers = found.classes[found.probabilities.argmax(axis=1)]
        if found.scores is None:
            return answers
        unknown = np.array(self._unknown(found.classes))
        if (unknown.dtype.kind == "U") != (answers.dtype.kind == "U") or answers.dtype == bool:
            answers, unknown = answers.astype(object), unknown.astype(object)
        return np.where(found.unknown, unknown, answers)

    def nearest(self, X: Any) -> np.ndarray:
        columns, known = (state := self.state).examples.columns, state.examples.values
        return state.classifier.nearest(columns, known, self._read(columns, X))

    def _weigh(self, pool: Pool, X: Any) -> Pool:
        columns, found = (state := self.state).examples.columns, state.classifier
        values, kernel = self._read(columns, X), found.on_features.kernel
        known = found.features(columns, pool.known)
        size = _mean_variance(cast(kernel), pad(known)[0])
        view = View(kernels.Scaled(kernel, 1 / size), known, found.features(columns, values))
        doubt = 1 - state.predict(values, None, None).probabilities.max(axis=1)
        return pool._replace(view=view, doubt=doubt)

    def _unknown(self, classes: np.ndarray) -> Any:
        label = self.unknown_label
        if label is None:
            label = "unknown" if classes.dtype.kind == "U" else min(int(classes[0]), 0) - 1
        require("unknown_label", label, label not in classes.tolist(), "unlike every class")
        return label

    @property
    def threshold(self) -> Threshold | None:
        return None if (novelty := self.state.novelty) is None else novelty.threshold

    def list_examples(self) -> ExampleList:
        examples, novelty = (state := self.state).examples, state.novelty
        margins = np.full(len(examples.values), np.nan) if state.margins is None else state.margins
        wrong = doubtful(margins) & ~examples.is_confirmed()
        strange, trusted = (
            (novelty.inputs.suspects, novelty.learned) if novelty else (NO_POSITIONS,) * 2
        )
        wrong[strange] = False
        worst = np.flatnonzero(wrong)[np.argsort(margins[wrong], kind="stable")]
        return examples.listed(margins, np.append(strange, worst), strange, trusted)

    def _add(
        self,
        old: LabelledExamples | None,
        X: Any,
        y: Any,
        announced: np.ndarray,
        confirmed: bool,
        library: Library | None,
    ) -> ClassifierState:
        require_one_of("inference", self.inference, ("regression", "laplace", "ep"))
        check_kernel_and_scale(self.kernel, self.scale)
        most = self.most_rows if self.inference == "regression" else EXACT_ROWS
        return self._fit(self._with_labelled(old, X, y, confirmed, most), announced, library)

    def _fit(
        self, given: LabelledExamples, announced: np.ndarray, library: Library | None
    ) -> ClassifierState:
        require_one_of("likelihood", self.likelihood, tuple(_LIKELIHOODS))
        if (prior := self.prior) is not None:
            valid = isinstance(prior, ClassifierPrior) and self.kernel is None
            require("prior", type(prior), valid, "a priors.ClassifierPrior, or None with a kernel")
        originals = given.originals()
        repeats = originals != np.arange(len(originals))
        examples, novelty = given.without(np.flatnonzero(repeats)), None
        seen, codes, counts = np.unique(examples.labels, return_inverse=True, return_counts=True)
        classes = np.unique(labelling.join(seen, announced))
        labelling.class_weights(self.class_weight, seen, counts)
        if self.inference != "regression" and len(seen) > 2:
            refuse_too_many(len(codes), int((_MOST_ENTRIES / len(seen)) ** 0.5))
        if self.false_alarm_rate is not None:
            require_rate(self.false_alarm_rate)
            self._unknown(classes)
            normal = given.as_normal(np.ones_like(repeats))
            recipe = Recipe(self.kernel, self.scale, ordered=False)
            novelty = fitting.fit(recipe, normal, grouping.codes(given.labels))
            novelty.threshold.warn_if_too_few(self.false_alarm_rate, stacklevel=4)

        (found, optimism), sample = (
            self._design(examples, codes, counts, library),
            np.arange(len(codes)),
        )
        posterior: gp.Posterior
        if len(codes) <= EXACT_ROWS:
            posterior = _condition(found, examples)
        else:
            refuse_too_many(len(codes), _MOST_ENTRIES // len(seen))
            sample = seeded_sample(len(codes), _LINK_ROWS)
            posterior = sparse = _through_inducing(found, examples, codes).for_rows(*pad(sample))
            found = dataclasses.replace(found, condensed=sparse.condensed(variance=False))
        codes, optimism, margins = codes[sample], optimism[sample], np.full(len(repeats), np.nan)
        calibration = _calibrate(found, posterior, codes, counts, optimism)
        found = dataclasses.replace(found, calibration=calibration)
        left_out, conformity = _left_out(found, posterior, codes, pad(optimism)[0])
        lead = label_margins(left_out, codes)
        warn_if_guessing(given.columns, codes, lead > 0)
        correct = (lead > 0)[counts[codes] > 1]
        # With one classmate, there is no telling which of the two is wrong.
        margins[np.flatnonzero(~repeats)[sample]] = np.where(counts[codes] > 2, lead, np.nan)
        accuracy = float(correct.mean()) if len(correct) else np.nan
        weight, floor = 0.0, -np.inf
        if novelty is not None and len(seen) > 1 and found.condensed is None:
            familiar = np.asarray(oneclass.left_out_familiarity(posterior, pad(optimism)[0]), float)
            novelty, weight, floor = _with_classes(
                novelty, familiar[np.cumsum(~repeats)[originals] - 1]
            )
        state = ClassifierState(
            given,
            found,
            classes,
            novelty,
            float(posterior.log_evidence),
            accuracy,
            margins[originals],
            np.flatnonzero(repeats),
            weight,
            floor,
            conformity,
            library,
        )
        if found.condensed is None:
            vars(state)["posterior"] = posterior
        return state

    def _design(
        self,
        examples: LabelledExamples,
        codes: np.ndarray,
        counts: np.ndarray,
        library: Library | None,
    ) -> tuple[Classifier, np.ndarray]:
        """The classifier with its link's start, and `Design.optimism` for every example."""
        # A few parameters need few rows, as long as each class keeps some.
        sample = labelling.stratified_sample(codes, min(max(512, 20 * len(counts)), 1024))
        likelihood, classes = cast(_LIKELIHOODS[self.likelihood]()), max(len(counts), 2)
        worthwhile = self.tune and len(counts) > 1 and counts.max() > 1
        options: dict[str, Any] = {"classes": classes, "max_steps": 40 if worthwhile else 0}
        options |= {"inference": self.inference, "likelihood": likelihood}
        problem = self.scale, examples, sample, codes[sample]
        optimism = np.zeros((len(codes), classes if classes > 2 else 1), np.float32)
        borrowed = library and library.design(examples, self.inference != "regression")
        with_library = borrowed and Classifier(*borrowed[:3], self.inference, likelihood)
        if with_library and (counts.max() == 1 or len(counts) == 1):
            return with_library, optimism
        if self.kernel is None:
            found = classifier_design.learned(
                self.prior or ClassifierPrior.shipped(), *problem, **options
            )
        else:
            found = classifier_design.tuned(self.kernel, *problem, **options)
        optimism[sample] = found.optimism
        alone = Classifier(*found[:3], self.inference, likelihood, found.link)
        if with_library:
            some = examples.without(np.setdiff1d(np.arange(len(codes)), sample))
            lead = _left_out_logs(alone, some, optimism[sample])
            lead -= _left_out_logs(with_library, some, 0 * optimism[sample])
            # The library has been tested on many classes, so it takes evidence to overrule it.
            if lead.mean() <= lead.std() / len(lead) ** 0.5:
                return with_library, 0 * optimism
        return alone, optimism


def _left_out_logs(found: Classifier, examples: LabelledExamples, optimism: Any) -> np.ndarray:
    """The log probability of its own class, for each left-out example that has classmates."""
    _, codes, counts = np.unique(examples.labels, return_inverse=True, return_counts=True)
    posterior = _condition(found, examples)
    calibration = _calibrate(found, posterior, codes, counts, optimism)
    found = dataclasses.replace(found, calibration=calibration)
    return np.log(_left_out(found, posterior, codes, pad(optimism)[0])[1] + 1e-3)[counts[codes] > 1]


def _left_out(
    found: Classifier, posterior: gp.Posterior, codes: np.ndarray, optimism: Any
) -> list[np.ndarray]:
    answers = left_out_answers(posterior, pad(codes)[0], found.calibration, optimism)
    return [np.asarray(each, float)[: len(codes)] for each in answers]


def _with_classes(novelty: NoveltyState, familiar: np.ndarray) -> tuple[NoveltyState, float, float]:
    """The detector with a threshold on both scores, the weight of `familiar`, and the floor.

    The classifier's kernel ignores what does not tell its classes apart, so the detector stays.
    """
    old = novelty.threshold
    familiar, counted = familiar[old.positions], np.isfinite(old.scores) & (old.weights != 0)
    if counted.sum() < 2 or (spread := familiar[counted].std()) < 1e-3:
        return novelty, 0.0, -np.inf
    weight = float(_CLASSES_OVER_DETECTOR * old.scores[counted].std() / spread)
    threshold = dataclasses.replace(old, scores=old.scores + weight * familiar)
    floor = float(old.scores[counted].min() - _SLACK * old.scores[counted].std())
    return dataclasses.replace(novelty, threshold=threshold), weight, floor


def _through_inducing(found: Classifier, examples: LabelledExamples, codes: np.ndarray) -> LowRank:
    rows, found = found.features(examples.columns, examples.values), found.on_features
    classes = max(int(codes.max()) + 1, 2)
    inducing = low_rank.affordable(len(rows))
    y = np.asarray(gp.one_against_all(jax.device_put(codes), classes), np.int8)
    return low_rank.regress(
        found.kernel, rows, y, found.noise, inducing, mean=average_label(classes)
    )


def _condition(found: Classifier, examples: LabelledExamples) -> gp.Posterior:
    if (posterior := found.on_features.low_rank_posterior()) is not None:
        return posterior
    seen, codes = np.unique(examples.labels, return_inverse=True)
    (x, mask), found = pad(found.features(examples.columns, examples.values)), found.on_features
    options = {"noise": found.noise, "likelihood": cast(found.likelihood), "mask": mask}
    count = max(len(seen), 2)
    return checked(
        gp.classify(cast(found.kernel), x, pad(codes)[0], count, found.inference, **options)
    )


def _calibrate(
    found: Classifier, posterior: gp.Posterior, codes: np.ndarray, counts: np.ndarray, optimism: Any
) -> Any:
    labels, optimism = pad(codes)[0], pad(optimism)[0]
    if found.inference != "regression":
        return float(gp.fit_temperature(posterior, labels, optimism=optimism).params)
    # Left-out rows say little about a link until most of them have classmates.
    if len(counts) < 2 or np.mean(counts[codes] > 1) < 0.5:
        return cast(found.calibration or gp.Link())
    return cast(gp.fit_link(posterior, labels, found.calibration, optimism=optimism).params)
