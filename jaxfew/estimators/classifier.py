"""Calibrated class probabilities from a handful of labelled rows."""

import dataclasses
from typing import Any, Self

import jax
import numpy as np

from jaxfew import gp, kernels, oneclass
from jaxfew.batching import bucket
from jaxfew.compiling import compiled
from jaxfew.estimators import copies, low_rank
from jaxfew.estimators import groups as grouping
from jaxfew.estimators import labels as labelling
from jaxfew.estimators.columns import as_table, without_values
from jaxfew.estimators.examples import LabelledExamples
from jaxfew.estimators.model import (
    EXACT_ROWS,
    Model,
    all_but,
    one_at_a_time,
    refuse_too_many,
    require,
    require_one_of,
    require_rate,
)
from jaxfew.estimators.one_class import OneClassModel
from jaxfew.estimators.padding import cast, pad
from jaxfew.estimators.preparation import (
    apply_to_rows,
    check_kernel_and_scale,
    checked,
    robust_scaling,
    scale_rows,
)
from jaxfew.estimators.sampling import seeded_sample
from jaxfew.gp.classes import Inference, average_label
from jaxfew.gp.margins import doubtful, label_margins
from jaxfew.scaling import Scaling

_MOST_ENTRIES = 200_000_000  # Laplace and EP keep a square matrix for every class.
_LOW_RANK_WORK = 5e11  # Rows times the square of the inducing points.
_LINK_ROWS = 2048
_LIKELIHOODS = {"probit": gp.Probit, "logistic": gp.Logistic}


@dataclasses.dataclass(frozen=True)
class Classifier:
    """What fitting found. The posterior follows from it and the examples."""

    scaling: Scaling | None
    kernel: kernels.Kernel
    noise: float
    inference: Inference
    likelihood: Any
    calibration: Any = None
    """A `gp.Link` for regression, and otherwise a temperature."""
    condensed: gp.Condensed | None = None
    """Takes the place of the examples where those are too many for an exact posterior."""


@compiled
def _probabilities(posterior: gp.Posterior, calibration: Any, x: Any) -> jax.Array:
    if isinstance(calibration, gp.Link):
        return jax.numpy.exp(calibration(gp.predict_mean(posterior, x)))
    return gp.predict_classes(posterior, x, calibration)


