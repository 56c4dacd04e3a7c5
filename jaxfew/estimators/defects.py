"""Where a part is flawed, learned from photos of good parts alone."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from jaxfew import kernels, scaling
from jaxfew.estimators import groups as grouping
from jaxfew.estimators import memory_bank, witnessing
from jaxfew.estimators.backbone import Backbone
from jaxfew.estimators.examples import names_among
from jaxfew.estimators.extraction import as_items, for_each
from jaxfew.estimators.inspection import Inspection
from jaxfew.estimators.memory_bank import Memory, Witnesses
from jaxfew.estimators.model import (
    all_but,
    one_at_a_time,
    refuse_too_many,
    require,
    require_count,
    require_one_of,
    require_positive,
    require_rate,
)
from jaxfew.estimators.parts import same_parts, same_photos, signature
from jaxfew.estimators.patches import DinoPatches, HogPatches, Patches, RopeBlocks
from jaxfew.estimators.screening import ALL_CONFIRMED
from jaxfew.estimators.threshold import Thresholded
from jaxfew.estimators.thumbnails import Thumbnails
from jaxfew.optimize.ranges import as_float
from jaxfew.readers import images
from jaxfew.readers.weights import DINO

_MOST_TURNED = 16
_MOST_HELD = 2**26  # Numbers. Features beyond these are computed again for the threshold.
_LONGEST_WINDOW = 3.6
_SHARPNESS = 2.5
_PHASE_GAMMA = 4.0
_PATCHES_PER_FLAW = 3


class DefectModel(Thresholded):
    """Flags images with a flaw, and shows where it is.

    It takes paths, arrays, Pillow images or a folder. The threshold comes from leaving out
    whole images, and shots of one part together.

    Args:
        false_alarm_rate: The fraction of good images that may be flagged.
        features: "dino" or "hog". HOG follows a rope along a line scan if the first image
            shows one: at least five times as long as wide, with a band on a plain
            background. "rope" insists on that.
        crop: Look only at (left, top, right, bottom), in pixels.
        size: DINOv2 sees windows of about this many pixels squared. Small images are
            enlarged to one, and large or long ones are cut into several.
        block: Of DINOv2. The default is three quarters of the way through.
        period: The lines in one lay of a rope. A block is then compared with those at the
            same phase, so all scans must start at the same one.
        max_patches: How many good patches are kept.
        weights: DINOv2's repository on Hugging Face, or a folder.
        embed_weights: Whether a saved model holds them, and so needs no network.

    Attributes:
        parts_: For each training image, a number that shots of one part share.
        suspects_: The positions of the training images that look flawed, worst first. They
            are kept, but shape neither the memory nor the threshold.
        promised_rate_: The false-alarm rate that so many parts can vouch for.
        offset_: The score below which an image is flagged.

    Examples:
        >>> from jaxfew.estimators import DefectDetector
        >>> cloth = np.random.default_rng(0).random((21, 100, 100))
        >>> cloth[-1, 40:60, 20:60] = np.linspace(0, 1, 40)
        >>> DefectDetector(features="hog").fit(cloth[:-1]).predict(cloth[-1:]).tolist()
        [-1]
    """

    estimator_name, fitted_last = "DefectDetector", "memory_"
    memory_: Memory
    thumbnails_: Any
    witnesses_: Any
    suspects_: np.ndarray
    confirmed_: np.ndarray
    flaw_signatures_: np.ndarray
    """Those of the last flawed images. Older models kept none."""

    def __init__(
        self,
        false_alarm_rate: float = 0.05,
        *,
        features: str = "dino",
        crop: Any = None,
        size: int = 294,
        block: int | None = None,
        period: float | None = None,
        max_patches: int = 2048,
        weights: Any = DINO,
        embed_weights: bool = False,
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.features = features
        self.crop = crop
        self.size = size
        self.block = block
        self.period = period
        self.max_patches = max_patches
        self.weights = weights
        self.embed_weights = embed_weights

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Learn from good images. `groups` says which show one part, in place of guessing."""
        items, fresh = as_items(X, self.extensions), type(self)(**self._parameters())
        first = fresh._begin(items[0], groups is not None)
        return self._become(fresh._add(items, groups, False, first))._forget_commands()

    @one_at_a_time
    def partial_fit(
        self, X: Any, y: Any = None, groups: Any = None, *, confirmed: bool = False
    ) -> Self:
        """Add good images. The earlier ones are not needed.

        Images that are `confirmed`, such as false alarms, are certainly good: they are never
        suspect, and they do not set the threshold.
        """
        if hasattr(self, "memory_"):
            items = as_items(X, self.extensions)
            return self._become(copy.copy(self)._add(items, groups, confirmed))
        if confirmed:
            raise ValueError(ALL_CONFIRMED)
        return self.fit(X, groups=groups)

    @one_at_a_time
    def remove(self, positions: Any) -> Self:
        """Forget the good images at these positions, and set the threshold again."""
        self._require_fitted()
        kept = all_but(positions, len(self.signatures_))
        return self._become(copy.copy(self)._keep_only(kept)._set_threshold({}))

    @one_at_a_time
    def calibrate(self, X: Any) -> Self:
        """Add flawed images. Patches like their most novel ones then count up to double.

        A good image that is among them changes sides.
        """
        self._require_fitted()
        changed = copy.copy(self)
        for found in for_each(self._patches, as_items(X, self.extensions), "flaws"):
            own = signature(found)[None]
            if (moved := same_photos(changed.signatures_, own)).any():
                changed._keep_only(all_but(np.flatnonzero(moved), len(moved)))._restore()
            scores = memory_bank.novelty(changed._good, None, found.features) * found.trust
            worst = Witnesses.of(0, found.features, found.trust, scores, _PATCHES_PER_FLAW)
            changed._forget_flaws(own)
            changed.flaws_ = np.vstack([changed.flaws_, worst.patches[0]])
            changed.flaw_signatures_ = np.vstack([*changed.flaw_signatures_, own])
            refuse_too_many(changed.n_anomalies_, 1000)
        return self._become(changed._set_threshold({}))

    def inspect(self, item: Any) -> Inspection:
        """The score, heat map and boxes of one image."""
        self._require_fitted()
        found = self._patches(item)
        scores = memory_bank.novelty(self._good, self._flawed, found.features)
        return Inspection(scores * found.trust, found.area, found.shape, -self.offset_)

    def score_samples(self, X: Any) -> np.ndarray:
        """Higher is more normal."""
        inspected = for_each(self.inspect, as_items(X, self.extensions), "scores")
        return -np.array([each.novelty for each in inspected])

    def heat_maps(self, X: Any) -> Iterator[np.ndarray]:
        """Each image's novelty, pixel by pixel. They come one at a time, since they are large."""
        return for_each(
            lambda item: self.inspect(item).heat_map(), as_items(X, self.extensions), "maps"
        )

    def nearest(self, item: Any, count: int) -> np.ndarray:
        """The numbers of the training images that it resembles most."""
        gaps = self.signatures_.astype(float) - signature(self._patches(item))
        return np.argsort(np.linalg.norm(gaps, axis=1), kind="stable")[:count]

    @property
    def extensions(self) -> tuple[str, ...]:
        return images.EXTENSIONS + (".npy",) * (self.features != "dino")

    @property
    def backbone_(self) -> Backbone:
        return self.patcher_.backbone

    @property
    def n_anomalies_(self) -> int:
        return len(self.flaws_) // _PATCHES_PER_FLAW

    @property
    def example_scores_(self) -> np.ndarray:
        """Every good image's left-out score, or NaN where it has none."""
        scores = np.full(len(self.parts_), np.nan)
        if self.parts_.any() and len(self.left_out_scores_) == len(self.witnesses_.images):
            scores[self.witnesses_.images] = self.left_out_scores_
        return scores

    def _patches(self, item: Any) -> Patches:
        return self.patcher_(item, self.crop_)

    def _become(self, other: Self) -> Self:
        """The work is done on a copy, so that a failure changes nothing."""
        vars(self).update((k, v) for k, v in vars(other).items() if k not in self._parameters())
        self._warn_if_too_few(stacklevel=4)
        return self

    def _restore(self) -> None:
        self._good = memory_bank.condition(self.kernel_, self.memory_.patches)
        self._flawed = (
            memory_bank.condition(self.kernel_, self.flaws_) if len(self.flaws_) else None
        )

    def _begin(self, first: Any, grouped: bool) -> Patches:
        """Choose the features and the kernel from the first image, and give its patches."""
        require_rate(self.false_alarm_rate)
        require_one_of("features", self.features, ("dino", "hog", "rope"))
        require_count("size", self.size, least=56)
        require_count("max_patches", self.max_patches, least=16)
        refuse_too_many(self.max_patches)
        if self.period is not None:
            require_positive("period", self.period)
            require(
                "features", self.features, self.features != "dino", "'hog' or 'rope' with a period"
            )
        valid = self.crop is None or (
            np.shape(self.crop) == (4,) and np.asarray(self.crop).dtype.kind in "iu"
        )
        require("crop", self.crop, valid, "four whole numbers: left, top, right and bottom")
        self.crop_: Any = None if self.crop is None else tuple(map(int, self.crop))
        self.patcher_: Any = HogPatches()
        if self.features == "dino":
            backbone = Backbone.fetch(self.weights, self.embed_weights)
            block = self.block or -(-3 * len(backbone.network().blocks) // 4)
            self.patcher_ = DinoPatches(backbone, int(self.size), block, _LONGEST_WINDOW)
        else:
            certain = self.features == "rope" or self.period is not None
            self.patcher_ = (
                RopeBlocks.like(first, self.crop_, self.period, certain) or self.patcher_
            )
        found = self._patches(first)
        rows = found.features.reshape(found.trust.size, -1)
        self.kernel_: kernels.Kernel = self._kernel_for(rows)
        self.flaws_ = rows[:0].astype(np.float16)
        self.memory_, self.witnesses_ = Memory(self.flaws_, np.empty(0, int)), None
        self.signatures_, self.thumbnails_ = signature(found)[None][:0], None
        self.flaw_signatures_ = self.signatures_
        self.suspects_ = self.confirmed_ = np.empty(0, int)
        self.groups_: list[str] | None = [] if grouped else None
        return found

    def _kernel_for(self, rows: np.ndarray) -> kernels.Kernel:
        looks = rows if self.period is None else rows[:, :-1]
        # Features have about unit length, so this keeps a blank first image from setting the width.
        kernel = kernels.Gaussian(as_float(_SHARPNESS / max(scaling.total_variance(looks), 0.02)))
        if self.period is None:
            return kernel
        return kernels.OnColumns(range(looks.shape[1]), kernel) * kernels.OnColumns(
            -1, kernels.Periodic(as_float(_PHASE_GAMMA))
        )

    def _add(
        self, items: Sequence[Any], groups: Any, confirmed: bool, first: Patches | None = None
    ) -> Self:
        known = len(self.signatures_)
        refuse_too_many(known + len(items))
        if (groups is None) != (self.groups_ is None):
            raise ValueError("pass groups for all images or for none")
        if self.groups_ is not None:
            self.groups_ = self.groups_ + grouping.group_names(groups, len(items))
        thumbnails = Thumbnails.of(items)
        self.thumbnails_ = thumbnails if self.thumbnails_ is None else self.thumbnails_ + thumbnails
        chosen = memory_bank.spread(len(items), witnessing.MOST_WITNESSES).tolist()
        sources = {
            known + index: functools.partial(self._patches, items[index]) for index in chosen
        }
        signatures, held, size, earlier = [], {}, 0, self.memory_

        def read(number: int) -> tuple[int, Patches, np.ndarray]:
            item = items[number - known]
            found = first if number == 0 and first else self._patches(item)
            rows = found.features.reshape(found.trust.size, -1)
            if number < _MOST_TURNED and isinstance(self.patcher_, DinoPatches):
                rows = np.vstack([rows, self.patcher_.more_like(item, self.crop_, found)])
            return number, found, rows

        def parts() -> Iterator[tuple[int, np.ndarray]]:
            nonlocal size
            for number, found, rows in for_each(read, range(known, known + len(items)), "patches"):
                signatures.append(signature(found))
                if number in sources and (size := size + found.features.size) < _MOST_HELD:
                    sources[number] = functools.partial(lambda kept: kept, found)
                    held[number] = rows
                yield number, rows

        def learn_again(trusted: np.ndarray) -> None:
            """A suspect's patches are novel, and so have pushed good ones out of the memory."""
            if len(held) == len(items) and not trusted[known:].all():
                if not known and not trusted[0]:
                    found = sources[int(trusted.argmax())]()
                    self.kernel_ = self._kernel_for(found.features.reshape(found.trust.size, -1))
                own = ((number, rows) for number, rows in held.items() if trusted[number])
                self.memory_ = earlier.with_more(self.kernel_, int(self.max_patches), own)

        self.memory_ = earlier.with_more(self.kernel_, int(self.max_patches), parts())
        self.signatures_ = np.vstack([self.signatures_, *signatures])
        if confirmed:
            same = same_photos(self.signatures_, self.signatures_[known:])
            self.confirmed_ = np.union1d(self.confirmed_, np.flatnonzero(same))
            self._forget_flaws(self.signatures_[known:])
        return self._set_threshold(sources, learn_again)

    def _forget_flaws(self, signatures: np.ndarray) -> None:
        if len(self.flaw_signatures_):
            kept = ~same_photos(self.flaw_signatures_, signatures)
            patches = np.pad(kept, (self.n_anomalies_ - len(kept), 0), constant_values=True)
            self.flaws_ = self.flaws_[np.repeat(patches, _PATCHES_PER_FLAW)]
            self.flaw_signatures_ = self.flaw_signatures_[kept]

    def _keep_only(self, kept: np.ndarray) -> Self:
        numbers, memory, witnesses = (
            np.cumsum(kept) - 1,
            self.memory_.among(kept),
            self.witnesses_.among(kept),
        )
        was_full = len(self.memory_.owners) == self.max_patches or not len(memory.owners)
        freed = len(memory.owners) < len(self.memory_.owners)
        self.memory_ = Memory(memory.patches, numbers[memory.owners])
        self.witnesses_ = dataclasses.replace(witnesses, images=numbers[witnesses.images])
        self.signatures_, self.thumbnails_ = self.signatures_[kept], self.thumbnails_.among(kept)
        self.groups_ = names_among(self.groups_, kept)
        self.suspects_, self.confirmed_ = (
            numbers[each[kept[each]]] for each in (self.suspects_, self.confirmed_)
        )
        if len(self.suspects_) == kept.sum():
            self.suspects_ = self.suspects_[:0]
        if was_full and freed:  # The removed patches may have stood in for those of other images.
            self._remember(np.setdiff1d(self.witnesses_.images, self.suspects_))
        return self

    def _remember(self, numbers: np.ndarray) -> None:
        """Offer the memory what is left of these images: their witnesses."""
        own = self.witnesses_.among(np.isin(np.arange(len(self.signatures_)), numbers))
        patches = zip(own.images, own.patches, strict=True)
        self.memory_ = self.memory_.with_more(self.kernel_, int(self.max_patches), patches)

    def _set_threshold(
        self,
        sources: witnessing.Sources,
        learn_again: Callable[[np.ndarray], None] = lambda trusted: None,
    ) -> Self:
        """Score each image without its part, and once more if that changes the suspects."""
        numbers, old = np.arange(len(self.signatures_)), self.witnesses_
        names = self.groups_
        self.parts_ = same_parts(self.signatures_) if names is None else grouping.codes(names)

        def leave_out() -> witnessing.LeftOut:
            self._restore()
            memory, parts = self.memory_, self.parts_
            return witnessing.leave_out(self.kernel_, memory, self._flawed, parts, old, sources)

        found, confirmed = leave_out(), np.isin(numbers, self.confirmed_)
        suspects = found.suspects(self.parts_, confirmed)
        if len(self.flaw_signatures_):
            flawed = same_photos(self.signatures_, self.flaw_signatures_) & ~confirmed
            suspects = np.append(suspects, np.setdiff1d(numbers[flawed], suspects))
        self.witnesses_, trusted = found.kept(suspects), ~np.isin(numbers, suspects)
        if set(suspects) != set(self.suspects_):
            learn_again(trusted)
            self.memory_ = self.memory_.among(trusted)
            self._remember(np.setdiff1d(self.suspects_, suspects))
            old = self.witnesses_.among(~np.isin(numbers, list(sources)))
            found = leave_out()
            self.witnesses_ = found.kept(suspects)
        images = self.witnesses_.images
        parts, counted = self.parts_[images], (trusted & ~confirmed)[images]
        if not counted.any():
            raise ValueError(ALL_CONFIRMED)
        self.suspects_, self.left_out_scores_ = suspects, -found.novelty[images]
        self.left_out_weights_ = counted / np.bincount(parts, counted).clip(1)[parts]
        if len(set(self.parts_[trusted])) == 1:  # Nothing is stranger, so nothing is flagged.
            self.left_out_scores_, self.left_out_weights_ = np.full(1, -np.inf), np.ones(1)
        return self
