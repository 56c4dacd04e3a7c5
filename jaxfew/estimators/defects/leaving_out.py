"""Score a defect detector's good images as if they were new, and find the suspects among them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxfew import gp, kernels, oneclass
from jaxfew.common.progress import for_each
from jaxfew.estimators.defects import memory_bank
from jaxfew.estimators.defects.memory_bank import CalibrationPatches, MemoryBank
from jaxfew.estimators.tables import groups as grouping
from jaxfew.features.patches import RIM, Patches
from jaxfew.oneclass.suspects import image_suspect_level

MOST_CALIBRATING = 200
_FOLDS = 16
_FEWEST_PARTS = 6
_MARGIN = 1.05

Sources = Mapping[int, Callable[[], Patches]]
"""They give all patches of new images, by their numbers."""


class LeftOut(NamedTuple):
    calibration: CalibrationPatches
    novelty: np.ndarray
    """For each image, or NaN if nothing of it was kept."""
    typical: np.ndarray
    """False for the images that were scored only because their patches are in the memory."""

    def suspects(self, parts: np.ndarray, confirmed: np.ndarray, doubted: np.ndarray) -> np.ndarray:
        """The numbers of the images that are far stranger than the rest, worst first.

        Those that are `doubted` need only be beyond all the others.
        """
        novelty, level = np.where(confirmed, 0, np.nan_to_num(self.novelty)), np.inf
        # The level is set again without the suspects, so that they have no say in it.
        while True:
            counted = self.typical & ~confirmed & (novelty <= level)
            own = grouping.codes(parts[counted])
            if len(sizes := np.bincount(own)) < _FEWEST_PARTS:
                break
            lower = image_suspect_level(np.bincount(own, novelty[counted]) / sizes)
            if lower >= level:
                break
            level = lower
        others = self.typical & ~confirmed & ~doubted & (novelty <= level)
        beyond = novelty > level
        if len(set(parts[others])) >= _FEWEST_PARTS:
            beyond |= doubted & (novelty > _MARGIN * novelty[others].max())
        return np.flatnonzero(beyond)[np.argsort(-novelty[beyond], kind="stable")]

    def kept(self, suspects: np.ndarray) -> CalibrationPatches:
        """The calibration patches of a spread of typical images, and those of the suspects."""
        typical = np.setdiff1d(np.flatnonzero(self.typical), suspects)
        chosen = np.append(typical[memory_bank.spread(len(typical), MOST_CALIBRATING)], suspects)
        return self.calibration.among(np.isin(np.arange(len(self.typical)), chosen))


def leave_out(
    kernel: kernels.Kernel,
    memory: MemoryBank,
    flawed: gp.Posterior | None,
    parts: np.ndarray,
    old: CalibrationPatches,
    sources: Sources,
) -> LeftOut:
    """Score each image without its part, by all its patches or by those that were kept."""
    found, scores = [old], np.full(len(parts), np.nan)
    typical = np.isin(np.arange(len(parts)), [*sources, *old.images])

    def record(number: int, features: np.ndarray, trust: np.ndarray, novelty: Any) -> None:
        found.append(CalibrationPatches.of(number, features, trust, novelty * trust))
        scores[number] = oneclass.image_novelty((novelty * trust).ravel())

    for held in for_each(lambda each: each, grouping.folds(parts, _FOLDS), "threshold"):
        good = memory_bank.condition(kernel, memory.patches, ~held[memory.owners])
        for number in filter(held.__getitem__, sources):
            features, trust, *_ = sources[number]()
            record(number, features, trust, memory_bank.novelty(good, flawed, features))
        if (own := held[old.images]).any():
            novelty = memory_bank.novelty(good, flawed, old.patches[own]) * old.trust[own]
            scores[old.images[own]] = oneclass.image_novelty(novelty)
        # The memory favours novel patches, so it holds the flaw of any image that has one.
        if len((rest := memory.among(held & ~typical)).owners):
            novelty = memory_bank.novelty(good, flawed, rest.patches)
            for number in np.unique(rest.owners):
                own = rest.owners == number
                record(number, rest.patches[own], np.full(own.sum(), RIM, np.float32), novelty[own])
    return LeftOut(CalibrationPatches.join(found), scores, typical)
