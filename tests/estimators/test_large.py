import functools
import io

import numpy as np
import pandas as pd
import pytest

from jaxfew import store
from jaxfew.cli import source
from jaxfew.estimators import GPClassifier, OneClassGP, classifier, one_class
from jaxfew.readers import Table, read_blocks, read_table


@pytest.fixture
def low_limit(monkeypatch):
    monkeypatch.setattr(one_class, "EXACT_ROWS", 300)


@pytest.mark.usefixtures("low_limit")
@pytest.mark.slow
def test_the_detector_moves_to_inducing_points_and_keeps_its_rate(rng, run):
    x, queries = (
        rng.normal(size=(1000, 3)),
        np.vstack([rng.normal(size=(2000, 3)), [[9, 0, 0], [90, 0, 0]]]),
    )
    model = OneClassGP(0.1).fit(x[:10])
    assert model.n_inducing_ is None and model.partial_fit(x[10:]).n_inducing_ > 100
    scores = model.score_samples(queries)
    assert (
        0.04 < np.mean(scores[:-2] < model.offset_) < 0.18
        and scores[-1] < scores[-2] < scores[:-2].min()
    )
    assert model.explain(queries[-2:-1]).argmax() == 0
    store.save(model, "model")
    assert (store.load("model").score_samples(queries) == scores).all()
    assert "inducing points" in run("info", "model").stdout


@pytest.mark.slow
def test_the_classifier_moves_to_inducing_points(rng, tmp_path, monkeypatch):
    x = rng.normal(size=(1500, 2))
    y = np.digitize(np.hypot(*x.T), [0.9, 1.5])
    exact = GPClassifier(tune=False).fit(x[:500], y[:500])
    monkeypatch.setattr(classifier, "EXACT_ROWS", 300)
    model = GPClassifier(tune=False).fit(x[:500], y[:500])
    assert exact.n_inducing_ is None and model.n_inducing_ < 200
    np.testing.assert_allclose(model.predict_proba(x), exact.predict_proba(x), atol=0.02)
    assert model.left_out_accuracy_ == pytest.approx(model.score(x[500:], y[500:]), abs=0.06)
    store.save(model, tmp_path / "model")
    assert (store.load(tmp_path / "model").predict_proba(x) == model.predict_proba(x)).all()
    with pytest.raises(ValueError, match="limit of 300"):
        GPClassifier("ep").fit(x, y)


@pytest.fixture
def frame(rng):
    return pd.DataFrame(
        {
            "größe": rng.normal(size=3000).round(3),
            "b": rng.normal(size=3000).round(2),
            "label": ["a"] * 2997 + ["rare"] * 3,
        }
    )


@pytest.mark.parametrize("name", ["utf-8-sig", "utf-16", "cp1252", "t.parquet", "t.npy"])
def test_blocks_add_up_to_the_table(name, frame, tmp_path):
    if name == "t.parquet":
        frame.to_parquet(tmp_path / name)
    elif name == "t.npy":
        np.save(tmp_path / name, frame.iloc[:, :2])
    else:
        (tmp_path / name).write_text(
            "Export\n\n" + frame.to_csv(sep=";", decimal=",", index=False) + "Total;1;2;\n", name
        )
    blocks, whole = list(read_blocks(tmp_path / name, cells=1500)), read_table(tmp_path / name)
    joined = Table.stack(blocks)
    assert (
        len(blocks) > 2
        and len(joined) == 3000
        and (joined.rows == whole.rows).all()
        and joined.decimal == whole.decimal
    )
    assert all((joined.columns[each] == whole.columns[each]).all() for each in whole.columns)


def test_commands_stream_a_large_table(run, frame, monkeypatch, tmp_path):
    frame.to_csv("t.csv", index=False)
    fit = "fit", "classifier", "t.csv", "--method", "forest", "-o", "model"
    monkeypatch.setattr(source, "read_blocks", functools.partial(read_blocks, cells=1500))
    monkeypatch.setattr(source, "MOST_CELLS", 3 * 120)
    monkeypatch.setattr(source, "STREAMED_BYTES", 0)
    said = run(*fit).stderr
    assert "a random 120 of the 3,000 rows" in said and "from 3 to 117 per class" in said
    streamed = run("predict", "model", "t.csv").stdout
    with open("t.csv", "a") as file:
        file.write("oops,1,a\n")
    assert "row 3002" in run("predict", "model", "t.csv", "-o", "out.csv", status=1).stderr
    assert not [*tmp_path.glob("*out.csv*")]
    monkeypatch.setattr(source, "STREAMED_BYTES", 2**30)
    frame.to_csv("t.csv", index=False)
    pd.testing.assert_frame_equal(
        *(
            pd.read_csv(io.StringIO(each))
            for each in (streamed, run("predict", "model", "t.csv").stdout)
        )
    )
