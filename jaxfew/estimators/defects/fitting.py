"""From one state of a defect detector to the next, as images come and go."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxfew import kernels
from jaxfew.common.checks import all_but, refuse_too_many
from jaxfew.common.progress import for_each
from jaxfew.errors import InputError
from jaxfew.estimators.base import NO_POSITIONS
from jaxfew.estimators.defects import leaving_out, memory_bank
from jaxfew.estimators.defects.memory_bank import CalibrationPatches, MemoryBank
from jaxfew.estimators.defects.parts import same_parts, same_photos, signature
from jaxfew.estimators.defects.state import PATCHES_PER_FLAW, DefectState
from jaxfew.estimators.tables import groups as grouping
from jaxfew.estimators.tables.examples import names_among
from jaxfew.estimators.threshold import ALL_CONFIRMED, Threshold
from jaxfew.features.patches import Patcher, Patches, RopeBlocks
from jaxfew.features.thumbnails import Thumbnails, preview
from jaxfew.kernels.for_images import for_patches
from jaxfew.readers.images import Box
from jaxfew.readers.tones import Tones

_MOST_TURNED = 16
_MOST_PICKED = 3
_MOST_HELD = 2**26  # Numbers. Features beyond these are computed again for the threshold.


def _kernel_for(patcher: Patcher, found: Patches) -> kernels.Kernel:
    return for_patches(found.rows, isinstance(patcher, RopeBlocks) and patcher.period is not None)


def fit(
    patcher: Patcher, crop: Box | None, tones: Tones, most: int, items: Sequence[Any], groups: Any
) -> DefectState:
    """The first image sets the kernel's width. The memory bank keeps at `most` so many patches."""
    first = patcher(items[0], crop, tones.accepting(blanks=False))
    rows, signatures = first.rows[:0].astype(np.float16), signature(first)[None][:0]
    nobody = CalibrationPatches.of(0, first.features, first.trust, first.trust).among(
        np.zeros(1, bool)
    )
    state = DefectState(
        patcher,
        crop,
        _kernel_for(patcher, first),
        MemoryBank(rows, NO_POSITIONS),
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
        tones=tones,
    )
    return add(state, most, items, groups, False, first)


def add(
    old: DefectState,
    most: int,
    items: Sequence[Any],
    groups: Any,
    confirmed: bool,
    first: Patches | None = None,
) -> DefectState:
    known = len(old.signatures)
    refuse_too_many(known + len(items))
    if (groups is None) != (old.groups is None):
        raise InputError("pass groups for all images or for none")
    names = None if old.groups is None else old.groups + grouping.group_names(groups, len(items))
    thumbnails = old.thumbnails + Thumbnails.of(items, functools.partial(preview, tones=old.tones))
    chosen = memory_bank.spread(len(items), leaving_out.MOST_CALIBRATING).tolist()
    sources = {known + index: functools.partial(old.patches, items[index]) for index in chosen}
    signatures, held, size = [], {}, 0

    def read(number: int) -> tuple[int, Patches, np.ndarray]:
        item = items[number - known]
        found = first if number == 0 and first else old.patches(item)
        turned = number < _MOST_TURNED
        more = [old.patcher.more_like(item, old.crop, old.tones, found)] if turned else []
        return number, found, np.vstack([found.rows, *more])

    def parts() -> Iterator[tuple[int, np.ndarray]]:
        nonlocal size
        for number, found, rows in for_each(read, range(known, known + len(items)), "patches"):
            signatures.append(signature(found))
            if number in sources and (size := size + found.features.size) < _MOST_HELD:
                sources[number], held[number] = functools.partial(lambda kept: kept, found), rows
            yield number, rows

    def learn_again(state: DefectState, trusted: np.ndarray) -> DefectState:
        """A suspect's patches are novel, and so have pushed good ones out of the memory bank."""
        if len(held) < len(items) or trusted[known:].all():
            return state
        kernel = old.kernel if known else _kernel_for(old.patcher, sources[int(trusted.argmax())]())
        own = ((number, rows) for number, rows in held.items() if trusted[number])
        return replace(state, kernel=kernel, memory=old.memory.with_more(kernel, most, own))

    memory = old.memory.with_more(old.kernel, most, parts())
    every = np.vstack([old.signatures, *signatures])
    state = replace(old, memory=memory, signatures=every, thumbnails=thumbnails, groups=names)
    if confirmed:
        certain = np.union1d(old.confirmed, np.flatnonzero(same_photos(every, every[known:])))
        state = replace(_without_flaws(state, every[known:]), confirmed=certain)
    return calibrated(state, most, sources, learn_again)


