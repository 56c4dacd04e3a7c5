"""Which turns, mirrorings and exposures of a good photo are good photos too."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxfew.common.checks import require
from jaxfew.common.progress import for_each
from jaxfew.estimators.defects import layout
from jaxfew.estimators.defects.state import DefectState
from jaxfew.features.patches import Patches
from jaxfew.features.views import VIEWS

TURNS = ("half-turn", "quarter-turn", "rotation")
"""Each includes those before it."""
NAMES = (*TURNS, "mirror", "exposure")
MOST_VIEWED = 16
"""Only so many images are learned in other views too."""

_EXTRA_VIEWS = 12
_PROBES = (1, 2, 3, 4)
_TOLERANCE, _UNNOTICED = np.array([1.4, 3]), np.array([0.1, 0])  # Of patches, and of layouts.
_EXPOSURE_RANGE = 1.25

Look = Callable[[int, int], Patches]
"""From the number of an image and the position of a view to its patches."""


def completed(names: Iterable[str]) -> tuple[str, ...]:
    given = set(names)
    return tuple(n for at, n in enumerate(NAMES) if given & {n, *TURNS[at:]})


def as_given(value: Any) -> tuple[str, ...] | None:
    """The parameter as a tuple, or None if the good images are to choose."""
    if isinstance(value, str) and value == "auto":
        return None
    names = [value] if isinstance(value, str) else value
    valid = isinstance(names, list | tuple | set) and all(
        each in (*NAMES, "none") for each in names
    )
    require("invariances", value, valid, f"'auto', 'none', or some of {', '.join(NAMES)}")
    return completed(names)


def allowed_views(state: DefectState) -> list[int]:
    """Parts that are turned into one direction can only end up the wrong way round."""
    names = {"", *state.invariances} - set(TURNS[1:] if state.is_aligned else ())
    return [index for index, view in enumerate(VIEWS) if view.invariance in names]


def further_views(state: DefectState, numbers: Sequence[int]) -> list[tuple[int, int]]:
    """Images and views. The more images there are, the fewer views each gets, in turn."""
    views = allowed_views(state)[1:]
    count = min(max(_EXTRA_VIEWS // len(state.signatures), 1), len(views))
    return [
        (number, views[(number * count + step) % len(views)])
        for number in numbers
        if number < MOST_VIEWED
        for step in range(count)
    ]


def choose(state: DefectState, numbers: Sequence[int], look: Look) -> tuple[str, ...]:
    """Those under which two of these images look no stranger to the others than they did before.

    A view must pass every one of several tests, so leaving an image out can only allow more. The
    threshold's scores therefore owe nothing to the image's own part in this choice.
    """
    parts = state.parts
    if parts.max() == 0:
        return TURNS
    firsts = np.sort(np.unique(parts[numbers], return_index=True)[1])
    probes = [numbers[int(at)] for at in firsts[:2]]
    views = _PROBES[1:2] if state.is_aligned else _PROBES
    tried = [(number, view) for number in probes for view in (0, *views)]
    found = dict(zip(tried, for_each(lambda pair: look(*pair), tried, "views"), strict=True))
    passed = np.ones(len(views), bool)
    for number in probes:
        others = np.setdiff1d(parts, parts[number])
        for half in filter(len, (others[::2], others[1::2])):
            tested = [found[number, view] for view in (0, *views)]
            own, *changed = _strangeness(state, np.isin(parts, half), tested)
            passed &= (changed <= np.maximum(_TOLERANCE * own, _UNNOTICED)).all(axis=1)
    names = {VIEWS[view].invariance for view in np.compress(passed, views)}
    # A turn counts only if all the coarser ones do.
    turns = TURNS if state.is_aligned else [n for n in TURNS if set(completed([n])) <= names]
    levels = np.sort(state.thumbnails.brightness())
    ranges = levels[1:] / levels[:-1] if len(levels) < 3 else levels[-2:] / levels[:2]
    return completed(
        [*turns, *names & {"mirror"}, *["exposure"] * bool(ranges.min() > _EXPOSURE_RANGE)]
    )


def _strangeness(state: DefectState, others: np.ndarray, tested: list[Patches]) -> np.ndarray:
    """For each picture, the novelty of its patches and of its layout beside these plain photos.

    The most novel fifth of the patches changes when a label moves, but not for a speck.
    """
    assert state.layouts is not None
    memory, bags, weights = state.memory, state.layouts.bags, state.matcher.weighing.blocks
    known = memory.patches[others[memory.owners] & (memory.views == 0)]
    novelty = state.matcher.against(known, known[:0])(np.ones(len(known), bool))
    scores = (np.sort(novelty(each.rows) @ weights * each.trust) for each in tested)
    plain = replace(state.layouts, bags=bags[bags.views == 0]).posterior(others, others)
    arranged = layout.novelty(plain, np.array([*map(state.layouts.bag, tested)]))
    return np.c_[[each[-len(each) // 5 :].mean() for each in scores], arranged]
