"""An empty category is unknown, and so takes that of the most similar row that has one."""

import numpy as np

from jaxfew import scaling
from jaxfew.common.sampling import seeded_sample
from jaxfew.estimators.tables import wild
from jaxfew.estimators.tables.columns import Columns

_MOST_DONORS = 2048
_ROWS_AT_ONCE = 1024


def empty_categories(columns: Columns, values: np.ndarray) -> np.ndarray:
    return np.isnan(values) & columns.is_category


def with_guessed_categories(
    columns: Columns, values: np.ndarray, known: np.ndarray | None = None
) -> np.ndarray:
    """`values` with categories from the `known` rows, which by default are `values` themselves."""
    if not columns.is_category.any() or not (empty := empty_categories(columns, values)).any():
        return values
    known = values if known is None else known
    donors = known[seeded_sample(len(known), _MOST_DONORS)]
    features = columns.expand(wild.tamed(donors, columns.is_category))
    scale, indicators = scaling.standardise(features), columns.is_category[columns.sources]

    def place(rows: np.ndarray) -> np.ndarray:
        features = columns.expand(rows)
        places = np.where(indicators, features, np.arcsinh(scale(features)))
        return np.where(np.isnan(features), np.nan, places)

    guessed, holey, places = values.copy(), np.flatnonzero(empty.any(axis=1)), place(donors)
    for rows in np.array_split(holey, -(-len(holey) // _ROWS_AT_ONCE)):
        # Rounding makes the choice among equally near rows the same in any batch.
        distances = scaling.distances_over_filled(place(values[rows]), np.nan_to_num(places)).round(
            9
        )
        for column in np.flatnonzero(empty[rows].any(axis=0)):
            own, lacking = empty[rows, column], np.isnan(donors[:, column])
            nearest = np.where(lacking, np.inf, distances[own]).argmin(axis=1)
            guessed[rows[own], column] = donors[nearest, column]
    return guessed
