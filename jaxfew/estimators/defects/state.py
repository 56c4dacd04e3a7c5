"""A fitted defect detector, and what it finds in an image."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxfew import gp
from jaxfew.common.tracing import maybe, namespace
from jaxfew.estimators.defects import layout
from jaxfew.estimators.defects.known_flaws import KnownFlaws, Likeness, unlike
from jaxfew.estimators.defects.layout import Layouts
from jaxfew.estimators.defects.matching import Matcher, NearestPatch, Novelty
from jaxfew.estimators.defects.memory_bank import CalibrationPatches, MemoryBank, most_novel
from jaxfew.estimators.defects.parts import signature
from jaxfew.estimators.inspection import Inspection, Match
from jaxfew.estimators.threshold import Threshold
from jaxfew.features.dino_patches import DinoPatches, Focus
from jaxfew.features.patches import Patcher, Patches
from jaxfew.features.scene import Scene
from jaxfew.features.thumbnails import Thumbnails
from jaxfew.oneclass.weighing import Weighing
from jaxfew.readers.images import Box
from jaxfew.readers.tones import AS_STORED, Tones

_MOST_MATCHES = 3


def evidence(novelty: Novelty, likeness: Likeness, rows: np.ndarray, trust: Any) -> np.ndarray:
    """What a `Weighing` takes, for patches in any shape."""
    flat = rows.reshape(-1, rows.shape[-1])
    xp = namespace(rows)
    found = xp.column_stack([novelty(flat) * xp.reshape(trust, (-1, 1)), likeness(flat)])
    return found.reshape(*rows.shape[:-1], -1)


@dataclasses.dataclass(frozen=True)
class DefectState:
    patcher: Patcher
    crop: Box | None
    matcher: Matcher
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
    ignored: np.ndarray | None = None
    invariances: tuple[str, ...] = ()
    pasted: CalibrationPatches | None = None
    """Good images with flaws pasted in. The weights are tuned only if there are any."""
    tuned: Weighing | None = None
    layouts: Layouts | None = None

    @property
    def scene(self) -> Scene:
        return Scene(self.crop, self.tones.accepting(blanks=False), self.ignored)

    @property
    def focus(self) -> Focus | None:
        return self.patcher.focus if isinstance(self.patcher, DinoPatches) else None

    @property
    def is_aligned(self) -> bool:
        return self.focus is not None and self.focus.aligned

    @property
    def n_flawed(self) -> int:
        return len(self.flaws) // self.matcher.patches_per_flaw

    @property
    def flawed_images(self) -> np.ndarray:
        return self.flaws.reshape(-1, self.matcher.patches_per_flaw, self.flaws.shape[1])

    def mask(self, positions: np.ndarray) -> np.ndarray:
        return np.isin(np.arange(len(self.signatures)), positions)

    @functools.cached_property
    def matching(self) -> Callable[[np.ndarray], Novelty]:
        return self.matcher.against(self.memory.patches, self.flaws)

    @functools.cached_property
    def novelty(self) -> Novelty:
        return self.matching(np.ones(len(self.memory.owners), bool))

    @property
    def known_flaws(self) -> KnownFlaws | None:
        """The GP on all patches takes flaws into account by itself."""
        if not (len(self.flaws) and isinstance(self.matcher, NearestPatch)):
            return None
        return KnownFlaws.of(self.flawed_images, self.calibration, self.memory)

    @functools.cached_property
    def likeness(self) -> Likeness:
        return known.likeness(~self.mask(self.suspects)) if (known := self.known_flaws) else unlike

    @functools.cached_property
    def good_layouts(self) -> gp.Posterior:
        assert self.layouts is not None
        return self.layouts.posterior(~self.mask(self.suspects), self.mask(self.confirmed))

    def __getstate__(self) -> dict[str, Any]:
        """Without the cached functions, which cannot be pickled."""
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}

    def patches(self, item: Any) -> Patches:
        return self.patcher(item, self.scene)

    def candidates(self, found: np.ndarray) -> np.ndarray:
        """The patches that an image is judged by. No tuning has a say in this."""
        return most_novel(found[:, :-1] @ self.matcher.weighing.blocks)

    def assess(self, patches: Patches, rate: float) -> Inspection:
        """Everything but the matches."""
        xp, weighing = namespace(patches.rows), self.tuned or self.matcher.weighing
        found = evidence(self.novelty, self.likeness, patches.rows, patches.trust)
        scores, threshold = weighing.of_patches(found), -self.threshold.offset(rate)
        whole = weighing.of_images(found[self.candidates(found)])
        if self.layouts is not None and self.layouts.scale:
            bag = self.layouts.bag(patches)
            arranged = self.layouts.scale * layout.novelty(self.good_layouts, bag[None])[0]
            if maybe(decides := arranged > xp.maximum(threshold, whole)):
                changed = decides & self.layouts.changed_patches(patches, bag)
                scores = xp.maximum(scores, arranged * changed)
            whole = xp.maximum(whole, arranged)
        shown = xp.append(scores, 0)[patches.shown]
        return Inspection(shown, patches.area, patches.shape, threshold, whole, self.ignored)

    def predict(self, item: Any, rate: float) -> Inspection:
        result = self.assess(patches := self.patches(item), rate)
        worst = (patches.shown[at] for at in result.peaks[:_MOST_MATCHES])
        matches = [self._match(patches.rows[at]) for at in worst]
        return dataclasses.replace(
            result, novelty=float(result.novelty), matches=matches, signature=signature(patches)
        )

    def _match(self, row: np.ndarray) -> Match:
        """Of the patches whose place is known, if there are any."""
        gaps = self._bank_lengths - 2 * np.einsum("nd,d->n", self.memory.patches, row)
        nearest = np.argmin(gaps + 1e3 * np.isnan(self.memory.places[:, 0]))
        return Match(int(self.memory.owners[nearest]), *self.memory.places[nearest].tolist())

    @functools.cached_property
    def _bank_lengths(self) -> np.ndarray:
        return np.sum(self.memory.patches.astype(np.float32) ** 2, axis=1)
