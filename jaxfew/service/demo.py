"""The main job on scikit-learn's handwritten digits (Alpaydin and Kaynak, 1998)."""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

from jaxfew import metrics
from jaxfew.estimators import OneClassGP
from jaxfew.store.writing import write_file

_DIGIT, _EXAMPLES = 3, 15


def _strip(images: np.ndarray) -> np.ndarray:
    return np.hstack([np.pad(image.reshape(8, 8), 1) for image in images])


def run(picture: Path) -> list[str]:
    """Draws the picture, and returns sentences about the result."""
    pixels, digits = load_digits(return_X_y=True)
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(digits == _DIGIT))[:_EXAMPLES]
    queries, novel = np.delete(pixels, chosen, axis=0), np.delete(digits, chosen) != _DIGIT
    model = OneClassGP(scale="shared").fit(pixels[chosen])
    novelty = -model.score_samples(queries)
    flagged, order = novelty > -model.offset_, np.argsort(novelty)

    figure = Figure(figsize=(8, 6), layout="constrained")
    *strips, histogram = figure.subplots(4, height_ratios=[1, 1, 1, 4])
    shown = {
        f"The {_EXAMPLES} training examples": pixels[chosen],
        "Most normal of the other images": queries[order[:_EXAMPLES]],
        "Most novel": queries[order[-_EXAMPLES:]],
    }
    for axes, (title, images) in zip(strips, shown.items(), strict=True):
        axes.imshow(_strip(images), cmap="gray_r")
        axes.set_title(title, loc="left")
        axes.axis("off")
    bins = np.geomspace(novelty.min(), novelty.max(), 50)
    for rows, name in ((~novel, f"digit {_DIGIT}"), (novel, "other digits")):
        weights = np.full(rows.sum(), 1 / rows.sum())
        histogram.hist(novelty[rows], bins, weights=weights, alpha=0.6, label=name)
    histogram.axvline(-model.offset_, color="black", label="threshold")
    histogram.set(xscale="log", xlabel="novelty", ylabel="share of images")
    histogram.legend()
    kind, known = picture.suffix[1:].casefold(), figure.canvas.get_supported_filetypes()
    figure.savefig(content := io.BytesIO(), dpi=110, format=kind if kind in known else "png")
    write_file(picture, content.getvalue())

    return [
        f"Learned the handwritten digit {_DIGIT} from {_EXAMPLES} examples, and saw no other.",
        f"ROC AUC on {len(queries):,} new images: {metrics.roc_auc(novel, novelty):.3f}",
        f"Other digits flagged: {flagged[novel].mean():.1%}",
        f"False alarms: {flagged[~novel].mean():.1%} "
        f"(promised on average: {model.promised_rate_:.1%})",
    ]
