from collections import Counter

import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from jaxfew import kernels, vision
from tests.checks import assert_close


def count_matches(first, second, levels, cell):
    """Pair points off from the finest level up, and weigh each pair by where it met."""
    first, second, total = list(first), list(second), 0
    for level in reversed(range(levels)):
        for a in list(first):
            partners = [b for b in second if cell(b, level) == cell(a, level)]
            if partners:
                first.remove(a), second.remove(partners[0])
                total += 2.0 ** (level + 1 - levels)
    return total


@pytest.mark.parametrize("dimensions", [2, 40])
def test_the_pyramid_match_equals_a_count_of_matches(dimensions, rng):
    sets = (
        rng.random((1, 12, dimensions)) + 0.3 * rng.normal(size=(5, 12, dimensions)) / dimensions
    ).clip(0, 0.99)
    sets[1, 7:] = np.nan
    points = [[tuple(p) for p in each if not np.isnan(p[0])] for each in sets]

    def cell(point, level):
        return [int(value * 2**level) for value in point]

    expected = np.array([[count_matches(a, b, 4, cell) for b in points] for a in points])
    assert_close(vision.PyramidMatch(4)(sets), expected, 1e-5)
    assert_close(vision.PyramidMatch(4).diag(sets), np.diag(expected))


def test_a_spatial_pyramid_equals_a_count_of_matches(rng):
    words, positions = rng.integers(4, size=(2, 30)), rng.random((2, 30, 2))
    grids, weights = ((1, 1), (2, 2), (4, 4)), tuple(vision.level_weights(3))
    vectors = jax.vmap(
        lambda w, p: vision.spatial_pyramid(w, p, 4, grids, "counts", weights=weights)
    )(words, positions)
    points = [list(zip(w, *p.T, strict=True)) for w, p in zip(words, positions, strict=True)]
    expected = count_matches(
        *points, 3, lambda p, level: (p[0], int(p[1] * 2**level), int(p[2] * 2**level))
    )
    assert kernels.Intersection()(vectors)[0, 1] == pytest.approx(expected)
    bands = vision.spatial_pyramid(words[0], positions[0], 4)[20:].reshape(3, 4)
    assert_close(
        90 * bands[0], np.bincount(words[0][positions[0, :, 0] < 1 / 3], minlength=4), 1e-5
    )


def test_centres_and_the_three_kinds_of_bag(rng):
    centres, points = rng.normal(size=(9, 5)), rng.normal(size=(12, 5))
    words, mask = vision.Centres(centres)(points), np.arange(12) < 10
    assert (words == cdist(points, centres).argmin(axis=1)).all()
    counts = np.array([Counter(words[:10].tolist())[word] for word in range(9)])
    for kind, expected in {
        "counts": counts,
        "frequencies": counts / 10,
        "binary": counts > 0,
    }.items():
        assert_close(vision.bag_of_words(words, 9, kind, mask=mask), expected * 1.0, 1e-6)


def test_a_forest_codebook_has_its_size_and_shows_where_a_class_is(rng):
    positions = rng.random((100, 2), "float32")
    labels = (positions[:, 1] > 0.5).astype(int)
    descriptors = rng.normal(size=(100, 4)).astype("float32") + 2.5 * labels[:, None]
    codebook = vision.forest_codebook(jax.random.key(0), descriptors, labels, 2, size=12, trees=3)
    assert codebook.size == 12 and set(codebook(descriptors).ravel().tolist()) == set(range(12))
    maps = vision.saliency(codebook, descriptors, positions, (10, 20), 0.2)
    assert_close(maps.sum(axis=0), np.ones((10, 20)), 1e-5)
    assert maps[1, :, :7].mean() < 0.25 and maps[1, :, 13:].mean() > 0.75
