import contextlib
import importlib
import inspect
import os
import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from benchmarks import page
from benchmarks.core import functions
from tests import servers
from tests.pictures import cloth, fill_folder
from tests.weights import save_tiny_dino

ROOT = Path(__file__).parent.parent
PAGES = {
    path.name: path.read_text("utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


def blocks(language):
    found = {n: re.findall(rf"```{language}\n(.*?)```", t, re.DOTALL) for n, t in PAGES.items()}
    return {name: "".join(each) for name, each in found.items() if each}


@pytest.mark.parametrize("name", blocks("python"))
@pytest.mark.slow
def test_the_python_blocks_of_a_page_run(name, tmp_path, monkeypatch):
    from jaxfew import store

    if "onnx" in blocks("python")[name]:
        pytest.importorskip("onnxruntime")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(store, "keep_compiled_code", lambda: None)
    exec(blocks("python")[name], {"__name__": "page"})


def lay_out_a_users_files(rng):
    """What the shell blocks name. A folder of the default weights' name stands in for them."""
    shutil.copytree(ROOT / "docs" / "data", "docs/data")
    Path("skab").mkdir()
    log = pd.DataFrame(rng.normal(size=(450, 2)), columns=["flow", "pressure"])
    log = log.assign(anomaly=1 * (np.arange(450) > 430), changepoint=0)
    log.to_csv("skab/valve1_0.csv", sep=";", index=False)
    Path("facebook").mkdir()
    save_tiny_dino(Path("facebook/dinov2-small"))
    rows = pd.DataFrame(rng.normal(size=(24, 3)), columns=["width", "height", "mass"])
    tables = {"normal": rows, "new": rows[:1] + 3, "rest": rows - 2}
    tables |= {
        "samples": rows.assign(species=[*"ab"] * 12),
        "old": (rows + 2).assign(kind=[*"abcd"] * 6),
    }
    tables["pool"] = pd.concat([rows, rows + 4])
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    (2 * rows).to_excel("today.xlsx", index=False)
    for folder in ("birds", "animals", "apples/train", "apples/test"):
        fill_folder(folder, rng, red=2, blue=2)
    for folder, kind in {"okapi": "pink", "clutter": "green"}.items():
        fill_folder(folder, rng, **{kind: 2})
    photos = "good/1 good/2 good/3 today/1 today/false-alarm flawed/1"
    for name in f"{photos} mvtec/bottle/test/good/1 mvtec/bottle/test/cut/1".split():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(255 * cloth(rng, (480, 640)))).save(f"{name}.png")
    Image.fromarray(np.pad(np.ones((80, 80), bool), ((0, 400), (0, 560)))).save("label.png")


@pytest.fixture
def second_terminal():
    """Starts a server, which runs until the next one starts or the test ends."""
    with contextlib.ExitStack() as running:

        def start(line):
            running.close()
            running.enter_context(servers.started(["bash", "-c", f"exec {line}"]))

        yield start


@pytest.mark.parametrize("name", blocks("sh"))
@pytest.mark.slow
def test_the_shell_blocks_of_a_page_run(name, tmp_path, monkeypatch, rng, second_terminal):
    if "onnx" in blocks("sh")[name]:
        pytest.importorskip("onnxruntime")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    lay_out_a_users_files(rng)
    for line in blocks("sh")[name].splitlines():
        if line.startswith(("make ", "pip ")):  # These set up environments, so CI runs them itself.
            command = line.split("#")[0].strip()
            assert any(command in path.read_text("utf-8") for path in ROOT.glob(".ci/*"))
        elif line.startswith("jaxfew serve"):
            second_terminal(line)
        else:
            done = subprocess.run(["bash", "-o", "pipefail", "-c", line], capture_output=True)
            assert done.returncode == 0, (line, done.stderr)


def test_no_block_is_in_another_language():
    for text in PAGES.values():
        assert set(re.findall(r"^```(.*)", text, re.MULTILINE)[::2]) <= {"python", "sh", "text"}


def test_the_thesis_table_names_what_exists():
    for name in re.findall(r"`(\w+\.[\w.]+)`", PAGES["thesis.md"]):
        assert pkgutil.resolve_name(f"jaxfew.{name}") is not None


def test_the_results_pages_show_the_recorded_figures():
    pages = dict(page.render())
    stale = [path.name for path, text in pages.items() if path.read_text("utf-8") != text]
    assert not stale, "run `python -m benchmarks --pages`"
    assert not [path.name for path, text in pages.items() if "Not run yet" in text]
    assert len(PAGES["results.md"].splitlines()) <= 150


def test_the_readme_compares_the_figures_of_the_results_page():
    table = PAGES["README.md"].split("## How it compares")[1].split("##")[0]
    figures = re.findall(r"\d+\.\d+", table)
    assert figures and not set(figures) - set(re.findall(r"\d+\.\d+", PAGES["results.md"]))


def test_a_new_run_is_quoted_without_its_targets(tmp_path, monkeypatch):
    (tmp_path / "recorded").mkdir()
    monkeypatch.setattr(page, "HERE", tmp_path)
    rows = "| small | 1.5 (**missed**) | 2 |\n| large | 3 | 2 |"
    page.record("trial", f"| Work | Ratio | Target |\n| --- | --- | --- |\n{rows}\n\n*A CPU.*")
    quoted = page.quote("trial", "^small", "Work as Job", "Ratio")
    assert quoted == "| Job | Ratio |\n| --- | --- |\n| small | 1.5 |"
    with pytest.raises(LookupError, match="trial has no"):
        page.quote("trial", "^small", "Target")


@pytest.mark.parametrize(
    "package", ["active", "forest", "gp", "oneclass", "optimize", "transfer", "vision"]
)
def test_every_public_function_has_a_docstring_and_a_timing(package):
    module = importlib.import_module(f"jaxfew.{package}")
    names = [name for name in module.__all__ if inspect.isfunction(getattr(module, name))]
    assert not [name for name in names if not getattr(module, name).__doc__]
    untimed = {name for name in names if f"{package}.{name}" not in functions.CALLS}
    assert untimed <= {"field", "near"}  # These only declare.


@pytest.mark.parametrize("package", ["active", "gp", "oneclass", "optimize", "readers", "vision"])
def test_every_parameter_is_described_by_its_function_or_its_package(package):
    module = importlib.import_module(f"jaxfew.{package}")
    shared = {"kernel", "x", "y", "key", "labels", *re.findall(r"`(\w+)`", module.__doc__)}
    for function in filter(inspect.isfunction, map(vars(module).get, module.__all__)):
        code, words = inspect.unwrap(function).__code__, set(re.findall(r"\w+", function.__doc__))
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        assert not set(names) - words - shared, function.__name__
