"""How long a table takes to read."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from pyarrow import csv

from benchmarks import timing
from benchmarks.report import print_header
from jaxfew.readers import cells, read_table


def _tables(rows):
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(rows, 24)).round(4)).add_prefix("c")
    yield "numbers", numbers
    texts = {
        "part": [f"P-{row}" for row in range(rows)],
        "site": rng.choice(["Graz", "Köln", "New York"], rows),
        "when": pd.date_range("2026", periods=rows, freq="s"),
    }
    yield "with three columns of text", numbers.iloc[:, :21].assign(**texts)


def _check(ours, theirs):
    for name in (name for name in ours.columns if name.startswith("c")):
        np.testing.assert_array_equal(cells.numbers(ours, name), theirs[name].to_numpy())


def table_reading():
    """Reading a table

    `readers.read_table` on a clean CSV file, beside `pyarrow.csv` on all cores, which looks for no
    layout, encoding or totals. The numbers are checked to be equal.
    """
    print_header(*timing.HEADER)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for rows in (100_000, 1_000_000):
            for kind, frame in _tables(rows):
                frame.to_csv(path, index=False)
                peers = {"pyarrow.csv": timing.best_time(lambda: csv.read_csv(path))[::2]}
                work = f"{rows:,} \N{MULTIPLICATION SIGN} 24, {kind}"
                timing.compare(work, "float64", lambda: read_table(path), peers, 0.5, _check)
