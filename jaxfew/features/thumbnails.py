"""Small copies of the training images, so that a report needs no original."""

import dataclasses
import io
import itertools
import json
import os
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from jaxfew.common.progress import for_each
from jaxfew.readers import images
from jaxfew.readers.tones import Tones

_MEASURED = 5


def preview(item: Any, side: int, tones: Tones) -> np.ndarray:
    """A long scan gives some of its lines."""
    item = images.mapped(item)
    if isinstance(item, np.ndarray) and item.ndim > 1:
        item = item[:: max(len(item) // (4 * side), 1), :: max(item.shape[1] // (4 * side), 1)]
    return images.read_image(item, images.within(side), tones)


@dataclasses.dataclass(frozen=True)
class Thumbnails:
    names: list[str]
    """Each file's name and that of its folder. The rest of the path is nobody's business."""
    content: np.ndarray
    """JPEG files without the originals' metadata, one after another.

    The first few of each addition have the original's width and height as their comment.
    """
    sizes: np.ndarray

    @classmethod
    def of(cls, items: Sequence[Any], show: Callable[..., np.ndarray], side: int = 96) -> Self:
        def encoded(at: int) -> bytes:
            size = at < _MEASURED and images.size_of(items[at])
            return images.encode(show(items[at], side), comment=json.dumps(size) if size else "")

        files = list(for_each(encoded, range(len(items)), "checking"))
        names = [
            "/".join(Path(each).parts[-2:]) if isinstance(each, str | os.PathLike) else ""
            for each in items
        ]
        return cls(names, np.frombuffer(b"".join(files), np.uint8), np.array([*map(len, files)]))

    def __add__(self, other: Thumbnails) -> Thumbnails:
        content, sizes = np.append(self.content, other.content), np.append(self.sizes, other.sizes)
        return Thumbnails(self.names + other.names, content, sizes)

    def among(self, kept: np.ndarray) -> Thumbnails:
        names = list(itertools.compress(self.names, kept))
        return Thumbnails(names, self.content[np.repeat(kept, self.sizes)], self.sizes[kept])

    def pictures(self) -> Iterator[Image.Image]:
        files = np.split(self.content, np.cumsum(self.sizes))[:-1]
        return (Image.open(io.BytesIO(each.tobytes())) for each in files)

    def photo_size(self) -> tuple[int, int] | None:
        """The usual width and height of the originals. Older models did not keep any."""
        sizes = [each.info["comment"] for each in self.pictures() if each.info.get("comment")]
        return tuple(json.loads(statistics.mode(sizes))) if sizes else None

    def blank(self) -> list[int]:
        """The positions of those that show one flat colour."""
        return [position for position, each in enumerate(self.pictures()) if each.getcolors(1)]

    def brightness(self) -> np.ndarray:
        """The mean level of each, from 1 to 256."""
        return np.array([np.asarray(each).mean() + 1 for each in self.pictures()])

    def jpeg(self, index: int) -> bytes:
        start = self.sizes[:index].sum()
        return self.content[start : start + self.sizes[index]].tobytes()
