"""Videos as bags of space-time words, read a few frames at a time."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jaxfew import vision
from jaxfew.common.checks import require_count, require_positive
from jaxfew.features.encoder import usual_shape
from jaxfew.features.words import WordEncoder
from jaxfew.readers import images, videos

_PIECE, _OVERLAP = 48, 8
_POINTS = 192  # In a piece.
_MOST_SAMPLED = 50  # Pieces of one video that a codebook sees.


def _pieces(frames: Iterator[np.ndarray]) -> Iterator[tuple[np.ndarray, int]]:
    """Pieces of one length, each with some frames on either side, and how many are its own."""
    held = list(itertools.islice(frames, 1)) * (_OVERLAP + 1)
    while (
        len(held := held + list(itertools.islice(frames, _PIECE + 2 * _OVERLAP - len(held))))
        > _OVERLAP
    ):
        yield (
            np.stack(held + held[-1:] * (_PIECE + 2 * _OVERLAP - len(held))),
            min(len(held) - _OVERLAP, _PIECE),
        )
        held = held[_PIECE:]


class MotionEncoder(WordEncoder):
    """Visual words at space-time interest points. It takes video files, or arrays of frames.

    Args:
        n_words: The size of the codebook.
        size: Frames are resized to about this many pixels squared.
        codebook: "kmeans", or "forest", which needs labels.
        grids: The rows and columns of each level of the pyramid. The default ignores
            where the action is.
        random_state: For the codebook.
    """

    estimator_name, title = "MotionWords", "motion"
    extensions = videos.EXTENSIONS
    kind = "counts"

    def __init__(
        self,
        n_words: int = 200,
        *,
        size: int = 139,
        codebook: str = "kmeans",
        grids: Any = ((1, 1),),
        random_state: Any = 0,
    ) -> None:
        self.n_words = n_words
        self.size = size
        self.codebook = codebook
        self.grids = grids
        self.random_state = random_state

    def photos_among(self, items: Sequence[Any]) -> Sequence[Any]:
        clips = (each for each in items if isinstance(each, np.ndarray | list | tuple))
        return [frame for clip in clips for frame in clip]

    def preview(self, item: Any, side: int) -> np.ndarray:
        return next(videos.read_frames(item, images.within(side), self.tones_))

    def _points(self, item: Any) -> Iterator[tuple[Any, np.ndarray, range]]:
        """For each piece, its points, their frames in the video, and the frames that it covers."""
        require_count("size", self.size, least=32)
        for start, frames in videos.read_stretches(item, usual_shape(self.size**2, 8), self.tones_):
            for piece, own in _pieces(frames):
                inner = np.array([_OVERLAP, _OVERLAP + own])
                local, times = jax.device_get(vision.space_time_points(piece, _POINTS, inner))
                yield local, times.astype(np.int64) - _OVERLAP + start, range(start, start + own)
                start += own

    def local_features(self, item: Any) -> vision.Descriptors:
        pieces = [local for local, _, _ in itertools.islice(self._points(item), _MOST_SAMPLED)]
        return jax.tree.map(lambda *each: np.concatenate(each), *pieces)

    def describe(self, item: Any) -> np.ndarray:
        return _frequencies(sum(self.count_words(local) for local, _, _ in self._points(item)))

    def windows(self, item: Any, seconds: float) -> Iterator[tuple[float, float, np.ndarray]]:
        require_positive("seconds", seconds)
        length = max(round(seconds * videos.RATE), 1)

        def parts() -> Iterator[tuple[int, int, np.ndarray]]:
            """Where each window begins that a piece reaches into. Those in a gap have none."""
            for local, times, own in self._points(item):
                for start in range(own.start // length * length, own.stop, length):
                    inside = local.mask & (times >= start) & (times < start + length)
                    end = min(start + length, own.stop)
                    yield start, end, self.count_words(local._replace(mask=inside))

        for start, group in itertools.groupby(parts(), lambda part: part[0]):
            _, ends, counts = zip(*group, strict=True)
            yield start / videos.RATE, ends[-1] / videos.RATE, _frequencies(sum(counts))


def _frequencies(counts: Any) -> np.ndarray:
    return counts / max(counts.sum(), 1)
