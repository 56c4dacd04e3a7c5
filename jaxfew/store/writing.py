"""Write an output without damaging what is there: add to a stream, and replace a file whole."""

import contextlib
import os
import re
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path

PathLike = str | os.PathLike[str]

_DESCRIPTOR = re.compile(r"(?:/dev|/proc/(\d+)(?:/task/\d+)?)/fd/(\d+)")
_MOST_LINKS = 40


def _descriptor(path: PathLike) -> re.Match[str] | None:
    """Links are followed one at a time, since the last one leads on to the open file itself."""
    link = Path(path)
    for _ in range(_MOST_LINKS):
        link = link.parent.resolve() / link.name
        if (found := _DESCRIPTOR.fullmatch(str(link))) or not link.is_symlink():
            return found
        link = link.parent / link.readlink()
    return None


def is_stream(path: PathLike) -> bool:
    """Whether it is a device, a pipe or an open descriptor, even one of a regular file."""
    return bool(_descriptor(path)) or (Path(path).exists() and not Path(path).is_file())


def write_file(path: PathLike, content: bytes | Iterable[bytes]) -> None:
    """Add to a stream, or replace any other file atomically. The content may come in pieces."""
    if not is_stream(path):
        write_atomically(path, content)
        return
    # A descriptor of our own is not opened again, so that its position moves on for the shell too.
    own = (found := _descriptor(path)) and found[1] in (None, str(os.getpid())) and found[2]
    with open(int(own), "wb", closefd=False) if own else open(path, "ab") as file:
        for piece in [content] if isinstance(content, bytes) else content:
            file.write(piece)
            file.flush()


def _inherit(old: Path, new: Path) -> None:
    # Only root may give a file away, but a member of its group may keep that.
    for owners in ((-1, old.stat().st_gid), (old.stat().st_uid, -1)) if os.name == "posix" else ():
        with contextlib.suppress(OSError):
            os.lchown(new, *owners)
    shutil.copymode(old, new)


def write_atomically(
    path: PathLike, content: bytes | Iterable[bytes], like: Path | None = None
) -> None:
    """Replace a file whole or not at all.

    As far as is allowed, it keeps its owner and permissions, or gets those of the file `like`.
    """
    # A link that someone planted under a name of ours must be replaced, not followed.
    target = Path(path) if like else Path(path).resolve()
    named, like = like or path, like or target
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            if like.exists():
                _inherit(like, draft)
            file.writelines([content] if isinstance(content, bytes) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename not in (None, os.fspath(draft)):
            raise  # It is about a file that the pieces come from.
        raise OSError(error.errno, error.strerror, os.fspath(named)) from error
    finally:
        draft.unlink(missing_ok=True)
