"""Markdown tables on standard output, and the folder of public data."""

import os
from pathlib import Path


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def missed(met):
    return "" if met else " (**missed**)"


def data_folder(name):
    if "JAXFEW_DATA" not in os.environ:
        raise SystemExit(
            f"Set JAXFEW_DATA to the folder that holds {name}/; see docs/results/data.md."
        )
    return Path(os.environ["JAXFEW_DATA"]) / name
