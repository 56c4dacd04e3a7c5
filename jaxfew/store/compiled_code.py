"""Compiled programs on disk, so that only the first run of a script waits for them."""

import contextlib
import os

import jax
import platformdirs


def keep_compiled_code() -> None:
    """Switch on JAX's persistent cache, with up to 256 MB in the user's cache folder.

    Call it before the first fit. It does nothing if JAX has a cache already, or if
    anyone else has access to the folder: whoever can write there can run code as this user.
    """
    if jax.config.jax_compilation_cache_dir is not None:
        return
    folder = platformdirs.user_cache_path("jaxfew")
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        if os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o077):
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
            jax.config.update("jax_compilation_cache_max_size", 2**28)
