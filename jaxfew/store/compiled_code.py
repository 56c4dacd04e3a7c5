"""JAX's own cache of compiled code, for what jaxfew's does not cover."""

import jax

from jaxfew import executables


def keep_compiled_code() -> None:
    """Switch on JAX's persistent cache, with up to 256 MB in jaxfew's cache folder.

    It keeps your own functions too, and code for accelerators, but every run still traces them.
    It takes the place of jaxfew's cache, which is faster for jaxfew's own calls on a CPU.
    It does nothing if JAX has a cache already, or if anyone else has access to the folder:
    whoever can write there can run code as this user.
    """
    if jax.config.jax_compilation_cache_dir is None and (folder := executables.private_folder()):
        jax.config.update("jax_compilation_cache_dir", str(folder / "jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        jax.config.update("jax_compilation_cache_max_size", executables.MOST_BYTES)
