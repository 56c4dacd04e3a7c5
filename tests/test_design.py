"""Rules of the layers that import-linter cannot state."""

import ast
import graphlib
import re
from pathlib import Path

import numpy as np
import pytest

import jaxfew
from jaxfew.service import Task

ROOT = Path(jaxfew.__file__).parent
SOURCES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts): path.read_text("utf-8")
    for path in ROOT.rglob("*.py")
}


def test_no_module_imports_another_in_a_circle():
    def imported(source):
        found = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom))
        names = {
            each for n in found for a in n.names for each in (n.module, f"{n.module}.{a.name}")
        }
        return names & SOURCES.keys()

    graph = {name: imported(source) for name, source in SOURCES.items()}
    assert sum(map(len, graph.values())) > len(graph)
    graphlib.TopologicalSorter(graph).prepare()


def test_nothing_above_the_estimators_probes_a_model():
    above = [
        text for name, text in SOURCES.items() if name.split(".")[1] in ("cli", "server", "service")
    ]
    assert above and not re.findall(r"\b(?:getattr|hasattr|vars)\(|model: Any", "".join(above))


def test_only_bad_input_loses_its_traceback(run, monkeypatch):
    def faulty(*arguments, **options):
        raise ValueError("a fault of the program")

    Path("rows.parquet").write_text("a,b\n1,2\n")
    Path("rows.npy").write_text("a,b\n1,2\n")
    np.savez_compressed("rows.npz", X=np.arange(9000.0))
    content = Path("rows.npz").read_bytes()
    Path("rows.npz").write_bytes(content[:70] + bytes(range(200)) + content[270:])
    for name in ("rows.parquet", "rows.npy", "rows.npz"):
        assert "cannot read the" in run("fit", "novelty", name, "-o", "model", status=1).stderr
    monkeypatch.setattr(Task, "fit", faulty)
    with pytest.raises(ValueError, match="a fault of the program"):
        run("fit", "novelty", "rows.npy", "-o", "model")
