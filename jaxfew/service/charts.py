"""The report's pictures. They hold no text of the user's, which Matplotlib would interpret."""

import io

import numpy as np
from matplotlib.figure import Figure

from jaxfew import metrics

_NORMAL, _NOVEL = "#3b6ea5", "#c8442b"
_MOST_POINTS = 500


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


def intervals(found: np.ndarray, truth: np.ndarray | None) -> bytes:
    """Items in the order of their predictions, each with its interval and any true value."""
    figure = Figure((5.6, 3.2), layout="constrained")
    axes, order = figure.subplots(), np.argsort(found[:, 0])[:: len(found) // _MOST_POINTS + 1]
    places, (value, low, high) = np.argsort(np.argsort(found[:, 0]))[order] + 1, found[order].T
    axes.vlines(
        places,
        low,
        high,
        color="#c5d6ea",
        linewidth=np.clip(200 / len(order), 1, 5),
        label="interval",
    )
    axes.plot(places, value, ".", color=_NORMAL, markersize=4, label="predicted")
    if truth is not None:
        missed = ((truth := truth[order]) < low) | (truth > high)
        for chosen, colour, name in (~missed, "black", "true"), (missed, _NOVEL, "true, outside"):
            axes.plot(places[chosen], truth[chosen], "x", color=colour, markersize=4, label=name)
    axes.set(xlabel="items, by predicted value", ylabel="value")
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    figure.legend(frameon=False, loc="outside upper center", ncols=4)
    return _finish(figure)


def agreement(truth: np.ndarray, predicted: np.ndarray, name: str) -> bytes:
    figure = Figure((3.6, 3.2), layout="constrained")
    axes, step = figure.subplots(), len(truth) // _MOST_POINTS + 1
    axes.plot(truth[::step], predicted[::step], ".", color=_NORMAL, markersize=5)
    axes.axline((predicted[0], predicted[0]), slope=1, color="#bbbbbb", linewidth=1, zorder=0)
    axes.set(xlabel="true value", ylabel=name)
    return _finish(figure)
