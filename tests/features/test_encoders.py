import numpy as np
import pytest
from sklearn.base import clone
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline

from jaxfew import estimators, store
from jaxfew.common.threads import map_threads
from jaxfew.estimators import SiftWords
from jaxfew.features.encoder import usual_shape
from jaxfew.features.tiling import Tiling
from tests.pictures import stripes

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


def test_all_sizes_share_five_shapes_and_few_images_are_held(rng):
    shape = usual_shape(224**2, 14)
    assert len({shape(tuple(own)) for own in np.exp(9 * rng.random((500, 2))).astype(int)}) == 5
    started = []
    for done in map_threads(lambda item: started.append(item) or item, range(500)):
        assert len(started) - done < 40


def test_a_transformer_gives_frames_and_is_described(rng, run):
    photos = [stripes("red", rng) for _ in range(2)]
    model = estimators.PixelFeatures(2, 2).set_output(transform="pandas")
    assert list(model.fit_transform(photos)) == [f"pixels{index}" for index in range(12)]
    store.save(model, "model")
    assert "Features: pixels, 12 numbers" in run("info", "model").stdout
    assert "only turns files into features" in run("predict", "model", ".", status=1).stderr


@pytest.mark.parametrize("own", [(30, 30), (110, 300), (2000, 150), (3000, 4000)])
def test_tiles_cover_each_patch_once_and_keep_the_scale(own):
    tiling = Tiling.of(own, 336, 14, 3.6, 1.5)
    places = np.moveaxis(np.indices(tiling.pixels) // 14, 0, 2)
    assert (tiling.describe(places, lambda window: window[::14, ::14]) == places[::14, ::14]).all()
    stretch = np.divide(tiling.pixels, own)
    assert stretch.min() > 0.35 and stretch.max() < 1.35 * stretch.min()
