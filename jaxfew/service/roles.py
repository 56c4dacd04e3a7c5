"""Which column of a user's table plays which part, at fitting and afterwards."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from jaxfew.errors import InputError
from jaxfew.estimators.tables.estimator import TableEstimator
from jaxfew.readers import Table, cells, roles
from jaxfew.readers.table import TEXT, fold, quote_all
from jaxfew.service.notes import note
from jaxfew.service.source import Source

LEARNED = ("number", "category")
LABEL_NAMES = ("label", "labels", "class", "target", "anomaly", "is_anomaly", "outlier", "novel")

_MEANINGS = {
    "number": "Measurements",
    "category": "Categories",
    "identifier": "Identifiers, carried along",
    "date": "Dates, carried along",
    "text": "Free text, carried along",
    "group": "Groups",
    "label": "Labels",
    "empty": "Empty, not used",
    "ignored": "Ignored",
}


class Chosen(NamedTuple):
    """The roles that options assign. The field names are those roles."""

    identifier: str | None = None
    group: str | None = None
    label: str | None = None
    ignored: list[str] | None = None
    category: list[str] | None = None
    number: list[str] | None = None


def guess_label(table: Table) -> str | None:
    """A column whose name says that it holds labels, unless it holds measurements."""
    for name in filter(None, map(table.find, LABEL_NAMES)):
        if not any(v % 1 for c in np.unique(table.text(name)) for v in cells.readings(c).values()):
            return name
    return None


def assign_roles(table: Table, chosen: Chosen) -> dict[str, str]:
    """Each column's role. A chosen identifier comes first, since the first names the rows."""
    assigned: dict[str, str] = {}
    for role, given in chosen._asdict().items():
        for text in [given] if isinstance(given, str) else given or []:
            for name in table.require([text] if table.find(text) else text.split(",")):
                if assigned.setdefault(name, role) != role:
                    raise InputError(f"column {name!r} cannot be both {assigned[name]} and {role}")
    if chosen.label is None and (guess := guess_label(table)):
        assigned.setdefault(guess, "label")
    first = table.require([chosen.identifier]) if chosen.identifier else []
    # Arrays hold measurements only, whatever their values look like.
    typed = {
        name for name in table.columns if not table.named and table.columns[name].dtype != TEXT
    }
    found = {
        name: assigned.get(name) or ("number" if name in typed else roles.role(table, name))
        for name in [*first, *table.columns]
    }
    if not set(found.values()) & set(LEARNED):
        uses = "; ".join(f"{name!r} is {role}" for name, role in list(found.items())[:6])
        raise InputError(f"no column to learn from: {uses}; overrule with --number or --category")
    return found


def roles_of(model: TableEstimator[Any]) -> dict[str, str]:
    """As recorded by `jaxfew fit`, or for a model fitted in Python, just its columns."""
    columns = model.examples_.columns
    kinds = np.where(columns.is_category, "category", "number").tolist()
    recorded = None if model.origin_ is None else model.origin_.roles
    return recorded or dict(zip(columns.names, kinds, strict=True))


def named(assigned: dict[str, str], *wanted: str) -> list[str]:
    return [name for name, role in assigned.items() if role in wanted]


def describe_roles(model: TableEstimator[Any]) -> list[str]:
    assigned = roles_of(model)
    return [
        f"{meaning} ({len(names)}): {quote_all(names, most=30)}"
        for role, meaning in _MEANINGS.items()
        if (names := named(assigned, role))
    ]


def features(table: Table, assigned: dict[str, str]) -> Table:
    """The columns to learn from, each read as its role says."""
    names = named(assigned, *LEARNED)
    columns = {
        name: cells.numbers(table, own) if assigned[name] == "number" else table.text(own)
        for name, own in zip(names, table.require(names), strict=True)
    }
    categorical = frozenset(named(assigned, "category"))
    own = table.text(key) if (key := identifier_of(table, assigned)) else None
    return Table(columns, table.rows, table.named, categorical=categorical, identifiers=own)


def gaps(learned: Table) -> np.ndarray:
    """Which cells of `features` are empty."""

    def empty(column: np.ndarray) -> np.ndarray:
        if column.dtype != TEXT:
            return np.isnan(column)
        return np.isin(
            column, np.array([*filter(cells.is_no_category, set(column.tolist()))], TEXT)
        )

    return np.column_stack(list(map(empty, learned.columns.values())))


def empty_columns(learned: Table) -> np.ndarray:
    """For each row, the names of the columns that had to be filled in."""
    names, empty = np.array(list(learned.columns)), gaps(learned)
    listed = np.full(len(learned), "", object)
    listed[empty.any(axis=1)] = ["; ".join(names[row]) for row in empty[empty.any(axis=1)]]
    return listed


def identifier_of(table: Table, assigned: dict[str, str]) -> str | None:
    return next(filter(None, table.find_all(named(assigned, "identifier"))), None)


def expected_by(model: TableEstimator[Any]) -> list[str]:
    return named(roles_of(model), *LEARNED) if model.examples_.columns.named else []


def read_to_fit(source: Source, chosen: Chosen, most: int) -> Table:
    def label(table: Table) -> str | None:
        return table.find(chosen.label) if chosen.label else guess_label(table)

    return source.sample(most, label)


def match_columns(model: TableEstimator[Any], table: Table, quiet: bool = False) -> Table:
    """Under the model's column names. Where either side lacks names, position decides."""
    assigned, has_names = roles_of(model), model.examples_.columns.named
    learned = named(assigned, *LEARNED)
    if has_names and table.named:
        return table
    label = guess_label(table)
    own = [name for name in table.columns if name != label]
    if table.named and len(own) > len(learned):
        own = named(assign_roles(table, Chosen()), *LEARNED)
    # `assigned` may have moved a chosen identifier to the front, but made-up names sort back.
    everything = list(assigned) if has_names else sorted(assigned, key=lambda n: (len(n), n))
    names = next((each for each in (learned, everything) if len(each) == len(own)), None)
    if names is None:
        raise InputError(
            f"the table has {len(own)} columns and the model needs {len(learned)}; "
            "without a header on both, they are matched by position"
        )
    if (has_names or table.named) and not quiet:
        note("matched the columns by position, since one side has no header")
    renamed = dict(zip(own, names, strict=True))
    return dataclasses.replace(
        table, columns={renamed.get(name, name): c for name, c in table.columns.items()}
    )


def column_of(table: Table, assigned: dict[str, str], role: str) -> np.ndarray | None:
    """The cells of the model's group or label column, none of which may be empty."""
    names = table.require(named(assigned, role))
    return filled(table, names[0]) if names else None


def filled(table: Table, name: str) -> np.ndarray:
    text = table.text(name)
    if (text == "").any():
        raise InputError(f"row {table.rows[np.argmax(text == '')]}, column {name!r} is empty")
    return text


def label_of(table: Table, assigned: dict[str, str]) -> str | None:
    """The model's label column, or one that looks like it and has no other role."""
    guess = guess_label(table)
    spare = None if guess is None or fold(guess) in map(fold, assigned) else guess
    return next(filter(None, table.find_all(named(assigned, "label"))), spare)
