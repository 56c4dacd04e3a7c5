"""The model file: safetensors, with a JSON header and a checksum."""

import contextlib
import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

import jaxfew
from jaxfew.common.model import Model
from jaxfew.errors import InputError
from jaxfew.store import codec, schema
from jaxfew.store.migrations import FORMAT_VERSION, migrate

PathLike = str | os.PathLike[str]


def _checksum(header: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(header.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def write_atomically(
    path: PathLike, content: bytes | Iterable[bytes], like: Path | None = None
) -> None:
    """Replace a file whole or not at all. The content may come in pieces.

    The file keeps its permissions, or gets those of the file `like`.
    """
    # A link that someone planted under a name of ours must be replaced, not followed.
    target = Path(path) if like else Path(path).resolve()
    named, like = like or path, like or target
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            if like.exists():
                shutil.copymode(like, draft)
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


def _turn(path: PathLike) -> Any:
    """A lock that other processes and threads wait for, and that its holder may take again."""
    import filelock

    target = Path(path).resolve(strict=True)
    return filelock.FileLock(target.with_name(f".{target.name}.lock"), is_singleton=True)


def earlier_copy(path: PathLike) -> Path:
    """Where `editing` keeps the model as it was before its last change."""
    target = Path(path).resolve()
    return target.with_name(f".{target.name}.undo")


def save(model: Model, path: PathLike) -> None:
    """Write a fitted estimator. The file holds its training rows, so share it as you would them."""
    content = _serialised(model, {})
    # An editor that loaded the old file would otherwise write it back over this one.
    with _turn(path) if Path(path).is_file() else contextlib.nullcontext():
        write_atomically(path, content)
        earlier_copy(path).unlink(missing_ok=True)


def _serialised(model: Model, notes: dict[str, str]) -> bytes:
    if not codec.is_known(model):
        raise TypeError(f"can save only {', '.join(schema.models())}, not {type(model).__name__}")
    model._require_fitted()
    arrays: dict[str, np.ndarray] = {}
    about = {"format_version": FORMAT_VERSION, "written_by": jaxfew.__version__}
    header = json.dumps(about | notes | codec.encode(model, arrays, "model"))
    return safetensors.numpy.save(arrays, {"jaxfew": header, "sha256": _checksum(header, arrays)})


def looks_like_model(path: PathLike) -> bool:
    """Whether the file starts as a model does, even if the rest is damaged."""
    with Path(path).open("rb") as file:
        start = file.read(200)
    return start[8:].startswith(b'{"__metadata__":{') and (
        b'"jaxfew"' in start or b'"sha256"' in start
    )


def load(path: PathLike, *, scikit_learn: bool = True) -> Model:
    """Read a file that `save` wrote, in this version or an earlier one.

    With `scikit_learn=False` it skips that import, and the model lacks only `get_params`,
    `set_params` and the other methods of scikit-learn's base classes.

    Raises:
        InputError: If the file is damaged, is no model, or comes from a newer version.
    """
    Path(path).open("rb").close()  # Python words a missing or forbidden file better.
    damaged = f"{path} is damaged, or is not a jaxfew model"
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            header = json.loads(metadata["jaxfew"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        newer = header["format_version"] > FORMAT_VERSION
        intact = metadata.get("sha256") == _checksum(metadata["jaxfew"], arrays)
        if intact and not newer:
            return codec.decode(migrate(header), arrays, scikit_learn)
    except codec.UnknownModelError as error:
        raise InputError(
            f"{path} needs {error}; upgrade jaxfew, or register that encoder first"
        ) from error
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(damaged) from error
    if newer:
        raise InputError(
            f"{path} has format {header['format_version']}, which is newer than this "
            f"jaxfew reads ({FORMAT_VERSION}); upgrade jaxfew"
        )
    raise InputError(damaged)


@contextlib.contextmanager
def editing(
    path: PathLike, *, scikit_learn: bool = True, undoable: bool = False
) -> Iterator[Model]:
    """Load a model, and save it if the block succeeds. Other editors wait their turn.

    If the change is `undoable`, the model as it was is kept beside the file for `undo`.
    """
    with _turn(path):
        model = load(path, scikit_learn=scikit_learn)
        yield model
        if not undoable:
            save(model, path)
            return
        earlier, copy = Path(path).read_bytes(), earlier_copy(path)
        content = _serialised(model, {"earlier": hashlib.sha256(earlier).hexdigest()})
        write_atomically(copy, earlier, like=Path(path))
        try:
            write_atomically(path, content)
        except BaseException:
            copy.unlink()
            raise


def undo(path: PathLike) -> None:
    """Take back the last change that `editing` made `undoable`. It works once.

    Raises:
        InputError: If there is none, or the file has been replaced since.
    """
    with _turn(path):
        copy, wanted = earlier_copy(path), None
        unreadable = safetensors.SafetensorError, KeyError, TypeError, ValueError
        with contextlib.suppress(*unreadable), safetensors.safe_open(path, "numpy") as file:
            wanted = json.loads(file.metadata()["jaxfew"])["earlier"]
        earlier = copy.read_bytes() if copy.exists() else b""
        if hashlib.sha256(earlier).hexdigest() != wanted:
            raise InputError(
                f"{path} has nothing to undo; only its last add or remove can be taken back"
            )
        write_atomically(path, earlier)
        copy.unlink()
