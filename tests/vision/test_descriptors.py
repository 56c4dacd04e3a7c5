import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

from jaxfew import vision
from tests.checks import assert_close, check_gradient


def sift_at(image, row, column, cell):
    """One descriptor, pixel by pixel."""
    radius = int(np.ceil(cell / 2))
    padded = np.pad(
        ndimage.gaussian_filter(image, cell / 6, mode="nearest", radius=radius), 1, "edge"
    )
    histogram = np.zeros((4, 4, 8))
    for y, x in np.ndindex(image.shape):
        gradient = np.array(
            [padded[y + 1, x + 2] - padded[y + 1, x], padded[y + 2, x + 1] - padded[y, x + 1]]
        )
        pair = (np.floor(np.arctan2(*gradient[::-1]) / (np.pi / 4)).astype(int) + np.arange(2)) % 8
        parts = np.linalg.solve([np.cos(pair * np.pi / 4), np.sin(pair * np.pi / 4)], gradient)
        steps = np.arange(4) - 1.5
        down, across = (
            np.maximum(1 - abs((at + 0.5 - centre) / cell - steps), 0) * np.exp(-(steps**2) / 8)
            for at, centre in ((y, row), (x, column))
        )
        histogram[:, :, pair] += np.outer(down, across)[:, :, None] * parts
    clipped = np.minimum(histogram.ravel() / np.linalg.norm(histogram), 0.2)
    return clipped / np.linalg.norm(clipped)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("grid", [vision.Grid(8, (4,)), vision.Grid(10, (5,), triangular=True)])
def test_dense_sift_equals_descriptors_computed_one_by_one(grid, rng):
    images = rng.random((2, 33, 41))
    values, positions, _ = vision.dense_sift(images, grid)
    for index in (0, len(positions) // 2, -1):
        row, column = np.asarray(positions[index]) * (33, 41)
        assert_close(values[1, index], sift_at(images[1], row, column, grid.cells[0]))
    columns = [
        set(np.asarray(positions[positions[:, 0] == row, 1])) for row in np.unique(positions[:, 0])
    ]
    assert columns[0].isdisjoint(columns[1]) == grid.triangular


def test_colour_descriptors_have_their_invariances(rng):
    image, grid = 0.1 + 0.4 * rng.random((16, 24, 3), "float32"), vision.Grid(8, (4,))
    opponent = vision.opponent_sift(image, grid).values
    assert_close(vision.opponent_sift(1.5 * image + 0.1, grid).values, opponent, 1e-4)
    assert_close(opponent[:, 256:], vision.dense_sift(image.mean(axis=2), grid).values, 1e-4)
    assert abs(vision.opponent_sift(image[..., [0, 0, 0]], grid).values[:, :256]).max() < 1e-3
    shaded = (image + 1 / 255) * (0.5 + rng.random((16, 24, 1), "float32")) - 1 / 255
    assert_close(*(vision.rg_sift(each, grid).values[:, :256] for each in (image, shaded)), 1e-4)
    assert not vision.rg_sift(0 * image, grid).values.any()


@pytest.mark.usefixtures("float64")
def test_sift_can_be_differentiated(rng):
    check_gradient(
        lambda x: vision.dense_sift(x, vision.Grid(8, (4,))).values,
        jnp.asarray(rng.random((16, 16))),
    )


def test_hog_finds_directions_and_their_entropy(rng):
    rows, columns = np.indices((60, 65)) / 100
    cells = vision.hog(np.stack([columns, rows + columns, -rows, rng.random((60, 65))]))
    assert cells.shape == (4, 3, 3, 5)
    assert_close(cells[:3, 1, 1, :4], np.diag([0.01, 0.01 * 2**0.5, 0.01, 0])[:3], 1e-6)
    assert cells[:3, 1, 1, 4].max() < 0.01 and cells[3, 1, 1, 4] > 0.98


def test_phog_is_a_weighted_pyramid_of_where_the_edges_are():
    image = np.zeros((40, 56), "float32")
    image[6:12, 6:20] = 1
    whole, quarters = np.split(np.asarray(vision.phog(image, levels=2, bins=4)), [4])
    assert whole.sum() == pytest.approx(0.5) and whole[2] > whole[0] > whole[1]
    assert_close(quarters.reshape(4, 4), np.outer(whole, [1, 0, 0, 0]), 1e-5)
    assert np.isfinite(vision.phog(0 * image, levels=2, bins=4)).all()


def test_grid_cells_may_cut_through_pixels(rng):
    images = rng.random((3, 20, 16)) < 0.4
    expected = np.repeat(images, 3, axis=1).reshape(3, 12, 5, 8, 2).mean(axis=(2, 4))
    assert_close(jax.vmap(vision.grid_features)(images), expected.reshape(3, 96), 1e-5)
