"""A kind of input and a job that the package knows nothing of, each in one class."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jaxfew import features, service, store
from jaxfew.estimators import OneClassGP


class Letters(features.Encoder):
    """How often each letter occurs in a text file."""

    estimator_name, title, extensions, histograms = "Letters", "letters", (".txt",), True

    def describe(self, item):
        counts = np.array([Path(item).read_text().count(letter) for letter in "abcdef"])
        return counts / counts.sum()

    def preview(self, item, side):
        return np.ones((8, 1, 3)) * self.describe(item)[:, None]


class Grading(service.Task):
    """Grade items from A to C by how usual they are."""

    name, estimator = "grades", OneClassGP

    def learn(self, batch, how):
        self.model.partial_fit(batch.X)
        return batch

    def answer(self, seen, batch, explain):
        grades = np.array([*"CBA"])[np.digitize(self.learner.p_values(seen), [0.1, 0.5])]
        novelty = -self.learner.score_samples(seen)
        return service.Answers(grades.tolist(), {"novelty": novelty.tolist()})


@pytest.fixture(autouse=True)
def _registered():
    features.register(Letters)
    service.register(Grading)
    yield
    features.ENCODERS.pop("letters", None)
    service.TASKS.pop("grades", None)


def labels(result):
    return pd.read_csv(io.StringIO(result.stdout)).label.tolist()


@pytest.mark.parametrize(("job", "strange"), [("novelty", "novel"), ("grades", "C")])
def test_a_new_encoder_and_a_new_job_work_everywhere(run, rng, job, strange):
    for folder, letters in (("usual", ["abc"] * 20), ("today", ["abc", "def"])):
        Path(folder).mkdir()
        for number, own in enumerate(letters):
            Path(folder, f"<i>{number}.txt").write_text("".join(rng.choice([*own], 300)))
    Path("today/<i>0.txt").write_text("abc" * 100)
    assert (
        "Features: letters, 6 numbers"
        in run("fit", job, "usual", "--features", "letters", "-o", "model").stderr
    )
    usual, odd = labels(run("predict", "model", "today", "--report", "page.html"))
    assert usual != strange and odd == strange
    page = Path("page.html").read_text("utf-8")
    assert page.count("image/jpeg") == 8 and "&lt;i&gt;1.txt" in page and "<i>" not in page
    assert "Removed example 1" in run("remove", "model", "1").stderr
    assert store.load("model").predict("today").tolist() == [1, -1]
    Path("today/empty.txt").touch()
    Path("rows.csv").write_text("a,b\n1,2\n")
    with np.errstate(invalid="ignore"):
        assert labels(run("predict", "model", "today/empty.txt", status=1)) == ["error"]
    assert "is a table" in run("add", "model", "rows.csv", status=1).stderr
    del features.ENCODERS["letters"]
    assert "needs Letters" in run("info", "model", status=1).stderr


def test_a_new_job_works_on_tables(run, rng):
    rows = pd.DataFrame(rng.normal(size=(30, 2)), columns=["a", "b"])
    rows.to_csv("rows.csv", index=False)
    pd.DataFrame({"a": [0.1, 50], "b": [0.1, 50]}).to_csv("new.csv", index=False)
    run("fit", "grades", "rows.csv", "-o", "model")
    assert labels(run("predict", "model", "new.csv", "--report", "page.html")) == ["A", "C"]
    assert "are novel" not in run("predict", "model", "new.csv").stderr
    assert "--novel does not apply" in run("add", "model", "new.csv", "--novel", status=1).stderr
    assert "this row" in Path("page.html").read_text("utf-8")
    del service.TASKS["grades"]
    assert "needs the job 'grades'" in run("predict", "model", "new.csv", status=1).stderr
