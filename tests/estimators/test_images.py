import json
import pickle
import shutil

import huggingface_hub
import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

from jaxfew import estimators, store
from jaxfew.estimators import DinoFeatures, GPClassifier, OnImages
from tests.pictures import stripes
from tests.weights import save_tiny_dino

LABELS = ["red", "blue", "green"] * 4


@pytest.fixture
def images(rng):
    return [stripes(kind, rng) for kind in LABELS]


def test_a_model_keeps_to_its_weights_or_carries_them(images, rng, tmp_path):
    folder = save_tiny_dino(tmp_path / "weights")
    queries = [stripes("red", rng, shape) for shape in [(1024, 1024), (110, 300)]]
    for embed in (False, True):
        model = OnImages(features=DinoFeatures(folder, size=56, embed_weights=embed)).fit(
            images[::3]
        )
        store.save(model, tmp_path / str(embed))
        expected = model.score_samples(queries)
        assert (store.load(tmp_path / str(embed)).score_samples(queries) == expected).all()
    shutil.rmtree(folder)
    assert (store.load(tmp_path / "True").score_samples(queries) == expected).all()
    assert (pickle.loads(pickle.dumps(model)).score_samples(queries) == expected).all()
    with pytest.raises(ValueError, match="need none: sift, phog, hog or pixels"):
        store.load(tmp_path / "False").predict(queries)
    save_tiny_dino(folder, seed=1)
    with pytest.raises(ValueError, match="not those that the model was fitted with"):
        store.load(tmp_path / "False").predict(queries)


@pytest.mark.slow
def test_the_kind_of_features_that_tells_classes_apart_gets_the_weight(rng):
    # Each image has its own tint, so only the directions of edges say what it is.
    images = [
        stripes(kind, rng).mean(axis=2, keepdims=True) / 400 * (0.5 + rng.random(3))
        for kind in LABELS
    ]
    model = OnImages(GPClassifier(), "pixels,hog").fit(images, LABELS)
    assert model.kernel_.weights[1] > 2 * model.kernel_.weights[0]


@pytest.mark.slow
def test_grid_search_and_a_failed_addition(images, tmp_path):
    search = GridSearchCV(OnImages(GPClassifier(tune=False)), {"features": ["hog", "pixels"]}, cv=2)
    model = search.fit(images, LABELS).best_estimator_
    assert search.best_score_ == 1 and model.classes_.tolist() == ["blue", "green", "red"]
    with pytest.raises(ValueError, match=r"missing\.png"):
        model.partial_fit([images[0], tmp_path / "missing.png"], ["red", "red"])
    with pytest.raises(ValueError, match="do not go with"):
        model.partial_fit(images[:1], [1])
    assert len(model.thumbnails_.names) == len(model.examples_.values) == 12


def test_images_are_screened_confirmed_moved_and_removed(rng):
    photos, odd = [stripes("red", rng) for _ in range(12)], stripes("blue", rng)
    queries = [stripes(kind, rng) for kind in ("red", "pink", "green")]
    clean, model = (OnImages(features="pixels").fit(each) for each in (photos, [*photos, odd]))
    assert model.suspects_.tolist() == [12] and not model.ordered_
    np.testing.assert_allclose(model.decision_function(queries), clean.decision_function(queries))
    assert model.drift([stripes("green", rng) for _ in range(30)]) and not model.drift(photos)
    assert len(model.calibrate([odd]).thumbnails_.names) == 12 and model.n_anomalies_ == 1
    assert model.partial_fit([odd], confirmed=True).predict([odd]) == 1
    assert model.n_anomalies_ == 0 and model.predict(queries[2:]) == -1
    model.remove([12])
    assert model.thumbnails_.content.tobytes() == clean.thumbnails_.content.tobytes()
    assert (model.decision_function(queries) == clean.decision_function(queries)).all()


def test_gamma_reaches_the_kernel(rng):
    photos = [stripes("red", rng) for _ in range(4)]
    usual, sharp = (OnImages(estimators.OneClassGP(gamma=g), "pixels").fit(photos) for g in (3, 12))
    assert sharp.kernel_.gamma == pytest.approx(4 * usual.kernel_.gamma)


def test_a_mirror_has_the_same_weights_under_another_commit(images, tmp_path, monkeypatch):
    commits = {"maker/dino": "aaaa", "mirror/dino": "bbbb"}
    for commit in commits.values():
        save_tiny_dino(tmp_path / commit)

    def download(source, name, revision):
        if revision not in (None, commits[source]):
            raise OSError("no such revision")
        return tmp_path / commits[source] / name

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    model = DinoFeatures("maker/dino", size=56).fit(images)
    expected = model.transform(images[:1])
    del commits["maker/dino"]
    model.backbone_.move_to("mirror/dino")
    store.save(model, tmp_path / "model")
    assert (store.load(tmp_path / "model").transform(images[:1]) == expected).all()
    assert model.backbone_.weights.revision == "bbbb"


def test_a_backbone_keeps_its_own_normalisation(rng, tmp_path):
    folder, photo = save_tiny_dino(tmp_path / "weights"), 0.4 + 0.2 * rng.random((56, 56, 3))
    same_input = (photo - 0.5) / 0.25 * [0.229, 0.224, 0.225] + [0.485, 0.456, 0.406]
    expected = DinoFeatures(folder, size=56).fit_transform([same_input])
    own = folder / "preprocessor_config.json"
    own.write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.25] * 3}))
    store.save(DinoFeatures(folder, size=56).fit([photo]), tmp_path / "model")
    own.unlink()
    np.testing.assert_allclose(
        store.load(tmp_path / "model").transform([photo]), expected, atol=1e-5
    )
