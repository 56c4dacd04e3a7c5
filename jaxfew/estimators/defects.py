"""Where a part is flawed, learned from photos of good parts alone."""

import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from jaxfew import kernels, oneclass, scaling
from jaxfew.estimators import groups as grouping
from jaxfew.estimators import memory as keeping
from jaxfew.estimators.backbone import Backbone
from jaxfew.estimators.extraction import as_items, for_each
from jaxfew.estimators.inspection import Inspection
from jaxfew.estimators.memory import Memory, Witnesses
from jaxfew.estimators.model import (
    refuse_too_many,
    require,
    require_count,
    require_one_of,
    require_positive,
)
from jaxfew.estimators.patches import DinoPatches, HogPatches, Patches, RopeBlocks
from jaxfew.estimators.threshold import Thresholded
from jaxfew.estimators.thumbnails import Thumbnails
from jaxfew.optimize.ranges import as_float
from jaxfew.readers import images
from jaxfew.readers.weights import DINO

_MOST_WITNESSES = 200
_MOST_TURNED = 16
_MOST_HELD = 2**26  # Numbers. Features beyond these are computed again for the threshold.
_FOLDS = 16
_LONGEST_WINDOW = 3.6
_SHARPNESS = 2.5
_PHASE_GAMMA = 4.0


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
        return self._become(fresh._add(items, groups, first))

    def partial_fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Add good images, such as false alarms. The earlier ones are not needed."""
        if not hasattr(self, "memory_"):
            return self.fit(X, groups=groups)
        return self._become(copy.copy(self)._add(as_items(X, self.extensions), groups))

    def calibrate(self, X: Any) -> Self:
        """Add flawed images. Patches like their most novel ones then count up to double."""
        self._require_fitted()

        def worst(item: Any) -> np.ndarray:
            found = self._patches(item)
            scores = keeping.novelty(self._good, None, found.features) * found.trust
            return Witnesses.of(0, found, scores, count=3).patches[0]

        changed = copy.copy(self)
        changed.flaws_ = np.vstack(
            [self.flaws_, *for_each(worst, as_items(X, self.extensions), "flaws")]
        )
        refuse_too_many(changed.n_anomalies_, 1000)
        return self._become(changed._set_threshold({}))

    def inspect(self, item: Any) -> Inspection:
        """The score, heat map and boxes of one image."""
        self._require_fitted()
        found = self._patches(item)
        scores = keeping.novelty(self._good, self._flawed, found.features)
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
        gaps = self.signatures_.astype(float) - keeping.signature(self._patches(item))
        return np.argsort(np.linalg.norm(gaps, axis=1), kind="stable")[:count]

    @property
    def extensions(self) -> tuple[str, ...]:
        return images.EXTENSIONS + (".npy",) * (self.features != "dino")

    @property
    def backbone_(self) -> Backbone:
        return self.patcher_.backbone

    @property
    def n_anomalies_(self) -> int:
        return len(self.flaws_) // 3

    def _patches(self, item: Any) -> Patches:
        return self.patcher_(item, self.crop_)

    def _become(self, other: Self) -> Self:
        """The work is done on a copy, so that a failure changes nothing."""
        vars(self).update((k, v) for k, v in vars(other).items() if k not in self._parameters())
        self._warn_if_too_few(stacklevel=4)
        return self

    def _restore(self) -> None:
        self._good = keeping.condition(self.kernel_, self.memory_.patches)
        self._flawed = keeping.condition(self.kernel_, self.flaws_) if len(self.flaws_) else None

    def _begin(self, first: Any, grouped: bool) -> Patches:
        """Choose the features and the kernel from the first image, and give its patches."""
        require_positive("false_alarm_rate", self.false_alarm_rate, below=1)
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
        self.signatures_, self.thumbnails_ = keeping.signature(found)[None][:0], None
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

    def _add(self, items: Sequence[Any], groups: Any, first: Patches | None = None) -> Self:
        known = len(self.signatures_)
        refuse_too_many(known + len(items))
        if (groups is None) != (self.groups_ is None):
            raise ValueError("pass groups for all images or for none")
        if self.groups_ is not None:
            self.groups_ = self.groups_ + grouping.group_names(groups, len(items))
        thumbnails = Thumbnails.of(items)
        self.thumbnails_ = thumbnails if self.thumbnails_ is None else self.thumbnails_ + thumbnails
        chosen = keeping.spread(len(items), _MOST_WITNESSES).tolist()
        sources = {
            known + index: functools.partial(self._patches, items[index]) for index in chosen
        }
        signatures, held = [], 0

        def read(number: int) -> tuple[int, Patches, np.ndarray]:
            item = items[number - known]
            found = first if number == 0 and first else self._patches(item)
            rows = found.features.reshape(found.trust.size, -1)
            if number < _MOST_TURNED and isinstance(self.patcher_, DinoPatches):
                rows = np.vstack([rows, self.patcher_.more_like(item, self.crop_, found)])
            return number, found, rows

        def parts() -> Iterator[tuple[int, np.ndarray]]:
            nonlocal held
            for number, found, rows in for_each(read, range(known, known + len(items)), "patches"):
                signatures.append(keeping.signature(found))
                if number in sources and (held := held + found.features.size) < _MOST_HELD:
                    sources[number] = functools.partial(lambda kept: kept, found)
                yield number, rows

        self.memory_ = self.memory_.with_more(self.kernel_, int(self.max_patches), parts())
        self.signatures_ = np.vstack([self.signatures_, *signatures])
        return self._set_threshold(sources)

    def _set_threshold(self, sources: dict[int, Any]) -> Self:
        """Score each witness without its part. `sources` give the patches of new ones."""
        self._restore()
        names, old = self.groups_, self.witnesses_
        self.parts_ = (
            keeping.same_parts(self.signatures_)
            if names is None
            else np.unique(names, return_inverse=True)[1]
        )
        found, scores = [] if old is None else [old], np.full(len(self.parts_), np.nan)
        for held in for_each(lambda each: each, grouping.folds(self.parts_, _FOLDS), "threshold"):
            others = ~held[self.memory_.owners]
            good = keeping.condition(self.kernel_, self.memory_.patches, others)
            for number in filter(held.__getitem__, sources):
                patches = sources[number]()
                novelty = keeping.novelty(good, self._flawed, patches.features) * patches.trust
                found.append(Witnesses.of(number, patches, novelty))
                scores[number] = oneclass.image_novelty(novelty.ravel())
            if old is not None and (own := held[old.images]).any():
                novelty = keeping.novelty(good, self._flawed, old.patches[own]) * old.trust[own]
                scores[old.images[own]] = oneclass.image_novelty(novelty)
        self.witnesses_ = Witnesses.join(found, _MOST_WITNESSES)
        parts = self.parts_[self.witnesses_.images]
        self.left_out_scores_, self.left_out_weights_ = (
            -scores[self.witnesses_.images],
            1 / np.bincount(parts)[parts],
        )
        if not self.parts_.any():  # Nothing is stranger than this, so nothing is flagged.
            self.left_out_scores_, self.left_out_weights_ = np.full(1, -np.inf), np.ones(1)
        return self
