"""One HTML page that needs no other file, runs no script and fetches nothing."""

import base64
import contextlib
import html
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from jaxfew.cli import charts, classifier, defects, jobs, novelty, tables
from jaxfew.cli.output import shown
from jaxfew.cli.scoring import Scored
from jaxfew.estimators.neighbours import nearest_examples
from jaxfew.estimators.thumbnails import thumbnail
from jaxfew.readers import Table
from jaxfew.readers.table import as_text
from jaxfew.store.files import write_atomically

_SHOWN, _NEIGHBOURS, _MOST_CLASSES, _MOST_COLUMNS = 20, 3, 30, 12
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>jaxfew report</title><style>
body { font: 15px/1.4 system-ui, sans-serif; color: #222; max-width: 64rem; margin: 2rem auto;
  padding: 0 1rem; }
p { margin: .2rem 0; } img { max-width: 100%; } h3 { font-size: 1rem; margin: 0; }
h3, figcaption { overflow-wrap: anywhere; }
section { border-top: 1px solid #ddd; padding: .7rem 0; overflow-x: auto; }
.row { display: flex; flex-wrap: wrap; gap: 1rem; align-items: end; margin-top: .4rem; }
figure { margin: 0; } figcaption { font-size: 12px; color: #555; max-width: 9rem; }
table { border-collapse: collapse; font-size: 13px; margin-top: .4rem; }
th, td { padding: .15rem .5rem; text-align: right; } th { font-weight: 600; }
.item { background: #fdeee9; } .hit { background: #dfeaf6; } .miss { background: #f8d9d2; }
</style><h1>jaxfew report</h1>
"""


def _tag(name: str, text: Any, style: str = "") -> str:
    """Every piece of the user's text passes through here."""
    return f"<{name}{f' class={style}' if style else ''}>{html.escape(as_text(text))}</{name}>"


def _image(content: bytes, kind: str, description: str) -> str:
    encoded = base64.b64encode(content).decode()
    return f'<img alt="{description}" src="data:image/{kind};base64,{encoded}">'


def _table(header: list[Any], rows: list[str]) -> str:
    lines = ["".join(_tag("th", name) for name in header), *rows]
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def _confusions(truth: list[str], answers: list[str]) -> str:
    counts = Counter(zip(truth, answers, strict=True))
    mistakes = Counter(name for pair in counts.elements() if pair[0] != pair[1] for name in pair)
    names = sorted({*truth, *answers}, key=lambda name: (-mistakes[name], name))
    rows, columns = (sorted(set(names[:_MOST_CLASSES]) & set(side)) for side in (truth, answers))
    lines = [
        _tag("th", row)
        + "".join(
            _tag(
                "td",
                counts[row, column] or "",
                "hit" if row == column else "miss" * bool(counts[row, column]),
            )
            for column in columns
        )
        for row in rows
    ]
    cut = f", for the {_MOST_CLASSES} classes with most mistakes" if names[_MOST_CLASSES:] else ""
    caption = _tag("p", f"A row for each true class and a column for each answer{cut}.")
    return f"<h2>Confusion matrix</h2><section>{caption}{_table(['', *columns], lines)}</section>"


def _beside_images(model: Any, picture: bytes, neighbours: np.ndarray) -> str:
    def figure(content: bytes, caption: str) -> str:
        return (
            f"<figure>{_image(content, 'jpeg', 'thumbnail')}{_tag('figcaption', caption)}</figure>"
        )

    known = model.thumbnails_
    others = (
        figure(known.jpeg(index), f"near: {known.names[index] or index + 1}")
        for index in neighbours
    )
    return f"<div class=row>{figure(picture, 'this item')}{''.join(others)}</div>"


def _beside_rows(model: Any, values: np.ndarray, neighbours: np.ndarray) -> str:
    examples = model.examples_
    columns, known = examples.columns, examples.values
    # Of many columns, those in which the row differs most from its nearest example.
    gaps = np.nan_to_num(
        abs(values - known[neighbours[0]]) / (np.nan_to_num(known).std(axis=0) + 1e-300)
    )
    listed = np.sort(np.argsort(-gaps, kind="stable")[:_MOST_COLUMNS])

    def line(title: str, row: np.ndarray, style: str = "") -> str:
        cells = (_tag("td", columns.cell(index, row[index]), style) for index in listed)
        return _tag("th", title, style) + "".join(cells)

    def title(index: int) -> str:
        label = f" ({as_text(examples.labels[index])})" if hasattr(examples, "labels") else ""
        return f"example {index + 1}{label}"

    rows = [line("this row", values, "item"), *(line(title(i), known[i]) for i in neighbours)]
    return _table(["", *(columns.names[index] for index in listed)], rows)


def _items(model: Any, scored: Scored, order: np.ndarray, truth: list[str] | None) -> list[str]:
    estimator, sections = jobs.learner(model), []
    if jobs.job(model) is defects:
        items = [(scored.items[index], scored.learned[index]) for index in order]
        bodies: Any = (
            _beside_images(model, defects.overlay(*each), model.nearest(each[0], _NEIGHBOURS))
            for each in items
        )
    elif jobs.takes_files(model):
        values = scored.learned[order]
        neighbours = nearest_examples(estimator, values, _NEIGHBOURS)
        pictures = (thumbnail(scored.items[index], 160) for index in order)
        bodies = map(_beside_images, [model] * len(order), pictures, neighbours)
    else:
        values = estimator._read(estimator.examples_.columns, scored.learned)[order]
        neighbours = nearest_examples(estimator, values, _NEIGHBOURS)
        bodies = map(_beside_rows, [model] * len(order), values, neighbours)
    for index, body in zip(order, bodies, strict=True):
        facts = [
            f"{k.replace('_', ' ')}: {shown(v[index])}"
            for k, v in scored.results.items()
            if v[index] != ""
        ]
        facts += [f"truly: {truth[index]}"] if truth else []
        title = _tag("h3", scored.items[index]) + _tag("p", " · ".join(facts))
        sections.append(f"<section>{title}{body}</section>")
    return sections


def write(
    path: Path, model: Any, scored: Scored, labels: tuple[Table, str] | None, normal: str | None
) -> None:
    estimator, answers = jobs.learner(model), [str(label) for label in scored.results["label"]]
    counts = ", ".join(f"{count:,} {label}" for label, count in Counter(answers).most_common(10))
    failed = sum(map(bool, scored.errors or []))
    lines = [
        f"{len(answers):,} items: {counts}"
        + (f"; {failed:,} more could not be read" if failed else "")
    ]
    page = [_HEAD, *(_tag("p", line) for line in lines + jobs.job(model).describe(estimator))]
    name = "novelty" if "novelty" in scored.results else "probability"
    scores, novel, truth = np.array([float(cell or 0) for cell in scored.results[name]]), None, None
    with contextlib.suppress(ValueError):  # `predict` does not need labels that make sense.
        if labels and name == "novelty":
            novel = novelty.is_novel(*labels, normal)
            truth = np.where(novel, "novel", "normal").tolist()
        elif labels:
            truth = list(
                map(as_text, classifier.spell_labels(tables.filled(*labels), estimator.classes_))
            )
    if answers:
        threshold = -estimator.offset_ if name == "novelty" else None
        pictures = [
            _image(
                charts.distribution(scores, name, threshold, novel),
                "svg+xml",
                "distribution of scores",
            )
        ]
        if novel is not None and 0 < novel.sum() < len(novel):
            pictures.append(
                _image(
                    charts.roc_curve(novel, scores, np.equal(answers, "novel")),
                    "svg+xml",
                    "ROC curve",
                )
            )
        page += ["<h2>Scores</h2><div class=row>", *pictures, "</div>"]
        page += [_confusions(truth, answers)] if truth and novel is None else []
        order = np.argsort(-scores if name == "novelty" else scores, kind="stable")[:_SHOWN]
        title = "Most unusual" if name == "novelty" else "Least certain"
        page += [
            _tag("h2", f"{title}, beside their nearest training examples"),
            *_items(model, scored, order, truth),
        ]
    write_atomically(path, "\n".join(page).encode(errors="backslashreplace"))
