import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import SAMPLES, eventually

CHROMIUM = shutil.which("chromium")
SAMPLE_COUNT = len(json.loads((SAMPLES / "samples.json").read_bytes()))

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="The page's tests need `chromium` on PATH.")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    """Fails its test on any console error, which includes whatever the page's policy blocks."""
    page, errors = browser.new_page(), []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    yield page
    page.close()
    assert [error for error in errors if "status of 401" not in error] == []


def with_demo(start_server, **settings):
    server = start_server(demo=True, **settings)
    eventually(lambda: server.get("/collections/demo").json().get("count") == SAMPLE_COUNT)
    return server


def search(page, words):
    page.get_by_role("searchbox").fill(words)
    page.keyboard.press("Enter")


def expect_loaded_media(page):
    expect(page.locator(".hit audio")).to_have_count(4)
    assert page.locator(".hit img").count() > 0
    eventually(lambda: page.locator(".hit img").evaluate_all("all => all.every(i => i.naturalWidth > 0)"))
    eventually(lambda: page.locator(".hit audio").evaluate_all("all => all.every(a => a.duration > 1)"))


def test_enter_shows_text_pictures_and_players(page, start_server):
    reply = page.goto(with_demo(start_server).url)
    assert "default-src" in reply.headers["content-security-policy"]
    expect(page.locator("#stock")).to_have_text(f"{SAMPLE_COUNT} items")
    search(page, "the Moon's gravity pulls the oceans")
    expect(page.locator(".hit").first).to_contain_text("two high tides a day")
    expect_loaded_media(page)
    page.get_by_label("Pictures").check()
    expect(page.locator(".hit")).to_have_count(8)
    expect(page.locator(".hit img")).to_have_count(8)


def test_stored_markup_stays_text(page, server):
    markup = "<b>bold</b><img src=x>"
    server.add("c", {"id": markup, "title": markup, "text": markup})
    page.goto(server.url)
    search(page, "bold")
    expect(page.locator(".hit h2")).to_have_text(markup)
    expect(page.locator(".hit p")).to_have_text(markup)
    expect(page.locator(".hit b, .hit img")).to_have_count(0)


def test_an_empty_server_says_what_to_do(page, server):
    page.goto(server.url)
    expect(page.get_by_role("status")).to_contain_text("--demo")


def test_the_page_asks_for_the_key(page, start_server):
    page.goto(with_demo(start_server, api_key="right").url)
    for key, prompt in [("wrong", "needs its API key"), ("right", "refused")]:
        expect(page.get_by_role("status")).to_contain_text(prompt)
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
    search(page, "tides")
    expect_loaded_media(page)
    expect(page.get_by_label("API key")).to_be_hidden()


def test_the_schema_viewer_renders_from_this_server_alone(page, server):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(f"{server.url}/schema")
    adding = page.locator(".operation", has_text="/collections/{name}/add")
    adding.locator("summary").first.click()
    expect(adding).to_contain_text("on_error")
    page.locator(".operation").evaluate_all("all => all.forEach(details => { details.open = true; })")
    expect(page.locator(".operation:not(:has(h3))")).to_have_count(0)
    assert all(url.startswith(server.url) for url in requested)
