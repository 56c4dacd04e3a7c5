"""Novelty detection from normal rows alone, at a chosen false-alarm rate."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np

from jaxfew import kernels, oneclass
from jaxfew.estimators import copies, low_rank, screening
from jaxfew.estimators import groups as grouping
from jaxfew.estimators.columns import Columns, as_table, without_values
from jaxfew.estimators.detector import DESIGN_ROWS, Detector, Recipe
from jaxfew.estimators.drift import Drift, DriftTest
from jaxfew.estimators.examples import Examples, Marks, names_among
from jaxfew.estimators.gaps import empty_categories, with_guessed_categories
from jaxfew.estimators.inputs import Inputs, centred_examples
from jaxfew.estimators.leaving_out import Training
from jaxfew.estimators.model import (
    NO_VALUES_SCORE,
    all_but,
    one_at_a_time,
    refuse_too_many,
    require,
    require_count,
    require_one_of,
    require_positive,
    require_rate,
)
from jaxfew.estimators.preparation import apply_to_rows, check_kernel_and_scale
from jaxfew.estimators.sampling import seeded_sample
from jaxfew.estimators.threshold import Thresholded
from jaxfew.estimators.timeline import Timeline, is_ordered

_EXPLAINING_STEPS = 4  # More would move a share by about 0.01, and each costs three scorings.
_LONGEST_WINDOW = 1000
_WINDOWS_NEEDED = 4


class OneClassModel(Thresholded):
    """Flags rows that are unlike the normal ones it was fitted on.

    The threshold comes from refitting everything, scaling included, without each
    example in turn (or without each fold, past 32). It needs no anomalies. Copies count
    once, suspect examples are set aside, and rows in time order are left out in blocks.

    Args:
        false_alarm_rate: The fraction of normal rows that may be flagged. It can be
            changed after fitting. With 0, only what is beyond every normal example is flagged.
        kernel: Any `jaxfew.kernels.Kernel`. The default is `oneclass.TableKernel`.
        gamma: The default kernel is exp(-gamma) at the typical distance between rows.
            Behind `OnImages`, it scales the Gaussian kernels in the same proportion.
        noise: The variance of the noise.
        kind: "variance", "mean", "probability" or "heuristic".
        scale: "columns" scales each on its own, "shared" uses one scale (for spectra),
            and "none" leaves them. "auto" is "columns", or "none" with a `kernel`.
        centre_groups: Subtract each group's own median. Scoring then needs `groups`.
        window: Each row is judged together with those before it, this many in all.
        ordered: Whether the rows are in time order. By default the rows themselves decide.

    Attributes:
        promised_rate_: The false-alarm rate that the examples can vouch for.
        offset_: The score below which a row is flagged.
        suspects_: The positions of the examples that look wrong, worst first. They are
            kept, but shape neither the scaling, the fit nor the threshold.
        left_out_scores_: Each training row's score, had it been left out. Beyond 4,096
            rows, only those at `left_out_positions_` have one.
        left_out_weights_: How much each of those counts towards the threshold.
        n_copies_: How many examples repeat another one, and so do not count again.
        ordered_: Whether the rows were taken to be in time order.
        trending_: The names of the columns that trend through the training rows.
        kernel_: The kernel, on scaled features.
        n_inducing_: The number of inducing points, or None if the posterior is exact.
        n_anomalies_: How many anomalies `calibrate` was given.
        n_caught_: How many of those are flagged. It is optimistic, because they were tuned on.

    Examples:
        >>> from jaxfew.estimators import OneClassGP
        >>> import numpy as np
        >>> rows = np.random.default_rng(0).normal(size=(40, 3))
        >>> OneClassGP().fit(rows).predict([[0, 0, 0], [0, 9, 0]]).tolist()
        [1, -1]
    """

    estimator_name = "OneClassGP"
    most_rows = low_rank.MOST_ROWS
    examples_: Examples
    inputs_: Inputs
    detector_: Detector
    left_out_positions_: np.ndarray | None
    anomaly_scores_: np.ndarray

    def __init__(
        self,
        false_alarm_rate: float = 0.05,
        *,
        kernel: kernels.Kernel | None = None,
        gamma: float = 3.0,
        noise: float = 0.01,
        kind: str = "variance",
        scale: str = "auto",
        centre_groups: bool = False,
        window: int = 1,
        ordered: bool | None = None,
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.kernel = kernel
        self.gamma = gamma
        self.noise = noise
        self.kind = kind
        self.scale = scale
        self.centre_groups = centre_groups
        self.window = window
        self.ordered = ordered

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Learn from normal rows. NaN marks an empty cell, and text in a frame a category.

        Rows with the same label in `groups` are left out together for the threshold.
        """
        return self._add(None, as_table(X), groups, False)._forget_commands()

    @one_at_a_time
    def partial_fit(
        self, X: Any, y: Any = None, groups: Any = None, *, confirmed: bool = False
    ) -> Self:
        """Add normal rows. The result is that of `fit` on all rows so far.

        Rows that are `confirmed`, such as false alarms, are certainly normal: they are never
        suspect, and they do not set the threshold. No window reaches back into an earlier call.
        """
        return self._add(getattr(self, "examples_", None), as_table(X), groups, confirmed)

    @one_at_a_time
    def remove(self, positions: Any) -> Self:
        """Forget the examples at these positions. The result is that of `fit` on the others."""
        return self._fit(self._examples.among(all_but(positions, len(self._examples.values))))

    @one_at_a_time
    def calibrate(self, X: Any, groups: Any = None) -> Self:
        """Add known anomalies, and tune the kernel's width and weights to tell them apart.

        They are never learned as normal, and a normal example that is among them changes
        sides. The tuning is repeated without each fold of normal rows, so the false-alarm
        rate still holds.
        """
        old, X = self._examples, as_table(X)
        columns = old.columns.extended(X, self.estimator_name)
        values = self._read(columns, X)
        if without_values(values).any():
            raise ValueError("an anomaly has no values at all; remove that row")
        old, names = old.without_anomalies(values), None
        if self.centre_groups:
            names = (old.anomaly_groups or []) + self._required_groups(groups, len(values))
        anomalies = np.vstack([old.anomalies, values])
        refuse_too_many(len(anomalies))
        kept = ~copies.sole_matches(old.values, values)
        if kept.sum() < 4:
            raise ValueError(f"tuning needs at least 4 normal rows, but there are {kept.sum()}")
        both = dataclasses.replace(old, columns=columns, anomalies=anomalies, anomaly_groups=names)
        return self._fit(both.among(kept))

    def score_samples(self, X: Any, groups: Any = None) -> np.ndarray:
        """Higher is more normal. A row with no values at all scores lowest."""
        values, rows = self._queries(X, groups)
        scores = self.detector_.score(self._posterior, self._columns, rows)
        scores[without_values(values)] = NO_VALUES_SCORE
        return scores

    # scikit-learn routes only the arguments that a signature names.
    def decision_function(self, X: Any, groups: Any = None) -> np.ndarray:  # type: ignore[override]
        """`score_samples` less `offset_`: negative for what is novel."""
        return super().decision_function(X, groups)

    def predict(self, X: Any, groups: Any = None) -> np.ndarray:  # type: ignore[override]
        """1 for normal and -1 for novel."""
        return super().predict(X, groups)

    def fit_predict(self, X: Any, y: Any = None, groups: Any = None) -> np.ndarray:
        """`fit`, then `predict`. Hardly any row is flagged, apart from the suspects."""
        return self.fit(X, groups=groups).predict(X, groups)

    def explain(self, X: Any, groups: Any = None, *, rows: Any = slice(None)) -> np.ndarray:
        """Each column's share of what makes a row unusual, for all or the given `rows`.

        The shares of a row add up to 1, or to 0 if it equals a training row.
        """
        (values, seen), columns = (each[rows] for each in self._queries(X, groups)), self._columns
        if not len(values):
            return np.zeros(values.shape)
        explain = functools.partial(
            oneclass.explain, self._posterior, kind=self.detector_.kind, steps=_EXPLAINING_STEPS
        )
        parts = apply_to_rows(explain, self.detector_.scaling, columns, seen)
        owners = self.inputs_.owners(self.examples_.columns)[columns.sources]
        order = np.argsort(owners, kind="stable")
        starts = np.searchsorted(owners[order], np.arange(values.shape[1]))
        shares = np.add.reduceat(parts[:, order], starts, axis=1).clip(0) * ~np.isnan(values)
        return shares / shares.sum(axis=1, keepdims=True).clip(1e-30)

    def drift(self, X: Any, groups: Any = None) -> Drift:
        """Test whether this batch as a whole still looks like the training data.

        The result names the columns that moved. It is true for at most 1% of the batches
        that have not drifted.
        """
        test = self.drift_test()
        test.add(self.score_samples(X, groups), *self.drift_features(X, groups))
        return test.result()

    def drift_test(self) -> DriftTest:
        """A test that takes the scores and the `drift_features` of a batch block by block."""
        columns, timeline = self._examples.columns, self.inputs_.timeline
        sample = self._learned[seeded_sample(len(self._rows), DESIGN_ROWS)]
        times: Any = 1 if timeline is None else 2 * timeline.times[columns.sources]
        if (groups := self.examples_.groups) is not None:
            sizes = np.bincount(grouping.codes(groups)[self._learned])
            times = np.sum(sizes**2.0) / sizes.sum()
        return DriftTest(
            self.left_out_scores_,
            self.left_out_weights_,
            columns.expand(self.inputs_.of_examples(self.examples_)[sample, : len(columns.names)]),
            [columns.names[each] for each in columns.sources],
            times,
            timeline is not None and timeline.trending[columns.sources],
        )

    def drift_features(self, X: Any, groups: Any = None) -> tuple[np.ndarray, list[str]]:
        """The rows and the groups of a block, as `drift_test` takes them."""
        columns, timeline = self._examples.columns, self.inputs_.timeline
        values = self._read(columns, as_table(X))
        names = self._query_groups(groups, len(values))
        values = self.inputs_.centred(columns, values, names)
        return columns.expand(
            values if timeline is None else timeline.levels(values, 0.5)
        ), names or []

    @property
    def suspects_(self) -> np.ndarray:
        return self.inputs_.suspects

    @property
    def example_scores_(self) -> np.ndarray:
        """Every example's left-out score, or NaN where it has none."""
        scores, places = np.full(len(self._examples.values), np.nan), self.left_out_positions_
        if places is not None or len(scores) == len(self.left_out_scores_):
            scores[slice(None) if places is None else places] = self.left_out_scores_
        return scores

    @property
    def n_copies_(self) -> int:
        return len(self._examples.values) - len(self._learned) - len(self.suspects_)

    @property
    def ordered_(self) -> bool:
        return self.inputs_.timeline is not None

    @property
    def trending_(self) -> list[str]:
        timeline = self.inputs_.timeline
        return (
            names_among(self._examples.columns.names, timeline.trending if timeline else []) or []
        )

    @property
    def kernel_(self) -> kernels.Kernel:
        return self.detector_.kernel

    @property
    def n_inducing_(self) -> int | None:
        return low_rank.count_inducing(self.detector_.condensed)

    @property
    def n_anomalies_(self) -> int:
        return len(self._examples.anomalies)

    @property
    def n_caught_(self) -> int:
        return int(np.sum(self.anomaly_scores_ < self.offset_))

    @property
    def _learned(self) -> np.ndarray:
        learned = self.inputs_.learned
        return np.arange(len(self.examples_.values)) if learned is None else learned

    def _check_parameters(self) -> None:
        require_rate(self.false_alarm_rate)
        require_positive("gamma", self.gamma)
        require_positive("noise", self.noise)
        require_one_of("kind", self.kind, oneclass.KINDS[:4])
        check_kernel_and_scale(self.kernel, self.scale)
        require_count("window", self.window)
        require("window", self.window, self.window <= _LONGEST_WINDOW, f"at most {_LONGEST_WINDOW}")
        require("ordered", self.ordered, self.ordered in (None, True, False), "None, True or False")
        if self.window > 1 and (self.kernel is not None or self.ordered is False):
            raise ValueError("a window needs rows in time order and the default kernel")

    def _required_groups(self, groups: Any, rows: int) -> list[str]:
        if groups is None:
            raise ValueError("this model works with groups, so every row needs its group")
        return grouping.group_names(groups, rows)

    def _query_groups(self, groups: Any, rows: int) -> list[str] | None:
        needed = self.inputs_.group_centres is not None
        used = groups is not None and self.examples_.groups is not None
        return self._required_groups(groups, rows) if needed or used else None

    def _queries(self, X: Any, groups: Any) -> tuple[np.ndarray, np.ndarray]:
        """The values of X, and the rows that the detector sees."""
        columns = self._examples.columns
        values = self._read(columns, as_table(X))
        names = self._query_groups(groups, len(values))
        return values, self.inputs_.of_queries(columns, values, names, self._rows)

    def _add(self, old: Examples | None, X: Any, groups: Any, confirmed: bool) -> Self:
        self._check_parameters()
        if old is None:
            columns = Columns.of(X)
            nothing = np.empty((0, len(columns.names)))
            old = Examples(columns, nothing, None if groups is None else [], nothing, None, Marks())
        refuse_too_many(len(old.values) + len(X), self.most_rows)
        columns = old.columns.extended(X, self.estimator_name)
        values, names = self._read(columns, X), None
        if old.groups is not None or self.centre_groups:
            names = (old.groups or []) + self._required_groups(groups, len(values))
        elif groups is not None:
            raise ValueError("the earlier rows had no groups; fit again with a group for each row")
        old = old.without_anomalies(values) if confirmed else old
        marks = old.marks.extended(len(old.values), X, confirmed)
        values = np.vstack([old.values, values], dtype=float)
        return self._fit(Examples(columns, values, names, old.anomalies, old.anomaly_groups, marks))

    def _fit(self, examples: Examples, classes: np.ndarray | None = None) -> Self:
        """Changes nothing on `self` unless all of it succeeds."""
        self._check_parameters()
        recipe = Recipe(self.kernel, self.scale, self.gamma, self.noise, self.kind)
        originals = screening.find_originals(examples, self.centre_groups)
        centred = centred_examples(examples, originals, self.centre_groups)
        screened = screening.screen(recipe, examples, centred, originals, classes)
        inputs = self._inputs(recipe, examples, centred, screened)
        columns, learned = inputs.columns(examples.columns), np.flatnonzero(screened.learned)
        everything = inputs.of_examples(examples, centred)
        given = everything if screened.learned.all() else everything[learned]
        rows = with_guessed_categories(columns, given)
        anomalies = inputs.of_queries(
            examples.columns, examples.anomalies, examples.anomaly_groups, rows
        )
        groups = (
            None
            if examples.groups is None
            else grouping.codes(names_among(examples.groups, screened.learned))
        )
        log = inputs.timeline if groups is None else None
        spacing = (None, 1.0) if log is None else (log.gap, log.least_time)
        training = Training(
            recipe, columns, rows, anomalies, screened.confirmed[learned], groups, *spacing
        )
        detector, posterior, order, left_out = training.learn()

        def score(rows: np.ndarray) -> np.ndarray:
            return detector.score(posterior, columns, rows) if len(rows) else np.empty(0)

        scores, weights = np.full(len(centred), np.nan), np.zeros(len(centred))
        scores[learned], weights[learned] = left_out, training.weights(left_out)
        suspects = with_guessed_categories(columns, everything[screened.suspects], rows)
        empty = without_values(centred[screened.suspects])
        scores[screened.suspects] = np.where(empty, NO_VALUES_SCORE, score(suspects))
        scores, caught = scores[originals], score(anomalies)
        scored = np.flatnonzero(~np.isnan(scores))
        guesses = rows[order][empty_categories(columns, given[order])]
        vars(self).update(
            examples_=examples,
            inputs_=dataclasses.replace(inputs, learned=learned[order], guesses=guesses),
            detector_=detector,
            left_out_positions_=scored,
            left_out_scores_=scores[scored],
            left_out_weights_=weights[scored],
            anomaly_scores_=caught,
            _posterior=posterior,
            _columns=columns,
            _rows=rows[order],
        )
        self._warn_if_too_few(stacklevel=5)
        return self

    def _inputs(
        self, recipe: Recipe, examples: Examples, centred: np.ndarray, screened: screening.Screened
    ) -> Inputs:
        counted, timeline = screened.learned & ~screened.confirmed, None
        centres: dict[str, np.ndarray] | None = None
        if not counted.any():
            raise ValueError(screening.ALL_CONFIRMED)
        if self.centre_groups:
            # A group of nothing but suspects still needs a centre.
            own = screened.originals == np.arange(len(centred))
            centres = {}
            for rows in (own, screened.learned):
                names = names_among(examples.groups, rows) or []
                centres |= grouping.group_centres(examples.values[rows], names)
        if self.window > 1:
            if counted.sum() < _WINDOWS_NEEDED * self.window:
                raise ValueError(
                    f"a window of {self.window} rows needs {_WINDOWS_NEEDED * self.window} "
                    f"different training rows, but there are {counted.sum()}; shorten it"
                )
            if examples.columns.is_category.all():
                raise ValueError("a window needs a column of measurements")
        guess = self.ordered is None and examples.groups is None and recipe.measures
        if self.ordered and counted.sum() < _WINDOWS_NEEDED:
            raise ValueError(f"rows in time order must be at least {_WINDOWS_NEEDED}")
        log = centred if counted.all() else centred[counted]
        if self.window > 1 or self.ordered or (guess and is_ordered(log)):
            trends = recipe.measures and examples.groups is None
            timeline = Timeline.of(examples.columns, log, int(self.window), trends)
        originals = screened.originals if self.centre_groups else None
        return Inputs(originals, screened.suspects, None, np.nan, centres, timeline)

    def _restore(self) -> None:
        self._columns = self.inputs_.columns(self.examples_.columns)
        self._rows = self.inputs_.of_learned(self.examples_)
        self._posterior = self.detector_.condition(self._columns, self._rows)
