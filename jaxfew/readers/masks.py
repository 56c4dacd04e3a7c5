"""Which images in a folder are masks of flaws, and which photo each belongs to."""

import contextlib
import functools
import itertools
import re
from pathlib import Path

import numpy as np

from jaxfew.errors import UnreadableError
from jaxfew.readers import images

_WORDS = r"(masks?|gt|ground[\W_]?truths?|annotations?|segmentations?)"
_FOLDER = re.compile(rf"(^|[\W_]){_WORDS}($|[\W_])", re.IGNORECASE)
_ENDING = re.compile(rf"[\W_]{_WORDS}$", re.IGNORECASE)


def _is_drawn(path: Path) -> bool:
    """Whether it is partly black and has few other values, unlike a photo of someone in a mask."""
    with contextlib.suppress(UnreadableError):
        levels, counts = np.unique(images.read_image(path).max(axis=2), return_counts=True)
        return bool(levels[0] == 0 and np.sort(counts)[-8:].sum() > 0.9 * counts.sum())
    return False


def masks_among(paths: list[Path], root: Path) -> set[Path]:
    """Those whose name, or whose folder below `root`, says so. A few in each folder are checked."""
    named = [
        path
        for path in paths
        if _ENDING.search(path.stem) or any(map(_FOLDER.search, path.relative_to(root).parts[:-1]))
    ]
    folders = ([*own] for _, own in itertools.groupby(named, lambda path: path.parent))
    return {path for own in folders if any(map(_is_drawn, own[:3])) for path in own}


def masks_for(photos: list[Path]) -> dict[Path, Path]:
    """The mask of each photo that has one.

    That of KIND/NAME.jpg is KIND/NAME_mask.png or, in a folder of masks up to two levels above
    KIND, KIND/NAME.png or NAME.png. Any extension will do, and so will an ending such as `_mask`.
    """

    @functools.cache
    def within(folder: Path) -> list[Path]:
        with contextlib.suppress(OSError):
            return sorted(folder.iterdir())
        return []

    @functools.cache
    def near(own: Path) -> dict[str, Path]:
        above = (each for folder in [own, *own.parents[:2]] for each in within(folder))
        folders = [each for each in above if _FOLDER.search(each.name) and each.is_dir()]
        # A folder that the photos themselves are in holds no masks, whatever it is called.
        folders = [each for each in folders if not own.is_relative_to(each)]
        files = [each for each in within(own) if _ENDING.search(each.stem)]
        files += [each for top in folders for at in (top / own.name, top) for each in within(at)]
        files = [each for each in files if each.suffix.casefold() in images.EXTENSIONS]
        return {_ENDING.sub("", each.stem): each for each in reversed(files)}

    found = {photo: near(photo.absolute().parent).get(photo.stem) for photo in photos}
    return {photo: mask for photo, mask in found.items() if mask}
