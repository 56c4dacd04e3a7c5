"""Which column of a user's table plays which part, at fitting and afterwards."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from jaxfew.cli.running import say
from jaxfew.cli.source import Source, report
from jaxfew.readers import Table, cells, roles
from jaxfew.readers.table import TEXT, fold, quote_all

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
                    raise ValueError(f"column {name!r} cannot be both {assigned[name]} and {role}")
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
        raise ValueError(f"no column to learn from: {uses}; overrule with --number or --category")
    return found


def roles_of(model: Any) -> dict[str, str]:
    """As recorded by `jaxfew fit`, or for a model fitted in Python, just its columns."""
    columns = model.examples_.columns
    kinds = np.where(columns.is_category, "category", "number").tolist()
    return getattr(model, "roles_", None) or dict(zip(columns.names, kinds, strict=True))


def named(assigned: dict[str, str], *wanted: str) -> list[str]:
    return [name for name, role in assigned.items() if role in wanted]


def describe_roles(model: Any) -> list[str]:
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
    return Table(columns, table.rows, table.named, categorical=categorical)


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


def examples(table: Table, assigned: dict[str, str]) -> tuple[Table, Table]:
    """The rows that can be learned from, and their `features`. Says what is empty."""
    learned = features(table, assigned)
    empty = gaps(learned)
    kept = ~empty.all(axis=1)
    if not kept.any():
        raise ValueError("no row has any value to learn from")
    if (holey := kept & empty.any(axis=1)).any():
        say(f"Note: filled in empty cells in row {quote_all(table.rows[holey].tolist())}")
    if key := _identifier(table, assigned):
        learned = dataclasses.replace(learned, identifiers=table.text(key))
    return report(table.keep(kept, "it has no values")), learned.keep(kept)


def _identifier(table: Table, assigned: dict[str, str]) -> str | None:
    return next(filter(None, table.find_all(named(assigned, "identifier"))), None)


def names_of(learned: Table) -> list[str]:
    """What messages call the rows of `examples`."""
    own = [""] * len(learned) if learned.identifiers is None else learned.identifiers.tolist()
    return [name or f"row {row}" for name, row in zip(own, learned.rows, strict=True)]


def read_for(model: Any, source: Source, limit: int | None = None) -> Table:
    return match_columns(model, source.read(expected_by(model), limit))


def expected_by(model: Any) -> list[str]:
    return named(roles_of(model), *LEARNED) if model.examples_.columns.named else []


def read_to_fit(model: Any, source: Source, chosen: Chosen) -> Table:
    def label(table: Table) -> str | None:
        return table.find(chosen.label) if chosen.label else guess_label(table)

    return source.sample(model.most_rows, label)


def match_columns(model: Any, table: Table, quiet: bool = False) -> Table:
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
        raise ValueError(
            f"the table has {len(own)} columns and the model needs {len(learned)}; "
            "without a header on both, they are matched by position"
        )
    if (has_names or table.named) and not quiet:
        say("Note: matched the columns by position, since one side has no header")
    renamed = dict(zip(own, names, strict=True))
    return dataclasses.replace(
        table, columns={renamed.get(name, name): c for name, c in table.columns.items()}
    )


def items(
    model: Any, table: Table, identifier: str | None, before: int = 0
) -> tuple[Any, dict[str, Any]]:
    """What names each row, and the other columns that go into the output."""
    assigned = roles_of(model)
    key = table.require([identifier])[0] if identifier else _identifier(table, assigned)
    others = named(assigned, "identifier", "date", "text", "group")
    carried = {
        name: table.text(own)
        for name, own in zip(others, table.find_all(others), strict=True)
        if own not in (None, key)
    }
    return table.text(key) if key else map(str, range(before + 1, before + len(table) + 1)), carried


def column_of(table: Table, assigned: dict[str, str], role: str) -> np.ndarray | None:
    """The cells of the model's group or label column, none of which may be empty."""
    names = table.require(named(assigned, role))
    return filled(table, names[0]) if names else None


def filled(table: Table, name: str) -> np.ndarray:
    text = table.text(name)
    if (text == "").any():
        raise ValueError(f"row {table.rows[np.argmax(text == '')]}, column {name!r} is empty")
    return text


def label_of(table: Table, assigned: dict[str, str]) -> str | None:
    """The model's label column, or one that looks like it and has no other role."""
    guess = guess_label(table)
    spare = None if guess is None or fold(guess) in map(fold, assigned) else guess
    return next(filter(None, table.find_all(named(assigned, "label"))), spare)


def label_column(model: Any, table: Table, label: str | None) -> str:
    assigned = roles_of(model)
    name = table.require([label])[0] if label else label_of(table, assigned)
    if name is None:
        raise ValueError("name the column that holds the true labels with --label")
    if fold(name) in map(fold, named(assigned, *LEARNED)):
        raise ValueError(f"the model learned from {name!r}; fit it again with --label {name}")
    return name
