import jax
import numpy as np
import pytest
from scipy import ndimage

from jaxfew import vision
from tests.checks import assert_close

V, U = np.indices((33, 33)) - 16.0
INNER = np.s_[2:-2, 2:-2]


def test_planes_spheres_cylinders_and_saddles():
    ball, tube = np.sqrt(40**2 - U**2 - V**2), np.sqrt(40**2 - U**2)
    for depth, expected in [
        (100 - ball, 1),
        (100 + ball, 0),
        (100 - tube, 0.75),
        (100 + tube, 0.25),
    ]:
        np.testing.assert_allclose(vision.shape_index(depth)[INNER], expected, atol=0.01)
    assert vision.shape_index(100 + (U**2 - V**2) / 50)[16, 16] == pytest.approx(0.5, abs=1e-3)
    plane = 100 + 0.5 * U - 0.25 * V
    assert np.isnan(vision.shape_index(plane)).all()
    assert_close(vision.surface_normals(2 * plane, 2.0)[5, 9], np.array([2, -1, 4]) / 21**0.5, 1e-5)
    assert_close(
        vision.surface_normals(100 - ball)[INNER], np.dstack([U, V, ball])[INNER] / 40, 2e-3
    )


def test_missing_depth_makes_no_edge():
    plane = 100 + 0.5 * U
    holey = np.where(((abs(U) < 4) & (abs(V) < 4)) | ((U == 10) & (V == 10)), 0, plane)
    cleaned = np.asarray(vision.clean_depth(holey))
    assert np.isnan(cleaned[16, 16]) and cleaned[26, 26] == plane[26, 26]
    assert np.isfinite(cleaned[0]).all() and np.nanmax(abs(cleaned - plane)) <= 0.75
    found = vision.range_histograms(holey, "normals")
    # All of it leans 27 degrees to the right: the third tilt, and the first direction.
    assert found.mask.all() and (found.values[:, 16] > 0.999).all()
    assert not vision.range_histograms(0 * holey, "normals").mask.any()
    assert not vision.range_histograms(holey, "shape").mask.any()
    levels = vision.range_histograms(plane, "depth").values @ np.arange(64)
    assert_close(np.diff(levels.reshape(5, 5)), np.full((5, 4), 8.0), 0.05)


def test_flow_finds_a_known_shift(rng):
    texture = ndimage.gaussian_filter(rng.normal(size=(32, 40)), 2.5, mode="wrap")
    video = np.array(
        [ndimage.shift(texture, (-0.3 * t, 0.6 * t), mode="grid-wrap") for t in range(16)]
    )
    across, down = (np.median(each[4:-4]) for each in vision.optical_flow(0.5 + video))
    assert across == pytest.approx(0.6, abs=0.08) and down == pytest.approx(-0.3, abs=0.08)


def test_interest_points_lie_where_and_when_a_thing_turns_round():
    video = np.zeros((24, 32, 48), "float32")
    for time in range(24):
        video[time, 12:18, (left := 30 - abs(time - 12)) : left + 6] = 1
    local, times = jax.device_get(vision.space_time_points(video, 8, np.array([4, 20])))
    assert abs(times[0] - 12) <= 1 and abs(local.positions[0] * (32, 48) - (15, 33)).max() <= 4
    assert local.mask[0] and local.values.shape == (8, 288)
    assert not vision.space_time_points(video[[0] * 24], 8, np.array([4, 20]))[0].mask.any()


def test_a_rope_is_cut_out_wherever_it_lies(rng):
    rope, scans = 0.5 + 0.4 * rng.random((40, 60)), np.full((2, 90, 60), 0.1)
    scans[0, 10:50], scans[1, 37:77] = rope, rope
    centres, diameters = vision.find_rope(scans[1])
    assert abs(centres - 57).max() <= 1 and abs(diameters - 40).max() <= 2
    assert_close(*(vision.rope_features(scan, 2) for scan in scans), 1e-5)


def test_cleaning_is_the_median_of_the_known_depths(rng):
    depth = rng.integers(1, 30, (12, 9)) * (rng.random((12, 9)) > 0.4)
    padded = np.pad(np.where(depth > 0, depth, np.nan), 2, "edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (5, 5)).reshape(12, 9, 25)
    enough = np.isnan(windows).mean(axis=2) < 0.5
    cleaned = np.asarray(vision.clean_depth(depth))
    assert (cleaned[enough] == np.nanmedian(windows[enough], axis=1)).all()
    assert np.isnan(cleaned[~enough]).all() and 0 < enough.mean() < 1
