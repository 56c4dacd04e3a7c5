import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def files(run, rng):
    def draw(centre, rows):
        return pd.DataFrame(centre + rng.normal(size=(rows, 4)), columns=list("abcd"))

    support = {"twin": draw(3, 20), "stranger": draw(-4, 20)}
    Path("classes").mkdir()
    for name, rows in reversed(support.items()):
        rows.to_csv(f"classes/{name}.csv", index=False)
    pd.concat(rows.assign(kind=name) for name, rows in reversed(support.items())).to_csv(
        "old.csv", index=False
    )
    tables = {"new": draw(3, 1), "more": draw(3, 3), "rest": draw(0, 40)}
    tables["test"] = pd.concat([draw(3, 20).assign(label=1), draw(0, 20).assign(label=0)])
    for name, rows in tables.items():
        rows.to_csv(f"{name}.csv", index=False)


@pytest.mark.usefixtures("files")
@pytest.mark.slow
def test_a_detector_from_a_table_or_a_folder(run):
    common = "fit", "transfer", "new.csv", "--background", "rest.csv", "--support"
    said = run(*common, "old.csv", "--label", "kind", "-o", "model").stderr
    assert "'twin' helps: rho" in said and "no gain over learning alone can be measured" in said
    run(*common, "classes", "-o", "other")
    output = run("predict", "model", "test.csv").stdout
    assert output == run("predict", "other", "test.csv").stdout
    rows = pd.read_csv(io.StringIO(output))
    assert list(rows)[:3] == ["item", "label", "probability"]
    assert np.mean(rows.label == np.repeat(["new", "background"], 20)) > 0.9
    assert "Targets found: 20 of 20" in run("evaluate", "model", "test.csv").stdout
    said = run("add", "model", "more.csv").stderr
    assert "4 examples" in said and "on held-out rows" in said
    assert "--label" in run(*common, "old.csv", "-o", "model", status=1).stderr


@pytest.mark.usefixtures("files")
@pytest.mark.slow
def test_without_a_background_it_detects_novelty(run):
    assert (
        "less variance"
        in run("fit", "transfer", "more.csv", "--support", "classes", "-o", "m").stderr
    )
    rows = pd.read_csv(io.StringIO(run("predict", "m", "test.csv").stdout))
    assert list(rows)[:4] == ["item", "label", "novelty", "p_value"]
    assert (rows.label[20:] == "novel").all()
