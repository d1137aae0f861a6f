"""The page's states, and what holds in every view."""

import io
import json
import threading

import pytest
from axe_playwright_python.sync_playwright import Axe
from PIL import Image
from playwright.sync_api import expect

from tests import files
from tests.app.api.test_duplicates import jpeg
from tests.fakes import FakeEmbedder
from tests.web.steps import press, stored, tiles, titles

LONG = "Building_society_mortgage_statement_for_the_year"
# Each address with what to click there, and with what then shows.
VIEWS = {
    "": ".tile img",
    "|text=Kind": ".menu",
    "|[aria-label='More filters']": "#fields, .fields-row",
    "|text=Select|.tile > a|.selection >> text=Tag": "input[name=tags]",
    "q=the+Moon": ".hit",
    "q=why+are+there+two+high+tides+a+day?": ".answer ol",
    "q=QX-99999|text=Show weaker": "#weak .tile",
    "q=the+Moon&in=demo&item=tides|summary": "#detail dl",
    "in=demo&item=tides|[aria-label=Edit]": ".editor",
    "in=demo&item=cat": "#detail img",
    "in=demo&item=train": "#detail audio",
    f"q=gasket&in=c&item={LONG}.pdf": ".page-picture mark",
    "view=dimensions&q=the+Moon": ".column",
    "view=map&q=the+Moon": ".point",
    "view=library": ".shelves",
    "view=library&collection=c|text=Select": ".selection",
    "view=duplicates&collection=c": ".duplicates",
    "view=add": "#note",
    "view=activity": "#watched-path",
    "view=keys|text=Only some folders|fieldset label:text-is('c')": ".tree input",
}
STICKS_OUT = """() => [...document.querySelectorAll("body *")].filter((each) => {
    const isClipped = each.closest("svg, .unseen, .side h1, .timeline, .lines span");
    return !isClipped && each.checkVisibility() && each.getBoundingClientRect().right > document.documentElement.clientWidth + 1;
}).map((each) => each.outerHTML.slice(0, 100))"""


@pytest.mark.parametrize(
    ("scheme", "width", "text_size"), [("light", 1280, "100%"), ("dark", 320, "100%"), ("light", 360, "175%")]
)
def test_every_view_is_accessible_and_fits(page, start_demo, scheme, width, text_size):
    server = start_demo(api_key="main")
    server.add(
        "c",
        stored(f"{LONG}.pdf", files.text_pdf("The gasket"), "2024-05"),
        *(stored(f"{LONG}/{n}.jpg", jpeg(), "2023") for n in "ab"),
    )
    server.idle("c")
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    page.add_init_script(
        f"sessionStorage.setItem('crossfind-key', 'main');"
        f"addEventListener('DOMContentLoaded', () => document.documentElement.style.fontSize = '{text_size}')"
    )
    for view, sign in VIEWS.items():
        state, *clicks = view.split("|")
        policy = page.goto(f"{server.url}/?{state}").headers["content-security-policy"]
        assert ("default-src 'none'" in policy, "unsafe" in policy) == (True, False)
        for target in clicks:
            page.locator(target).first.click()
        expect(page.locator(sign).last).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= width, view
        assert page.evaluate(STICKS_OUT) == [], view
        if text_size == "100%":
            found = Axe().run(page)
            assert not found.violations_count, f"{view}: {found.generate_report()}"
    page.goto(f"{server.url}/?view=library&collection=c")
    name = titles(page).first
    expect(name).to_have_text(f"{LONG}.pdf")
    assert name.evaluate(
        "name => name.scrollWidth <= name.clientWidth && name.scrollHeight <= name.clientHeight + 2"
    )


def test_stored_markup_stays_text(page, server):
    markup = "<b>bold</b><img src=x>"
    server.add("c", {"id": markup, "title": markup, "text": markup, "metadata": {markup: markup}})
    server.add("c", {"text": "bold", "metadata": {"tags": [markup], "_file": {"folder": markup}}})
    for view in ("view=map&q=bold", "view=dimensions&q=bold", "view=library&collection=c", "q=bold", ""):
        page.goto(f"{server.url}/?{view}")
        page.locator(".hit h3, .lines, .timeline").get_by_role("link", name=markup).first.click()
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
    expect(page.get_by_role("status")).to_have_text("1 file")
    server.stop()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")


