"""The page in Chromium. Without one these tests are skipped, except in CI."""

import os
import shutil
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from jaxfew import store
from tests.pictures import stripes
from tests.servers import MARKUP, process

pytestmark = pytest.mark.slow

_FLAGS = "gpu", "quic", "background-networking", "component-update", "sync"


@pytest.fixture
def tab():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{each}" for each in _FLAGS)]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        page = browser.new_context(
            http_credentials={"username": "", "password": "secret"}
        ).new_page()
        errors, addresses = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: addresses.append(request.url))
        yield page
        assert not errors and all(each.startswith("http://127.0.0.1:") for each in addresses)


def press(tab, key):
    tab.keyboard.press(key)
    expect(tab.locator("body.acting")).to_have_count(0)


def assert_fits_a_tablet(tab):
    tab.set_viewport_size({"width": 768, "height": 1024})
    assert tab.locator("html").evaluate("page => page.scrollWidth") <= 768


def test_reviewing_rows_with_the_keys(detector, tab):
    detector.replace("P102", MARKUP).to_csv("pool.csv", index=False)
    with process("--pool", "pool.csv", "--token", "secret") as (running, url):
        tab.goto(url)
        chosen, standing = tab.locator(".selected bdi"), tab.locator("#standing")
        expect(chosen).to_have_text(MARKUP)
        expect(tab.locator(".selected .item.blamed").first).to_have_text("9")
        assert_fits_a_tablet(tab)
        press(tab, "g")
        expect(standing).to_contain_text("21 examples")
        tab.reload()
        expect(chosen).not_to_have_text(MARKUP)
        assert store.load("model").list_examples().names[-1] == MARKUP
        press(tab, "u")
        expect(standing).to_contain_text("20 examples")

        tab.reload()
        press(tab, "ArrowDown")
        second = chosen.inner_text()
        assert second == tab.locator(".card bdi").nth(1).inner_text()
        press(tab, "g")
        tab.get_by_role("link", name="Examples").click()
        (row := tab.locator(".example", has_text=second)).get_by_text("Remove").click()
        expect(row).to_have_count(0)
        assert len(store.load("model").list_examples().names) == 20
        assert tab.locator("img").count() == 0 and tab.title().startswith("model")

        running.terminate()
        running.wait()
        tab.get_by_text("Remove").first.click()
        expect(tab.get_by_role("alert")).to_contain_text("not saved")


def test_labelling_a_folder_from_nothing(run, rng, tab):
    Path("pool").mkdir()
    for index, kind in enumerate(["red", "blue"] * 4):
        Image.fromarray(stripes(kind, rng)).save(f"pool/{kind} <b>{index}.png")
    with process("--pool", "pool", "--features", "pixels") as (_, url):
        tab.goto(url)
        classes = {"red": MARKUP, "blue": "blue"}
        for kind, label in classes.items():
            tab.locator(".card", has_text=f"{kind} <b>").first.locator("h3").click()
            press(tab, "n")
            tab.keyboard.type(label)
            press(tab, "Enter")
        expect(tab.locator("#standing")).to_contain_text("2 examples")
        for _ in range(2):
            press(tab, "1" if "red" in tab.locator(".selected bdi").inner_text() else "2")
        expect(tab.locator("#standing")).to_contain_text("4 examples. Left out in turn, 100%")
        expect(tab.locator("#status")).to_have_attribute("data-busy", "0")
        tab.reload()
        kind = tab.locator(".selected bdi").inner_text().split()[0]
        expect(tab.locator(".selected .guess")).to_contain_text(classes[kind])
        assert tab.locator(".selected img").first.evaluate("image => image.naturalWidth") == 60
        assert tab.locator("b, img[src=x]").count() == 0
        assert_fits_a_tablet(tab)
    found = store.load("model").predict("pool").tolist()
    assert found == ["blue"] * 4 + [MARKUP] * 4
