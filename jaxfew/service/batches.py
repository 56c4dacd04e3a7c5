"""Examples as a user gives them, in a table or as files, behind one set of questions."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from jaxfew.errors import InputError
from jaxfew.readers.table import quote_all
from jaxfew.service.folders import Listing, parts_of
from jaxfew.service.notes import note
from jaxfew.service.rows import Rows


@dataclasses.dataclass(frozen=True)
class Files:
    """Examples in files, whose subfolders are their labels."""

    listing: Listing
    part_rule: str | None = None

    label_source = "subfolder"

    @property
    def X(self) -> list[Path]:
        return self.listing.paths

    @property
    def names(self) -> list[str]:
        return [path.name for path in self.X]

    def keep(self, kept: np.ndarray) -> Self:
        paths = [path for path, keep in zip(self.X, kept, strict=True) if keep]
        return dataclasses.replace(self, listing=self.listing._replace(paths=paths))

    def usable(self) -> Self:
        return self

    def of_kind(self, novel: bool, normal: str | None) -> Self:
        """The normal or the novel files, which is all of them if the subfolders do not say."""
        if (marked := self.listing.is_novel(normal)) is None:
            return self
        if not (kept := marked == novel).any():
            kind = "novel" if novel else "normal"
            if self.listing.given is not None:
                raise InputError(f"{self.listing.root} marks no file as {kind}")
            raise InputError(f"no subfolder of {self.listing.root} holds {kind} examples")
        if others := sorted(set(np.array(self.listing.subfolders)[~kept].tolist())):
            note(f"left out {quote_all(others)}, taken to be {'normal' if novel else 'novel'}")
        return self.keep(kept)

    @property
    def is_labelled(self) -> bool:
        return any(self.listing.subfolders)

    def classes(self, loose: str | None = None) -> Sequence[str]:
        """Each example's label. A file that is in no subfolder gets `loose`."""
        return self.listing.classes(loose)

    def is_novel(self, normal: str | None) -> np.ndarray:
        if (novel := self.listing.is_novel(normal)) is None:
            root = self.listing.root
            raise InputError(
                f"say which subfolder of {root} is normal with --normal, or name it 'good'"
            )
        return novel

    def groups(self, required: bool = True) -> Sequence[str] | None:
        """Unless a match is `required`, a file whose name has none is a part of its own."""
        return parts_of(self.X, self.part_rule, strict=required)


Batch = Rows | Files
