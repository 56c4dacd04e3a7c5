"""Outputs that are no plain files, and text that a spreadsheet or a console could misread."""

import csv
import io
import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from jaxfew import store
from jaxfew.cli.app import app
from jaxfew.service.formats import as_csv

on_linux = pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="Linux's descriptors")
COMMANDS = {
    "predict model rows.csv -o": b"item,label",
    "predict model rows.csv --report": b"<img",
    "fit novelty rows.csv -o": b"__metadata__",
    "demo -o": b"\x89PNG",
}


@pytest.fixture
def model(run, rng):
    pd.DataFrame(rng.normal(size=(20, 2)), columns=["σ", "b"]).to_csv("rows.csv", index=False)
    run("fit", "novelty", "rows.csv", "-o", "model")
    return Path("model")


@on_linux
@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.usefixtures("model")
def test_descriptors_and_pipes_are_written_to(command, run):
    with open("log", "wb", buffering=0) as log:
        Path("link").symlink_to(f"/proc/self/fd/{log.fileno()}")
        log.write(b"before")
        for name in (f"/dev/fd/{log.fileno()}", "link"):
            run(*command.split(), name)
        log.write(b"after")
    content = Path("log").read_bytes()
    assert content.startswith(b"before") and content.endswith(b"after")
    assert COMMANDS[command] in content[: len(content) // 2]
    assert COMMANDS[command] in content[len(content) // 2 :]
    os.mkfifo("pipe")
    with (
        ThreadPoolExecutor(1) as pool,
        open("pipe", "r+b", buffering=0) as held,
        open("pipe", "rb") as pipe,
    ):
        reading = pool.submit(pipe.read)
        with held:  # Until this writer closes too, the reader sees no end.
            run(*command.split(), "pipe")
        assert COMMANDS[command] in reading.result() and Path("pipe").is_fifo()


@pytest.mark.skipif(os.name == "nt" or os.getuid() != 0, reason="only root can give a file away")
def test_a_model_keeps_its_owner_and_mode(model, run):
    os.chown(model, 1234, 5678)
    model.chmod(0o640)
    for command in ("add model rows.csv", "undo model", "fit novelty rows.csv -o model"):
        run(*command.split())
        for path in [model, *Path().glob(".model.undo")]:
            status = path.stat()
            assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (1234, 5678, 0o640)


@pytest.mark.skipif(os.name == "nt" or os.getuid() != 0, reason="only root can act as others")
def test_the_members_of_a_group_can_edit_a_model_in_turn(model):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        os.chown(path := shutil.copy(model, folder), 1234, os.getgid())
        os.chmod(path, 0o660)
        for user in (0, 1234, 1235, 1234):
            os.seteuid(user)
            try:
                with store.editing(path, undoable=True):
                    pass
            finally:
                os.seteuid(0)
            assert (os.stat(path).st_uid, os.stat(path).st_mode & 0o777) == (user or 1234, 0o660)


def test_line_breaks_stay_within_their_cell():
    cells = ["x\r=1+1", "y\n=2", "z\r\n", "plain"]
    content = as_csv({"item": cells}, {"a\rb": [1.0] * 4}).decode()
    rows = list(csv.reader(io.StringIO(content, newline="")))
    assert rows == [["item", "a\rb"], *([cell, "1"] for cell in cells)]
    assert content.endswith("\nplain,1\n")


def test_a_console_without_greek_letters(model):
    result = CliRunner(charset="cp1252").invoke(app, ["info", str(model)], catch_exceptions=False)
    assert "\\u03c3" in result.stdout


@on_linux
def test_a_model_that_is_named_by_a_descriptor_is_replaced_when_edited(model):
    with model.open("rb") as file, store.editing(f"/dev/fd/{file.fileno()}") as edited:
        edited.partial_fit(pd.DataFrame(np.ones((1, 2)), columns=["σ", "b"]))
    assert len(store.load(model).examples_.values) == 21
