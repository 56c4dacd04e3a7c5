"""The report's pictures. They hold no text of the user's, which Matplotlib would interpret."""

import io

import numpy as np
from matplotlib.figure import Figure

from jaxfew import metrics

_NORMAL, _NOVEL = "#3b6ea5", "#c8442b"


def _finish(figure: Figure) -> bytes:
    figure.axes[0].spines[["top", "right"]].set_visible(False)
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue()


def distribution(
    scores: np.ndarray, name: str, threshold: float | None, novel: np.ndarray | None
) -> bytes:
    figure = Figure((5.6, 3.2), layout="constrained")
    axes, shown = figure.subplots(), threshold is not None and np.isfinite(threshold)
    # A few far rows would squeeze all others into one bar, so they share the last.
    low, high = np.quantile(scores, [0.25, 0.75])
    ceiling = max(high, threshold or high if shown else high) + 10 * (high - low or np.inf)
    clipped = np.minimum(scores, ceiling)
    parts = [clipped] if novel is None else [clipped[~novel], clipped[novel]]
    names = None if novel is None else ["truly normal", "truly novel"]
    axes.hist(parts, 30, color=[_NORMAL, _NOVEL][: len(parts)], label=names, stacked=True)
    if shown:
        axes.axvline(threshold or 0.0, color="black", linestyle="--", label="threshold")
    if shown or names:
        figure.legend(frameon=False, loc="outside upper center", ncols=3)
    axes.set(
        xlabel=name + (" (the last bar holds all higher)" if scores.max() > ceiling else ""),
        ylabel="items",
    )
    axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    return _finish(figure)


def roc_curve(truth: np.ndarray, scores: np.ndarray, alarms: np.ndarray) -> bytes:
    from sklearn.metrics import roc_curve

    figure = Figure((3.6, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="#bbbbbb", linewidth=1)
    axes.plot(
        *roc_curve(truth, scores)[:2],
        color=_NORMAL,
        label=f"AUC {metrics.roc_auc(truth, scores):.3f}",
    )
    axes.plot(alarms[~truth].mean(), alarms[truth].mean(), "o", color=_NOVEL, label="threshold")
    axes.set(xlabel="false alarms", ylabel="caught")
    axes.legend(frameon=False, loc="lower right")
    return _finish(figure)
