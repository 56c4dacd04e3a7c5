"""A detector for a new class, or a new instrument, that borrows from older ones."""

import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from jaxfew import kernels, metrics, oneclass, scaling, transfer
from jaxfew.batching import bucket
from jaxfew.compiling import compiled
from jaxfew.estimators import copies, screening
from jaxfew.estimators import groups as grouping
from jaxfew.estimators import labels as labelling
from jaxfew.estimators.columns import Columns, as_table, without_values
from jaxfew.estimators.detector import Recipe
from jaxfew.estimators.drift import DriftTest
from jaxfew.estimators.examples import LabelledExamples
from jaxfew.estimators.gaps import empty_categories, with_guessed_categories
from jaxfew.estimators.model import (
    NO_VALUES_SCORE,
    Model,
    all_but,
    one_at_a_time,
    refuse_too_many,
    require,
    require_count,
    require_positive,
    require_rate,
)
from jaxfew.estimators.padding import cast, pad
from jaxfew.estimators.preparation import (
    apply_to_rows,
    check_kernel_and_scale,
    checked,
    robust_scaling,
    scale_rows,
)
from jaxfew.optimize.ranges import as_float
from jaxfew.readers import wordnet
from jaxfew.scaling import Scaling

_MOST_PER_TASK = 512
_MOST_ENTRIES = 100_000_000


@dataclasses.dataclass(frozen=True)
class Borrower:
    """What fitting found. The mixture follows from it and the examples."""

    scaling: Scaling | None
    kernel: kernels.Kernel
    noise: float
    target: Any
    background: Any
    tasks: np.ndarray
    support: np.ndarray
    """For each task, the examples that it uses, padded with -1."""
    suspects: np.ndarray
    unused: np.ndarray
    """The positions of those and of the target's copies."""
    guesses: np.ndarray | float
    """Without a background, the category that was guessed for each empty one."""

    def rows(self, examples: LabelledExamples) -> np.ndarray:
        rows = examples.values.copy()
        rows[empty_categories(examples.columns, rows)] = self.guesses
        return rows

    def own_rows(self, examples: LabelledExamples) -> np.ndarray:
        """The positions of the examples of the target and the background that are learned."""
        own = [self.target] if self.background is None else [self.target, self.background]
        return np.setdiff1d(np.flatnonzero(np.isin(examples.labels, own)), self.unused)


class _Problem(NamedTuple):
    """The arguments of `transfer.fit`, and which example each row of x is."""

    x: Any
    y: Any
    mask: Any
    x_support: Any
    support_mask: Any
    rows: np.ndarray


@compiled
def _scores(model: transfer.Model, x: Any, one_class: bool) -> jax.Array:
    mean, variance = transfer.predict(model, x)
    return -variance if one_class else mean


