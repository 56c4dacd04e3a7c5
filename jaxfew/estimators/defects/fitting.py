"""From one state of a defect detector to the next, as images come and go."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxfew.common.checks import all_but, refuse_too_many
from jaxfew.common.progress import for_each
from jaxfew.errors import InputError
from jaxfew.estimators.base import NO_POSITIONS
from jaxfew.estimators.defects import invariances, leaving_out, memory_bank
from jaxfew.estimators.defects.known_flaws import unlike
from jaxfew.estimators.defects.layout import Layouts
from jaxfew.estimators.defects.matching import AllPatches, Matcher, NearestPatch
from jaxfew.estimators.defects.memory_bank import CalibrationPatches, MemoryBank, most_novel
from jaxfew.estimators.defects.parts import same_parts, same_photos, signature
from jaxfew.estimators.defects.state import DefectState, evidence
from jaxfew.estimators.tables import groups as grouping
from jaxfew.estimators.tables.examples import names_among
from jaxfew.estimators.threshold import ALL_CONFIRMED, Threshold
from jaxfew.features.dino_patches import DinoPatches, outline_of
from jaxfew.features.patches import Patcher, Patches, RopeBlocks
from jaxfew.features.scene import Scene
from jaxfew.features.thumbnails import Thumbnails, preview
from jaxfew.features.views import VIEWS, View
from jaxfew.kernels.for_images import for_patches

_MOST_PICKED = 3
_MOST_PASTED = 4
_SETTLED = 4  # With so many parts, further images no longer change the invariances.
_FEWEST_ON_PARTS = 256  # Among fewer patches, 32 are a large part of the whole, and no flaw.
_THUMBNAIL = 224
_MOST_HELD = 2**26  # Numbers. Features beyond these are computed again when they are needed.


class Options(NamedTuple):
    most_patches: int | None
    invariances: tuple[str, ...] | None
    """None lets the good images choose."""

    def most(self, state: DefectState) -> int:
        return state.matcher.most if self.most_patches is None else int(self.most_patches)


class _NewImages:
    """The patches of images that are being added, in any view."""

    def __init__(self, patcher: Any, scene: Scene, items: Sequence[Any], known: int) -> None:
        self.patcher, self.scene, self.items, self.known = patcher, scene, items, known
        self.numbers = range(known, known + len(items))
        self.held: dict[tuple[int, int], Patches] = {}

    def describe(self, number: int, *view: View) -> Patches:
        return self.patcher(self.items[number - self.known], self.scene, *view)

    def __call__(self, number: int, view: int = 0) -> Patches:
        if found := self.held.get((number, view)):
            return found
        found = self.describe(number, *[VIEWS[view]] * bool(view))
        if view or found.rows.size * len(self.held) < _MOST_HELD:
            self.held[number, view] = found
        return found

    def each(self, views: Sequence[tuple[int, int]]) -> Iterator[tuple[int, int, Patches]]:
        return for_each(lambda pair: (pair[0], pair[1], self(*pair)), views, "patches")


def _banked(number: int, view: int, found: Patches) -> MemoryBank:
    return MemoryBank(np.array(number), found.rows, view, found.places)[found.trust > 0]


def _matcher_for(patcher: Patcher, found: Patches) -> Matcher:
    if isinstance(patcher, DinoPatches):
        enlarged = patcher.focus is not None and patcher.focus.count >= _FEWEST_ON_PARTS
        return NearestPatch(len(patcher.blocks), enlarged)
    phased = isinstance(patcher, RopeBlocks) and patcher.period is not None
    return AllPatches(for_patches(found.rows, phased))


def _oriented(patcher: Patcher, new: _NewImages, parts: int, options: Options) -> Patcher:
    """Long parts are turned into one direction if they are seen in several, or may be."""
    if not (isinstance(patcher, DinoPatches) and (focus := patcher.focus)) or parts >= _SETTLED:
        return patcher
    if options.invariances is not None:
        aligned = focus.axis is not None and "rotation" in options.invariances
    else:
        items = new.items[: invariances.MOST_VIEWED]
        outlines = [*for_each(lambda item: outline_of(item, new.scene), items, "checking")]
        shown = focus.aligned and parts > 1
        aligned = shown or focus.is_turned_in(outlines, new.known + len(items))
    # Patches that are already learned fix the direction. Otherwise it is along the rows.
    turn = focus.axis if aligned and not parts else focus.turn
    return replace(patcher, focus=replace(focus, aligned=aligned, turn=turn or 0.0))


def fit(
    patcher: Patcher, scene: Scene, options: Options, items: Sequence[Any], groups: Any
) -> DefectState:
    """The first image sets the kernel's width, or the words that describe a layout."""
    new = _NewImages(patcher, replace(scene, tones=scene.tones.accepting(blanks=False)), items, 0)
    new.patcher = patcher = _oriented(patcher, new, 0, options)
    first, matcher = new(0), _matcher_for(patcher, new(0))
    rows, signatures = first.rows[:0].astype(np.float16), signature(first)[None][:0]
    some = most_novel(first.trust)
    nobody = CalibrationPatches.of(0, first.rows[some], first.trust[some])[:0]
    state = DefectState(
        patcher,
        scene.crop,
        matcher,
        MemoryBank(NO_POSITIONS, rows),
        flaws=rows,
        flaw_signatures=signatures,
        signatures=signatures,
        thumbnails=Thumbnails([], np.empty(0, np.uint8), NO_POSITIONS),
        groups=None if groups is None else [],
        calibration=nobody,
        parts=NO_POSITIONS,
        suspects=NO_POSITIONS,
        confirmed=NO_POSITIONS,
        threshold=Threshold.unreachable(),
        tones=scene.tones,
        ignored=scene.ignored,
    )
    if isinstance(matcher, NearestPatch):
        state = replace(state, pasted=nobody, layouts=Layouts.of(first.rows, matcher.blocks))
    return _learn(state, options, new, groups, False)


