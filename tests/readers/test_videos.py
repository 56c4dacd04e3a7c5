from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from jaxfew.errors import UnreadableError
from jaxfew.estimators import MotionWords
from jaxfew.readers import videos


def film(
    path, stamps, pixels=lambda number: np.full((48, 64), 4 * number), codec="mpeg4", **options
):
    """The stamps count 25ths of a second."""
    with av.open(path, "w", options=options) as video:
        stream = video.add_stream(codec, 25, width=64, height=48)
        for number, stamp in enumerate(stamps):
            frame = av.VideoFrame.from_ndarray(pixels(number).astype("uint8"), "gray")
            frame.pts, frame.time_base = stamp, Fraction(1, 25)
            video.mux(stream.encode(frame))
        video.mux(stream.encode())


def numbers(path, step=4):
    stretches = videos.read_stretches(path, lambda own: own)
    return {first: [round(each.mean() * 255 / step) for each in own] for first, own in stretches}


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_a_short_gap_holds_the_last_frame_and_a_long_one_costs_nothing(name, tmp_path):
    film(
        tmp_path / name,
        [0, 1, 2, 20, 21, 1_000_000, 1_000_001],
        lambda n: np.full((48, 64), 40 * n),
    )
    assert numbers(tmp_path / name, 40) == {0: [0, 1, *[2] * 18, 3, 4], 1_000_000: [5, 6]}


def test_stamps_that_restart_keep_the_speed(tmp_path):
    film(path := tmp_path / "a.mpg", range(40), codec="mpeg2video")
    path.write_bytes(3 * path.read_bytes())
    (found,) = numbers(path).values()
    assert abs(len(found) - 120) <= 2 and abs(found[100] - 20) <= 2


@pytest.mark.parametrize("name", ["a.mkv", "a.avi", "a.mp4", "a.mov", "a.mpg"])
def test_a_file_that_is_cut_short_is_an_error(name, tmp_path, rng):
    options = {"a.mp4": {"movflags": "faststart"}, "a.mpg": {"codec": "mpeg2video"}}.get(name, {})
    film(path := tmp_path / name, range(50), lambda _: rng.integers(0, 255, (48, 64)), **options)
    assert len(numbers(path)[0]) == 50
    Path(path).write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UnreadableError):
        numbers(path)


@pytest.mark.slow
def test_an_event_after_a_gap_is_reported_at_its_time(tmp_path):
    def pixels(number):
        left = 26 + round(12 * np.sin(number / 2)) * (number >= 25)
        return np.pad(np.full((10, 10), 255), ((19, 19), (left, 54 - left)))

    film(path := tmp_path / "a.mkv", [*range(25), *range(250, 310)], pixels, "ffv1")
    found = MotionWords(4, size=56).fit([path]).windows(path, 1)
    assert [(start, end, row.any()) for start, end, row in found] == [
        (0, 1, False),
        (10, 11, True),
        (11, 12, True),
        (12, 12.4, True),
    ]
