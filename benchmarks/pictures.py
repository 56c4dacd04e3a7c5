"""Run the manual's worked examples, renew their printed output, and draw their pictures.

`python -m benchmarks.pictures [PAGE ...]` needs the data sets in JAXFEW_DATA. A page's code is run
up to its last `text` block, and each such block gets the output of the code before it.
"""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from benchmarks.report import data_folder
from jaxfew import readers, store
from jaxfew.estimators import DefectDetector, GPClassifier

ROOT = Path(__file__).resolve().parent.parent
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
APPLES = "Golden-Delicious", "Granny-Smith", "Pink-Lady", "Red-Delicious", "Royal-Gala"
_COOKIES = ("good", "train/good", 16), ("today", "test/good", 1), ("today", "test/flawed", 2)
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#888888"


def photo(axes, path, title, colour="black"):
    axes.imshow(ImageOps.fit(Image.open(path), (160, 160)))
    axes.set_title(title, color=colour)
    axes.axis("off")


def readme(figure, _):
    cookies = data_folder("products") / "cookie"
    good = sorted((cookies / "train" / "good").iterdir())[:4]
    flawed = sorted((cookies / "test" / "flawed").iterdir())[0]
    heat = DefectDetector(false_alarm_rate=0.2).fit(good).inspect(flawed).heat_map()
    *examples, new, found = figure.subplots(1, 6)
    for number, (axes, path) in enumerate(zip(examples, good, strict=True), 1):
        photo(axes, path, f"good example {number}")
    photo(new, flawed, "a new part", ORANGE)
    photo(found, flawed, "its heat map", ORANGE)
    heat = np.asarray(ImageOps.fit(Image.fromarray(np.float32(heat)), (160, 160)))
    found.imshow(heat, cmap="inferno", alpha=0.75, vmin=np.median(heat[heat > 0]))
    figure.set_size_inches(8.4, 1.7)


def tables(figure, _):
    table, roles = readers.read_table("docs/data/wine-export.csv"), store.load("lab.model").roles_
    lines = Path("docs/data/wine-export.csv").read_text("utf-8").splitlines()
    colours = {"identifier": "#f6d7b8", "number": "#cfe5f5"}
    used = [colours[role] for role in roles.values()]
    shades = [used if n in (3, *table.rows) else ["#eeeeee"] * 5 for n in range(1, len(lines) + 1)]
    axes = figure.subplots()
    drawn = axes.table([line.split(";") for line in lines], shades, "left", bbox=(0, 0, 1, 1))
    drawn.auto_set_font_size(False)
    drawn.auto_set_column_width(range(5))
    axes.set_title("orange: identifier, blue: measurements, grey: skipped")
    axes.axis("off")


def novelty(figure, _):
    found, truth = pd.read_csv("verdicts.csv"), pd.read_csv("docs/data/wine-new.csv").label
    axes = figure.subplots()
    for label, name, colour in (
        ("normal", "cultivar 1", BLUE),
        ("novel", "other cultivars", ORANGE),
    ):
        axes.plot(found.novelty[truth == label], "o", color=colour, label=name)
    axes.axhline(-store.load("wine.model").offset_, color="black", label="threshold")
    axes.set(xlabel="row of wine-new.csv", ylabel="novelty")
    figure.legend(loc="outside upper center", ncols=3)


def examples(figure, _):
    found, axes = pd.read_csv("examples.csv"), figure.subplots()
    values = pd.read_csv("typo.csv")
    axes.scatter(values.alcohol, values.proline, c=np.where(found.suspect, ORANGE, BLUE))
    for _, row in values[found.suspect].iterrows():
        axes.annotate(f"{row['sample']}: suspect  ", (row.alcohol, row.proline), ha="right")
    axes.set(xlabel="alcohol", ylabel="proline")


def logs(figure, _):
    found, axes = pd.read_csv("alarms.csv"), figure.subplots()
    closed = np.flatnonzero(pd.read_csv("after.csv", sep=";").anomaly)
    axes.axvspan(closed[0], closed[-1], color="#eeeeee", label="valve closed")
    axes.plot(found.novelty, color=BLUE, linewidth=0.8)
    axes.plot(found.novelty[found.label == "novel"], ".", color=ORANGE, label="flagged")
    axes.set(xlabel="row of after.csv", ylabel="novelty")
    figure.legend(loc="outside upper center", ncols=2)


def classification(figure, run):
    sure = run.model.predict_proba(run.x_new).max(axis=1)
    right, axes = run.model.predict(run.x_new) == run.y_new, figure.subplots()
    groups, names = [sure[right], sure[~right]], ["right", "wrong"]
    axes.hist(groups, np.linspace(0.3, 1, 15), stacked=True, color=[BLUE, ORANGE], label=names)
    axes.set(xlabel="probability of the predicted class", ylabel="wines")
    axes.legend()


def labelling(figure, run):
    counts, axes = np.arange(10, 51, 10), figure.subplots()
    for seed in range(5):
        order = np.random.default_rng(seed).permutation(len(run.pool))
        models = (GPClassifier().fit(run.pool[order[:n]], run.truth[order[:n]]) for n in counts)
        scores = [model.score(run.x[1000:], run.y[1000:]) for model in models]
        axes.plot(counts, scores, color=GREY, label=None if seed else "five random orders")
    axes.plot(counts, run.accuracies, "o-", color=BLUE, label="suggest")
    axes.set(xlabel="labels", ylabel="accuracy on other digits", xticks=counts)
    axes.legend()