def add(
    old: DefectState, options: Options, items: Sequence[Any], groups: Any, confirmed: bool
) -> DefectState:
    new = _NewImages(old.patcher, old.scene, items, len(old.signatures))
    new.patcher = _oriented(old.patcher, new, old.parts.max() + 1, options)
    return _learn(replace(old, patcher=new.patcher), options, new, groups, confirmed)


def _with_views(
    state: DefectState, most: int, found: Iterable[tuple[int, int, Patches]]
) -> DefectState:
    signatures, bags = [], []

    def banks() -> Iterator[MemoryBank]:
        for number, view, patches in found:
            signatures.extend([signature(patches)] * (view == 0))
            if state.layouts is not None:
                bags.append(MemoryBank(np.array(number), state.layouts.bag(patches)[None], view))
            yield _banked(number, view, patches)

    memory = state.memory.with_more(state.matcher, most, banks())
    every, layouts = np.vstack([state.signatures, *signatures]), state.layouts
    return replace(
        state, memory=memory, signatures=every, layouts=layouts and layouts.with_more(bags)
    )


def _learn(
    old: DefectState, options: Options, new: _NewImages, groups: Any, confirmed: bool
) -> DefectState:
    known, items, most = new.known, new.items, options.most(old)
    refuse_too_many(known + len(items))
    if (groups is None) != (old.groups is None):
        raise InputError("pass groups for all images or for none")
    names = None if old.groups is None else old.groups + grouping.group_names(groups, len(items))
    shown = Thumbnails.of(items, functools.partial(preview, tones=old.tones), _THUMBNAIL)
    views = [(number, 0) for number in new.numbers]
    state = _with_views(old, most, new.each(views))
    state = _with_parts(replace(state, thumbnails=old.thumbnails + shown, groups=names))
    if state.layouts is not None:
        state = _with_invariances(state, old, options, new)
        tried = {pair for pair in new.held if pair[1] in invariances.allowed_views(state)[1:]}
        further = sorted({*tried, *invariances.further_views(state, new.numbers)})
        state, views = _with_views(state, most, new.each(further)), views + further
        state = _with_pasted(state, new)

    def learn_again(state: DefectState, trusted: np.ndarray) -> DefectState:
        """A suspect's patches are novel, and so have pushed good ones out of the memory bank."""
        if not new.held.keys() >= set(views) or trusted[known:].all():
            return state
        matcher = old.matcher if known else _matcher_for(old.patcher, new(int(trusted.argmax())))
        own = (_banked(*pair, new(*pair)) for pair in views if trusted[pair[0]])
        earlier = old.memory[np.isin(old.memory.views, invariances.allowed_views(state))]
        return replace(state, matcher=matcher, memory=earlier.with_more(matcher, most, own))

    if confirmed:
        added = state.signatures[known:]
        certain = np.union1d(old.confirmed, np.flatnonzero(same_photos(state.signatures, added)))
        state = replace(_without_flaws(state, added), confirmed=certain)
    chosen = known + memory_bank.spread(len(items), leaving_out.MOST_CALIBRATING)
    sources = {number: functools.partial(new, number) for number in chosen.tolist()}
    return calibrated(state, most, sources, learn_again)


def _with_parts(state: DefectState) -> DefectState:
    parts = same_parts(state.signatures) if state.groups is None else grouping.codes(state.groups)
    return replace(state, parts=parts)


def _with_invariances(
    state: DefectState, old: DefectState, options: Options, new: _NewImages
) -> DefectState:
    """What has been learned in a view that is now ruled out is forgotten."""
    if (names := options.invariances) is None:
        if len(set(old.parts)) >= _SETTLED:
            return state
        names = invariances.choose(state, new.numbers, new)
    allowed = invariances.allowed_views(state := replace(state, invariances=names))
    assert state.layouts is not None
    memory, bags = (
        each[np.isin(each.views, allowed)] for each in (state.memory, state.layouts.bags)
    )
    return replace(state, memory=memory, layouts=replace(state.layouts, bags=bags))


