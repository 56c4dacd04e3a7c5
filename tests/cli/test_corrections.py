"""Suspects, `add --confirm`, `remove`, `undo`, `info --examples`, windows and drift."""

import functools
import io
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jaxfew import store
from jaxfew.readers import read_blocks
from jaxfew.service import source
from tests.pictures import cloth, save

COPY = Path(".model.undo")


def output(result):
    return pd.read_csv(io.StringIO(result.stdout), keep_default_na=False)


@pytest.fixture
def train(run, rng):
    train = pd.DataFrame(rng.normal(size=(30, 3)).round(3), columns=["width", "mass", "heat"])
    train.insert(0, "serial", [f"P{number}" for number in range(101, 131)])
    train.to_csv("train.csv", index=False)
    run("fit", "novelty", "train.csv", "-o", "model")
    return train


def test_fit_names_a_suspect_and_its_cell(run, train):
    train.loc[7, "mass"], train.loc[2, "serial"] = -999, "=1+1"
    train.to_csv("typo.csv", index=False)
    said = run("fit", "novelty", "typo.csv", "-o", "model").stderr
    assert "example 8 (P108), row 9 of the file, has -999 in column 'mass'" in said
    assert f"rises to about {100 * (0.05 + 0.95 / 31):.3g}%" in said
    rows = output(run("info", "model", "--examples"))
    assert rows.item[rows.suspect].tolist() == ["P108"] and rows.item[2] == "'=1+1"
    np.testing.assert_allclose(rows.left_out_score, store.load("model").left_out_scores_, 1e-6)


def test_a_false_alarm_is_confirmed_and_an_example_changes_sides(run, train):
    train[:1].assign(serial="F1", heat=40).to_csv("alarm.csv", index=False)
    threshold = f"{-store.load('model').offset_:.4g}"
    said = run("add", "model", "alarm.csv").stderr
    assert "had flagged 'F1'" in said and "--confirm" in said and "example 31 (F1), row 2" in said
    assert f"Threshold: {threshold} before, and {threshold} now." in said
    assert "Suspect" not in run("add", "model", "alarm.csv", "--confirm").stderr
    assert output(run("predict", "model", "alarm.csv")).label.tolist() == ["normal"]
    assert output(run("info", "model", "--examples")).confirmed.sum() == 2
    said = run("add", "model", "alarm.csv", "--novel").stderr
    assert "Moved 2 of the normal examples" in said and "Normal examples: 30" in said
    assert output(run("predict", "model", "alarm.csv")).label.tolist() == ["novel"]
    assert (
        "cannot go with"
        in run("add", "model", "alarm.csv", "--novel", "--confirm", status=1).stderr
    )


def test_remove_undo_and_forget(run, train):
    os.chmod("model", 0o600)
    before = Path("model").read_bytes()
    train.drop([1, 4]).to_csv("fewer.csv", index=False)
    run("fit", "novelty", "fewer.csv", "-o", "fresh")
    assert COPY.name in run("remove", "model", "P102", "5").stderr
    assert (
        run("predict", "model", "train.csv").stdout == run("predict", "fresh", "train.csv").stdout
    )
    assert b"P102" in before and b"P102" not in Path("model").read_bytes()
    assert COPY.stat().st_mode == Path("model").stat().st_mode
    run("undo", "model")
    assert Path("model").read_bytes() == before and not COPY.exists()
    assert "nothing to undo" in run("undo", "model", status=1).stderr
    run("remove", "model", "1")
    run("remove", "model", "P102", "--forget")
    assert not any(b"P102" in path.read_bytes() for path in Path().glob("*model*"))
    run("undo", "model", status=1)


def test_undo_never_brings_back_another_model(run, train):
    run("fit", "novelty", "train.csv", "-o", "other", "--ignore", "heat")
    run("remove", "model", "1")
    os.replace("other", "model")
    assert "nothing to undo" in run("undo", "model", status=1).stderr
    run("fit", "novelty", "train.csv", "-o", "model")
    assert not COPY.exists()


def test_an_item_must_mean_one_example(run, train):
    train.assign(serial=[3, 70, 70, *range(80, 107)]).to_csv("train.csv", index=False)
    run("fit", "novelty", "train.csv", "-o", "model")
    run("add", "model", "train.csv")
    before = Path("model").read_bytes()
    for item, message in {
        "3": "ambiguous",
        "70": "ambiguous",
        "0": "no example",
        "x": "no ex",
    }.items():
        assert message in run("remove", "model", "80", item, status=1).stderr
    assert Path("model").read_bytes() == before
    assert "Normal examples: 58" in run("remove", "model", "80").stderr
    assert "same values are still in the model: 1" in run("remove", "model", "number:3").stderr


