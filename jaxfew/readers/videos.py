"""Video files, frame by frame, through PyAV."""

import itertools
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jaxfew.errors import InputError, UnreadableError
from jaxfew.readers.images import MAX_PIXELS, Shape, read_image

EXTENSIONS = (".avi", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".mpg", ".mpeg")
RATE = 25.0
"""Frames a second. Other rates are brought to it, so that motion keeps its speed."""

_CONTAINERS = "avi,mov,mp4,matroska,webm,mpeg,mpegts,mpegvideo"  # No playlist, which opens URLs.


def is_video(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and os.fspath(source).casefold().endswith(
        EXTENSIONS
    )


def _decode(path: Any, shape: Callable[[Shape], Shape]) -> Iterator[np.ndarray]:
    try:
        import av
    except ImportError as error:
        raise InputError(
            "reading video needs PyAV; install jaxfew with its extra 'video'"
        ) from error
    try:
        with (
            open(path, "rb") as file,
            av.open(file, "r", options={"format_whitelist": _CONTAINERS}) as video,
        ):
            if not video.streams.video:
                raise InputError("it has no picture")
            stream, given, start = video.streams.video[0], 0, None
            size: Any = None
            if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
                raise InputError(f"a frame has more than the limit of {MAX_PIXELS:,} pixels")
            period, time = 1 / float(stream.guessed_rate or RATE), -np.inf
            for frame in video.decode(stream):
                # Some files stamp their frames out of order, or not at all.
                time = (
                    frame.time or 0.0
                    if start is None
                    else max(frame.time or 0.0, time + period / 2)
                )
                start, turns = time if start is None else start, round(frame.rotation / 90) % 4
                own: Any = frame.height, frame.width
                upright = slice(None, None, -1 if turns % 2 else 1)
                size = size or shape(own[upright])[upright]
                if (due := round((time - start + period) * RATE)) > given:
                    grey = frame.to_ndarray(
                        height=size[0], width=size[1], format="gray", interpolation="AREA"
                    )
                    yield from itertools.repeat(
                        np.rot90(grey, turns) * np.float32(1 / 255), due - given
                    )
                    given = due
            if not given:
                raise InputError("it has no frames")
    except (av.FFmpegError, OSError, ValueError) as error:
        raise UnreadableError(path, getattr(error, "strerror", None) or str(error)) from error


def read_frames(source: Any, shape: Callable[[Shape], Shape]) -> Iterator[np.ndarray]:
    """Upright grey frames from 0 to 1, from a file or from a sequence of images at `RATE`.

    `shape` gives the height and width to resize to, from the video's own.
    """
    if isinstance(source, str | os.PathLike):
        return _decode(source, shape)
    return (read_image(frame, shape).mean(axis=2) for frame in source)
