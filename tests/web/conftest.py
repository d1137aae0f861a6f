import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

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
def page(browser, start_server):
    """Fails its test on a script's error, on whatever the page's policy blocks, and on a request to another host.

    It names `start_server` so that it is closed before the servers stop.
    """
    page, faults = browser.new_page(), []
    page.on(
        "console",
        lambda said: said.type == "error" and "Failed to load" not in said.text and faults.append(said.text),
    )
    page.on("pageerror", lambda error: faults.append(str(error)))
    own = ("http://127.0.0.1:", "http://shelf.test:", "blob:", "data:")
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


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
