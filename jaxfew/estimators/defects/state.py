"""A fitted defect detector, and what it finds in an image."""

import dataclasses
import functools
from typing import Any

import numpy as np

from jaxfew import gp, kernels
from jaxfew.estimators.defects import memory_bank
from jaxfew.estimators.defects.memory_bank import CalibrationPatches, MemoryBank
from jaxfew.estimators.inspection import Inspection
from jaxfew.estimators.threshold import Threshold
from jaxfew.features.patches import Patcher, Patches
from jaxfew.features.thumbnails import Thumbnails
from jaxfew.readers.images import Box
from jaxfew.readers.tones import AS_STORED, Tones

PATCHES_PER_FLAW = 3


@dataclasses.dataclass(frozen=True)
class DefectState:
    patcher: Patcher
    crop: Box | None
    kernel: kernels.Kernel
    memory: MemoryBank
    flaws: np.ndarray
    """The most novel patches of each flawed image."""
    flaw_signatures: np.ndarray
    """Those of the last flawed images. Older models kept none."""
    signatures: np.ndarray
    thumbnails: Thumbnails
    groups: list[str] | None
    calibration: CalibrationPatches
    parts: np.ndarray
    suspects: np.ndarray
    confirmed: np.ndarray
    threshold: Threshold
    tones: Tones = AS_STORED

    @functools.cached_property
    def good(self) -> gp.Posterior:
        return memory_bank.condition(self.kernel, self.memory.patches)

    @functools.cached_property
    def flawed(self) -> gp.Posterior | None:
        return memory_bank.condition(self.kernel, self.flaws) if len(self.flaws) else None

    @property
    def n_flawed(self) -> int:
        return len(self.flaws) // PATCHES_PER_FLAW

    def patches(self, item: Any) -> Patches:
        return self.patcher(item, self.crop, self.tones.accepting(blanks=False))

    def predict(self, item: Any, rate: float) -> Inspection:
        found = self.patches(item)
        scores = memory_bank.novelty(self.good, self.flawed, found.features) * found.trust
        return Inspection(scores, found.area, found.shape, -self.threshold.offset(rate))