class TransferModel(Model):
    """Detects a class from very few examples, with help from the classes that resemble it.

    `fit` takes all rows in X: every label but `target` and `background` is a support task.

    Args:
        target: The label to detect. The default is the rarest.
        background: The label of the negative rows. Without one, it is novelty detection:
            the target's rows are normal, and `predict` gives 1 or -1.
        false_alarm_rate: The fraction of background rows that may be taken for the
            target or, without a background, of normal rows that may be flagged.
        kernel: Any `jaxfew.kernels.Kernel`. The default is Gaussian, and exp(-2) at the
            typical distance.
        noise: The variance of the noise.
        best: How many support tasks may contribute.
        criterion: As for `transfer.fit`.
        similarity: Keeps only `n_candidates` tasks. It is "resnik" or "path" for WordNet,
            a mapping from label to similarity, or a matrix over the sorted labels.
        n_candidates: Tasks of unknown similarity stay candidates beside these.
        scale: As for `GPClassifier`.

    Attributes:
        tasks_: The labels of the support tasks, which `rho_` and `weight_` follow.
        gain_: The gain over learning alone, on rows that took no part in the choice: in
            ROC AUC or, without a background, as the fraction of variance removed. It is
            None with one example.
        n_shared_: How many support rows were left out for being rows of the target.
        suspects_: Without a background, the positions in X of the target's examples that
            look wrong, worst first. They shape neither the scaling, the fit nor the threshold.
        offset_: The threshold on `score_samples`.

    Examples:
        >>> from jaxfew.estimators import TransferGP
        >>> x = [[5], [4.5], [5.5], [6], [0], [1], [2], [-1]]
        >>> y = ["new", "old", "old", "old", "other", "other", "other", "other"]
        >>> TransferGP("new", "other").fit(x, y).predict([[5.8], [0.5]]).tolist()
        ['new', 'other']
    """

    estimator_name = "TransferGP"
    most_rows = 50_000
    examples_: LabelledExamples
    borrower_: Borrower
    left_out_positions_: np.ndarray | None

    def __init__(
        self,
        target: Any = None,
        background: Any = None,
        *,
        false_alarm_rate: float = 0.05,
        kernel: kernels.Kernel | None = None,
        noise: float = 0.02,
        best: int = 10,
        criterion: Any = "pairwise",
        similarity: Any = None,
        n_candidates: int = 10,
        scale: str = "auto",
    ) -> None:
        self.target = target
        self.background = background
        self.false_alarm_rate = false_alarm_rate
        self.kernel = kernel
        self.noise = noise
        self.best = best
        self.criterion = criterion
        self.similarity = similarity
        self.n_candidates = n_candidates
        self.scale = scale

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from the rows of the target, the background and all support tasks."""
        X = as_table(X)
        return self._add(LabelledExamples.none_like(X), X, y, self.target, False)._forget_commands()

    @one_at_a_time
    def partial_fit(self, X: Any, y: Any, *, confirmed: bool = False) -> Self:
        """Add rows with any label. The target stays the same.

        Rows that are `confirmed` are never suspect, and do not set the threshold.
        """
        X = as_table(X)
        if not hasattr(self, "examples_"):
            return self._add(LabelledExamples.none_like(X), X, y, self.target, confirmed)
        return self._add(self.examples_, X, y, self.borrower_.target, confirmed)

    @one_at_a_time
    def remove(self, positions: Any) -> Self:
        """Forget the examples at these positions. The result is that of `fit` on the others."""
        kept = all_but(positions, len(self._examples.values))
        return self._fit(self.examples_.among(kept, self.target_), self.target_)

    def score_samples(self, X: Any) -> np.ndarray:
        """Higher is more like the target."""
        examples, found = self._examples, self.borrower_
        rows = values = self._read(examples.columns, as_table(X))
        if found.background is None and examples.columns.is_category.any():
            known = found.rows(examples)[found.own_rows(examples)]
            rows = with_guessed_categories(examples.columns, values, known)
        scores = self._score(found, self._mixture, examples.columns, rows)
        return np.where(without_values(values), NO_VALUES_SCORE, scores)

    def decision_function(self, X: Any) -> np.ndarray:
        """`score_samples` less `offset_`: positive for the target."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """The target's or the background's label, or without a background 1 or -1."""
        return self.classes_[self._is_target(self.score_samples(X)).astype(int)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """For `classes_`. The odds are even at the threshold, however rare the target is."""
        probability = self._probability(self.score_samples(X))
        return np.column_stack([1 - probability, probability])

    def p_values(self, X: Any) -> np.ndarray:
        """How often a background row scores this high or, without any, a normal row this low."""
        return self._p_values(self.score_samples(X))

    def score_drift_test(self) -> DriftTest:
        """Without a background, a test for drift that takes scores block by block."""
        return DriftTest(self.left_out_scores_, np.ones(len(self.left_out_scores_)))

    @property
    def target_(self) -> Any:
        return self.borrower_.target

    @property
    def suspects_(self) -> np.ndarray:
        return self.borrower_.suspects

    @property
    def example_scores_(self) -> np.ndarray:
        """The left-out score of each example that sets the threshold, and NaN for the others."""
        scores = np.full(len(self._examples.values), np.nan)
        if self.left_out_positions_ is not None:
            scores[self.left_out_positions_] = self.left_out_scores_
        return scores

    @property
    def tasks_(self) -> np.ndarray:
        return self.borrower_.tasks

    @property
    def classes_(self) -> np.ndarray:
        found = self.borrower_
        return np.array([-1, 1] if found.background is None else [found.background, found.target])

    @property
    def offset_(self) -> float:
        require_rate(self.false_alarm_rate)
        threshold = oneclass.threshold(self._side * self.left_out_scores_, self.false_alarm_rate)
        return self._side * float(threshold)

    @property
    def promised_rate_(self) -> float:
        return float(oneclass.promised_rate(self.left_out_scores_, self.false_alarm_rate))

    @property
    def _side(self) -> int:
        """Alarms are low scores among normal rows, and high ones among the background."""
        return 1 if self.borrower_.background is None else -1

    def _p_values(self, scores: np.ndarray) -> np.ndarray:
        return oneclass.p_values(self._side * self.left_out_scores_, self._side * scores)

    def _is_target(self, scores: np.ndarray) -> np.ndarray:
        return scores >= self.offset_ if self._side == 1 else scores > self.offset_

    def _probability(self, scores: np.ndarray) -> np.ndarray:
        return transfer.probability(scores, self.left_out_scores_, self.offset_)

    def _add(self, old: LabelledExamples, X: Any, y: Any, target: Any, confirmed: bool) -> Self:
        check_kernel_and_scale(self.kernel, self.scale)
        refuse_too_many(len(old.values) + len(X), self.most_rows)
        return self._fit(old.extended(self, X, y, confirmed), target)

    def _fit(self, examples: LabelledExamples, target: Any) -> Self:
        """Changes nothing on `self` unless all of it succeeds."""
        require_rate(self.false_alarm_rate)
        require_positive("noise", self.noise)
        require_count("best", self.best)
        require_count("n_candidates", self.n_candidates)
        found = self._design(examples, target)
        problem = _problem(found, examples)
        mixture = self._fit_mixture(found, problem)
        shared = np.asarray(mixture.shared)
        # Otherwise a copy would come back into play whenever its twin is held out.
        problem = problem._replace(support_mask=problem.support_mask & ~shared)
        left_out, gain = self._hold_out(found, examples, problem)
        confirmed = examples.values[examples.marks.confirmed]
        counted = ~copies.is_among(examples.values[problem.rows], confirmed)
        if found.background is not None:
            left_out = np.asarray(mixture.left_out_mean, float)[problem.mask]
            counted &= problem.y[problem.mask] < 0
        if not counted.any():
            raise ValueError(screening.ALL_CONFIRMED)
        rho, weight = np.asarray(mixture.rho, float), np.asarray(mixture.weight, float)
        self._mixture = self._of_used_tasks(found, examples, rho, weight)
        self.examples_, self.borrower_, self.rho_, self.weight_ = examples, found, rho, weight
        self.left_out_scores_, self.left_out_positions_ = left_out[counted], problem.rows[counted]
        self.gain_, self.n_shared_ = gain, int(shared.sum())
        return self

    def _restore(self) -> None:
        self._mixture = self._of_used_tasks(self.borrower_, self.examples_, self.rho_, self.weight_)

    def _of_used_tasks(
        self, found: Borrower, examples: LabelledExamples, rho: np.ndarray, weight: np.ndarray
    ) -> transfer.Model:
        used = np.argsort(-weight, kind="stable")[: max(1, np.count_nonzero(weight))]
        problem = _problem(dataclasses.replace(found, support=found.support[used]), examples)
        fixed = cast({"rho": rho[used], "weight": weight[used]})
        return self._fit_mixture(found, problem, best=len(used), criterion="pairwise", **fixed)

    def _fit_mixture(self, found: Borrower, problem: _Problem, **options: Any) -> transfer.Model:
        x, y, mask, x_support, support_mask, _ = problem
        options = {"best": int(self.best), "criterion": self.criterion} | options
        mixture = transfer.fit(
            cast(found.kernel),
            x,
            y,
            x_support,
            found.noise,
            mask=mask,
            support_mask=support_mask,
            **options,
        )
        checked(mixture._alone)
        if not np.isfinite(np.asarray(mixture.left_out_mean)).all():
            raise ValueError("the kernel matrix of a support task is not positive definite")
        return mixture

    def _candidates(self, labels: np.ndarray, target: Any, is_task: np.ndarray) -> np.ndarray:
        given, tasks = self.similarity, labels[is_task]
        if given is None:
            return tasks
        if isinstance(given, str):
            values = wordnet.similarity(str(target), map(str, tasks.tolist()), given)
        elif isinstance(given, Mapping):
            values = np.array([given.get(task, np.nan) for task in tasks.tolist()], float)
        else:
            shape = (len(labels),) * 2
            require("similarity's shape", np.shape(given), np.shape(given) == shape, str(shape))
            values = np.asarray(given, float)[labels == target][0, is_task]
        if np.isnan(values).any():
            unknown = tasks[np.isnan(values)].tolist()
            warnings.warn(
                f"no similarity of {target!r} to {unknown}; they stay candidates", stacklevel=5
            )
        return tasks[np.asarray(transfer.preselect(cast(values), int(self.n_candidates)))]

    def _design(self, examples: LabelledExamples, target: Any) -> Borrower:
        labels, counts = np.unique(examples.labels, return_counts=True)
        background = self.background
        target, is_task = labelling.transfer_roles(labels, counts, target, background)
        own = int(counts[~is_task].sum())
        refuse_too_many(own)
        tasks = self._candidates(labels, target, is_task)
        most = min(_MOST_PER_TASK, int(counts[np.isin(labels, tasks)].max()))
        most = max(1, min(most, _MOST_ENTRIES // (len(tasks) * max(own, most))))
        support = np.full((len(tasks), bucket(most)), -1)
        for row, task in zip(support, tasks, strict=True):
            members = np.flatnonzero(examples.labels == task)
            count = min(len(members), most)
            row[:count] = members[np.arange(count) * len(members) // count]
        columns, rows, kernel = examples.columns, examples.values, self.kernel
        suspects = unused = np.empty(0, int)
        if background is None:
            suspects, unused = self._screen(examples, examples.labels == target)
        if background is None and empty_categories(columns, rows).any():
            rows = rows.copy()
            for members in (examples.labels == each for each in labels):
                rows[members] = with_guessed_categories(columns, rows[members])
        features = columns.expand(np.delete(rows, unused, axis=0))
        scale, tame = robust_scaling(kernel, features, columns, self.scale)
        if kernel is None:
            kernel = kernels.Gaussian(
                as_float(1 / (scaling.total_variance(scale_rows(scale, tame)) or 1))
            )
        guesses = rows[empty_categories(columns, examples.values)]
        return Borrower(
            scale,
            kernel,
            float(self.noise),
            target,
            background,
            tasks,
            support,
            suspects,
            unused,
            guesses,
        )

    def _screen(self, examples: LabelledExamples, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the suspects among these rows, and of all that are not learned."""
        normal, places = examples.as_normal(own), np.flatnonzero(own)
        recipe = Recipe(self.kernel, self.scale)
        found = screening.screen(recipe, normal, normal.values, copies.originals(normal.values))
        return places[found.suspects], places[~found.learned]

    def _hold_out(
        self, found: Borrower, examples: LabelledExamples, problem: _Problem
    ) -> tuple[np.ndarray, float | None]:
        """The target's scores when held out from every choice, and the gain on them."""
        positive, one_class = problem.y[problem.mask] > 0, found.background is None
        values, units = found.rows(examples)[problem.rows], np.zeros(len(positive), int)
        units[~positive] = np.arange(np.sum(~positive))
        twins = np.arange(positive.sum()) if one_class else copies.number_rows(values[positive])
        units[positive] = grouping.codes(twins)
        most = min(units[side].max() + 1 for side in (positive, ~positive) if side.any())
        if most < 2:
            return np.full(len(units), -np.inf), None
        scores, gains = np.empty((len(units), 2)), []
        for held in grouping.folds(units, min(most, 16 if one_class else 5)):
            mask = problem.mask & ~np.pad(held, (0, len(problem.mask) - len(held)))
            mixture = self._fit_mixture(found, problem._replace(mask=mask))
            alone = dataclasses.replace(mixture, weight=0 * mixture.weight)
            scores[held] = np.column_stack(
                [
                    self._score(found, each, examples.columns, values[held])
                    for each in (mixture, alone)
                ]
            )
            if not one_class:
                labels, real = pad(positive[held])
                areas = [float(metrics.roc_auc(labels, pad(s)[0], real)) for s in scores[held].T]
                gains.append(areas[0] - areas[1])
        gain = 1 - scores[:, 0].mean() / scores[:, 1].mean() if one_class else np.mean(gains)
        return scores[:, 0], float(gain)

    @staticmethod
    def _score(
        found: Borrower, mixture: transfer.Model, columns: Columns, values: np.ndarray
    ) -> np.ndarray:
        one_class = found.background is None
        return apply_to_rows(
            lambda x: _scores(mixture, x, one_class), found.scaling, columns, values
        )


def _problem(found: Borrower, examples: LabelledExamples) -> _Problem:
    scaled = cast(scale_rows(found.scaling, examples.columns.expand(found.rows(examples))))
    rows = found.own_rows(examples)
    x, mask = pad(scaled[rows])
    y, _ = pad(np.where(examples.labels[rows] == found.target, 1, -1))
    return _Problem(x, y, mask, scaled[found.support], found.support >= 0, rows)
