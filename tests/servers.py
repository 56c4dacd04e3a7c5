"""A server in this process or in one of its own, and what its page says."""

import contextlib
import html
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from fastapi.testclient import TestClient

from jaxfew.server.app import create_app
from jaxfew.service.reading import Request, Source
from jaxfew.service.review.station import Station
from jaxfew.service.watching import ModelFile

MARKUP = '<img src=x onerror="document.title=1">'


def parts(rng, count, first=0):
    frame = pd.DataFrame(rng.normal(size=(count, 3)).round(4), columns=["width", "height", "mass"])
    return frame.assign(serial=[f"P{first + each}" for each in range(count)])


def until(condition, seconds=120):
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end
        time.sleep(0.02)
    return result


class Client(TestClient):
    def page(self, view="review"):
        """Once the server has nothing left to do."""
        self.get(f"/?view={view}")
        until(lambda: 'data-busy="0"' in self.get(f"/status?view={view}").text)
        response = self.get(f"/?view={view}")
        assert response.status_code == 200
        return response.text

    def cards(self, view="review"):
        """The key of each, by its name, in the order of the page."""
        found = re.findall(r'<article[^>]*data-key="(\w+)".*?<bdi>(.*?)<', self.page(view), re.S)
        return {html.unescape(name): key for key, name in found}

    def examples(self):
        found = re.findall(r'data-key="(\w+)" data-position="(\d+)"', self.page("examples"))
        return [{"key": key, "position": int(position)} for key, position in found]

    def act(self, action, status=204, **content):
        response = self.post(f"/{action}", json=content)
        assert response.status_code == status, response.text
        return self.page() if status == 204 else response.json()["detail"]

    def last_change(self):
        return re.search(r'data-key="([\w-]+)" data-shortcut="u"', self.page())[1]

    def predict(self, frame):
        rows = frame.replace(np.nan, None).to_dict("records")
        response = self.post("/predict", json={"rows": rows})
        assert response.status_code == 200, response.text
        return pd.DataFrame(response.json()["predictions"])


@contextlib.contextmanager
def serving(pool=None, token=None, **options):
    request = pool and Request(Source(Path(pool)), **options)
    station = Station(ModelFile(Path("model").absolute()), request)
    with tempfile.TemporaryDirectory() as scratch, station.running():
        yield Client(create_app(station, Path(scratch), token), base_url="http://localhost")
        until(lambda: not station.is_busy)


@contextlib.contextmanager
def started(command):
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as running:
        try:
            yield running, next(line for line in running.stderr if "Serving" in line).split()[-1]
        finally:
            running.terminate()


def process(*options):
    return started([sys.executable, "-m", "jaxfew", "serve", "model", "--port", "0", *options])
