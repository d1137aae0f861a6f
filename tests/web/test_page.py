"""The page's states, and what holds in every view."""

import threading

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from index.storage import backups
from tests.fakes import FakeEmbedder
from tests.servers import Client
from tests.web.steps import confirm, search, unlock

VIEWS = {
    "": "#view .empty",
    "q=the+Moon": ".hit",
    "q=the+Moon&in=demo&item=tides": "#detail dl",
    "view=dimensions&q=the+Moon": ".column",
    "view=map&q=the+Moon": ".point",
    "view=library": ".shelves",
    "view=library&collection=demo": ".hit",
    "view=library&collection=demo&name=cat": ".tick",
    "q=QX-99999": "#view .empty",
    "q=tea&in=demo&item=cat": "#detail img",
    "view=add": "#note",
    "view=activity": "#watched-path",
    "view=keys": "#view .empty",
}


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 390)])
def test_every_view_is_accessible_and_fits(page, start_demo, scheme, width):
    server = start_demo()
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    for state, sign in VIEWS.items():
        reply = page.goto(f"{server.url}/?{state}")
        assert "default-src 'none'" in reply.headers["content-security-policy"]
        expect(page.locator(sign).last).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= width, state
        found = Axe().run(page)
        assert not found.violations_count, f"{state}: {found.generate_report()}"


def test_stored_markup_stays_text(page, server):
    markup = "<b>bold</b><img src=x>"
    server.add("c", {"id": markup, "title": markup, "text": markup, "metadata": {markup: markup}})
    server.add("c", {"text": "bold", "metadata": {"tags": [markup], "_file": {"folder": markup}}})
    for view in ("map", "dimensions", "library&collection=c", "search"):
        page.goto(f"{server.url}/?view={view}&q=bold")
        page.locator(".hit h3, .lines").get_by_role("link", name=markup).first.click()
        expect(page.locator("#detail .reading p")).to_have_text(markup)
        expect(page.locator("b, main img, dialog img")).to_have_count(0)


def test_loading_then_nothing_added_then_gone(page, start_server):
    loaded = threading.Event()
    server = start_server(load=lambda: loaded.wait() and FakeEmbedder(), wait=False)
    page.goto(server.url)
    expect(page.get_by_role("alert")).to_contain_text("model is loading")
    loaded.set()
    expect(page.get_by_text("Nothing has been added yet")).to_be_visible()
    server.add("c", {"text": "tides"})
    expect(page.get_by_text("Search 1 item")).to_be_visible()
    server.stop()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")


def test_keys(page, start_demo):
    page.goto(start_demo(api_key="write", read_key="read").url)
    expect(page.get_by_text("needs its key")).to_be_visible()
    unlock(page, "wrong")
    expect(page.get_by_text("was refused")).to_be_visible()
    unlock(page, "read")
    search(page, "cat.jpg")
    page.get_by_role("radio", name="Pictures").check()
    page.get_by_role("link", name="Show weaker matches").click()
    expect(page.locator(".hit img").first).not_to_have_js_property("naturalWidth", 0)
    page.get_by_role("link", name="Library").click()
    expect(page.get_by_role("link", name="demo")).to_be_visible()
    expect(page.get_by_role("button", name="Delete")).to_have_count(0)
    page.get_by_role("link", name="Add").click()
    expect(page.get_by_text("This key is read-only")).to_be_visible()
    page.get_by_role("button", name="Forget the key").click()
    unlock(page, "write")
    expect(page.get_by_role("button", name="Choose files")).to_be_visible()


def test_the_owner_makes_a_key_that_opens_one_collection_and_revokes_it(page, browser, start_server):
    server = start_server(api_key="main")
    for name in ("recipes", "diary"):
        server.add(name, {"text": name})
    page.goto(f"{server.url}/?view=keys")
    unlock(page, "main")
    page.get_by_label("Who or what it is for").fill("Tablet")
    page.get_by_label("recipes").check()
    page.get_by_role("button", name="Make the key").click()
    token = page.get_by_role("dialog").locator("pre").inner_text()
    page.get_by_role("button", name="Close").click()
    with browser.new_page() as tablet:
        tablet.goto(f"{server.url}/?view=library")
        unlock(tablet, token)
        expect(tablet.locator(".shelves h2")).to_have_text(["recipes"])
        expect(tablet.get_by_role("link", name="Keys")).to_have_count(0)
        page.get_by_role("button", name="Revoke Tablet").click()
        confirm(page, "Revoke")
        expect(tablet.get_by_text("needs its key")).to_be_visible()


def test_the_owner_enables_a_key_that_a_restore_suspended(page, start_server, tmp_path):
    server = start_server(api_key="main")
    token = server.ok("POST", "/keys", {"name": "Tablet", "collections": ["recipes"]})["key"]
    (tmp_path / "backup.tar").write_bytes(server.get("/backup").content)
    backups.restore(tmp_path / "backup.tar", tmp_path / "restored", force=False)
    server = start_server(data=tmp_path / "restored", api_key="main")
    page.goto(f"{server.url}/?view=keys")
    unlock(page, "main")
    expect(page.get_by_text("Suspended")).to_be_visible()
    Client(server.url, token).refused(401, "GET", "/collections")
    page.get_by_role("button", name="Enable Tablet").click()
    expect(page.get_by_text("Suspended")).to_have_count(0)
    assert Client(server.url, token).get("/collections").status_code == 200


def test_the_microphone_says_why_it_is_off(page, start_server):
    page.goto(start_server(allow_remote=True).url.replace("127.0.0.1", "shelf.test"))
    page.get_by_role("button", name="Record").click()
    expect(page.get_by_role("dialog")).to_contain_text("localhost or over HTTPS")


def test_the_schema_viewer_renders_from_this_server_alone(page, server):
    page.goto(f"{server.url}/schema")
    adding = page.locator(".operation", has_text="/collections/{name}/add")
    adding.locator("summary").first.click()
    expect(adding).to_contain_text("on_error")
    page.locator(".operation").evaluate_all("all => all.forEach(details => { details.open = true; })")
    expect(page.locator(".operation:not(:has(h3))")).to_have_count(0)
