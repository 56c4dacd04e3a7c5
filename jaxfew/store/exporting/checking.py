"""Run a file in ONNX Runtime, and compare its answers with the model's."""

from typing import Any, NamedTuple

import numpy as np
import onnxruntime

from jaxfew.store.exporting.answers import Answers, refusal

_ON_TABLES, _ON_IMAGES = 1e-4, 1e-2
_ROUNDING_MARGIN = 4


class Case(NamedTuple):
    feed: dict[str, np.ndarray]
    expected: Answers
    nudged: Answers | None = None
    """For tables, the answers to nearly the same rows. They show the model's own rounding."""


def _unit(model: Any, case: Case, name: str) -> Any:
    """What a difference in this output is measured against."""
    if "value" in case.expected:
        targets = model.examples_.labels
        spread = targets.std(axis=0) + 1e-9 * abs(targets.mean(axis=0))
        return np.maximum(abs(case.expected[name] - targets.mean(axis=0)), spread)
    if case.nudged is None and "novelty" in case.expected and np.isfinite(model.offset_):
        return abs(model.offset_)
    return np.maximum(abs(case.expected[name]), 1)


def _gap(found: np.ndarray, expected: np.ndarray, unit: Any) -> float:
    with np.errstate(all="ignore"):
        return float(np.max(np.where(found == expected, 0, abs(found - expected) / unit)))


def deviation(content: bytes, model: Any, cases: list[Case]) -> float:
    """The greatest difference in any score. `model` is the estimator behind any image features."""
    session, worst = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"]), 0.0
    for case in cases:
        found = dict(zip(case.expected, session.run(list(case.expected), case.feed), strict=True))
        expected = dict(case.expected)
        if "novelty" in found:
            # Verdicts jump, so they are compared at the file's own scores.
            judged = model.threshold.judge(-found["novelty"].astype(float), model.false_alarm_rate)
            expected |= {
                "flagged": judged.alarms,
                "p_value": model.threshold.p_values(judged.scores),
            }
        for name, own in expected.items():
            if name == "flagged":
                gap, limit = float(np.mean(found[name] != own)), 0.01
            else:
                gap, limit = _gap(found[name], own, unit := _unit(model, case, name)), _ON_IMAGES
                if case.nudged is not None:
                    rounding = _ROUNDING_MARGIN * _gap(case.nudged[name], own, unit)
                    limit = np.clip(rounding * (name != "p_value"), _ON_TABLES, _ON_IMAGES)
                worst = max(worst, gap)
            if not gap <= limit:
                reason = (
                    f"the file's {name!r} differs from the model's by {gap:.2g}, beyond {limit:.2g}"
                )
                raise refusal("this model faithfully", reason)
    return worst
