import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import accuracy_score, log_loss

from jaxfew import store
from jaxfew.estimators import GPClassifier


@pytest.fixture
def iris(run):
    data = load_iris(as_frame=True)
    frame = data.data.assign(species=data.target_names[data.target])
    frame[::5].to_csv("train.csv", index=False)
    frame.to_csv("all.csv", index=False, sep=";", decimal=",")
    run("fit", "classifier", "train.csv", "--label", "Species", "-o", "model")
    return frame


def test_predict_and_evaluate_give_the_estimators_answers(run, iris):
    model = GPClassifier().fit(iris[::5].drop(columns="species"), iris.species[::5])
    rows = pd.read_csv(io.StringIO(run("predict", "model", "all.csv").stdout))
    assert list(rows)[:3] == ["item", "label", "probability"]
    assert rows.label.tolist() == model.predict(iris).tolist()
    np.testing.assert_allclose(rows.probability, model.predict_proba(iris).max(axis=1), rtol=1e-6)
    said = run("evaluate", "model", "all.csv").stdout
    assert f"Accuracy: {accuracy_score(iris.species, rows.label):.4f}" in said
    assert f"Log loss: {log_loss(iris.species, model.predict_proba(iris)):.4f}" in said
    assert "'setosa': 50 of 50 correct" in said and "Classes (3)" in run("info", "model").stdout


@pytest.mark.slow
def test_add_takes_a_new_class_and_other_spellings(run, iris):
    train = iris[::5]
    train[:15].to_csv("first.csv", index=False)
    train[15:].replace("versicolor", "Versicolor ").to_excel("rest.xlsx", index=False)
    run("fit", "classifier", "first.csv", "--label", "species", "-o", "grown")
    assert "none of the model's classes: 0 of 50" in run("evaluate", "grown", "all.csv").stdout
    assert "read the label 'Versicolor' as 'versicolor'" in run("add", "grown", "rest.xlsx").stderr
    assert run("predict", "grown", "all.csv").stdout == run("predict", "model", "all.csv").stdout


def test_unknown_rows(run, iris):
    options = ["--label", "species", "--false-alarm-rate", 0.05, "--balanced"]
    run("fit", "classifier", "train.csv", "-o", "model", *options)
    (iris[:1].drop(columns="species") * 10).to_csv("giant.csv", index=False)
    assert run("predict", "model", "giant.csv").stdout.splitlines()[1].startswith("1,unknown,,")


@pytest.mark.slow
def test_numeric_labels_of_a_model_from_python(run):
    x, y = load_iris(return_X_y=True)
    store.save(GPClassifier().fit(x[:100:5], y[:100:5]), "model")
    np.savez("more.npz", X=x[100::5], y=y[100::5].astype(float))
    run("add", "model", "more.npz")
    assert store.load("model").classes_.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit classifier train.csv -o model", "--label"),
        ("fit classifier holey.csv --label species -o model", "row 3, column 'species' is empty"),
        ("fit classifier one.csv --label species -o model", "one class"),
        ("add model holey.csv", "row 3, column 'species' is empty"),
        ("add model train.csv --novel", "this is a classifier"),
        ("predict model train.csv --false-alarm-rate 0.1", "fitted without"),
    ],
)
def test_errors_take_one_line_and_leave_the_model(run, iris, command, message):
    iris.assign(species=iris.species.mask(iris.index == 1)).to_csv("holey.csv", index=False)
    iris[:9].to_csv("one.csv", index=False)
    before, said = Path("model").read_bytes(), run(*command.split(), status=1).stderr
    assert message in said and said.count("\n") == 1 and Path("model").read_bytes() == before


def test_notes_on_a_classifier_do_not_call_its_examples_normal(run, iris):
    options = ["--label", "species", "--false-alarm-rate", 0.01]
    said = run("fit", "classifier", "train.csv", "-o", "model", *options).stderr
    assert "check that it is correct" in said and "normal" not in said
