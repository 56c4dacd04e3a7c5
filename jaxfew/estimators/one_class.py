"""Novelty detection from normal rows alone, at a chosen false-alarm rate."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np

from jaxfew import gp, kernels, oneclass
from jaxfew.estimators import groups as grouping
from jaxfew.estimators import large
from jaxfew.estimators.columns import Columns, as_table, without_values
from jaxfew.estimators.model import (
    EXACT_ROWS,
    NO_VALUES_SCORE,
    refuse_too_many,
    require_one_of,
    require_positive,
)
from jaxfew.estimators.padding import cast, pad
from jaxfew.estimators.preparation import (
    apply_to_rows,
    check_kernel_and_scale,
    checked,
    scale_rows,
    scaling_for,
)
from jaxfew.estimators.threshold import Thresholded
from jaxfew.oneclass.tables import can_whiten
from jaxfew.scaling import Scaling

_TUNING_ROWS = 256
_DESIGN_ROWS = 20_000
_THRESHOLD_UNITS = 5000
_INDUCING = 512
_EXPLAINING_STEPS = 4  # More would move a share by about 0.01, and each costs three scorings.
# Beside few inducing points, a wider kernel and more noise let the variance see the density.
_WIDENING, _NOISE_ROWS = 3, 100
_ONE_GROUP = "all rows are in one group, but a threshold needs at least two"


@dataclasses.dataclass(frozen=True)
class Examples:
    """Everything that a detector was given, so that it can be fitted again with more."""

    columns: Columns
    values: np.ndarray
    groups: list[str] | None
    anomalies: np.ndarray
    anomaly_groups: list[str] | None


@dataclasses.dataclass(frozen=True)
class Detector:
    """What fitting found. The posterior follows from it and the examples."""

    scaling: Scaling | None
    kernel: kernels.Kernel
    noise: float
    kind: Any
    centre: float = 0.0
    unit: float = 1.0
    group_centres: dict[str, np.ndarray] | None = None
    condensed: gp.Condensed | None = None
    """Takes the place of the examples where those are too many for an exact posterior."""


_Learned = tuple[Detector, gp.Posterior, np.ndarray, np.ndarray]
"""With the left-out scores and their weights."""


class OneClassModel(Thresholded):
    """Flags rows that are unlike the normal ones it was fitted on.

    The threshold comes from refitting everything, scaling included, without each
    example in turn (or without each fold, past 32). It needs no anomalies.

    Args:
        false_alarm_rate: The fraction of normal rows that may be flagged. It can be
            changed after fitting.
        kernel: Any `jaxfew.kernels.Kernel`. The default is `oneclass.TableKernel`.
        gamma: The default kernel is exp(-gamma) at the typical distance between rows.
        noise: The variance of the noise.
        kind: "variance", "mean", "probability" or "heuristic".
        scale: "columns" scales each on its own, "shared" uses one scale (for spectra),
            and "none" leaves them. "auto" is "columns", or "none" with a `kernel`.
        centre_groups: Subtract each group's own median. Scoring then needs `groups`.

    Attributes:
        promised_rate_: The false-alarm rate that the examples can vouch for.
        offset_: The score below which a row is flagged.
        left_out_scores_: Each training row's score, had it been left out.
        kernel_: The kernel, on scaled features.
        n_inducing_: The number of inducing points, or None if the posterior is exact.
        n_anomalies_: How many anomalies `calibrate` was given.
        n_caught_: How many of those are flagged. They were tuned on, so it flatters.

    Examples:
        >>> from jaxfew.estimators import OneClassGP
        >>> import numpy as np
        >>> rows = np.random.default_rng(0).normal(size=(40, 3))
        >>> OneClassGP().fit(rows).predict([[0, 0, 0], [0, 9, 0]]).tolist()
        [1, -1]
    """

    estimator_name = "OneClassGP"
    most_rows = large.MOST_ROWS
    examples_: Examples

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
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.kernel = kernel
        self.gamma = gamma
        self.noise = noise
        self.kind = kind
        self.scale = scale
        self.centre_groups = centre_groups

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Learn from normal rows. NaN marks an empty cell, and text in a frame a category.

        Rows with the same label in `groups` are left out together for the threshold.
        """
        X = as_table(X)
        columns = Columns.of(X)
        nothing = np.empty((0, len(columns.names)))
        names: list[str] | None = None if groups is None else []
        return self._add(Examples(columns, nothing, names, nothing, None), X, groups)

    def partial_fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Add normal rows. The result is that of `fit` on all rows so far."""
        if not hasattr(self, "examples_"):
            return self.fit(X, groups=groups)
        return self._add(self.examples_, as_table(X), groups)

    def calibrate(self, X: Any, groups: Any = None) -> Self:
        """Add known anomalies, and tune the kernel's width and weights to tell them apart.

        They are never learned as normal. The tuning is repeated without each fold of
        normal rows, so the false-alarm rate still holds.
        """
        old = self._examples
        if len(old.values) < 4:
            raise ValueError(
                f"tuning needs at least 4 normal rows, but there are {len(old.values)}"
            )
        X = as_table(X)
        columns = old.columns.extended(X, self.estimator_name)
        values = self._read(columns, X)
        if without_values(values).any():
            raise ValueError("an anomaly has no values at all; remove that row")
        names = None
        if self.centre_groups:
            names = (old.anomaly_groups or []) + self._required_groups(groups, len(values))
        anomalies = np.vstack([old.anomalies, values])
        refuse_too_many(len(anomalies))
        return self._fit(Examples(columns, old.values, old.groups, anomalies, names))

    def score_samples(self, X: Any, groups: Any = None) -> np.ndarray:
        """Higher is more normal. A row with no values at all scores lowest."""
        values = self._queries(X, groups)
        scores = self._score(self.detector_, self._posterior, values, self.examples_.columns)
        scores[without_values(values)] = NO_VALUES_SCORE
        return scores

    def fit_predict(self, X: Any, y: Any = None, groups: Any = None) -> np.ndarray:
        """`fit`, then `predict`. Rows that were learned as normal are hardly ever flagged."""
        return self.fit(X, groups=groups).predict(X, groups)

    def explain(self, X: Any, groups: Any = None, *, rows: Any = slice(None)) -> np.ndarray:
        """Each column's share of what makes a row unusual, for all or the given `rows`.

        The shares of a row add up to 1, or to 0 if it equals a training row.
        """
        values, columns = self._queries(X, groups)[rows], self.examples_.columns
        if not len(values):
            return np.zeros(values.shape)
        explain = functools.partial(
            oneclass.explain, self._posterior, kind=self.detector_.kind, steps=_EXPLAINING_STEPS
        )
        shares = apply_to_rows(explain, self.detector_.scaling, columns, values)
        starts = np.searchsorted(columns.sources, np.arange(len(columns.names)))
        shares = np.where(np.isnan(values), 0, np.add.reduceat(shares, starts, axis=1).clip(0))
        return shares / shares.sum(axis=1, keepdims=True).clip(1e-30)

    @property
    def kernel_(self) -> kernels.Kernel:
        return self.detector_.kernel

    @property
    def n_inducing_(self) -> int | None:
        return large.count_inducing(self.detector_.condensed)

    @property
    def n_anomalies_(self) -> int:
        return len(self._examples.anomalies)

    @property
    def n_caught_(self) -> int:
        return int(np.sum(self.anomaly_scores_ < self.offset_))

    def _check_parameters(self) -> None:
        require_positive("false_alarm_rate", self.false_alarm_rate, below=1)
        require_positive("gamma", self.gamma)
        require_positive("noise", self.noise)
        require_one_of("kind", self.kind, oneclass.KINDS[:4])
        check_kernel_and_scale(self.kernel, self.scale)

    def _required_groups(self, groups: Any, rows: int) -> list[str]:
        if groups is None:
            raise ValueError("this model works with groups, so every row needs its group")
        return grouping.group_names(groups, rows)

    def _queries(self, X: Any, groups: Any) -> np.ndarray:
        columns = self._examples.columns
        values = self._read(columns, as_table(X))
        if (centres := self.detector_.group_centres) is None:
            return values
        names = self._required_groups(groups, len(values))
        return grouping.centre_groups(values, names, ~columns.is_category, centres)

    def _add(self, old: Examples, X: Any, groups: Any) -> Self:
        self._check_parameters()
        refuse_too_many(len(old.values) + len(X), self.most_rows)
        columns = old.columns.extended(X, self.estimator_name)
        values, names = self._read(columns, X), None
        if old.groups is not None or self.centre_groups:
            names = (old.groups or []) + self._required_groups(groups, len(values))
        elif groups is not None:
            raise ValueError("the earlier rows had no groups; fit again with a group for each row")
        values = np.vstack([old.values, values], dtype=float)
        return self._fit(dataclasses.replace(old, columns=columns, values=values, groups=names))

    def _fit(self, examples: Examples) -> Self:
        """Changes nothing on `self` unless all of it succeeds."""
        self._check_parameters()
        centres = None
        if self.centre_groups and examples.groups is not None:
            centres = grouping.group_centres(examples.values, examples.groups)
        normal, anomalies = _centred(examples, centres)
        learn = self._learn_exactly if len(normal) <= EXACT_ROWS else self._learn_from_many
        detector, posterior, left_out, weights = learn(examples, normal, anomalies)
        detector = dataclasses.replace(detector, group_centres=centres)
        caught = np.empty(0)
        if len(anomalies):
            caught = self._score(detector, posterior, anomalies, examples.columns)
        self.examples_, self.detector_, self._posterior = examples, detector, posterior
        self.left_out_scores_, self.left_out_weights_ = left_out, weights
        self.anomaly_scores_ = caught
        self._warn_if_too_few(stacklevel=5)
        return self

    def _learn_exactly(
        self, examples: Examples, normal: np.ndarray, anomalies: np.ndarray
    ) -> _Learned:
        detector = self._design(examples, normal, anomalies)
        posterior = _condition(detector, examples.columns.expand(normal))
        return detector, posterior, *self._leave_out(examples, normal, anomalies)

    def _learn_from_many(
        self, examples: Examples, normal: np.ndarray, anomalies: np.ndarray
    ) -> _Learned:
        """So many rows can spare some for the threshold, which then needs no second fit."""
        units, columns = (
            grouping.independent_units(examples.values, examples.groups),
            examples.columns,
        )
        count = int(units.max()) + 1
        if count == 1:
            raise ValueError(_ONE_GROUP)
        spared = min(max(count // 10, min(count // 2, 40)), _THRESHOLD_UNITS)
        held = np.isin(units, large.sample(count, spared))
        kept = normal[~held]
        detector = self._design(examples, kept[large.sample(len(kept), _DESIGN_ROWS)], anomalies)
        detector = dataclasses.replace(detector, noise=detector.noise * len(kept) / _NOISE_ROWS)
        parts = np.array_split(kept, -(-kept.size // 2**20))
        rows = np.vstack(
            [cast(scale_rows(detector.scaling, columns.expand(part))) for part in parts]
        )
        fitted = large.regress(detector.kernel, rows, np.ones(len(rows)), detector.noise, _INDUCING)
        detector = dataclasses.replace(detector, condensed=fitted.condensed())
        posterior = _condition(detector, rows)
        scores = self._score(detector, posterior, normal[held], columns)
        return detector, posterior, scores, 1 / np.bincount(units)[units[held]]

    def _restore(self) -> None:
        normal, _ = _centred(self.examples_, self.detector_.group_centres)
        self._posterior = _condition(self.detector_, self.examples_.columns.expand(normal))

    def _design(self, examples: Examples, normal: np.ndarray, anomalies: np.ndarray) -> Detector:
        """Estimate everything from `normal`, which is all the examples or a part of them."""
        columns, room = examples.columns, len(examples.values)
        features, kernel = columns.expand(normal), self.kernel
        scaling: Scaling | None
        if kernel is None:
            scale: Any = "columns" if self.scale == "auto" else self.scale
            scaling, kernel = oneclass.design_table(
                features,
                scale,
                gamma=self.gamma / (_WIDENING if room > EXACT_ROWS else 1),
                indicators=columns.is_category[columns.sources],
                whiten=scale == "columns" and can_whiten(room, features.shape[1]),
            )
        else:
            scaling = scaling_for(kernel, features, self.scale)
        logarithmic = self.kind == "variance" and kernel.constant_diagonal
        kind: Any = "log_explained" if logarithmic else self.kind
        detector = Detector(scaling, kernel, float(self.noise), kind)
        if not len(anomalies):
            return detector
        return _tuned(detector, features, columns.expand(anomalies), room)

    def _leave_out(
        self, examples: Examples, normal: np.ndarray, anomalies: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        units = grouping.independent_units(examples.values, examples.groups)
        if len(units) == 1:
            return np.full(1, -np.inf), np.ones(1)  # Nothing is stranger than that, so no alarms.
        if units.max() == 0:
            raise ValueError(_ONE_GROUP)
        most = 5 if len(units) > 1024 else 10 if len(units) > 256 else 16 if len(anomalies) else 32
        scores, columns = np.empty(len(units)), examples.columns
        for held in grouping.folds(units, most):
            detector = self._design(examples, normal[~held], anomalies)
            # Small fits share the full fit's compiled code; large ones save more by not padding.
            room = len(units) if len(units) <= 2048 else 0
            posterior = _condition(detector, columns.expand(normal[~held]), room)
            scores[held] = self._score(detector, posterior, normal[held], columns)
        return scores, 1 / np.bincount(units)[units]

    @staticmethod
    def _score(
        detector: Detector, posterior: gp.Posterior, values: np.ndarray, columns: Columns
    ) -> np.ndarray:
        def score(batch: np.ndarray) -> Any:
            return oneclass.score(posterior, batch, detector.kind)

        scores = apply_to_rows(score, detector.scaling, columns, values)
        return (scores - detector.centre) / detector.unit


def _centred(
    examples: Examples, centres: dict[str, np.ndarray] | None
) -> tuple[np.ndarray, np.ndarray]:
    normal, anomalies, numeric = examples.values, examples.anomalies, ~examples.columns.is_category
    if centres is None:
        return normal, anomalies
    return (
        grouping.centre_groups(normal, examples.groups or [], numeric, {}),
        grouping.centre_groups(anomalies, examples.anomaly_groups or [], numeric, centres),
    )


def _tuned(detector: Detector, normal: np.ndarray, anomalies: np.ndarray, room: int) -> Detector:
    sample = normal[:: -(-min(room, _DESIGN_ROWS) // _TUNING_ROWS)]
    x, mask = pad(scale_rows(detector.scaling, sample), min(room, _TUNING_ROWS))
    known, known_mask = pad(scale_rows(detector.scaling, anomalies))
    noise, kind = detector.noise, detector.kind
    result = oneclass.tune(
        cast(detector.kernel), x, known, noise, kind=kind, mask=mask, anomaly_mask=known_mask
    )
    kernel = cast(result.params)
    # Each fold ends at its own width, so scores are comparable only in their own units.
    centre, unit = oneclass.score_range(oneclass.fit(kernel, x, noise, mask=mask), kind)
    return dataclasses.replace(detector, kernel=kernel, centre=float(centre), unit=float(unit))


def _condition(detector: Detector, features: np.ndarray, room: int = 0) -> gp.Posterior:
    if detector.condensed is not None:
        return cast(detector.condensed).posterior(cast(detector.kernel), detector.noise)
    x, mask = pad(scale_rows(detector.scaling, features), room)
    posterior = oneclass.fit(cast(detector.kernel), x, detector.noise, mask=mask)
    return checked(posterior)
