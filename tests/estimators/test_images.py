import pickle
import shutil

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline

from jaxfew import estimators, store
from jaxfew.estimators import DinoFeatures, GPClassifier, OnImages, SiftWords
from jaxfew.estimators.extraction import usual_shape
from jaxfew.estimators.threads import map_threads
from tests.pictures import stripes
from tests.weights import save_tiny_dino

LABELS = ["red", "blue", "green"] * 4


@pytest.fixture
def images(rng):
    return [stripes(kind, rng) for kind in LABELS]


@pytest.mark.parametrize(
    "transformer",
    [
        SiftWords(20),
        SiftWords(20, descriptor="grey", codebook="forest", grids=[(1, 1)]),
        estimators.PhogFeatures(),
        estimators.HogFeatures(),
        estimators.PixelFeatures(),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore:self.within_class_std_dev_")
@pytest.mark.slow
def test_transformers_tell_classes_apart_and_treat_each_image_alone(transformer, images, tmp_path):
    pipeline = make_pipeline(clone(transformer), NearestCentroid()).fit(images[:6], LABELS[:6])
    assert pipeline.score(images[6:], LABELS[6:]) == 1
    store.save(pipeline[0], tmp_path / "model")
    rows, loaded = pipeline[0].transform(images[:3]), store.load(tmp_path / "model")
    assert (loaded.transform(images[2::-1])[::-1] == rows).all()
    assert (loaded.transform(images[1:2]) == rows[1]).all()
    assert len(loaded.get_feature_names_out()) == rows.shape[1]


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


def test_the_kind_of_features_that_tells_classes_apart_gets_the_weight(rng):
    # Each image has its own tint, so only the directions of edges say what it is.
    images = [
        stripes(kind, rng).mean(axis=2, keepdims=True) / 400 * (0.5 + rng.random(3))
        for kind in LABELS
    ]
    model = OnImages(GPClassifier(), "pixels,hog").fit(images, LABELS)
    assert model.kernel_.weights[1] > 2 * model.kernel_.weights[0]


def test_grid_search_and_a_failed_addition(images, tmp_path):
    search = GridSearchCV(OnImages(GPClassifier(tune=False)), {"features": ["hog", "pixels"]}, cv=2)
    model = search.fit(images, LABELS).best_estimator_
    assert search.best_score_ == 1 and model.classes_.tolist() == ["blue", "green", "red"]
    with pytest.raises(ValueError, match=r"missing\.png"):
        model.partial_fit([images[0], tmp_path / "missing.png"], ["red", "red"])
    with pytest.raises(ValueError, match="do not go with"):
        model.partial_fit(images[:1], [1])
    assert len(model.thumbnails_.names) == len(model.examples_.values) == 12


def test_all_sizes_share_five_shapes_and_few_images_are_held(rng):
    shape = usual_shape(224**2, 14)
    assert len({shape(tuple(own)) for own in np.exp(9 * rng.random((500, 2))).astype(int)}) == 5
    started = []
    for done in map_threads(lambda item: started.append(item) or item, range(500)):
        assert len(started) - done < 40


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


def test_a_transformer_gives_frames_and_is_described(rng, run):
    photos = [stripes("red", rng) for _ in range(2)]
    model = estimators.PixelFeatures(2, 2).set_output(transform="pandas")
    assert list(model.fit_transform(photos)) == [f"pixels{index}" for index in range(12)]
    store.save(model, "model")
    assert "Features: pixels, 12 numbers" in run("info", "model").stdout
    assert "only turns files into features" in run("predict", "model", ".", status=1).stderr