def regression(figure, run):
    order, axes = np.argsort(run.values), figure.subplots()
    truth, low, high = run.y[50:][order], run.low[order], run.high[order]
    axes.fill_between(range(len(order)), low, high, color="#cfe5f5", label="90% interval")
    axes.plot(run.values[order], color=BLUE, label="prediction")
    axes.scatter(range(len(order)), truth, 5, np.where(run.inside[order], GREY, ORANGE))
    axes.set(xlabel="patients, sorted by prediction", ylabel="disease progression")
    figure.legend(loc="outside upper center", ncols=2)


def forests(figure, run):
    axes = figure.subplots()
    axes.barh(run.x.columns, run.model.feature_importances_, color=BLUE)
    axes.set(xlabel="feature importance")
    figure.set_size_inches(6, 1.8)


def images(figure, _):
    found = pd.read_csv("apples.csv")
    found["truth"] = [Path(item).parent.name for item in found["item"]]
    shown = found.sort_values("probability").groupby("truth").head(1).sort_values("truth")
    for axes, row in zip(figure.subplots(1, len(shown)), shown.itertuples(), strict=True):
        title = f"{row.truth}\ncalled {row.label}\nprobability {row.probability:.2f}"
        photo(axes, row.item, title, "black" if row.label == row.truth else ORANGE)
    figure.set_size_inches(8.4, 2.4)


def transfer(figure, run):
    axes = figure.subplots()
    axes.plot(
        ["alone", "with the library"], np.transpose(run.accuracies), "o-", color=BLUE, alpha=0.5
    )
    axes.set(ylabel="accuracy on the digits 5 to 9")


def defects(figure, _):
    found = sorted(Path("today").iterdir())
    for (above, below), path in zip(figure.subplots(2, len(found)).T, found, strict=True):
        photo(above, path, path.name)
        photo(below, f"maps/{path.name}.map.png", "")
        below.images[0].set(cmap="inferno", clim=(0, 255))
    figure.set_size_inches(5, 3.4)


def priors(figure, run):
    axes = figure.subplots()
    for (name, areas), colour in zip(run.areas.items(), (GREY, BLUE), strict=True):
        axes.plot(list(map(str, range(5, 10))), areas, "o", color=colour, label=f"{name} prior")
    axes.set(xlabel="the digit that is normal", ylabel="ROC AUC")
    axes.legend()


def scale(figure, run):
    axes = figure.subplots()
    mesh = axes.pcolormesh(run.gammas, run.noises, run.swept.values.T, vmin=-300)
    axes.set(xscale="log", yscale="log", xlabel="gamma", ylabel="noise")
    figure.colorbar(mesh, label="log evidence", extend="min")


def core(figure, run):
    axes, reach = figure.subplots(), 1.645 * np.sqrt(run.variance)
    axes.fill_between(run.grid, run.mean - reach, run.mean + reach, color="#cfe5f5")
    axes.plot(run.grid, run.mean, color=BLUE)
    axes.plot(run.x, run.y, ".", color="black")
    axes.set(xlabel="flavanoids", ylabel="total phenols")


PAGES = readme, tables, novelty, examples, logs, classification, labelling, regression, forests
PAGES += images, priors, scale, core, transfer, defects


def output_of(language, code, names):
    if language == "python":
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, names)
        return printed.getvalue()
    lines = [line for line in code.splitlines() if not line.startswith(("make ", "pip "))]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    printed = subprocess.run(["bash", "-ec", "\n".join(lines)], check=True, **streams).stdout
    return re.sub(r"(?m)^(\w+): \d+ of \d+\n", "", printed)  # Lines of progress.


def renew(draw):
    name = draw.__name__
    page = ROOT / ("README.md" if draw is readme else f"docs/{name}.md")
    text, names, output = page.read_text("utf-8"), {}, ""
    last = text.rindex("```text")

    def renewed(block):
        nonlocal output
        if block[1] == "text":
            return f"```text\n{output}```"
        output = output_of(*block.groups(), names) if block.start() < last else ""
        return block[0]

    page.write_text(BLOCK.sub(renewed, text), "utf-8")
    draw(figure := Figure(figsize=(6, 2.7), layout="constrained"), SimpleNamespace(**names))
    figure.savefig(drawn := io.BytesIO(), dpi=100)
    picture = Image.open(drawn).convert("RGB")
    if draw in (readme, images, defects):
        picture.save(ROOT / f"docs/pictures/{name}.jpg", quality=88)
    else:
        picture.quantize(128).save(ROOT / f"docs/pictures/{name}.png", optimize=True)


def main():
    rcParams.update({"font.size": 9, "axes.titlesize": 9, "legend.frameon": False})
    rcParams.update({"axes.spines.top": False, "axes.spines.right": False})
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ["JAXFEW_DATA"] = str(data_folder(".").resolve())
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(ROOT / "docs" / "data", "docs/data")
        Path("skab").symlink_to(data_folder("skab"))
        for part in ("train", "test"):
            for kind in APPLES:
                shutil.copytree(data_folder("grocery") / part / kind, Path("apples", part, kind))
        cookies = data_folder("products") / "cookie"
        for folder, part, count in _COOKIES:
            Path(folder).mkdir(exist_ok=True)
            for number, path in enumerate(sorted((cookies / part).iterdir())[:count], 1):
                shutil.copy(path, f"{folder}/{Path(part).name}-{number}{path.suffix}")
        for draw in PAGES:
            if draw.__name__ in sys.argv[1:] or not sys.argv[1:]:
                renew(draw)


if __name__ == "__main__":
    main()
