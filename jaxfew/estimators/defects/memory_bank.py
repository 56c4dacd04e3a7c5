"""What a defect detector keeps of its good images. Its size is bounded, however many they are."""

import dataclasses
from collections.abc import Iterable
from typing import Self

import numpy as np

from jaxfew import gp, kernels, oneclass
from jaxfew.common.padding import cast, in_batches, pad, pad_to
from jaxfew.estimators.tables.preparation import checked

NOISE = 0.01
_POOL = 8000


def condition(
    kernel: kernels.Kernel, patches: np.ndarray, kept: np.ndarray | None = None
) -> gp.Posterior:
    x, mask = pad(patches, 512)
    mask = mask if kept is None else mask & np.pad(kept, (0, len(mask) - len(kept)))
    return checked(oneclass.fit(cast(kernel), x, NOISE, mask=mask))


def novelty(good: gp.Posterior, flawed: gp.Posterior | None, patches: np.ndarray) -> np.ndarray:
    """In the shape of `patches`, less the last axis."""
    rows = patches.reshape(-1, patches.shape[-1])
    scores = in_batches(
        lambda batch: oneclass.patch_novelty(good, batch, flawed), lambda batch: batch, rows, 192
    )
    return scores.reshape(patches.shape[:-1])


@dataclasses.dataclass(frozen=True)
class MemoryBank:
    """An informative subset of patches, in half precision, and the image that each came from."""

    patches: np.ndarray
    owners: np.ndarray

    def with_more(
        self, kernel: kernels.Kernel, most: int, parts: Iterable[tuple[int, np.ndarray]]
    ) -> "MemoryBank":
        """Takes each image's number and patches, and thins them out whenever a pool is full."""
        memory = self
        for owner, patches in parts:
            for start in range(0, len(patches), _POOL // 2):
                new = patches[start : start + _POOL // 2].astype(np.float16)
                if len(memory.owners) + len(new) > most + _POOL:
                    memory = memory._thinned(kernel, most)
                memory = MemoryBank(
                    np.vstack([memory.patches, new]), np.append(memory.owners, [owner] * len(new))
                )
        return memory._thinned(kernel, most)

    def among(self, kept: np.ndarray) -> MemoryBank:
        """The patches of the images in this mask, which keep their numbers."""
        return MemoryBank(self.patches[kept[self.owners]], self.owners[kept[self.owners]])

    def _thinned(self, kernel: kernels.Kernel, most: int) -> MemoryBank:
        if (count := len(self.owners)) <= most:
            return self
        x = pad_to(self.patches, most + _POOL // (2 if count <= most + _POOL // 2 else 1))
        rows, real = map(
            np.asarray, gp.choose_inducing(cast(kernel), x, most, mask=np.arange(len(x)) < count)
        )
        return MemoryBank(self.patches[rows[real]], self.owners[rows[real]])


@dataclasses.dataclass(frozen=True)
class CalibrationPatches:
    """The most novel patches of some good images. They stand for those images in the threshold."""

    images: np.ndarray
    patches: np.ndarray
    trust: np.ndarray

    @classmethod
    def of(
        cls,
        image: int,
        features: np.ndarray,
        trust: np.ndarray,
        scores: np.ndarray,
        count: int = 32,
    ) -> Self:
        order = np.argsort(-scores.ravel())[:count]
        patches, room = features.reshape(scores.size, -1)[order], (0, count - len(order))
        # An image with very few patches repeats them.
        trust = np.pad(trust.ravel()[order], room, "edge")
        return cls(
            np.array([image]),
            np.pad(patches, (room, (0, 0)), "edge")[None].astype(np.float16),
            trust[None],
        )

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        joined = [
            np.concatenate(each) for each in zip(*(vars(p).values() for p in parts), strict=True)
        ]
        return cls(*(each[np.argsort(joined[0])] for each in joined))

    def among(self, kept: np.ndarray) -> Self:
        """Those of the images in this mask, which keep their numbers."""
        return type(self)(*(each[kept[self.images]] for each in vars(self).values()))


def spread(count: int, most: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))