def add_flawed(state: DefectState, most: int, items: Sequence[Any]) -> DefectState:
    good = state.good
    for found in for_each(state.patches, items, "flaws"):
        own = signature(found)[None]
        if (moved := same_photos(state.signatures, own)).any():
            good = (state := among(state, most, all_but(np.flatnonzero(moved), len(moved)))).good
        scores = memory_bank.novelty(good, None, found.features) * found.trust
        worst = CalibrationPatches.of(0, found.features, found.trust, scores, PATCHES_PER_FLAW)
        state = _without_flaws(state, own)
        flaws = np.vstack([state.flaws, *worst.patches])
        signatures = np.vstack([*state.flaw_signatures, own])
        state = replace(state, flaws=flaws, flaw_signatures=signatures)
        refuse_too_many(state.n_flawed, 1000)
    return calibrated(state, most, {})


def _without_flaws(state: DefectState, signatures: np.ndarray) -> DefectState:
    if not len(state.flaw_signatures):
        return state
    kept = ~same_photos(state.flaw_signatures, signatures)
    images = np.pad(kept, (state.n_flawed - len(kept), 0), constant_values=True)
    flaws = state.flaws[np.repeat(images, PATCHES_PER_FLAW)]
    return replace(state, flaws=flaws, flaw_signatures=state.flaw_signatures[kept])


def among(old: DefectState, most: int, kept: np.ndarray) -> DefectState:
    """Only the good images in this mask. The result still has to be `calibrated`."""
    numbers = np.cumsum(kept) - 1
    memory = old.memory.among(kept)
    calibration = old.calibration.among(kept)
    suspects, confirmed = (numbers[each[kept[each]]] for each in (old.suspects, old.confirmed))
    state = replace(
        old,
        memory=MemoryBank(memory.patches, numbers[memory.owners]),
        calibration=replace(calibration, images=numbers[calibration.images]),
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
    own = state.calibration.among(np.isin(np.arange(len(state.signatures)), numbers))
    patches = zip(own.images, own.patches, strict=True)
    return replace(state, memory=state.memory.with_more(state.kernel, most, patches))


def calibrated(
    state: DefectState,
    most: int,
    sources: leaving_out.Sources,
    learn_again: Callable[[DefectState, np.ndarray], DefectState] = lambda state, trusted: state,
) -> DefectState:
    """Score each image without its part, and once more if that changes the suspects."""
    numbers, earlier = np.arange(len(state.signatures)), state.suspects
    parts = same_parts(state.signatures) if state.groups is None else grouping.codes(state.groups)

    def leave_out(state: DefectState) -> leaving_out.LeftOut:
        old = state.calibration.among(~np.isin(numbers, list(sources)))
        return leaving_out.leave_out(state.kernel, state.memory, state.flawed, parts, old, sources)

    found, confirmed = leave_out(state), np.isin(numbers, state.confirmed)
    # A photo that is added on its own was picked, most often because it had been flagged.
    picked = list(sources) if len(sources) <= _MOST_PICKED < len(numbers) - len(sources) else []
    suspects = found.suspects(parts, confirmed, np.isin(numbers, [*earlier, *picked]))
    if len(state.flaw_signatures):
        flawed = same_photos(state.signatures, state.flaw_signatures) & ~confirmed
        suspects = np.append(suspects, np.setdiff1d(numbers[flawed], suspects))
    trusted = ~np.isin(numbers, suspects)
    if set(suspects) != set(earlier):
        state = learn_again(replace(state, calibration=found.kept(suspects)), trusted)
        state = replace(state, memory=state.memory.among(trusted))
        found = leave_out(state := _remembering(state, most, np.setdiff1d(earlier, suspects)))
    calibration = found.kept(suspects)
    images = calibration.images
    if not (counted := (trusted & ~confirmed)[images]).any():
        raise InputError(ALL_CONFIRMED)
    weights = counted / np.bincount(parts[images], counted).clip(1)[parts[images]]
    threshold = Threshold(-found.novelty[images], weights, images)
    if len(set(parts[trusted])) == 1:
        threshold = Threshold.unreachable()
    return replace(
        state, calibration=calibration, parts=parts, suspects=suspects, threshold=threshold
    )
