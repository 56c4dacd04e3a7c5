"""The compilation cache: finished programs on disk, so that later runs neither trace nor compile.

An entry is a pickle, so it is read only from a folder to which nobody else has access.
"""

import contextlib
import functools
import hashlib
import io
import os
import pickle
import platform
import sys
import tempfile
import types
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jaxlib
import numpy as np
import platformdirs
from jax.experimental import serialize_executable
from jaxlib import lapack

MOST_BYTES = 2**28
_OWN = {"jaxfew", "jax", "jaxlib", "equinox", "numpy", "builtins"}


def _sources() -> list[tuple[str, int, int, int]]:
    files = []
    for folder, below, names in os.walk(Path(__file__).parent):
        below[:] = set(below) - {"__pycache__"}
        files += [(path := os.path.join(folder, name), os.stat(path)) for name in names]
    return sorted((path, own.st_size, own.st_mtime_ns, own.st_ctime_ns) for path, own in files)


_IMPORTED = _sources()


@functools.cache
def _setting() -> bytes:
    """What a program depends on besides its arguments and JAX's options."""
    versions = sys.version, jax.__version__, jaxlib.__version__, eqx.__version__, np.__version__
    machine = platform.node(), os.cpu_count(), np.show_config("dicts")["SIMD Extensions"]
    return hashlib.sha256(repr((_IMPORTED, versions, machine)).encode()).digest()


def private_folder() -> Path | None:
    """None if the cache is off, or if anyone else could put code there for this user to run."""
    if os.environ.get("JAXFEW_CACHE", "").casefold() in ("0", "off", "false", "no"):
        return None
    folder = platformdirs.user_cache_path("jaxfew")
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        if os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o077):
            return folder
    return None


class _OwnCodeOnly(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        named = value if isinstance(value, type | types.FunctionType) else type(value)
        if named.__module__.split(".")[0] not in _OWN:
            raise pickle.PicklingError("a user's code may have changed by the next run")
        return NotImplemented


def place_for(*call: Any) -> Path | None:
    """The entry for a call that these values describe, or None if it cannot have one."""
    # A program that JAX's own cache has loaded lacks its machine code when it is saved again.
    if jax.config.jax_compilation_cache_dir is not None or (folder := private_folder()) is None:
        return None
    options = repr(jax.config.values), os.environ.get("XLA_FLAGS")
    try:
        _OwnCodeOnly(described := io.BytesIO()).dump((_setting(), options, call))
    except pickle.PicklingError, AttributeError, TypeError:
        return None
    return folder / f"{hashlib.sha256(described.getvalue()).hexdigest()}.program"


@functools.cache
def _link_lapack() -> None:
    """JAX does this only as it lowers a factorisation. A loaded program would crash without it."""
    lapack.prepare_lapack_call("potrf_ffi", np.float32)


def _seal(place: Path, content: bytes) -> bytes:
    return hashlib.sha256(place.name.encode() + content).digest()


def load(place: Path) -> tuple[Any, Any] | None:
    """The program and what was saved with it, or None if the entry is missing or damaged."""
    with contextlib.suppress(OSError):
        content = place.read_bytes()
        if content[:32] == _seal(place, content[32:]):
            os.utime(place)  # The entries that were used longest ago are the first to go.
            serialised, extra = pickle.loads(content[32:])
            if b"lapack_" in content:
                _link_lapack()
            return serialize_executable.deserialize_and_load(*serialised), extra
    return None


def save(place: Path, program: Any, extra: Any) -> None:
    """A failure, such as a full disk, only costs time in the next run."""
    if _sources() != _IMPORTED:
        return
    with contextlib.suppress(OSError, ValueError, pickle.PicklingError, AttributeError):
        content = pickle.dumps((serialize_executable.serialize(program), extra))
        with tempfile.NamedTemporaryFile(dir=place.parent, suffix=".program", delete=False) as file:
            file.write(_seal(place, content) + content)
        os.replace(file.name, place)
        if place.name[0] == "0":  # One write in sixteen, since this looks at every entry.
            _make_room(place.parent)


def _make_room(folder: Path) -> None:
    entries = [(each.stat(), each) for each in folder.glob("*.program")]
    total = 0
    for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        if (total := total + status.st_size) > MOST_BYTES:
            entry.unlink(missing_ok=True)
