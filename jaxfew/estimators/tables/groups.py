"""Rows that belong together: batches, instruments, repeats of one part."""

from typing import Any

import numpy as np

from jaxfew import scaling
from jaxfew.errors import InputError
from jaxfew.readers.table import as_text, tidy

_FEWEST_TO_CENTRE = 3


def group_names(groups: Any, rows: int) -> list[str]:
    labels = np.asarray(groups, object)
    if labels.shape != (rows,):
        raise InputError(
            f"groups has shape {labels.shape}, but needs one label for each of {rows} rows"
        )
    names = [tidy(as_text(label)) for label in labels]
    if "" in names:
        raise InputError(f"example {names.index('') + 1} has no group; give each row one")
    return names


def _members(groups: list[str]) -> dict[str, list[int]]:
    members: dict[str, list[int]] = {}
    for row, name in enumerate(groups):
        members.setdefault(name, []).append(row)
    return members


def centre_groups(
    values: np.ndarray, groups: list[str], numeric: np.ndarray, known: dict[str, np.ndarray]
) -> np.ndarray:
    """Subtract each group's `known` centre, or else the median of the group's other rows.

    A row never helps to set its own centre, so training rows look like later ones.
    """
    centred = values.astype(float)
    for name, rows in _members(groups).items():
        if name not in known and len(rows) < _FEWEST_TO_CENTRE:
            raise InputError(
                f"group {name!r} is new and has {len(rows)} of the {_FEWEST_TO_CENTRE} rows "
                "that it takes to centre it; check its spelling, or give more of its rows together"
            )
        centre = known[name] if name in known else scaling.median_of_others(centred[rows])
        centred[rows] -= np.where(numeric, centre, 0)
    return centred


def group_centres(values: np.ndarray, groups: list[str]) -> dict[str, np.ndarray]:
    return {name: scaling.median(values[rows]) for name, rows in _members(groups).items()}


def codes(labels: Any) -> np.ndarray:
    """Numbers from 0, equal for equal labels."""
    return np.unique(labels, return_inverse=True)[1]


def folds(units: np.ndarray, most: int) -> list[np.ndarray]:
    """Masks of held-out rows that keep each unit whole."""
    count = min(most, units.max() + 1)
    return [units % count == fold for fold in range(count)]