def _with_pasted(state: DefectState, new: _NewImages) -> DefectState:
    assert state.pasted is not None

    def flawed(number: int) -> CalibrationPatches:
        found = new.describe(number, View(flaws=number))
        novelty = state.matching(state.parts[state.memory.owners] != state.parts[number])
        worst = state.candidates(evidence(novelty, unlike, found.rows, found.trust))
        return CalibrationPatches.of(number, found.rows[worst], found.trust[worst])

    numbers = new.numbers[: _MOST_PASTED - len(state.pasted.images)] if state.parts.any() else []
    pasted = CalibrationPatches.join([state.pasted, *for_each(flawed, numbers, "tuning")])
    return replace(state, pasted=pasted)


def add_flawed(state: DefectState, most: int, items: Sequence[Any]) -> DefectState:
    novelty, count = replace(state, flaws=state.flaws[:0]).novelty, state.matcher.patches_per_flaw
    for found in for_each(state.patches, items, "flaws"):
        own = signature(found)[None]
        if (moved := same_photos(state.signatures, own)).any():
            state = among(state, most, all_but(np.flatnonzero(moved), len(moved)))
            novelty = replace(state, flaws=state.flaws[:0]).novelty
        worst = state.candidates(evidence(novelty, unlike, found.rows, found.trust))[:count]
        state = _without_flaws(state, own)
        flaws = np.vstack([state.flaws, found.rows[worst].astype(np.float16)])
        signatures = np.vstack([*state.flaw_signatures, own])
        state = replace(state, flaws=flaws, flaw_signatures=signatures)
        refuse_too_many(state.n_flawed, 1000)
    return calibrated(state, most, {})


def _without_flaws(state: DefectState, signatures: np.ndarray) -> DefectState:
    if not len(state.flaw_signatures):
        return state
    kept = ~same_photos(state.flaw_signatures, signatures)
    images = np.pad(kept, (state.n_flawed - len(kept), 0), constant_values=True)
    flaws = state.flaws[np.repeat(images, state.matcher.patches_per_flaw)]
    return replace(state, flaws=flaws, flaw_signatures=state.flaw_signatures[kept])


def among(old: DefectState, most: int, kept: np.ndarray) -> DefectState:
    """Only the good images in this mask. The result still has to be `calibrated`."""
    numbers = np.cumsum(kept) - 1
    memory, layouts = old.memory.renumbered(kept), old.layouts
    suspects, confirmed = (numbers[each[kept[each]]] for each in (old.suspects, old.confirmed))
    state = replace(
        old,
        memory=memory,
        calibration=old.calibration.renumbered(kept),
        pasted=old.pasted and old.pasted.renumbered(kept),
        layouts=layouts and replace(layouts, bags=layouts.bags.renumbered(kept)),
        signatures=old.signatures[kept],
        thumbnails=old.thumbnails.among(kept),
        groups=names_among(old.groups, kept),
        suspects=suspects if len(suspects) < kept.sum() else NO_POSITIONS,
        confirmed=confirmed,
    )
    # In a full memory bank, the removed patches may have stood in for those of other images.
    if len(memory.owners) < len(old.memory.owners) == most or not len(memory.owners):
        return _remembering(state, most, np.setdiff1d(state.calibration.images, state.suspects))
    return state


def _remembering(state: DefectState, most: int, numbers: np.ndarray) -> DefectState:
    """Offer the memory bank what is left of these images: their calibration patches."""
    own = state.calibration.among(state.mask(numbers))
    patches = map(MemoryBank, own.images, own.patches, strict=True)
    return replace(state, memory=state.memory.with_more(state.matcher, most, patches))


def calibrated(
    state: DefectState,
    most: int,
    sources: leaving_out.Sources,
    learn_again: Callable[[DefectState, np.ndarray], DefectState] = lambda state, trusted: state,
) -> DefectState:
    """Score each image without its part, and once more if that changes the suspects."""
    numbers, earlier = np.arange(len(state.signatures)), state.suspects
    found = leaving_out.leave_out(state := _with_parts(state), sources)
    parts, confirmed = state.parts, state.mask(state.confirmed)
    # A photo that is added on its own was picked, most often because it had been flagged.
    picked = list(sources) if len(sources) <= _MOST_PICKED < len(numbers) - len(sources) else []
    suspects = found.suspects(parts, confirmed, np.isin(numbers, [*earlier, *picked]))
    if len(state.flaw_signatures):
        flawed = same_photos(state.signatures, state.flaw_signatures) & ~confirmed
        suspects = np.append(suspects, np.setdiff1d(numbers[flawed], suspects))
    trusted = ~np.isin(numbers, suspects)
    if set(suspects) != set(earlier):
        state = learn_again(
            replace(state, calibration=found.kept(suspects), suspects=suspects), trusted
        )
        state = replace(state, memory=state.memory.among(trusted))
        found = leaving_out.leave_out(
            _remembering(state, most, np.setdiff1d(earlier, suspects)), sources
        )
    calibration = found.kept(suspects)
    images = calibration.images
    if not (counted := (trusted & ~confirmed)[images]).any():
        raise InputError(ALL_CONFIRMED)
    weights = counted / np.bincount(parts[images], counted).clip(1)[parts[images]]
    threshold = Threshold(-found.novelty[images], weights, images)
    if len(set(parts[trusted])) == 1:
        threshold = Threshold.unreachable()
    return replace(found.state, calibration=calibration, suspects=suspects, threshold=threshold)
