import dataclasses
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from jaxfew import kernels, store
from jaxfew.estimators import ForestClassifier, GPClassifier, OneClassGP, OnImages


@pytest.fixture
def path(tmp_path, rng):
    store.save(OneClassGP().fit(rng.normal(size=(12, 5))), tmp_path / "model")
    return tmp_path / "model"


def test_a_new_process_gives_identical_scores(tmp_path, rng):
    expected = []
    for index, x in enumerate([np.ones((1, 1)), rng.normal(size=(37, 5))]):
        model = OneClassGP().fit(x)
        store.save(model, tmp_path / str(index))
        expected.append(model.score_samples([[0.5] * x.shape[1]]).tolist())
    script = (
        "import jaxfew; models = map(jaxfew.store.load, '01');"
        "print([m.score_samples([[0.5] * m.n_features_in_]).tolist() for m in models])"
    )
    assert (
        json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))
        == expected
    )


@pytest.mark.slow
def test_everything_travels(tmp_path, rng):
    x = pd.DataFrame({"a": rng.normal(size=12), "b": list("xyz") * 4})
    groups, far = np.arange(12) // 4, x.assign(a=x.a * 9)
    model = OneClassGP(0.3, centre_groups=True).fit(x, groups=groups).calibrate(far[:2], groups[:2])
    store.save(model, tmp_path / "model")
    loaded = store.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params() and loaded.n_caught_ == model.n_caught_
    for _ in range(2):
        assert (loaded.decision_function(far, groups) == model.decision_function(far, groups)).all()
        loaded, model = (each.partial_fit(x[:3] * 1, groups=[7] * 3) for each in (loaded, model))


def test_built_in_kernels_travel_and_code_does_not(path, rng):
    x = rng.random((12, 3))
    parts = [
        kernels.OnColumns([0, 2], kernels.Matern(nu=1.5)),
        kernels.Centred(kernels.Linear(), x),
    ]
    model = OneClassGP(kernel=kernels.WeightedSum(parts) + 2 * kernels.Intersection()).fit(x)
    store.save(model, path)
    with pytest.raises(ValueError, match="holds no code"):
        store.save(OneClassGP(kernel=kernels.Mapped(abs, kernels.Linear())).fit(x), path)
    assert (store.load(path).score_samples(x**2) == model.score_samples(x**2)).all()


def test_any_damage_is_noticed(path, rng):
    content = path.read_bytes()
    flips = [bytearray(content) for _ in range(40)]
    for copy in flips:
        copy[rng.integers(len(content))] ^= 16
    for damaged in [b"", content[:100], content[:-1], *flips]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            store.load(path)


def test_a_newer_format_is_named(path):
    safetensors.numpy.save_file({}, path, {"jaxfew": json.dumps({"format_version": 99})})
    with pytest.raises(ValueError, match=r"format 99.*upgrade"):
        store.load(path)


def test_a_failed_write_leaves_the_old_model(path, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    content = path.read_bytes()
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        store.save(store.load(path).set_params(false_alarm_rate=0.2), path)
    assert path.read_bytes() == content and not list(path.parent.glob("*.tmp"))


def test_editors_take_turns_and_permissions_stay(path):
    def add(value):
        with store.editing(path) as model:
            model.partial_fit([[value] * 5])

    path.chmod(0o600)
    list(ThreadPoolExecutor(4).map(add, range(4)))
    assert len(store.load(path).left_out_scores_) == 16 and path.stat().st_mode & 0o777 == 0o600


def test_every_stored_field_is_declared():
    for tag, (kind, keys) in store.schema.RECORDS.items():
        assert len(keys.split()) == len(dataclasses.fields(kind)), tag


def test_a_model_keeps_its_types(path, rng):
    model = OnImages(features="pixels").fit(rng.random((3, 8, 8)))
    store.save(model, path)
    assert type(store.load(path).estimator_) is type(model.estimator_) is OneClassGP


@pytest.mark.parametrize("dtype", [">i4", ">f8", ">U3", np.dtypes.StringDType()], ids=str)
@pytest.mark.parametrize("kind", [GPClassifier, ForestClassifier])
def test_labels_of_any_type_travel(kind, dtype, path):
    x, y = np.repeat([[0.0], [9.0]], 3, 0) + np.arange(6)[:, None] / 9, np.repeat([1, 20], 3)
    store.save(kind().fit(x, y := y.astype(dtype)), path)
    assert store.load(path).partial_fit(x[:1] - 0.1, y[:1]).predict(x).tolist() == y.tolist()


def test_a_header_beyond_the_limit_of_safetensors_and_foreign_arrays_travel(path):
    model = store.load(path)
    # Each Cyrillic letter takes seven bytes in the header, and the limit is 100 MB.
    model.gamma = [np.full(15_000, "ж" * 1000), np.arange(3, dtype=">i2"), np.ones(2, "g")]
    with store.editing(path, undoable=True) as edited:
        edited.gamma = model.gamma
    assert all(map(np.array_equal, store.load(path).gamma, model.gamma, strict=True))
    store.undo(path)


@pytest.mark.parametrize("name", ["OneClassGP", "Threshold"])
def test_a_model_with_an_unknown_part_asks_for_a_newer_version(name, path, monkeypatch):
    monkeypatch.delitem(store.schema.RECORDS, "Threshold")
    if name == "OneClassGP":
        monkeypatch.setattr(store.codec, "models", dict)
    with pytest.raises(ValueError, match=f"needs {name}; upgrade jaxfew"):
        store.load(path)


def test_exporting_without_onnx_runtime_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "jaxfew.store.exporting.files", raising=False)
    with pytest.raises(ValueError, match=r"install jaxfew\[onnx\] under Python 3.14"):
        store.export(None, tmp_path / "model.onnx")
