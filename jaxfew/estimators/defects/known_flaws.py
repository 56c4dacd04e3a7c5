"""How much a patch resembles the flaws that users have shown, as GP regression on labels."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from jaxfew import gp
from jaxfew.common.padding import cast, in_batches, pad
from jaxfew.common.tracing import on_host
from jaxfew.estimators.defects.memory_bank import CalibrationPatches, MemoryBank, spread
from jaxfew.kernels.for_images import gaussian_blocks

_MOST, _PER_IMAGE, _TYPICAL = 384, 8, 256
_SHARPNESS, _NOISE = 1.0, 0.1

Likeness = Callable[[np.ndarray], np.ndarray]


def unlike(rows: np.ndarray) -> np.ndarray:
    return np.zeros(len(rows))


@dataclasses.dataclass(frozen=True)
class KnownFlaws:
    """The most novel patches of flawed images, against those of good images and typical ones."""

    flawed: MemoryBank
    good: MemoryBank

    @classmethod
    def of(cls, flaws: np.ndarray, odd: CalibrationPatches, memory: MemoryBank) -> Self:
        """`flaws` holds each flawed image's patches, the most novel first."""

        def leading(numbers: np.ndarray, patches: np.ndarray, most: int) -> MemoryBank:
            count = int(np.clip(_MOST // max(len(numbers), 1), 1, most))
            rows = patches[:, :count].reshape(-1, patches.shape[2])
            return MemoryBank(np.repeat(numbers, count), rows)

        typical = memory[spread(len(memory.owners), _TYPICAL)]
        good = MemoryBank.join([leading(odd.images, odd.patches, odd.patches.shape[1]), typical])
        return cls(leading(np.arange(len(flaws)), flaws, _PER_IMAGE), good)

    def likeness(self, good: np.ndarray, flawed: np.ndarray | None = None) -> Likeness:
        """From 0 to about 1, as learned from the good and the flawed images in these masks."""
        shown = np.ones(len(self.flawed.owners), bool)
        x, real = pad(np.vstack([self.flawed.patches, self.good.patches]))
        kept = np.r_[
            shown if flawed is None else flawed[self.flawed.owners], good[self.good.owners]
        ]
        real[: len(kept)] = kept
        kernel = gaussian_blocks(x[: len(kept)], x.shape[1:], _SHARPNESS)
        y: Any = (np.arange(len(x)) < len(shown)).astype(x.dtype)
        posterior = gp.regress(cast(kernel), x, y, _NOISE, mask=real)
        return lambda rows: in_batches(
            lambda batch: gp.predict_mean(posterior, batch), on_host, rows, 128
        )
