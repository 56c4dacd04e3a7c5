"""The traced operations on pictures, against Pillow's and SciPy's own."""

import jax
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from jaxfew.features import traced_ndimage, traced_pillow
from jaxfew.features.views import Warp, orientation

pytestmark = pytest.mark.usefixtures("float64")


@pytest.mark.parametrize(
    ("shape", "method", "gap"),
    [((70, 20), "BICUBIC", 3), ((5, 12), "BICUBIC", 3), ((11, 30), "BOX", np.inf)],
)
def test_resizing_gives_pillows_very_pixels(shape, method, gap, rng):
    photo, method = rng.integers(0, 256, (61, 83, 3), np.uint8), Image.Resampling[method]
    expected = Image.fromarray(photo).resize(shape[::-1], method, reducing_gap=gap)
    found = jax.jit(lambda x: traced_pillow.resize(x, shape, method, gap))(photo)
    np.testing.assert_array_equal(found, expected)


def test_a_warp_gives_pillows_pixels_also_beyond_the_edge(rng):
    image = np.float32(rng.integers(0, 256, (30, 40, 3)) / 255)
    warp = Warp((42, 42), np.array([11.3, 22.1]), 1.2 * orientation(33, None))
    found = jax.jit(warp.patches)(image, np.arange(9), np.arange(9).reshape(3, 3))
    gaps = abs(found - warp(image, "edge")) * 255
    assert gaps.max() < 1.01 and np.mean(gaps > 0.5) < 1e-3


def test_regions_holes_and_distances_are_scipys(rng):
    mask = rng.random((30, 40)) < 0.58  # So dense that regions wind through the whole picture.
    found, (regions, count) = jax.jit(traced_ndimage.label)(mask)[0], ndimage.label(mask)
    pairs = set(zip(found.ravel().tolist(), regions.ravel().tolist(), strict=True))
    assert len(pairs) == len(np.unique(found)) == count + 1
    for name, picture, options in (
        ("binary_fill_holes", mask, {}),
        ("binary_opening", mask, {}),
        ("binary_closing", rng.random((30, 40)) < 0.1, {"iterations": 2}),
        ("distance_transform_edt", rng.random((30, 40)) < 0.99, {}),
        ("morphological_gradient", rng.random((30, 40)), {"size": 3}),
    ):
        found = jax.jit(getattr(traced_ndimage, name), static_argnames=options)(picture, **options)
        np.testing.assert_allclose(found, getattr(ndimage, name)(picture, **options), 1e-6)
