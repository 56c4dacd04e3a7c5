"""The latency of `jaxfew serve`, and how it holds up under several clients."""

import contextlib
import http.client
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.report import missed, print_header, print_row
from benchmarks.timing import duration
from jaxfew import store
from jaxfew.estimators import OneClassGP

_COLUMNS = [*"abcdefghij"]


@contextlib.contextmanager
def _server(model):
    command = [sys.executable, "-m", "jaxfew", "serve", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield int(process.stderr.readline().rsplit(":", 1)[1]), psutil.Process(process.pid)
        finally:
            process.terminate()


class _Client(http.client.HTTPConnection):
    def ask(self, path, content=None):
        """The seconds that it took, and the answer. Any error ends the benchmark."""
        body, start = content and json.dumps(content).encode(), time.perf_counter()
        self.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
        text = (response := self.getresponse()).read().decode()
        if response.status >= 300:
            raise RuntimeError(f"{path}: {response.status} {text}")
        return time.perf_counter() - start, text

    def predict(self, row):
        return self.ask("/predict", {"rows": [dict(zip(_COLUMNS, row, strict=True))]})

    def correct(self, kind):
        """As the page does it. The time is that of the click and of the page that follows."""
        view = "examples" if kind == "remove" else "review"
        pattern = {
            "remove": r'data-key="(?P<key>\w+)" data-position="(?P<position>\d+)"',
            "undo": r'data-action="undo" data-key="(?P<key>[\w-]+)"',
        }.get(kind, r'<article[^>]* data-key="(?P<key>\w+)"')
        content = re.search(pattern, self.ask(f"/?view={view}")[1]).groupdict()
        path = f"/{kind}" if kind in ("remove", "undo") else "/mark"
        seconds = self.ask(path, content | {"label": kind})[0] + self.ask(f"/?view={view}")[0]
        while 'data-busy="1"' in (status := self.ask("/status?view=review")[1]):
            time.sleep(0.3)
        if "failure" in status:
            raise RuntimeError(status)
        return seconds


def _print_times(work, times, median=np.inf, tail=np.inf):
    cells = zip(np.quantile(times, [0.5, 0.99]), (median, tail), strict=True)
    print_row(work, f"{len(times):,}", *(duration(t) + missed(t < most) for t, most in cells))


def serving(seconds=None):
    """Serving

    `jaxfew serve` holds a novelty detector with 100 rows of ten columns, and clients on the same
    machine send one row at a time over connections that stay open. A twentieth of the rows are
    flagged, and so explained. Eight clients then send without a pause, while a ninth marks a row as
    good, marks one as flawed, undoes that and removes an example, again and again. That lasts five
    minutes, or `JAXFEW_SECONDS`.

    Target: one client waits under 3 ms at the median and 10 ms at the 99th percentile. Eight get no
    error and no growth in memory, and a click is answered within a second.
    """
    seconds = seconds or float(os.environ.get("JAXFEW_SECONDS", 300))
    rng, kinds = np.random.default_rng(0), ("good", "flawed", "undo", "remove")
    model = OneClassGP().fit(pd.DataFrame(rng.normal(size=(100, 10)), columns=_COLUMNS))
    print_header("Work", "Requests", "Median", "99th percentile")
    with tempfile.TemporaryDirectory() as folder:
        store.save(model, path := Path(folder, "parts.model"))
        with _server(path) as (port, process), ThreadPoolExecutor(8) as threads:
            client, rows = _Client("127.0.0.1", port), rng.normal(size=(2000, 10))
            times, texts = zip(*map(client.predict, rows.tolist()), strict=True)
            served = [json.loads(text)["predictions"][0]["novelty"] for text in texts]
            np.testing.assert_allclose(served, -model.score_samples(rows), rtol=0, atol=1e-3)
            _print_times("One client", times, 0.003, 0.01)

            def send(seed):
                own, rng, times = _Client("127.0.0.1", port), np.random.default_rng(seed), []
                while time.monotonic() < end:
                    times.append(own.predict(rng.normal(size=10).tolist())[0])
                return times

            for kind in kinds:  # Each kind of correction compiles once.
                client.correct(kind)
            _print_times("A correction, with its page", [*map(client.correct, 2 * kinds)], 1, 1)
            end, clicks, memory = time.monotonic() + seconds, [], []
            sent = threads.map(send, range(1, 9))
            for kind in itertools.takewhile(
                lambda _: time.monotonic() < end, itertools.cycle(kinds)
            ):
                clicks.append(client.correct(kind))
                memory.append(process.memory_info().rss / 1e6)
                time.sleep(1)
            _print_times(f"Eight clients for {seconds:.0f} s", np.concatenate(list(sent)))
            _print_times("A correction meanwhile, with its page", clicks, 1, 1)
    thirds = ", ".join(f"{np.median(each):,.0f}" for each in np.array_split(memory, 3))
    print(f"\nNo request failed. In each third of the run, the server held {thirds} MB.")
