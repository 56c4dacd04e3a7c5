"""A random decision forest, which can borrow for a rare class from related ones."""

import functools
import math
from typing import Any, Self

import jax
import numpy as np

from jaxfew import forest, oneclass
from jaxfew.estimators import labels as labelling
from jaxfew.estimators import wild
from jaxfew.estimators.columns import as_table, without_values
from jaxfew.estimators.examples import LabelledExamples
from jaxfew.estimators.forest_problem import Problem, with_classes
from jaxfew.estimators.model import (
    Model,
    all_but,
    as_seed,
    one_at_a_time,
    refuse_too_many,
    require_count,
    require_one_of,
    require_positive,
    require_rate,
)
from jaxfew.estimators.ordering import design_rows, prepare_rows
from jaxfew.estimators.padding import batch_size, pad_to
from jaxfew.estimators.threads import map_threads

_MOST_ENTRIES = 500_000_000  # Rows times classes, for one tree.
_DETECTOR_BAG = 0.75


class ForestModel(Model):
    """Extremely randomised trees that split by information gain.

    Args:
        n_estimators: How many trees.
        max_features: How many are tried in a node, or "sqrt" of their number.
        n_thresholds: How many are tried for each of those.
        max_depth: None sets no limit.
        min_samples_split: A node with fewer examples is a leaf.
        min_impurity: A node whose entropy, in nats, is no higher is a leaf.
        max_samples: The probability that a tree sees a row. None is all rows, or 0.75
            with a `background`.
        class_weight: "balanced", or a dict. Each class's probability is multiplied by its
            weight. Weights in the splits would hardly move trees whose leaves are pure.
        transfer: "regularised" expects the target where its support classes are.
            "relevance" prefers the features that tell those from the other classes.
        target: The class that borrows. The default is the rarest.
        support: The labels that it borrows from, or at most how many to choose.
        background: With it, the model tells only the target from this label.
        prior_variance: For "regularised". The default is fitted on left-out rows.
        false_alarm_rate: The fraction of the background that may be taken for the target.
        random_state: The same number gives the same forest. None draws one.

    Attributes:
        classes_: The labels that it can answer, sorted.
        target_: The target, and `support_` the labels that it borrowed from.
        prior_variance_: The one that was used.
        feature_importances_: How often each column splits a node, as fractions.
        oob_decision_function_: With `max_samples`, each row's probabilities from the trees
            that did not see it. `oob_score_` is their accuracy.

    Examples:
        >>> from jaxfew.estimators import ForestClassifier
        >>> ForestClassifier().fit([[0, 1], [5, 2]], ["cat", "dog"]).predict([[5, 3]]).tolist()
        ['dog']
    """

    estimator_name = "ForestClassifier"
    most_rows = 1_000_000
    examples_: LabelledExamples
    weights_: np.ndarray
    target_: Any

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_features: int | str = "sqrt",
        n_thresholds: int = 1,
        max_depth: int | None = None,
        min_samples_split: int = 2,
        min_impurity: float = 0.0,
        max_samples: float | None = None,
        class_weight: Any = None,
        transfer: str | None = None,
        target: Any = None,
        support: Any = 4,
        background: Any = None,
        prior_variance: float | None = None,
        false_alarm_rate: float = 0.05,
        random_state: Any = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.n_thresholds = n_thresholds
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_impurity = min_impurity
        self.max_samples = max_samples
        self.class_weight = class_weight
        self.transfer = transfer
        self.target = target
        self.support = support
        self.background = background
        self.prior_variance = prior_variance
        self.false_alarm_rate = false_alarm_rate
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from labelled rows. An empty cell gets its column's mean."""
        X = as_table(X)
        return self._add(
            LabelledExamples.none_like(X), np.empty(0), X, y, sample_weight, self.target
        )._forget_commands()

    @one_at_a_time
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, and grow the forest again on all so far. `classes` is not needed."""
        if not hasattr(self, "examples_"):
            return self.fit(X, y, sample_weight)
        return self._add(self.examples_, self.weights_, as_table(X), y, sample_weight, self.target_)

    @one_at_a_time
    def remove(self, positions: Any) -> Self:
        """Forget the examples at these positions, and grow the forest again on the others."""
        kept = all_but(positions, len(self._examples.values))
        return self._fit(
            self.examples_.among(kept, self.target_), self.weights_[kept], self.target_
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`. With a background, odds are even at the threshold."""
        values = self._read(self._examples.columns, as_table(X))
        votes = self._over_rows(forest.predict, self._forest, values).astype(float)
        votes[without_values(values)] = 0 if self.left_out_scores_ is not None else self.prior_
        if self.left_out_scores_ is None:
            # No vote at all does not make a class impossible.
            votes = (votes + 1e-3 * self.prior_ / self.prior_.sum()) * self.class_weight_
            return votes / votes.sum(axis=1, keepdims=True)
        score, even = (
            votes[:, self.classes_ == self.target_],
            np.clip(self.offset_ + 1e-6, 0, 1 - 1e-6),
        )
        odds = score * (1 - even), (1 - score).clip(0) * even
        return np.where(self.classes_ == self.target_, *odds) / sum(odds)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class."""
        return self._answer(X, self.predict_proba(X))

    def apply(self, X: Any) -> np.ndarray:
        """The leaf that each row reaches, with a column for each tree."""
        values = self._read(self._examples.columns, as_table(X))
        return self._over_rows(
            lambda trees, x: forest.leaves(trees, x).T, self._forest.trees, values
        )

    @property
    def feature_importances_(self) -> np.ndarray:
        sources = self._examples.columns.sources
        return np.bincount(sources, forest.feature_relevance(self.forest_.trees, len(sources)))

    @property
    def oob_score_(self) -> float:
        votes, labels = self.oob_decision_function_, self.examples_.labels
        if votes is None:
            raise AttributeError("oob_score_ needs max_samples")
        counted = ~np.isnan(votes[:, 0]) & np.isin(labels, self.classes_)
        return float(np.mean((self.classes_[votes.argmax(axis=1)] == labels)[counted]))

    @property
    def offset_(self) -> float:
        """With a background, the share of votes above which a row is the target."""
        return -float(oneclass.threshold(*self._calibration()))

    @property
    def promised_rate_(self) -> float:
        return float(oneclass.promised_rate(*self._calibration()))

    def _calibration(self) -> tuple[Any, float]:
        if self.left_out_scores_ is None:
            raise AttributeError("only a forest with a background has a threshold")
        require_rate(self.false_alarm_rate)
        return -self.left_out_scores_, self.false_alarm_rate

    def _answer(self, X: Any, probabilities: np.ndarray) -> np.ndarray:
        return self.classes_[probabilities.argmax(axis=1)]

    def _over_rows(self, function: Any, trees: Any, values: np.ndarray) -> np.ndarray:
        # Each batch reads every tree, so batches are as large as the cache allows.
        largest = 2000 if values.shape[1] < 256 else 500
        size = batch_size(len(values)) if len(values) < 1500 else largest

        def batch(start: int) -> np.ndarray:
            rows = prepare_rows(
                self.design_, self.examples_.columns.expand(values[start : start + size])
            )
            return np.asarray(function(trees, rows if len(rows) == size else pad_to(rows, size)))

        return np.concatenate([*map_threads(batch, range(0, len(values), size))])[: len(values)]

    @property
    def _forest(self) -> forest.Forest:
        """Copied to the device on first use."""
        self._on_device[:] = self._on_device or [jax.device_put(self.forest_)]
        return self._on_device[0]

    def _restore(self) -> None:
        self._on_device: list[forest.Forest] = []

    def _settings(self, features: int) -> forest.Settings:
        require_count("n_estimators", self.n_estimators)
        require_count("n_thresholds", self.n_thresholds)
        require_count("min_samples_split", self.min_samples_split, least=2)
        require_one_of("transfer", self.transfer, (None, "regularised", "relevance"))
        require_rate(self.false_alarm_rate)
        for name, unset, check in (
            ("max_features", "sqrt", require_count),
            ("max_depth", None, require_count),
            ("min_impurity", 0, require_positive),
            ("max_samples", None, functools.partial(require_positive, below=1)),
            ("prior_variance", None, require_positive),
        ):
            if getattr(self, name) != unset:
                check(name, getattr(self, name))  # type: ignore[operator]
        if self.transfer is None and not (self.target is None and self.background is None):
            raise ValueError("target and background need transfer='regularised' or 'relevance'")
        if self.background is not None and self.class_weight is not None:
            raise ValueError("with a background, false_alarm_rate takes the place of class_weight")
        return forest.Settings(
            math.isqrt(features)
            if self.max_features == "sqrt"
            else min(int(self.max_features), features),
            int(self.n_thresholds),
            None if self.max_depth is None else int(self.max_depth),
            float(self.min_impurity),
            int(self.min_samples_split),
            self.max_samples or (None if self.background is None else _DETECTOR_BAG),
        )

    def _add(
        self,
        old: LabelledExamples,
        old_weights: np.ndarray,
        X: Any,
        y: Any,
        weights: Any,
        target: Any,
    ) -> Self:
        refuse_too_many(len(old.values) + len(X), self.most_rows)
        examples = old.extended(self, X, y)
        weights = np.append(old_weights, labelling.as_weights(weights, len(X)))
        return self._fit(examples, weights, target)

    def _fit(self, examples: LabelledExamples, weights: np.ndarray, target: Any) -> Self:
        """Changes nothing on `self` unless all of it succeeds."""
        settings = self._settings(len(examples.columns.sources))
        classes, codes = np.unique(examples.labels, return_inverse=True)
        refuse_too_many(len(codes), _MOST_ENTRIES // len(classes))
        counts = np.bincount(codes, weights)
        factors = labelling.class_weights(
            self.class_weight, classes, np.where(counts > 0, counts, 1)
        )
        if not weights.any():
            raise ValueError("the weights are all zero; give at least one row some weight")
        features, used = examples.columns.expand(examples.values), weights > 0
        # Thresholds are drawn between a node's extremes, so a wild cell would waste them all.
        if used.all():
            features = wild.emptied(features, codes)
        else:
            features = features.copy()
            features[used] = wild.emptied(features[used], codes[used])
        design = design_rows(features if used.all() else features[used])
        seed, x = as_seed(self.random_state), prepare_rows(design, features)
        problem = Problem.of(seed, x, codes, len(classes), weights, settings)

        support, variance, answers = np.zeros(len(classes), bool), None, np.ones(len(classes), bool)
        rows = np.ones(len(codes), bool)
        if self.transfer is None:
            grown = problem.grow(self.n_estimators)
        else:
            target, candidates = labelling.transfer_roles(classes, counts, target, self.background)
            support = problem.choose_support(self.support, classes, classes == target, candidates)
            answers = answers if self.background is None else ~candidates
            kept = support | answers
            problem, rows = problem.among(kept), kept[codes]
            roles = (classes == target)[kept], support[kept], answers[kept]
            grown, variance = problem.borrow(
                self.transfer, self.prior_variance, self.n_estimators, *roles
            )
            grown = with_classes(grown, answers[kept])
        left_out, scores = None, None
        if settings.bag is not None:
            left_out = np.full((len(codes), answers.sum()), np.nan)
            left_out[rows] = np.asarray(forest.out_of_bag(grown, problem.x))[: rows.sum()]
        if self.background is not None and left_out is not None:
            column = np.argmax(classes[answers] == target)
            scores = np.nan_to_num(left_out[examples.labels == self.background, column], nan=1.0)
        self.examples_, self.weights_, self.design_, self.forest_ = examples, weights, design, grown
        self.classes_, self.prior_ = classes[answers], counts[answers]
        self.class_weight_ = factors[answers]
        self.target_, self.support_, self.prior_variance_ = target, classes[support], variance
        self.oob_decision_function_, self.left_out_scores_ = left_out, scores
        self._restore()
        return self
