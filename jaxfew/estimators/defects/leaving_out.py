"""Score a defect detector's good images as if they were new, and find the suspects among them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from jaxfew.common.padding import cast, pad
from jaxfew.common.progress import for_each
from jaxfew.estimators.defects import layout, memory_bank
from jaxfew.estimators.defects.known_flaws import unlike
from jaxfew.estimators.defects.memory_bank import CalibrationPatches
from jaxfew.estimators.defects.state import DefectState, evidence
from jaxfew.estimators.tables import groups as grouping
from jaxfew.features.patches import RIM, Patches
from jaxfew.oneclass.suspects import image_suspect_level
from jaxfew.oneclass.weighing import Scored, Weighing, tune_weighing

MOST_CALIBRATING = 200
_FOLDS, _FLAW_FOLDS = 16, 5
_FEWEST_PARTS = 6
_MARGIN, _STRAY = 1.05, 3

Sources = Mapping[int, Callable[[], Patches]]
"""They give all patches of new images, by their numbers."""


class LeftOut(NamedTuple):
    state: DefectState
    """With the calibration patches of all these images, and tuned on them."""
    novelty: np.ndarray
    """For each image, or NaN if nothing of it was kept."""
    typical: np.ndarray
    """False for the images that were scored only because their patches are in the memory."""

    def suspects(self, parts: np.ndarray, confirmed: np.ndarray, doubted: np.ndarray) -> np.ndarray:
        """The numbers of the images that are far stranger than the rest, worst first.

        Those that are `doubted` need only be beyond all the others.
        """
        novelty, level = np.where(confirmed, 0, np.nan_to_num(self.novelty)), np.inf
        # Several stray photos would otherwise raise the level for each other.
        if len(set(parts[usual := self.typical & ~confirmed])) >= _FEWEST_PARTS:
            level = _STRAY * np.median(novelty[usual])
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
        return self.state.calibration.among(np.isin(np.arange(len(self.typical)), chosen))


def leave_out(state: DefectState, sources: Sources) -> LeftOut:
    """Score each image by a memory bank, weights and layouts that owe nothing to its part."""
    folds = grouping.folds(state.parts, _FOLDS)
    typical = state.mask(np.array([*sources, *state.calibration.images]))
    calibration, found = _gather(state, folds, sources)
    state, images = replace(state, calibration=calibration), calibration.images
    counted = (typical & ~state.mask(np.append(state.suspects, state.confirmed)))[images]
    # The last fold leaves out nobody, and gives what the model itself uses.
    learned = [counted & ~held[images] for held in folds] + [counted]
    *weighings, tuned = _weighings(state, folds, found, learned)
    scores = np.full(len(typical), np.nan)
    for held, weighing in zip(folds, weighings, strict=True):
        scores[images[held[images]]] = weighing.of_images(found[held[images]])
    state = replace(state, tuned=tuned)
    if state.layouts is not None and len(folds) > 2:
        arranged, patches = _layout_novelty(state, folds), scores[images]
        *scales, scale = (layout.scale_between(patches[at], arranged[images][at]) for at in learned)
        scores = np.fmax(scores, np.dot(scales, folds) * arranged)
        state = replace(state, layouts=replace(state.layouts, scale=scale))
    elif state.layouts is not None:
        state = replace(state, layouts=replace(state.layouts, scale=0.0))
    return LeftOut(state, scores, typical)


def _gather(
    state: DefectState, folds: list[np.ndarray], sources: Sources
) -> tuple[CalibrationPatches, np.ndarray]:
    """Each image's candidates and their evidence, from all its patches or those that were kept."""
    memory, old = state.memory, state.calibration.among(~state.mask(np.array([*sources])))

    def of_fold(held: np.ndarray) -> list[tuple[CalibrationPatches, np.ndarray]]:
        novelty = state.matching(~held[memory.owners])
        kept = old.among(held)
        images = {n: (rows, trust) for n, rows, trust in zip(*vars(kept).values(), strict=True)}
        # The memory favours novel patches, so it holds the flaw of any image that has one.
        rest = memory.among(held & ~state.mask(np.array([*sources, *old.images])))
        for number in np.unique(rest.owners):
            rows = rest.patches[rest.owners == number]
            images[number] = rows, np.full(len(rows), RIM, np.float32)
        results = []
        for number in [*images, *filter(held.__getitem__, sources)]:
            rows, trust = images[number] if number in images else sources[number]()[:2]
            worst = state.candidates(found := evidence(novelty, unlike, rows, trust))
            results.append((CalibrationPatches.of(number, rows[worst], trust[worst]), found[worst]))
        return results

    results = [each for fold in for_each(of_fold, folds, "threshold") for each in fold]
    patches, found = zip(*sorted(results, key=lambda each: each[0].images[0]), strict=True)
    return CalibrationPatches.join(patches), np.array(found)


def _weighings(
    state: DefectState, folds: list[np.ndarray], good: np.ndarray, learned: list[np.ndarray]
) -> list[Weighing]:
    """One for each mask of `learned`. It also fills in the good images' likeness to flaws."""
    start, pasted, known = state.matcher.weighing, state.pasted, state.known_flaws
    if pasted is None:
        return [start] * len(learned)
    trusted, images = ~state.mask(state.suspects), state.calibration.images
    fake, real = (
        np.ones((max(n, 1), *good.shape[1:])) for n in (len(pasted.images), state.n_flawed)
    )
    for held in folds:
        if (own := np.flatnonzero(held[pasted.images])).size:
            novelty = state.matching(~held[state.memory.owners])
            fake[own] = evidence(novelty, unlike, pasted.patches[own], pasted.trust[own])
        if known and (own := held[images]).any():
            rows = np.concatenate(state.calibration.patches[own])
            good[own, :, -1] = known.likeness(trusted & ~held)(rows).reshape(own.sum(), -1)
    for held in grouping.folds(np.arange(state.n_flawed), _FLAW_FOLDS) if known else ():
        assert known is not None
        likeness = known.likeness(trusted, ~held)
        real[held] = evidence(state.novelty, likeness, state.flawed_images[held], 1)
    if len(folds) == 1:  # With nothing to compare with, the good images have no scores.
        return [start] * len(learned)
    usable = [(trusted & ~held)[pasted.images] for held in (*folds, state.mask(np.zeros(0)))]
    flawed = _scored(real, np.ones((1, state.n_flawed), bool))
    tuned = jax.device_get(
        tune_weighing(
            cast(start),
            _scored(good, learned),
            _scored(fake, usable),
            flawed._replace(kept=flawed.kept[0]),
        )
    )
    return [
        jax.tree.map(lambda leaf, at=at: np.asarray(leaf[at]), tuned) for at in range(len(learned))
    ]


def _scored(found: np.ndarray, masks: list[np.ndarray] | np.ndarray) -> Scored:
    """Padded, so that few sizes are compiled."""
    rows = pad(found)[0]
    kept = np.zeros((_FOLDS + 1, len(rows)), bool)
    kept[: len(masks), : len(masks[0])] = masks
    return Scored(rows, kept)


def _layout_novelty(state: DefectState, folds: list[np.ndarray]) -> np.ndarray:
    assert state.layouts is not None
    bags, scores = state.layouts.bags, np.zeros(len(state.parts))
    trusted, first = ~state.mask(state.suspects), state.mask(state.confirmed)
    for held in folds:
        own = bags[bags.views == 0].among(held)
        posterior = state.layouts.posterior(trusted & ~held, first)
        scores[own.owners] = layout.novelty(posterior, own.patches)
    return scores