def test_an_error_is_in_view_on_a_phone_until_it_stops_being_true(phone, server):
    server.add("c", *({"id": n, "text": f"tea {n}"} for n in range(100)))
    phone.goto(f"{server.url}/?view=library&collection=c")
    expect(titles(phone)).to_have_count(60)
    phone.context.set_offline(True)
    press(phone, "Show more")
    expect(phone.locator(".toast.failed")).to_be_in_viewport(ratio=1)
    phone.context.set_offline(False)
    expect(phone.get_by_role("alert")).to_have_count(0)


def test_the_page_can_be_installed_and_takes_shared_files_once_the_user_agrees(page, server):
    page.goto(server.url)
    page.evaluate("navigator.serviceWorker.ready")
    manifest = page.context.new_cdp_session(page).send("Page.getAppManifest")
    declared = json.loads(manifest["data"])
    assert (manifest["errors"], declared["display"]) == ([], "standalone")
    for icon in declared["icons"]:
        assert "{}x{}".format(*Image.open(io.BytesIO(server.get(icon["src"]).content)).size) == icon["sizes"]
    # This is the request that a phone makes for a share.
    page.evaluate(
        """({ action, method, enctype, params }) => {
            const form = Object.assign(document.createElement("form"), { action, method, enctype });
            const transfer = new DataTransfer();
            transfer.items.add(new File(["High tide"], "tides é.txt"));
            form.append(
                Object.assign(document.createElement("input"), { type: "file", name: params.files[0].name, files: transfer.files }),
                Object.assign(document.createElement("input"), { name: params.text, value: "Buy stamps" }),
            );
            document.body.append(form);
            form.submit();
        }""",
        declared["share_target"],
    )
    expect(page.locator("#offered")).to_contain_text("Add 2 files?" + "tides é.txt, Shared text.txt")
    assert server.ok("GET", "/collections") == {"collections": []}
    press(page, "Add")
    expect(page.locator("#upload-count")).to_have_text("2 added")
    assert [item["text"] for item in server.items("library").values()] == ["High tide", "Buy stamps"]
    page.reload()
    expect(page.locator("#note")).to_be_visible()
    assert not page.evaluate("caches.has('shared')")
    server.stop()
    page.reload()
    expect(page.get_by_role("heading")).to_have_text("The server cannot be reached")


def test_a_file_is_found_opened_and_tagged_by_keyboard_alone(page, server):
    def go_to(control):
        for _ in range(40):
            if control.evaluate("control => control === document.activeElement"):
                return
            page.keyboard.press("Tab")
        pytest.fail(f"Tab never reaches {control}")

    server.add("c", stored("a.jpg", date="2024"), stored("b.jpg", date="2023"))
    page.goto(server.url)
    go_to(tiles(page).first)
    page.keyboard.press("Enter")
    expect(page.locator("#detail-title")).to_have_text("a.jpg")
    page.keyboard.press("Escape")
    expect(tiles(page).first).to_be_focused()
    go_to(page.get_by_label("Select b.jpg"))
    page.keyboard.press("Space")
    go_to(page.locator(".selection").get_by_text("Tag"))
    page.keyboard.press("Enter")
    expect(page.get_by_label("Tags to add")).to_be_focused()
    page.keyboard.type("heron\n")
    expect(page.get_by_text("Changed 1 item")).to_be_visible()
    page.keyboard.type("/heron\n")
    expect(tiles(page)).to_have_attribute("title", "b.jpg")


def test_the_microphone_says_why_it_is_off(page, start_server):
    page.goto(start_server(allow_remote=True).url.replace("127.0.0.1", "shelf.test"))
    press(page, "Record a query")
    expect(page.get_by_role("dialog")).to_contain_text("localhost or over HTTPS")


def test_the_schema_viewer_renders_from_this_server_alone(page, server):
    page.goto(f"{server.url}/schema")
    adding = page.locator(".operation", has_text="/collections/{name}/add")
    adding.locator("summary").first.click()
    expect(adding).to_contain_text("on_error")
    page.locator(".operation").evaluate_all("all => all.forEach(details => { details.open = true; })")
    expect(page.locator(".operation:not(:has(h3))")).to_have_count(0)
