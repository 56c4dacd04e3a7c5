import numpy as np
import pytest

from jaxfew.features.foreground import find_foreground
from jaxfew.features.views import Warp, orientation
from tests.pictures import bolt, cloth


@pytest.mark.parametrize("angle", [0, 40, 135, -100])
def test_a_part_and_its_direction_are_found_despite_shading_crumbs_and_a_rail(rng, angle):
    photo = bolt(rng, angle, side=192) * np.linspace(0.85, 1, 192)[:, None]
    photo[170:174, 20:24] = photo[:8] = 0
    found = find_foreground(photo)
    assert abs((found.angle - angle + 180) % 360 - 180) < 5
    assert 0.1 < found.mask.mean() < 0.15 and not (found.mask[:5].any() or found.mask[86, 11])


def test_a_texture_has_no_plain_background(rng):
    assert find_foreground(bolt(rng)).plain
    assert not find_foreground(np.dstack([cloth(rng)] * 3)).plain


@pytest.mark.parametrize(
    ("angle", "mirror", "expected"),
    [
        (180, None, lambda a: a[::-1, ::-1]),
        (90, None, np.rot90),
        (0, 90, np.fliplr),
        (0, 0, np.flipud),
    ],
)
def test_a_warp_moves_pixels_and_points_alike(rng, angle, mirror, expected):
    image = rng.integers(256, size=(8, 8, 3)) / 255
    warp = Warp((8, 8), np.array([4, 4]), orientation(angle, mirror))
    np.testing.assert_allclose(warp(image, "edge"), expected(image), atol=1.1 / 255)
    source = warp.to_photo(point := np.array([1.5, 2.5]))
    assert (image[*source.astype(int)] == expected(image)[1, 2]).all()
    np.testing.assert_allclose(warp.from_photo(source), point)
