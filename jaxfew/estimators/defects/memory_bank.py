"""What a defect detector keeps of its good images. Its size is bounded, however many they are."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from jaxfew.common.padding import pad_to
from jaxfew.common.tracing import namespace
from jaxfew.estimators.defects.matching import Matcher
from jaxfew.oneclass.weighing import CANDIDATES


class _Table:
    """A record whose arrays all have a row for each entry. The first says whose entry it is."""

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))

    def __getitem__(self, chosen: Any) -> Self:
        return type(self)(*(each[chosen] for each in vars(self).values()))

    def among(self, kept: np.ndarray) -> Self:
        """The entries of the images in this mask, which keep their numbers."""
        return self[kept[next(iter(vars(self).values()))]]

    def renumbered(self, kept: np.ndarray) -> Self:
        """The entries of the images in this mask, as if there had been no others."""
        numbers, *rest = vars(self.among(kept)).values()
        return type(self)((np.cumsum(kept) - 1)[numbers], *rest)  # type: ignore[call-arg]


@dataclasses.dataclass(frozen=True)
class MemoryBank(_Table):
    """An informative subset of patches, in half precision, and where each came from."""

    owners: np.ndarray
    patches: np.ndarray
    views: Any = 0
    """Positions in `VIEWS`."""
    places: Any = np.nan
    """As shares of the height and the width of what is inspected, or NaN if that is not known."""

    def __post_init__(self) -> None:
        count = len(self.patches)
        vars(self).update(
            owners=np.full(count, self.owners, int),
            patches=self.patches.astype(np.float16, copy=False),
            views=np.full(count, self.views, np.int8),
            places=np.full((count, 2), self.places, np.float16),
        )

    def with_more(self, matcher: Matcher, most: int, parts: Iterable[MemoryBank]) -> MemoryBank:
        """Patches are thinned out whenever a pool of them is full."""
        memory, step = self, matcher.pool // 2
        for part in parts:
            for start in range(0, len(part.owners), step):
                new = part[start : start + step]
                if len(memory.owners) + len(new.owners) > most + matcher.pool:
                    memory = memory._thinned(matcher, most)
                memory = MemoryBank.join([memory, new])
        return memory._thinned(matcher, most)

    def _thinned(self, matcher: Matcher, most: int) -> MemoryBank:
        if (count := len(self.owners)) <= most:
            return self
        size = most + matcher.pool // (2 if count <= most + matcher.pool // 2 else 1)
        patches, owners = pad_to(self.patches, size), pad_to(self.owners, size)
        return self[matcher.choose(patches, owners, np.arange(size) < count, most)]


def most_novel(scores: np.ndarray, count: int = CANDIDATES) -> np.ndarray:
    """The positions of the highest scores. An image with very few patches repeats one."""
    order = (xp := namespace(scores)).argsort(-scores)[:count]
    return xp.pad(order, (0, count - len(order)), "edge")


@dataclasses.dataclass(frozen=True)
class CalibrationPatches(_Table):
    """The most novel patches of some images, which stand for those images from then on."""

    images: np.ndarray
    patches: np.ndarray
    trust: np.ndarray

    @classmethod
    def of(cls, image: int, rows: np.ndarray, trust: np.ndarray) -> Self:
        return cls(np.array([image]), rows[None].astype(np.float16), trust[None])


def spread(count: int, most: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))