class ClassifierModel(Model):
    """A Gaussian process classifier that fits its own kernel and calibrates itself.

    Args:
        inference: "regression" on the labels is the fastest. "laplace" and "ep" model
            the labels as labels, and cost one factorisation per class and step.
        kernel: Any `jaxfew.kernels.Kernel`. The default is `kernels.AdaptiveGaussian`.
        likelihood: "probit" or "logistic", for Laplace and EP.
        tune: Whether to fit the kernel's weights and parameters, and the noise.
        class_weight: "balanced", or a dict. Each class's probability is multiplied by
            its weight, as if it were that much more common.
        false_alarm_rate: If given, `predict` answers `unknown_label` for rows unlike
            all training rows, and does so for at most about this fraction of each known class.
        unknown_label: That answer. The default is "unknown" for text labels, and
            otherwise one less than the lowest label or 0.
        scale: "columns", "shared" or "none". "auto" chooses between the first two, and
            is "none" with a `kernel`.

    Attributes:
        classes_: The labels, sorted.
        kernel_: The tuned kernel, on scaled features.
        n_inducing_: The number of inducing points, or None if the posterior is exact.
        log_evidence_: The joint evidence of the classes, or with inducing points a lower bound.
        left_out_accuracy_: Over rows whose class has other examples, or NaN if none has.
            They were tuned on, so it is a little optimistic.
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
    examples_: LabelledExamples
    classes_: np.ndarray
    classifier_: Classifier
    novelty_: OneClassModel | None
    margins_: np.ndarray | None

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
    ) -> None:
        self.inference = inference
        self.kernel = kernel
        self.likelihood = likelihood
        self.tune = tune
        self.class_weight = class_weight
        self.false_alarm_rate = false_alarm_rate
        self.unknown_label = unknown_label
        self.scale = scale

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from labelled rows. NaN marks an empty cell, and text in a frame a category."""
        X = as_table(X)
        return self._add(LabelledExamples.none_like(X), X, y, np.empty(0), False)._forget_commands()

    @one_at_a_time
    def partial_fit(self, X: Any, y: Any, classes: Any = None, *, confirmed: bool = False) -> Self:
        """Add rows, of old or new classes. The result is that of `fit` on all rows so far.

        `classes` is never needed. Those in it that have no example get probability 0.
        Rows that are `confirmed` are never suspect, and do not set the threshold for "unknown".
        """
        announced = np.empty(0) if classes is None else labelling.as_labels(classes, len(classes))
        X = as_table(X)
        if not hasattr(self, "examples_"):
            return self._add(LabelledExamples.none_like(X), X, y, announced, confirmed)
        return self._add(self.examples_, X, y, labelling.join(self.classes_, announced), confirmed)

    @one_at_a_time
    def remove(self, positions: Any) -> Self:
        """Forget the examples at these positions. The result is that of `fit` on the others."""
        return self._fit(self._examples.among(all_but(positions, len(self._examples.values))))

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`, given that the row is of a known class."""
        columns = self._examples.columns
        values, found = self._read(columns, as_table(X)), self.classifier_
        seen, counts = np.unique(self.examples_.labels, return_counts=True)
        probabilities = np.ones((len(values), 1))
        if len(seen) > 1:
            probabilities = apply_to_rows(
                lambda batch: _probabilities(self._posterior, found.calibration, batch),
                found.scaling,
                columns,
                values,
            )
        probabilities[without_values(values)] = counts
        weighted = np.zeros((len(values), len(self.classes_)))
        weights = labelling.class_weights(self.class_weight, seen, counts)
        weighted[:, np.searchsorted(self.classes_, seen)] = (probabilities + 1e-30) * weights
        return weighted / weighted.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class, or `unknown_label` if a `false_alarm_rate` is set."""
        return self._answer(X, self.predict_proba(X))

    def _answer(self, X: Any, probabilities: np.ndarray) -> np.ndarray:
        answers = self.classes_[probabilities.argmax(axis=1)]
        if self.false_alarm_rate is None:
            return answers
        if self.novelty_ is None:
            raise ValueError("this model was fitted without a false_alarm_rate; fit it with one")
        self.novelty_.false_alarm_rate = self.false_alarm_rate
        unknown = np.array(self._unknown(self.classes_))
        if (unknown.dtype.kind == "U") != (answers.dtype.kind == "U") or answers.dtype == bool:
            answers, unknown = answers.astype(object), unknown.astype(object)
        seen, counts = np.unique(self.examples_.labels, return_counts=True)
        weights = labelling.class_weights(self.class_weight, seen, counts)
        # A rare class must be judged by its own threshold even where a common one is likelier.
        own = probabilities[:, np.searchsorted(self.classes_, seen)]
        nearest = np.argmax(own / (counts * weights).clip(1e-30), axis=1)
        novel = self.novelty_.score_samples(X) < self._class_thresholds(self.novelty_)[nearest]
        return np.where(novel, unknown, answers)

    def _class_thresholds(self, novelty: OneClassModel) -> np.ndarray:
        """The detector's threshold, lowered for each class that would raise more alarms with it."""
        seen, codes = np.unique(self.examples_.labels, return_inverse=True)
        scores, weights, places = (
            novelty.left_out_scores_,
            novelty.left_out_weights_,
            novelty.left_out_positions_,
        )
        thresholds = np.full(len(seen), novelty.offset_)
        for code in range(len(seen)) if places is not None else ():
            own = (codes[places] == code) & (weights > 0)
            if own.sum() > 1:  # Left out, a class's only example is of an unknown class.
                lowest = oneclass.threshold(scores[own], novelty.false_alarm_rate, weights[own])
                thresholds[code] = min(thresholds[code], lowest)
        return thresholds

    def _unknown(self, classes: np.ndarray) -> Any:
        label = self.unknown_label
        if label is None:
            label = "unknown" if classes.dtype.kind == "U" else min(int(classes[0]), 0) - 1
        require("unknown_label", label, label not in classes.tolist(), "unlike every class")
        return label

    @property
    def kernel_(self) -> kernels.Kernel:
        return self.classifier_.kernel

    @property
    def n_inducing_(self) -> int | None:
        return low_rank.count_inducing(self.classifier_.condensed)

    @property
    def example_scores_(self) -> np.ndarray:
        """By how much each example's own class leads when it is left out, or NaN if unknown."""
        return (
            np.full(len(self._examples.values), np.nan) if self.margins_ is None else self.margins_
        )

    @property
    def suspects_(self) -> np.ndarray:
        margins, examples = self.example_scores_, self.examples_
        wrong = doubtful(margins)
        if len(examples.marks.confirmed):
            labelled = np.column_stack([examples.values, grouping.codes(examples.labels)])
            wrong &= ~copies.is_among(labelled, labelled[examples.marks.confirmed])
        strange = np.empty(0, int) if self.novelty_ is None else self.novelty_.suspects_
        wrong[strange] = False
        return np.append(strange, np.flatnonzero(wrong)[np.argsort(margins[wrong], kind="stable")])

    def _add(
        self, old: LabelledExamples, X: Any, y: Any, announced: np.ndarray, confirmed: bool
    ) -> Self:
        require_one_of("inference", self.inference, ("regression", "laplace", "ep"))
        check_kernel_and_scale(self.kernel, self.scale)
        refuse_too_many(
            len(old.values) + len(X),
            self.most_rows if self.inference == "regression" else EXACT_ROWS,
        )
        return self._fit(old.extended(self, X, y, confirmed), announced)

    def _fit(self, examples: LabelledExamples, announced: np.ndarray | None = None) -> Self:
        """Changes nothing on `self` unless all of it succeeds."""
        require_one_of("likelihood", self.likelihood, tuple(_LIKELIHOODS))
        values, labels = examples.values, examples.labels
        seen, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        classes = seen if announced is None else np.unique(labelling.join(seen, announced))
        labelling.class_weights(self.class_weight, seen, counts)
        if self.inference != "regression" and len(seen) > 2:
            refuse_too_many(len(values), int((_MOST_ENTRIES / len(seen)) ** 0.5))
        novelty = None
        if self.false_alarm_rate is not None:
            require_rate(self.false_alarm_rate)
            self._unknown(classes)
            options: Any = {"kernel": self.kernel, "scale": self.scale, "ordered": False}
            novelty = OneClassModel(self.false_alarm_rate, **options)
            novelty._fit(examples.as_normal(np.ones(len(values), bool)), codes)

        found = self._design(examples, codes, counts)
        fitted: Any
        sample = np.arange(len(codes))
        if len(values) <= EXACT_ROWS:
            fitted = posterior = _condition(found, examples)
        else:
            refuse_too_many(len(values), _MOST_ENTRIES // len(seen))
            fitted, sample = (
                _through_inducing(found, examples, codes),
                seeded_sample(len(codes), _LINK_ROWS),
            )
            fitted, codes = fitted.for_rows(*pad(sample)), codes[sample]
            found = dataclasses.replace(found, condensed=fitted.condensed(variance=False))
            posterior = _condition(found, examples)
        found = dataclasses.replace(found, calibration=_calibrate(found, fitted, codes, counts))
        left_out = np.asarray(gp.leave_one_out(fitted)[0])[: len(codes)]
        guesses = left_out.argmax(axis=1) if len(seen) > 2 else left_out[:, 0] > 0
        correct = (guesses == codes)[counts[codes] > 1]
        self.left_out_accuracy_ = float(correct.mean()) if len(correct) else np.nan
        self.margins_ = np.full(len(values), np.nan)
        # With one classmate, there is no telling which of the two is wrong.
        self.margins_[sample] = np.where(counts[codes] > 2, label_margins(left_out, codes), np.nan)
        self.examples_, self.classifier_, self._posterior = examples, found, posterior
        self.classes_, self.novelty_ = classes, novelty
        self.log_evidence_ = float(fitted.log_evidence)
        return self

    def _restore(self) -> None:
        self._posterior = _condition(self.classifier_, self.examples_)

    def _design(
        self, examples: LabelledExamples, codes: np.ndarray, counts: np.ndarray
    ) -> Classifier:
        columns, kernel = examples.columns, self.kernel
        scale, features = robust_scaling(
            kernel, columns.expand(examples.values), columns, self.scale
        )
        # A few parameters need few rows, as long as each class keeps some.
        sample = labelling.stratified_sample(codes, min(max(512, 20 * len(counts)), 1024))
        rows = scale_rows(scale, features[sample])
        if kernel is None:
            kernel = kernels.AdaptiveGaussian.design(rows, float(counts.mean()))
        (x, mask), likelihood = pad(rows), _LIKELIHOODS[self.likelihood]()
        worthwhile = self.tune and len(counts) > 1 and counts.max() > 1
        kernel, noise = gp.tune_classifier(
            cast(kernel),
            x,
            pad(codes[sample])[0],
            max(len(counts), 2),
            self.inference,
            likelihood=likelihood,
            mask=mask,
            max_steps=40 if worthwhile else 0,
        )
        return Classifier(scale, cast(kernel), float(noise), self.inference, cast(likelihood))


def _through_inducing(found: Classifier, examples: LabelledExamples, codes: np.ndarray) -> Any:
    rows, classes = (
        scale_rows(found.scaling, examples.columns.expand(examples.values)),
        max(int(codes.max()) + 1, 2),
    )
    inducing = bucket(int(min(len(rows) / 3.2, (_LOW_RANK_WORK / len(rows)) ** 0.5)))
    y = np.asarray(gp.one_against_all(jax.device_put(codes), classes), np.int8)
    return low_rank.regress(
        found.kernel, rows, y, found.noise, inducing, mean=average_label(classes)
    )


def _condition(found: Classifier, examples: LabelledExamples) -> gp.Posterior:
    if found.condensed is not None:
        return cast(found.condensed).posterior(cast(found.kernel), found.noise)
    seen, codes = np.unique(examples.labels, return_inverse=True)
    x, mask = pad(scale_rows(found.scaling, examples.columns.expand(examples.values)))
    options = {"noise": found.noise, "likelihood": cast(found.likelihood), "mask": mask}
    count = max(len(seen), 2)
    return checked(
        gp.classify(cast(found.kernel), x, pad(codes)[0], count, found.inference, **options)
    )


def _calibrate(
    found: Classifier, posterior: gp.Posterior, codes: np.ndarray, counts: np.ndarray
) -> Any:
    if found.inference != "regression":
        return float(gp.fit_temperature(posterior, pad(codes)[0]).params)
    # Left-out rows say little about a link until most of them have classmates.
    informed = len(counts) > 1 and np.mean(counts[codes] > 1) >= 0.5
    return cast(gp.fit_link(posterior, pad(codes)[0]).params if informed else gp.Link())
