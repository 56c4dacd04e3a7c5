"""Which images a path on the command line means, and what their subfolders say."""

import re
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from jaxfew.cli import novelty
from jaxfew.cli.running import check_output, say
from jaxfew.readers import Table, images, videos
from jaxfew.readers.folders import find_files
from jaxfew.readers.table import TEXT, fold, quote_all, tidy

_MEDIA = images.EXTENSIONS + videos.EXTENSIONS
_UNSUPPORTED = (".heic", ".heif", ".avif", ".gif", ".jxl", ".dng", ".cr2", ".nef", ".pgm", ".ppm")
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation", "ground_truth"}


def holds_media(path: Path) -> bool:
    return bool(find_files(path, _MEDIA)) if path.is_dir() else path.suffix.casefold() in _MEDIA


def mostly_videos(path: Path) -> bool:
    files = find_files(path, _MEDIA) if path.is_dir() else [path]
    return 2 * sum(map(videos.is_video, files)) >= len(files)


def parts_of(paths: list[Path], rule: str | None, strict: bool) -> list[str] | None:
    """The part in each photo, by its folder or by what a regular expression finds in its name.

    Unless that is `strict`, a photo whose name does not match shows a part of its own.
    """
    if rule is None:
        return None
    if fold(rule).removeprefix("sub").removesuffix("s") == "folder":
        parts = [each.resolve().parent.name for each in paths]
    else:
        try:
            found = [re.search(rule, each.name) for each in paths]
        except re.error as error:
            raise ValueError(f"--group {rule!r} is not a regular expression: {error}") from error
        parts = [(each[min(each.re.groups, 1)] or "") if each else "" for each in found]
    advice = "give 'folder', or a regular expression that finds the part, such as 'part(\\d+)'"
    if strict and "" in parts:
        raise ValueError(
            f"--group {rule!r} finds no part in {paths[parts.index('')].name!r}; {advice}"
        )
    return [part or path.name for part, path in zip(parts, paths, strict=True)]


class Listing(NamedTuple):
    root: Path
    paths: list[Path]

    @classmethod
    def of(
        cls, path: Path, split: str | None = None, extensions: tuple[str, ...] = images.EXTENSIONS
    ) -> Self:
        """Where the folder has a subfolder `split`, such as MVTec's "train", only that."""
        if not path.is_dir():
            path.stat()
            return cls(path.parent, [path])
        if split and (path / split).is_dir():
            say(f"Note: using only {path / split}")
            path = path / split
        found = find_files(path, extensions + _UNSUPPORTED)
        if others := [each.name for each in found if each.suffix.casefold() in _UNSUPPORTED]:
            say(f"Note: passed over {quote_all(others)}; convert them to JPEG or PNG to use them")
        if not (paths := [each for each in found if each.suffix.casefold() in extensions]):
            raise ValueError(f"{path} holds no files that end in {', '.join(extensions)}")
        # Maps that an earlier run wrote into the folder are no photos.
        return cls(path, [each for each in paths if not each.name.endswith(".map.png")] or paths)

    @property
    def subfolders(self) -> list[str]:
        """For each file, the subfolder just below the root, or ""."""
        parts = (path.relative_to(self.root).parts for path in self.paths)
        return [tidy(each[0]) if each[1:] else "" for each in parts]

    def classes(self, loose: str | None = None) -> list[str]:
        """Each file's subfolder. Files without one get the label `loose`, if there is one."""
        names = [name or loose or "" for name in self.subfolders]
        if "" in names:
            stray = self.paths[names.index("")]
            raise ValueError(f"{stray} has no class; put it in a subfolder that is named for one")
        if set(map(fold, names)) <= _SPLITS:
            raise ValueError(
                f"{quote_all(sorted(set(names)))} are not classes; name one of those folders"
            )
        return names

    def refuse_to_overwrite(self, *outputs: Path | None) -> None:
        for output in outputs:
            check_output(output, *self.paths)

    def labels(self) -> Table:
        return Table({"subfolder": np.array(self.classes(), TEXT)}, np.arange(len(self.paths)) + 1)

    def is_novel(self, normal: str | None) -> np.ndarray | None:
        """What the subfolders say, if they say anything: beside "good", any other is a flaw."""
        names = np.array([fold(name) for name in self.subfolders])
        if normal is not None:
            if fold(normal) not in names:
                raise ValueError(f"{self.root} has no subfolder {normal!r} with images")
            return names != fold(normal)
        good = np.isin(names, list(novelty.NORMAL - novelty.VAGUE))
        if good.any() and "" in names:
            self.classes()
        if good.any():
            return ~good
        bad = np.isin(names, list(novelty.NOVEL - novelty.VAGUE))
        return bad if bad.any() else None

    def of_kind(self, novel: bool, normal: str | None) -> list[Path]:
        """The normal or the novel files, which is all of them if the subfolders do not say."""
        if (marked := self.is_novel(normal)) is None:
            return self.paths
        if not (kept := marked == novel).any():
            raise ValueError(
                f"no subfolder of {self.root} holds {'novel' if novel else 'normal'} examples"
            )
        if others := sorted(set(np.array(self.subfolders)[~kept].tolist())):
            say(f"Note: left out {quote_all(others)}, taken to be {'normal' if novel else 'novel'}")
        return [path for path, keep in zip(self.paths, kept, strict=True) if keep]
