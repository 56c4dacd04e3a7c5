"""What surrounds every command: the compile cache, one-line errors, safe outputs."""

import contextlib
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import typer


def say(message: str) -> None:
    """Progress and notes. Standard output is kept for results."""
    typer.echo(printable(message), err=True)


def printable(text: str) -> str:
    """One line, in which users' text cannot steer the terminal."""
    return "".join(each if each.isprintable() else " " for each in text)


def _show_progress(items: Iterable[Any], total: int, title: str) -> Iterator[Any]:
    """A bar on a terminal. A log gets a line every ten seconds."""
    if total > 1 and sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import track

        yield from track(items, title, total, console=Console(stderr=True), transient=True)
        return
    last = time.monotonic()
    for done, item in enumerate(items, 1):
        if time.monotonic() > last + 10:
            say(f"{title}: {done:,} of {total:,}")
            last = time.monotonic()
        yield item


@contextlib.contextmanager
def command() -> Iterator[None]:
    """Turn bad input into one line on standard error and exit status 1."""
    try:
        from jaxfew import store
        from jaxfew.estimators.progress import watcher

        store.keep_compiled_code()
        watcher.set(_show_progress)
        with warnings.catch_warnings():
            # The commands state the promised rate themselves.
            warnings.filterwarnings("ignore", message=".* can promise a false-alarm rate")
            # A full disk or a damaged cache entry only costs time.
            warnings.filterwarnings("ignore", message="Error .* persistent compilation cache")
            # The reader refuses such an image in its own words.
            warnings.filterwarnings("ignore", message="Image size .* exceeds limit")
            yield
    except BrokenPipeError:
        raise  # Typer ends quietly when a reader such as `head` has had enough.
    except OSError as error:
        say(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        sys.exit(1)
    except ValueError as error:
        say(f"error: {error}")
        sys.exit(1)


@contextlib.contextmanager
def about(path: Path) -> Iterator[None]:
    """Name the file in errors about its contents."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def check_output(output: Path | None, *inputs: Path) -> None:
    """Refuse, before any work, an output that cannot be written or would destroy an input."""
    if output is None:
        return
    if output.is_dir() or not output.parent.is_dir():
        raise ValueError(f"cannot write {output}: name a file in a folder that exists")
    if output.exists() and any(each.exists() and output.samefile(each) for each in inputs):
        raise ValueError(f"{output} is an input of this command; choose another name")
