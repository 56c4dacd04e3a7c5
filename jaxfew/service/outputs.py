"""Refuse, before any work, an output that cannot be written or would destroy something."""

from pathlib import Path

from jaxfew.errors import InputError
from jaxfew.store.files import looks_like_model


def check_output(output: Path | None, *inputs: Path, is_model: bool = False) -> None:
    """A model may replace only a model, and nothing else may replace one."""
    if output is None:
        return
    if output.is_dir() or not output.parent.is_dir():
        raise InputError(f"cannot write {output}: name a file in a folder that exists")
    if output.exists() and any(each.exists() and output.samefile(each) for each in inputs):
        raise InputError(f"{output} is an input of this command; choose another name")
    if output.is_file() and output.stat().st_size and looks_like_model(output) != is_model:
        problem = "exists and is not a model; remove it, or" if is_model else "is a model;"
        raise InputError(f"{output} {problem} choose another name")
