"""Fuzz the table readers for so many seconds: `python -m tests.readers.fuzz 300`.

Damaged exports must give a table or an `InputError`, quickly. Whole tables with random
surroundings must give exactly their rows, or an `InputError`.
"""

import random
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

from jaxfew.errors import InputError
from jaxfew.readers import cells, read_table, roles
from tests.readers.test_exports import EXPORTS
from tests.readers.test_files import SAME

TOKENS = [
    *"\n\n\n\r,,,;\t|\"' .-+%$€:e0²٣½\x85\xa0\ufeff",
    *("Total", "mean", "USL", "n/a", "ERR", "inf", "1e999", "-1e308", "1:23", "2024-01-01", "mm"),
    *("(1.5)", "1,234", "9" * 400, "1 days, 0:00:01", "true", "\n\n", ",,,,", "a" * 3000),
]
CELLS = [
    lambda r, i: f"{r.gauss(50, 9):.2f}",
    lambda r, i: f"{r.gauss(0, 1):.3e}",
    lambda r, i: str(r.randrange(r.choice([3, 3, 900]))),
    lambda r, i: r.choice([f"{r.random():.2f}"] * 5 + ["", "n/a"]),
    lambda r, i: r.choice(["north", "south", "Total", "far east"]),
    lambda r, i: f"P-{i}",
    lambda r, i: str(i + 1),
    lambda r, i: f"2026-03-{i % 28 + 1:02} 10:{i % 60:02}",
]
ABOVE = ["Report", "Operator|Lab 2", "Rate|100", "Date|2026-03-01", "", "# rig 4", "Range|0|10"]
BELOW = ["End of data", "", "Checksum|AF31", "Printed 2026-03-02", "***"]


def damaged(r):
    text = r.choice([*(each for each, _ in EXPORTS.values()), SAME["subtotals"].decode(), ""])
    for _ in range(r.choice([1, 2, 4, 12])):
        at, kind = r.randrange(len(text) + 1), r.randrange(4)
        if kind == 3:
            lines = text.split("\n")
            text = "\n".join(r.choices(lines, k=r.randint(1, len(lines))))
        else:
            text = text[:at] + r.choice(TOKENS) * (kind > 0) + text[at + r.choice([0, 1, 9, 99]) :]
    return text


def whole(r):
    kinds = [CELLS[0], CELLS[0], *r.choices(CELLS, k=r.randrange(6))]
    r.shuffle(kinds)
    names = r.sample(["temp", "load", "flow", "site", "id", "error", "x1", "Max", "t"], len(kinds))
    rows = ["|".join(kind(r, i) for kind in kinds) for i in range(r.choice([1, 2, 5, 30]))]
    above, below = (r.sample(each, r.choice([0, 0, 1, 3])) for each in (ABOVE, BELOW))
    units = ["|".join(r.choice(["mm", "°C", "s"]) for _ in names)] * (r.random() < 0.2)
    lines = [*above, "|".join(names), *units, *rows, *below]
    return "\n".join(lines).replace("|", r.choice(",;\t")), names, len(rows)


def read(path, text, **hints):
    path.write_text(text, "utf-8")
    table = read_table(path, **hints)
    for name in roles.named(roles.assign(table, {}), "number"):
        cells.numbers(table, name)
    return list(table.columns), len(table)


def main(seconds):
    warnings.simplefilter("error")
    outcomes, shortest, r = Counter(), {}, random.Random()
    with tempfile.TemporaryDirectory() as folder:
        while (start := time.process_time()) < seconds:
            text, *expected = whole(r) if r.random() < 0.4 else (damaged(r),)
            known = expected[0] if expected else ["temp", "load", "flow"]
            hints = r.choice([{}, {"expected": known, "every_row": True}])
            hints |= {} if expected else {"header": r.choice([None] * 6 + [0, 1, 3])}
            try:
                found = read(Path(folder) / "a.csv", text, **hints)
                outcome = "WRONG" if expected and found != tuple(expected) else "table"
            except InputError as error:
                outcome = f"refused: {str(error).split()[-1]}" if expected else "error"
            except Exception as error:
                outcome = f"CRASH {error!r:.60} {traceback.extract_tb(error.__traceback__)[-1]}"
            outcome = "SLOW" if time.process_time() > start + 1 else outcome
            outcomes[outcome] += 1
            shortest.setdefault(outcome, []).append((len(text), text, str(hints)))
            shortest[outcome] = sorted(shortest[outcome])[:5]
    for outcome, count in outcomes.most_common():
        print(count, outcome, *shortest[outcome] * (outcome not in ("table", "error")), sep="\n  ")


if __name__ == "__main__":
    main(float(sys.argv[1]))