def test_a_classifier_reports_and_removes_a_wrong_label(run, train):
    table = train.assign(kind=[*"ab"] * 15)
    table["width"] += 9 * (table.kind == "b")
    table.loc[4, "kind"] = "b"
    table.to_csv("kinds.csv", index=False)
    said = run("fit", "classifier", "kinds.csv", "--label", "kind", "-o", "model").stderr
    assert "example 5 (P105), row 6 of the file, is labelled 'b', but resembles another" in said
    assert output(run("info", "model", "--examples")).label.tolist() == table.kind.tolist()
    assert "Suspect" not in run("remove", "model", "P105").stderr


def test_drift_replaces_the_promise_and_no_flag(run, train, rng):
    batch = pd.DataFrame(rng.normal(size=(100, 3)), columns=train.columns[1:])
    batch.to_csv("same.csv", index=False)
    batch.assign(mass=batch.mass + 3).to_csv("moved.csv", index=False)
    assert "Promised" in run("predict", "model", "same.csv").stderr
    result = run("predict", "model", "moved.csv")
    assert "column 'mass' moved" in result.stderr and "Promised" not in result.stderr
    flagged = store.load("model").predict(pd.read_csv("moved.csv")) == -1
    assert flagged.any() and (output(result).label == "novel").tolist() == flagged.tolist()


@pytest.mark.slow
def test_a_window_reaches_across_streamed_blocks(run, rng, monkeypatch):
    log = pd.DataFrame(rng.normal(size=(1200, 2)).round(4), columns=["flow", "wear"])
    log["wear"] += np.arange(1200) / 50
    log.loc[700:, "flow"] = 0.1
    log[:300].to_csv("train.csv", index=False)
    log[300:].to_csv("later.csv", index=False)
    said = run("fit", "novelty", "train.csv", "--window", 10, "-o", "model").stderr
    assert "time order" in said and "Column 'wear' trends" in said
    whole = run("predict", "model", "later.csv", "--report", "report.html")
    monkeypatch.setattr(source, "read_blocks", functools.partial(read_blocks, cells=300))
    monkeypatch.setattr(source, "STREAMED_BYTES", 0)
    streamed = run("predict", "model", "later.csv")
    pd.testing.assert_frame_equal(output(whole), output(streamed))
    novel = output(streamed).label == "novel"
    assert len(novel) == 900 and novel[:400].mean() < 0.1 and novel[410:].mean() > 0.9
    assert streamed.stderr in whole.stderr and "'flow' moved" in streamed.stderr
    assert "time order" not in run("fit", "novelty", "train.csv", "--shuffled", "-o", "m").stderr


def test_a_flawed_photo_added_by_mistake(run, rng):
    for index in range(10):
        save(f"good/{index}.png", cloth(rng))
    save("today/1.png", cloth(rng, flaw=(40, 40)))
    run("fit", "defects", "good", "--features", "hog", "-o", "model")
    said = run("add", "model", "today/1.png").stderr
    assert "example 11 (today/1.png) is far stranger" in said and "had flagged '1.png'" in said
    assert output(run("predict", "model", "today")).label.tolist() == ["novel"]
    assert "ambiguous" in run("remove", "model", "1.png", status=1).stderr
    assert "Good images: 10" in run("remove", "model", Path("today/1.png").resolve()).stderr
    assert "Suspect examples: 1" in run("undo", "model").stderr
    said = run("add", "model", "today", "--novel").stderr
    assert "Good images: 10" in said and "Flawed images: 1" in said


@pytest.mark.parametrize("rule", ["folder", r"part(\d)"])
def test_parts_are_grouped_by_folder_or_by_name(run, rng, rule):
    for index in range(6):
        save(f"good/{index % 3}/part{index % 3}_{index}.png", cloth(rng))
    save("today/alarm.png", cloth(rng))
    fit = "fit", "defects", "good", "--features", "hog", "-o", "model"
    assert "6, of 3 distinct parts" in run(*fit, "--group", rule).stderr
    assert "7, of 4 distinct parts" in run("add", "model", "today").stderr
    assert "finds no part in" in run(*fit, "--group", "serial", status=1).stderr
    assert "not a regular expression" in run(*fit, "--group", "*(", status=1).stderr
    assert "--size does not apply" in run(*fit, "--size", 448, status=1).stderr
