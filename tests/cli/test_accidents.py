"""Real processes that are interrupted, run out of room, or work on one model at once."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from jaxfew import store
from jaxfew.estimators import OneClassGP

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name == "nt", reason="POSIX signals")]
COMMANDS = [("add", "model", "more.npy"), ("fit", "novelty", "more.npy", "-o", "model")]


@pytest.fixture(autouse=True)
def before(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)  # Importing JAX sets it.
    store.save(OneClassGP().fit(rng.normal(size=(20, 3))), "model")
    np.save("more.npy", rng.normal(size=(7, 3)))
    return Path("model").read_bytes()


def start(*arguments, first=""):
    script = f"import os, resource, signal\n{first}\nfrom jaxfew.cli import main; main()"
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8")


def examples():
    return len(store.load("model").examples_.values)


@pytest.mark.parametrize("arguments", COMMANDS)
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stop_in_the_middle_of_writing_leaves_the_old_model(arguments, stop, before):
    hook = f"os.fsync = lambda _: signal.raise_signal(signal.{stop})"
    process = start(*arguments, first=f"signal.signal(2, signal.default_int_handler)\n{hook}")
    assert "Traceback" not in process.communicate()[1] and process.returncode != 0
    assert Path("model").read_bytes() == before
    assert stop == "SIGKILL" or not list(Path().glob("*.tmp"))
    with store.editing("model") as model:  # No lock is left held.
        model.partial_fit(np.ones((1, 3)))
    assert examples() == 21


@pytest.mark.parametrize("arguments", COMMANDS)
def test_running_out_of_room_gives_one_line_and_leaves_the_old_model(arguments, before):
    process = start(*arguments, first="resource.setrlimit(resource.RLIMIT_FSIZE, (900, 900))")
    assert process.communicate()[1].splitlines() == ["error: model: File too large"]
    assert Path("model").read_bytes() == before and not list(Path().glob("*.tmp"))


def test_additions_at_the_same_time_all_arrive():
    processes = [start(*COMMANDS[0]) for _ in range(3)]
    assert all("Updated" in process.communicate()[1] for process in processes)
    assert examples() == 20 + 3 * 7


def test_a_new_fit_is_not_overwritten_by_an_addition_that_began_earlier():
    announce = "store.save = lambda *given, save=store.save: (os.mkdir('saving'), save(*given))"
    with store.editing("model"):
        process = start(*COMMANDS[1], first=f"from jaxfew import store\n{announce}")
        while not Path("saving").exists() and process.poll() is None:
            time.sleep(0.1)
        time.sleep(1)
    assert "Wrote" in process.communicate()[1] and examples() == 7
