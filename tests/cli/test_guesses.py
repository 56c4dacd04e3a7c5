"""A guess about a table loses no row, and a useless model is called so."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jaxfew import store


@pytest.fixture
def frame(rng):
    return pd.DataFrame(rng.normal(size=(40, 2)).round(3), columns=["a", "b"])


def test_predict_writes_a_row_for_each_one_given(run, frame, rng):
    makers = ["Total", "Mean", "Max", "Esso", "USL", "maker"]
    frame.assign(maker=rng.choice(makers[:4], 40)).to_csv("known.csv", index=False)
    run("fit", "novelty", "known.csv", "-o", "model")
    for _ in range(60):
        rows = rng.integers(1, 7)
        values = rng.choice([0, 0, 1, 2, 3, 2019, 2020, np.nan], (rows, 2))
        queries = pd.DataFrame(values, columns=["a", "b"]).assign(
            maker=rng.choice(makers[:4], rows)
        )
        queries = queries[rng.permutation(queries.columns)]
        name = rng.choice(["new.csv", "new.xlsx"])
        (queries.to_csv if name == "new.csv" else queries.to_excel)(name, index=False)
        assert len(run("predict", "model", name).stdout.splitlines()) == rows + 1, queries


def test_a_class_of_zeros_and_ones_needs_a_decision(run, frame):
    frame.assign(**{"class": np.arange(40) % 2}).to_csv("a.csv", index=False)
    fit = "fit", "novelty", "a.csv", "-o", "model"
    assert "pass --label class if it does, or --category class" in run(*fit, status=1).stderr
    assert "Normal examples: 20" in run(*fit, "--label", "class").stderr
    assert "Normal examples: 40" in run(*fit, "--category", "class").stderr


def test_verdicts_that_would_be_learned_as_normal_are_pointed_out(run, frame):
    frame.assign(Result=["PASS"] * 37 + ["FAIL"] * 3).to_csv("a.csv", index=False)
    assert "'Result' marks anomalies" in run("fit", "novelty", "a.csv", "-o", "model").stderr
    assert "output is CSV" in run("predict", "model", "a.csv", "-o", "b.xlsx", status=1).stderr


def test_boolean_labels_are_two_classes_in_any_format(run, frame):
    frame["label"] = frame["a"] > 0
    frame[:20].to_parquet("a.parquet")
    Path("b.csv").write_text(frame[20:30].to_csv(index=False).upper())
    frame[30:].astype({"label": int}).to_csv("c.csv", index=False)
    run("fit", "classifier", "a.parquet", "-o", "model")
    run("add", "model", "b.csv")
    run("add", "model", "c.csv")
    assert store.load("model").examples_.labels.tolist() == frame["label"].astype(str).tolist()


def test_a_label_that_says_there_is_none_is_empty(run, frame):
    frame.assign(label=["cat", "dog", "dog", "n/a"] * 10).to_csv("a.csv", index=False)
    said = run("fit", "classifier", "a.csv", "-o", "model", status=1).stderr
    assert "row 5, column 'label' is empty" in said


@pytest.mark.parametrize("method", ["gp", "forest"])
def test_a_model_at_chance_is_called_so(run, frame, method):
    fit = "fit", "classifier", "a.csv", "-o", "model", "--method", method
    labels = ["cat", "dog"] * 20
    remarks = [f"a {label} was seen at gate {gate}" for gate, label in enumerate(labels)]
    frame.assign(remark=remarks, label=labels).to_csv("a.csv", index=False)
    said = run(*fit).stderr
    assert "no better than chance" in said and "it does not use 'remark'" in said
    frame.assign(label=frame["a"] > 0).to_csv("a.csv", index=False)
    assert "chance" not in run(*fit).stderr


@pytest.mark.parametrize(("step", "warned"), [(7, True), (1, False)])
def test_a_numeric_target_looks_like_regression(run, frame, step, warned):
    frame.assign(y=np.minimum(np.arange(40), 37) * step).to_csv("a.csv", index=False)
    said = run("fit", "classifier", "a.csv", "--label", "y", "-o", "model").stderr
    assert ("38 different numbers in 40 rows, which looks like regression" in said) == warned
