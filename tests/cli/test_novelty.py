import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from jaxfew import store
from jaxfew.estimators import OneClassGP

LEARNED = ["width", "mass", "site"]


def parts(rng, rows):
    return pd.DataFrame(
        {
            "serial": [f"P{number}" for number in rng.permutation(rows)],
            "made": pd.date_range("2024-03-01", periods=rows).astype(str),
            "width": rng.normal(5, 0.1, rows).round(4),
            "mass": rng.normal(900, 40, rows).round(1),
            "site": rng.choice(["north", "south"], rows),
        }
    )


def output(result):
    return pd.read_csv(io.StringIO(result.stdout), keep_default_na=False)


@pytest.fixture
def train(run, rng):
    train = parts(rng, 15)
    train.to_csv("train.csv", index=False)
    run("fit", "novelty", "train.csv", "-o", "model")
    return train


@pytest.fixture
def test(run, rng):
    test = parts(rng, 20)
    test.loc[0, "width"], test.loc[1, "site"], test.loc[2, "mass"] = 8, "east", np.nan
    test["label"] = (test.index < 2).astype(int)
    test.to_csv("test.csv", index=False)
    return test


def test_fit_says_what_it_did_and_can_promise(run, train):
    said = run("fit", "novelty", "train.csv", "-o", "model").stderr
    assert "Identifiers, carried along (1): 'serial'" in said and "Dates" in said
    assert "6.25%; the 5% asked for needs 19" in said
    assert "holds the training rows" in run("info", "model").stdout


def test_predict_gives_the_estimators_answers(run, train, test):
    rows, model = output(run("predict", "model", "test.csv")), OneClassGP().fit(train[LEARNED])
    assert list(rows) == ["item", "label", "novelty", "p_value", "blame", "empty", "made"]
    assert rows.item.tolist() == test.serial.tolist()
    np.testing.assert_allclose(rows.novelty, -model.score_samples(test), rtol=1e-6)
    np.testing.assert_allclose(rows.p_value, model.p_values(test))
    assert rows.label[:2].tolist() == ["novel"] * 2 and rows["empty"][2] == "mass"
    assert rows.blame[0].startswith("width (") and rows.blame[1].startswith("site (")
    loose = output(run("predict", "model", "test.csv", "--false-alarm-rate", 0.5))
    assert ((loose.label == "novel") == (loose.p_value <= 0.5)).all()


def test_formats_order_and_case_do_not_matter(run, train, test):
    other = test[test.columns[::-1]].rename(columns=str.upper)
    other.to_csv("a.tsv", sep="\t", decimal=",", index=False, encoding="utf-16")
    other.to_excel("a.xlsx", index=False, startrow=2, startcol=1)
    other.to_parquet("a.parquet")
    expected = run("predict", "model", "test.csv").stdout
    for name in ("a.tsv", "a.xlsx", "a.parquet"):
        run("predict", "model", name, "-o", "out.csv")
        assert Path("out.csv").read_text() == expected


def test_arrays_and_models_from_python(run, rng):
    x, y = rng.normal(size=(20, 5)), np.arange(20) >= 17
    x[y] += 9
    np.savez("all.npz", X=x, y=y.astype(int))
    np.save("x.npy", x)
    pd.DataFrame(x, columns=list("abcde")).to_csv("named.csv", index=False)
    assert "left out row 18, 19, 20" in run("fit", "novelty", "all.npz", "-o", "model").stderr
    store.save(OneClassGP().fit(x[~y]), "python")
    results = {
        run("predict", m, d).stdout
        for m in ("model", "python")
        for d in ("x.npy", "all.npz", "named.csv")
    }
    assert len(results) == 1 and "ROC AUC: 1.0000" in run("evaluate", "python", "all.npz").stdout


def test_add_equals_a_fresh_fit(run, train, test):
    train[:8].to_csv("first.csv", index=False)
    train[8:].to_excel("rest.xlsx", index=False)
    run("fit", "novelty", "first.csv", "-o", "grown")
    os.remove("first.csv")
    run("add", "grown", "rest.xlsx")
    assert run("predict", "grown", "test.csv").stdout == run("predict", "model", "test.csv").stdout


def test_add_novel_reports_and_learns_nothing_as_normal(run, train, test):
    test[:2].to_csv("bad.csv", index=False)
    said = run("add", "model", "bad.csv", "--novel").stderr
    assert "Normal examples: 15" in said and "Catches 2 of 2" in said


