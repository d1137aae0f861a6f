import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.hurried_crossfind import hurry_watchers
from tests.servers import SAMPLES, eventually

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("The page's tests need `chromium` on PATH.")
    fake_microphone = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    # A name that is not localhost, as a phone on the network would see the server.
    other_name = "--host-resolver-rules=MAP shelf.test 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=[*fake_microphone, other_name, "--no-proxy-server"]
        )


@pytest.fixture
def open_page(browser, start_server):
    """Each page is a device of its own. A script's error, anything that the page's policy blocks, and a request to another host fail the test.

    It names `start_server` so that the pages are closed before the servers stop.
    """
    pages, faults = [], []
    own = ("http://127.0.0.1:", "http://shelf.test:", "blob:", "data:")

    def open_one(**options):
        pages.append(page := browser.new_page(**options))
        page.on(
            "console",
            lambda said: (
                said.type == "error" and "Failed to load" not in said.text and faults.append(said.text)
            ),
        )
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        return page

    yield open_one
    for page in pages:
        page.close()
    assert faults == []


@pytest.fixture
def page(open_page):
    return open_page()


@pytest.fixture
def phone(open_page):
    return open_page(viewport={"width": 360, "height": 740}, is_mobile=True, has_touch=True)


@pytest.fixture
def share(tmp_path, monkeypatch):
    """A folder to watch."""
    hurry_watchers(monkeypatch.setattr)
    (folder := tmp_path / "share").mkdir()
    return folder


@pytest.fixture
def start_demo(start_server):
    def start(**settings):
        server, count = (
            start_server(demo=True, **settings),
            len(json.loads((SAMPLES / "samples.json").read_bytes())),
        )
        eventually(lambda: server.get("/collections/demo").json().get("count") == count)
        server.idle("demo")
        return server

    return start
