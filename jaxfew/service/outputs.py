"""Refuse, before any work, an output that cannot be written or would destroy something."""

from pathlib import Path

from jaxfew.errors import InputError
from jaxfew.readers.pages import file_of
from jaxfew.store.files import looks_like_model
from jaxfew.store.writing import is_stream


def check_csv_name(output: Path | None) -> None:
    if output and output.suffix.casefold() in (".xlsx", ".xls", ".parquet"):
        raise InputError(f"the output is CSV, so it cannot go into {output}")


def check_output(output: Path | None, *inputs: Path, is_model: bool = False) -> None:
    """A model may replace only a model, and nothing else may replace one."""
    if output is None:
        return
    if output.is_dir() or not output.parent.is_dir():
        raise InputError(f"cannot write {output}: name a file in a folder that exists")
    if not output.is_file():
        return
    if any(each.exists() and output.samefile(each) for each in map(file_of, inputs)):
        raise InputError(f"{output} is an input of this command; choose another name")
    is_model = is_model and not is_stream(output)  # What is written there replaces nothing.
    if output.stat().st_size and looks_like_model(output) != is_model:
        problem = "exists and is not a model; remove it, or" if is_model else "is a model;"
        raise InputError(f"{output} {problem} choose another name")