def test_evaluate(run, train, test):
    auc = roc_auc_score(test.label, output(run("predict", "model", "test.csv")).novelty)
    said = run("evaluate", "model", "test.csv").stdout
    assert f"ROC AUC: {auc:.4f}" in said and "Anomalies caught: 2 of 2" in said
    test.assign(verdict=np.where(test.pop("label"), "scrap", "keep")).to_csv("words.csv")
    assert (
        run("evaluate", "model", "words.csv", "--label", "Verdict", "--normal", "keep").stdout
        == said
    )


def test_options_overrule_the_roles(run, train):
    train.assign(rig=np.arange(15) // 5).to_csv("rigs.csv", index=False)
    options = ["--id", "MADE", "--ignore", "site", "--group", "rig", "--centre-groups"]
    said = run("fit", "novelty", "rigs.csv", "-o", "model", "--scale", "shared", *options).stderr
    assert "Ignored (1): 'site'" in said and "in 3 groups" in said and "25%" in said
    assert output(run("predict", "model", "rigs.csv")).item.tolist() == train.made.tolist()
    assert store.load("model").feature_names_in_.tolist() == ["width", "mass"]


def test_formulas_stay_text(run, train):
    train = train.rename(columns={"width": "=width"})
    train.to_csv("train.csv", index=False)
    run("fit", "novelty", "train.csv", "-o", "model")
    train[:3].assign(serial=["=1+1", "@SUM(A1)", "-5"], **{"=width": 99}).to_csv(
        "a.csv", index=False
    )
    rows = output(run("predict", "model", "a.csv"))
    assert rows.item.tolist() == ["'=1+1", "'@SUM(A1)", "-5"] and rows.blame[0].startswith(
        "'=width"
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("add model missing.csv", "missing.csv: missing column 'mass'"),
        ("predict model infinite.csv", "row 2, column 'mass': 'inf' is infinite"),
        ("fit novelty infinite.csv -o model", "row 2, column 'mass'"),
        ("fit transfer large.csv --support large.csv -o model", "more than 50,000 rows"),
        ("fit novelty train.csv -o train.csv", "is an input"),
        ("fit novelty train.csv -o missing.csv", "is not a model"),
        ("fit novelty train.csv -o model --false-alarm-rate 5", "false_alarm_rate must be"),
        ("fit novelty train.csv -o model --ignore nothing", "missing column 'nothing'"),
        ("predict model train.csv -o model", "is an input"),
        ("predict train.csv model", "damaged, or is not a jaxfew model"),
        ("add model bad.csv", "marks no row as normal"),
        ("predict model train.csv -o copy", "copy is a model"),
        ("predict model absent.csv", "absent.csv: No such file"),
        ("evaluate model train.csv", "--label"),
        ("evaluate model train.csv --label site", "learned from 'site'"),
    ],
)
def test_errors_take_one_line_and_change_no_file(run, train, command, message):
    train.drop(columns="mass").to_csv("missing.csv", index=False)
    train.assign(mass=np.inf).to_csv("infinite.csv", index=False)
    train.assign(label="anomaly").to_csv("bad.csv", index=False)
    Path("copy").write_bytes(Path("model").read_bytes())
    Path("large.csv").write_text("a,b\n" + "1.5,2\n" * 200_000)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(*command.split(), status=1)
    assert message in result.stderr and result.stderr.count("\n") == 1 and not result.stdout
    assert all(path.read_bytes() == content for path, content in before.items())


def test_demo_in_its_own_process_with_a_private_cache(tmp_path, monkeypatch):
    monkeypatch.delenv("JAXFEW_CACHE")
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    said = subprocess.check_output(
        [sys.executable, "-m", "jaxfew", "demo"], cwd=tmp_path, env=environment, text=True
    )
    assert float(said.split("images: ")[1].split()[0]) > 0.9
    assert (tmp_path / "jaxfew-demo.png").read_bytes().startswith(b"\x89PNG")
    if sys.platform == "linux":
        assert (tmp_path / "jaxfew").stat().st_mode & 0o777 == 0o700


def test_a_mistyped_normal_label_lists_the_labels(run, train, test):
    test.assign(label=np.where(test.label, "scrap", "keep")).to_csv("words.csv", index=False)
    for command in (["evaluate"], ["add", "--novel"]):
        said = run(*command, "model", "words.csv", "--normal", "kep", status=1).stderr
        assert "has the labels 'keep', 'scrap'" in said


def test_a_refit_in_python_forgets_the_roles(run, train):
    other = train[["width", "mass"]].set_axis(["a", "b"], axis=1)
    other.to_csv("other.csv", index=False)
    with store.editing("model") as model:
        model.fit(other)
    assert len(output(run("predict", "model", "other.csv"))) == 15
    assert "serial" not in run("info", "model").stdout
