"""Arrays, frames and tables into one float64 matrix, with columns matched by name."""

import dataclasses
from typing import Any, Self

import numpy as np

from jaxfew.errors import InputError
from jaxfew.readers import Table, cells
from jaxfew.readers.table import fold, tidy

_MOST_INDICATORS = 1000


def as_table(X: Any) -> Table | np.ndarray:
    """A table if the input has columns of its own, and otherwise a checked matrix."""
    if isinstance(X, Table):
        return X
    if hasattr(X, "iloc") and X.ndim == 2 and X.size:
        return Table.from_frame(X)
    # scikit-learn's check costs more than scoring one row does.
    if not (type(X) is np.ndarray and X.dtype.kind == "f" and X.ndim == 2 and X.size):
        from sklearn.utils import check_array

        X = check_array(X, dtype="numeric", ensure_all_finite=False)
    with np.errstate(all="ignore"):
        plain = np.isfinite(np.einsum("ij->", X))
    # These pass over NaN, and need no copy of a large input.
    if not plain and np.isinf([np.fmin.reduce(X, axis=None), np.fmax.reduce(X, axis=None)]).any():
        row, column = np.argwhere(np.isinf(X))[0]
        raise InputError(f"X contains infinity in row {row}, column {column}; use NaN for a gap")
    return X


def without_values(values: np.ndarray) -> np.ndarray:
    """Which rows have nothing but empty cells."""
    empty = np.isnan(values[:, 0])
    empty[empty] = np.isnan(values[empty]).all(axis=1)
    return empty


def _new_categories(known: list[str], text: np.ndarray) -> list[str]:
    """Each in its first spelling."""
    seen, found = set(map(fold, known)), []
    for cell in dict.fromkeys(text.tolist()):
        if (key := fold(cell)) not in seen and not cells.is_no_category(cell):
            seen.add(key)
            found.append(tidy(cell))
    return found


def _codes(known: list[str], text: np.ndarray) -> np.ndarray:
    exact = {category: code for code, category in enumerate(known)}
    loose = {fold(category): code for category, code in exact.items()}
    return np.array(
        [
            exact.get(
                tidy(cell), loose.get(fold(cell), np.nan if cells.is_no_category(cell) else -1)
            )
            for cell in text
        ]
    )


@dataclasses.dataclass(frozen=True)
class Columns:
    """The columns that a model learns from."""

    names: list[str]
    named: bool
    categories: list[list[str] | None]
    """For each column, its categories in the order first seen, or None for numbers."""

    @classmethod
    def of(cls, X: Table | np.ndarray) -> Self:
        table = X if isinstance(X, Table) else Table.from_array(X)
        kinds: list[list[str] | None] = [
            None if cells.holds_numbers(table, name) else [] for name in table.columns
        ]
        return cls(list(table.columns), table.named, kinds)

    def _match(self, X: Table | np.ndarray, owner: str) -> list[str] | None:
        if isinstance(X, Table) and X.named and self.named:
            return X.require(self.names)
        count = len(X.columns) if isinstance(X, Table) else X.shape[1]
        if count != len(self.names):
            raise InputError(
                f"X has {count} features, but {owner} is expecting {len(self.names)} features "
                "as input; without column names, they are matched by position"
            )
        return list(X.columns) if isinstance(X, Table) else None

    def extended(self, X: Table | np.ndarray, owner: str) -> Self:
        """These columns, with the categories that are new in X."""
        if all(known is None for known in self.categories):
            return self
        table = X if isinstance(X, Table) else Table.from_array(X)
        categories: list[list[str] | None] = []
        for name, known in zip(self._match(table, owner) or [], self.categories, strict=True):
            if known is not None:
                known = [*known, *_new_categories(known, table.text(name))]
                if len(known) > _MOST_INDICATORS:
                    raise InputError(
                        f"column {name!r} has {len(known):,} categories, and the limit is "
                        f"{_MOST_INDICATORS:,}; drop it if it identifies rows"
                    )
            categories.append(known)
        return dataclasses.replace(self, categories=categories)

    def read(self, X: Table | np.ndarray, owner: str) -> np.ndarray:
        """One number per cell: NaN if empty, and for a category its index, or -1 if unseen."""
        if not isinstance(X, Table):
            self._match(X, owner)
            if all(known is None for known in self.categories):
                return X
            X = Table.from_array(X)
        values = np.empty((len(X), len(self.names)))
        for index, name in enumerate(self._match(X, owner) or []):
            if (known := self.categories[index]) is None:
                values[:, index] = cells.numbers(X, name)
            else:
                distinct, inverse = np.unique(X.text(name), return_inverse=True)
                values[:, index] = _codes(known, distinct)[inverse]
        return values

    def used_by(self, values: np.ndarray) -> tuple[Self, np.ndarray]:
        """These columns with only the categories that `values` has, and `values` in those."""
        categories, values = list(self.categories), values.copy()
        for index in np.flatnonzero(self.is_category):
            filled, known = ~np.isnan(values[:, index]), categories[index] or []
            codes = values[filled, index].astype(int).tolist()
            renumbered = {old: new for new, old in enumerate(dict.fromkeys(codes))}
            values[filled, index] = [renumbered[code] for code in codes]
            categories[index] = [known[code] for code in renumbered]
        return dataclasses.replace(self, categories=categories), values

    def cell(self, index: int, value: float) -> str:
        """A value of `read` as text."""
        if np.isnan(value):
            return ""
        known = self.categories[index]
        return f"{value:.6g}" if known is None else [*known, "(new)"][int(value)]

    @property
    def is_category(self) -> np.ndarray:
        return np.array([known is not None for known in self.categories])

    @property
    def sources(self) -> np.ndarray:
        """The column that each feature of `expand` comes from."""
        widths = [1 if known is None else len(known) + 1 for known in self.categories]
        return np.repeat(np.arange(len(widths)), widths)

    def expand(self, values: np.ndarray) -> np.ndarray:
        """Features: numbers as they are, and a 0/1 column per category and for unseen ones."""
        if all(known is None for known in self.categories):
            return values.astype(float, copy=False)
        sources = self.sources
        codes = np.arange(len(sources)) - np.searchsorted(sources, sources) - 1
        features = values[:, sources]
        return np.where(
            self.is_category[sources] & ~np.isnan(features), features == codes, features
        )
