"""The compilation cache. Clearing JAX's caches stands in for a new process."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache

from jaxfew import compiling, executables, gp, kernels, metrics

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="it is for CPUs only")

SCRIPT = """
import sys, jax, numpy as np
from jaxfew import gp, kernels
before, x = dict(jax.config.values), np.linspace(0, 1, 5)
if sys.argv[1] == "later":
    gp.regression.fit_rows = None  # Tracing would fail now.
posterior = gp.regress(2 * kernels.Gaussian(3.0), x, x + 0.123456789)
print(posterior.kernel, gp.predict_mean(posterior, x).tolist(), jax.config.values == before)
"""


@pytest.fixture
def entries(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("JAXFEW_CACHE")
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    return lambda: sorted(tmp_path.glob("jaxfew/*.program"))


@pytest.fixture
def anew(entries):
    """Runs a small function as a later process would, and says whether that had to compile."""
    folder = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", None)
    compilation_cache.reset_cache()

    def run(rows=4):
        compiling._program.cache_clear()
        before = {each: each.stat().st_ino for each in entries()}
        assert metrics.overall_recognition_rate(np.zeros(rows), np.arange(rows)) == 1 / rows
        return before != {each: each.stat().st_ino for each in entries()}

    yield run
    jax.config.update("jax_compilation_cache_dir", folder)
    compilation_cache.reset_cache()


def test_a_later_process_traces_nothing_and_the_cache_holds_no_data(entries):
    first, later = (
        subprocess.run([sys.executable, "-c", SCRIPT, each], capture_output=True, check=True)
        for each in ("first", "later")
    )
    assert first.stdout == later.stdout and first.stdout.endswith(b"True\n") and not later.stderr
    content = b"".join(each.read_bytes() for each in entries())
    assert len(entries()) == 2 and np.float32(0.123456789).tobytes() not in content


def test_a_damaged_foreign_or_stale_entry_is_never_run(anew, entries, monkeypatch):
    assert anew() and not anew()
    (own,) = entries()
    own.write_bytes(own.read_bytes()[:-9])
    assert anew() and anew(8)
    own.write_bytes(next(each for each in entries() if each != own).read_bytes())
    assert anew()
    with jax.enable_x64(True):
        assert anew()
    monkeypatch.setattr(executables, "_setting", lambda: b"another version or machine")
    assert anew()


def test_nothing_is_kept_in_doubt(anew, entries, monkeypatch, tmp_path):
    class Own(kernels.Kernel):
        def gram(self, x, z):
            return x[:, None] * z

    gp.regress(Own(), np.ones(2), np.ones(2))
    for name, value in (("JAXFEW_CACHE", "off"), ("XDG_CACHE_HOME", os.devnull)):
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            anew()
    (tmp_path / "jaxfew").chmod(0o777)
    anew()
    (tmp_path / "jaxfew").chmod(0o700)
    monkeypatch.setattr(executables, "_IMPORTED", ["before an edit"])
    assert not anew() and not entries()


def test_the_entries_that_were_used_longest_ago_make_room(anew, entries, monkeypatch):
    anew(2), anew(4), anew(8), anew(2)
    monkeypatch.setattr(executables, "MOST_BYTES", 2.5 * entries()[0].stat().st_size)
    executables._make_room(entries()[0].parent)
    assert [anew(rows) for rows in (2, 8, 4)] == [False, False, True]
